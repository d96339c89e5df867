import numpy as np
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.leakage import find_target_leaks
from tests.leakage import tables

LEAKING_COLUMNS = {
    "numeric": lambda rng, y: y + rng.normal(0, 0.1, len(y)),
    "interval": lambda rng, y: (y == 0) * rng.choice([-3, 3], len(y)) + rng.normal(0, 0.2, len(y)),
    "zero_inflated": lambda rng, y: y * rng.lognormal(size=len(y)),
    "categorical": lambda rng, y: [f"code{code}" for code in 3 * y + rng.integers(3, size=len(y))],
    "noisy": lambda rng, y: (y > 0) ^ (rng.random(len(y)) < 0.01),
    "missing_number": lambda rng, y: np.where(y, rng.normal(size=len(y)), np.nan),
    "missing_category": lambda rng, y: np.where(
        y, rng.choice([f"r{code}" for code in range(20)], len(y)), None
    ),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def find_leak_columns(frame, **options):
    return [
        leak.column for leak in find_target_leaks(load_dataset(frame, ReadOptions(target="y", **options)))
    ]


@pytest.mark.parametrize("name", LEAKING_COLUMNS)
def test_find_target_leaks_names_leaking_column(name, rng):
    frame = tables.make_noise(rng)
    frame["leak"] = LEAKING_COLUMNS[name](rng, frame.y.to_numpy(dtype=int))
    assert find_leak_columns(frame) == ["leak"]
    assert find_leak_columns(frame, drop=["leak"]) == []


@pytest.mark.parametrize("name", ["numeric", "categorical"])
def test_find_target_leaks_supports_several_classes(name, rng):
    y = rng.choice(4, 1200, p=[0.7, 0.2, 0.07, 0.03])
    assert find_leak_columns(tables.make_noise(rng).assign(y=y, leak=LEAKING_COLUMNS[name](rng, y))) == [
        "leak"
    ]


@pytest.mark.parametrize(("row_count", "minority_count"), [(100, 8), (50_000, 40)])
def test_find_target_leaks_supports_small_minority_class(row_count, minority_count, rng):
    y = (np.arange(row_count) < minority_count).astype(int)
    frame = tables.make_noise(rng, row_count).assign(y=y, leak=LEAKING_COLUMNS["numeric"](rng, y))
    assert find_leak_columns(frame) == ["leak"]


def test_find_target_leaks_ignores_strong_feature(rng):
    frame = tables.make_noise(rng)
    assert find_leak_columns(frame.assign(x0=frame.x0 + 2.5 * frame.y)) == []


@pytest.mark.parametrize("copy_count", [1, 6])
def test_find_target_leaks_ignores_high_cardinality_columns(copy_count, rng):
    frame = tables.make_noise(rng, 300, 0.04).assign(code=[f"c{index}" for index in range(300)])
    assert find_leak_columns(tables.repeat_rows(frame, copy_count), categorical=["code"]) == []
