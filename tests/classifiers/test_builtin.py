from dataclasses import replace

import numpy as np
import pytest

from rayimb.classifiers.base import ClassifierContext
from rayimb.classifiers.builtin import FOREST, MLP, SVM
from rayimb.errors import InputError

SMALL_CONTEXT = ClassifierContext(row_count=100, balanced_row_count=100, column_count=4, seed=0)
LARGE_CONTEXT = ClassifierContext(row_count=50_000, balanced_row_count=90_000, column_count=4, seed=0)


def test_create_estimator_bounds_cost_on_large_table():
    assert FOREST.create_estimator(SMALL_CONTEXT).max_samples is None
    assert FOREST.create_estimator(LARGE_CONTEXT).max_samples == 20_000
    assert MLP.create_estimator(SMALL_CONTEXT).max_iter == 200
    assert MLP.create_estimator(LARGE_CONTEXT).max_iter == 11


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classifier", [FOREST, MLP], ids=["forest", "mlp"])
def test_size_limits_do_not_depend_on_resampled_row_count(classifier):
    estimator = classifier.create_estimator(replace(LARGE_CONTEXT, row_count=40))
    assert estimator.get_params() == classifier.create_estimator(LARGE_CONTEXT).get_params()
    estimator.fit(np.arange(40.0)[:, None], np.arange(40) // 20)


def test_with_params_overrides_defaults_of_copy():
    classifier = FOREST.with_params({"n_estimators": 7}).with_params({"bootstrap": False})
    estimator = classifier.create_estimator(LARGE_CONTEXT)
    assert classifier.name == "forest"
    assert estimator.n_estimators == 7
    assert estimator.max_samples is None
    assert FOREST.create_estimator(LARGE_CONTEXT).n_estimators == 100


def test_with_params_suggests_similar_name():
    with pytest.raises(InputError, match="Did you mean 'n_estimators'"):
        FOREST.with_params({"n_estimator": 7})


def test_with_params_rejects_invalid_value():
    with pytest.raises(InputError, match=r"classifier 'forest'.*'n_estimators'.*-1"):
        FOREST.with_params({"n_estimators": -1})


@pytest.mark.parametrize(("gamma", "expected_gamma"), [(0.5, 0.5), ("scale", 0.25)])
def test_svm_params_apply_to_kernel_approximation(gamma, expected_gamma):
    classifier = SVM.with_params({"C": 3.0, "gamma": gamma, "cache_size": 10})
    assert classifier.create_estimator(SMALL_CONTEXT).gamma == gamma
    approximation = classifier.create_estimator(LARGE_CONTEXT)
    assert approximation["nystroem"].gamma == expected_gamma
    assert approximation["linearsvc"].C == 3.0
    assert "Nystroem" in classifier.get_note(LARGE_CONTEXT)
