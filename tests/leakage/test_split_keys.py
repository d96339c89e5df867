import numpy as np
import pandas as pd
import pytest

from rayimb.config.split_rule import SplitRule
from rayimb.errors import InputError
from rayimb.leakage import SplitKeys, compute_split_keys
from tests.leakage import tables

FEATURE_NAMES = ["x0", "x1", "x2", "x3"]
DUPLICATE_RULE = SplitRule(groups_duplicates=True)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_compute_split_keys_returns_no_keys_for_default_rule(rng):
    keys = compute_split_keys(tables.make_noise(rng), FEATURE_NAMES, SplitRule())
    assert vars(keys) == vars(SplitKeys(None, None))


def test_compute_split_keys_groups_copies_that_differ_in_unique_identifier(rng):
    frame = tables.repeat_rows(tables.make_noise(rng, 400)).assign(k=rng.permutation(1200))
    groups = compute_split_keys(frame, [*FEATURE_NAMES, "k"], DUPLICATE_RULE).groups
    assert groups.dtype == np.int64
    np.testing.assert_array_equal(groups, np.arange(1200) // 3)


def test_compute_split_keys_groups_large_clusters_of_oversampled_class(rng):
    frame = tables.add_copies(rng, tables.make_noise(rng, 1200, 0.01), 1100, only_minority=True)
    assert compute_split_keys(frame, FEATURE_NAMES, DUPLICATE_RULE).groups.max() + 1 == 1200


@pytest.mark.parametrize("zero_row_count", [20, 150])
def test_compute_split_keys_separates_default_rows_among_copies(zero_row_count, rng):
    frame = tables.make_noise(rng, 400)
    frame.loc[: zero_row_count - 1, FEATURE_NAMES] = 0.0
    groups = compute_split_keys(tables.repeat_rows(frame), FEATURE_NAMES, DUPLICATE_RULE).groups
    assert np.bincount(groups).tolist() == [1] * (3 * zero_row_count) + [3] * (400 - zero_row_count)


def test_compute_split_keys_merges_entities_that_share_copy(rng):
    frame = tables.make_noise(rng, 200).assign(k=np.arange(200) // 2)
    frame.loc[[2, 4], FEATURE_NAMES] = frame.loc[[1, 3], FEATURE_NAMES].to_numpy()
    rule = SplitRule(group_columns=("k",), groups_duplicates=True)
    assert compute_split_keys(frame, FEATURE_NAMES, rule).groups[:8].tolist() == [0] * 6 + [1] * 2


def test_compute_split_keys_does_not_merge_entities_through_chance_duplicates(rng):
    frame = tables.make_discrete(rng, column_count=5).assign(k=np.arange(1500) // 5)
    rule = SplitRule(group_columns=("k",), groups_duplicates=True)
    assert np.bincount(compute_split_keys(frame, list(frame)[:5], rule).groups).max() <= 50


def test_compute_split_keys_isolates_missing_and_unmatched_prefixes():
    frame = pd.DataFrame({"k": ["a_1", None, "a_2", None, "b", "a"]})
    rule = SplitRule(prefix_column="k", prefix_pattern=r"^(.+)_[0-9]+$")
    assert compute_split_keys(frame, [], rule).groups.tolist() == [0, 1, 0, 2, 3, 0]


def test_compute_split_keys_rejects_missing_timestamp():
    with pytest.raises(InputError, match="'day' has missing values"):
        compute_split_keys(pd.DataFrame({"day": [1, np.nan]}), [], SplitRule(time_column="day"))
