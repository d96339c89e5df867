import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from rayimb.splitters.base import SplitInput, validate_index_pairs
from rayimb.splitters.stratified import StratifiedSplitter

FAST_SPLITTER = StratifiedSplitter(5, fast_grouping=True)


def make_grouped_data(seed, minority_group_count):
    rng = np.random.default_rng(seed)
    groups = np.arange(60).repeat(rng.integers(1, 30, 60))
    is_minority = (groups < minority_group_count) & (rng.random(len(groups)) < 0.3)
    is_minority[np.searchsorted(groups, np.arange(minority_group_count))] = True
    return SplitInput(is_minority.astype(int), groups)


def test_default_grouping_matches_scikit_learn():
    data = make_grouped_data(0, 20)
    expected_pairs = list(
        StratifiedGroupKFold(5, shuffle=True, random_state=3).split(data.y, data.y, data.groups)
    )
    np.testing.assert_equal(StratifiedSplitter(5).split(data, 3), expected_pairs)


@pytest.mark.parametrize("seed", range(10))
def test_fast_grouping_spreads_minority_groups_over_even_folds(seed):
    data = make_grouped_data(seed, 5)
    for _, test in validate_index_pairs(FAST_SPLITTER.split(data, seed), data):
        assert data.y[test].any()
        assert len(test) == pytest.approx(len(data.y) / 5, rel=0.15)


def test_fast_grouping_depends_on_seed():
    data = make_grouped_data(0, 20)
    assert len({FAST_SPLITTER.split(data, seed)[0][1].tobytes() for seed in range(5)}) == 5


def test_fast_grouping_stratifies_mostly_singleton_groups():
    rng = np.random.default_rng(0)
    groups = np.append(np.arange(100_000), rng.integers(0, 1000, 3000))
    data = SplitInput((rng.random(len(groups)) < 0.02).astype(int), groups)
    pairs = validate_index_pairs(FAST_SPLITTER.split(data, 0), data)
    assert np.ptp([np.bincount(data.y[test]) for _, test in pairs], axis=0).max() <= 1
