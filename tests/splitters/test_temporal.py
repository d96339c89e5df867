import numpy as np
import pytest

from rayimb.errors import InputError
from rayimb.splitters.base import SplitInput, validate_index_pairs
from rayimb.splitters.fixed_test import FixedTestSplitter
from rayimb.splitters.temporal import TemporalHoldoutSplitter, TemporalSplitter

TIMES = np.arange(600)
Y = (TIMES % 7 == 0).astype(int)


def split_and_validate(splitter, y, groups=None, timestamps=TIMES):
    data = SplitInput(y, groups, timestamps=timestamps)
    return validate_index_pairs(splitter.split(data, 0), data)


def has_all_classes(pairs, y):
    return all(set(y[indices]) == set(y) for pair in pairs for indices in pair)


def test_temporal_splitter_orders_shuffled_rows_into_even_blocks():
    timestamps = np.random.default_rng(0).permutation(600)
    pairs = split_and_validate(TemporalSplitter(), Y, timestamps=timestamps)
    assert [len(train) for train, _ in pairs] == [100, 200, 300, 400, 500]
    assert sorted(timestamps[pairs[-1][1]]) == list(range(500, 600))


def test_temporal_splitter_has_fewer_folds_than_distinct_timestamps():
    pairs = split_and_validate(TemporalSplitter(), Y, timestamps=TIMES // 170)
    assert [len(test) for _, test in pairs] == [170, 170, 90]


def test_temporal_splitter_rejects_single_timestamp():
    with pytest.raises(InputError, match="have one timestamp"):
        split_and_validate(TemporalSplitter(), Y, timestamps=TIMES * 0)


@pytest.mark.parametrize("seed", range(20))
def test_temporal_splitter_gives_every_block_one_of_six_minority_rows(seed):
    y = np.isin(TIMES, np.random.default_rng(seed).choice(TIMES[::3], 6, replace=False)).astype(int)
    pairs = split_and_validate(TemporalSplitter(), y)
    assert len(pairs) == 5
    assert has_all_classes(pairs, y)


def test_temporal_splitter_keeps_blocks_even_if_minority_class_ends_early():
    y = Y * (TIMES < 300)
    pairs = split_and_validate(TemporalSplitter(), y)
    assert has_all_classes(pairs, y)
    assert min(len(test) for _, test in pairs) >= 55


def test_temporal_splitter_purges_groups_that_cross_boundary():
    pairs = split_and_validate(TemporalSplitter(), Y, groups=TIMES // 30)
    assert [len(train) for train, _ in pairs] == [90, 180, 300, 390, 480]
    assert all(len(test) == 100 for _, test in pairs)


def test_temporal_splitter_trains_on_whole_minority_group():
    groups = TIMES // 10
    y = np.isin(groups, [15, 25, 32, 38, 45, 55]).astype(int)
    assert has_all_classes(split_and_validate(TemporalSplitter(), y, groups), y)


@pytest.mark.parametrize("splitter", [TemporalSplitter(), TemporalHoldoutSplitter()], ids=repr)
def test_split_partitions_groups_that_span_all_times(splitter):
    groups = TIMES % 20
    y = np.isin(groups, [3, 11]).astype(int)
    pairs = split_and_validate(splitter, y, groups)
    assert has_all_classes(pairs, y)
    assert all(len(set(groups[indices])) == 10 for pair in pairs for indices in pair)


def test_temporal_splitter_rejects_single_group():
    with pytest.raises(InputError, match="both time and group"):
        split_and_validate(TemporalSplitter(), Y, groups=TIMES * 0)


@pytest.mark.parametrize(("fractions", "training_row_count"), [((0.8, 0.2), 480), ((0.7, 0.1, 0.2), 420)])
def test_temporal_holdout_tests_on_latest_rows(fractions, training_row_count):
    pairs = split_and_validate(TemporalHoldoutSplitter(fractions), Y)
    np.testing.assert_equal(pairs, [(TIMES[:training_row_count], TIMES[480:])])


@pytest.mark.parametrize(("last_minority_row", "expected_start"), [(450, 450), (200, 480)])
def test_temporal_holdout_grows_to_minority_row_within_limit(last_minority_row, expected_start):
    y = np.isin(TIMES, [10, 50, last_minority_row]).astype(int)
    ((_, test),) = split_and_validate(TemporalHoldoutSplitter(), y)
    assert test[0] == expected_start


@pytest.mark.parametrize("timestamps", [[0, 3, 1, 2], [0, 1, 1, 2]], ids=["future", "tie"])
def test_validate_index_pairs_rejects_training_row_that_is_not_earlier(timestamps):
    with pytest.raises(InputError, match="trains on 1 row not earlier"):
        validate_index_pairs([([0, 1], [2, 3])], SplitInput(Y[:4], timestamps=np.array(timestamps)))


def test_fixed_test_splitter_tests_on_appended_rows():
    splitter = FixedTestSplitter(500)
    np.testing.assert_equal(splitter.split(SplitInput(Y), 0), [(TIMES[:500], TIMES[500:])])
    assert not splitter.make_search_splitter(3).is_forward_chaining
    with pytest.raises(InputError, match="training_row_count cannot be 500"):
        splitter.split(SplitInput(Y[:500]), 0)
