PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo reference test check-types test-clusters test-other

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[catboost,sdv,xgboost,dev]'
	touch $@

demo: setup
	$(BIN)/rayimb demo

reference: setup
	$(BIN)/python docs/generate_reference.py

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --jobs 3 --keep-going --output-sync check-types test-clusters test-other

# Without its cache this takes minutes, so it runs beside the tests.
check-types:
	$(BIN)/mypy

# Two halves of similar duration, which run side by side.
test-clusters:
	OMP_NUM_THREADS=1 $(BIN)/pytest -m ray --ignore tests/api

test-other:
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not ray"
	OMP_NUM_THREADS=1 $(BIN)/pytest -m ray tests/api
