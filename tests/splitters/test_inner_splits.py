import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from rayimb.evaluation.fold_data import EncodedPartition
from rayimb.splitters.base import SplitInput, are_forward_chaining, validate_index_pairs
from rayimb.splitters.inner_splits import make_inner_splits
from rayimb.splitters.sklearn_adapter import as_splitter
from rayimb.splitters.stratified import StratifiedSplitter


def test_make_inner_splits_includes_every_class_in_training_sets():
    y = np.array([0] * 20 + [1])
    pairs = make_inner_splits(SplitInput(y), StratifiedSplitter(), seed=0)
    assert len(pairs) == 3
    assert all(20 in train for train, _ in pairs)


def test_make_inner_splits_trains_on_minority_class_in_every_forward_chaining_fold():
    y = np.isin(np.arange(40), [15, 25, 35]).astype(int)
    pairs = make_inner_splits(SplitInput(y), as_splitter(TimeSeriesSplit()), seed=0)
    assert all(y[train].any() for train, _ in pairs)
    assert any(y[test].any() for _, test in pairs)
    assert are_forward_chaining(pairs)


def test_make_inner_splits_follows_timestamps_and_groups_for_any_splitter():
    timestamps = np.random.default_rng(0).permutation(300)
    data = SplitInput((timestamps % 7 == 0).astype(int), timestamps // 4, timestamps=timestamps)
    assert len(validate_index_pairs(make_inner_splits(data, StratifiedSplitter(), seed=0), data)) == 3


def test_make_inner_splits_scores_minority_class_that_occurs_only_early():
    y = np.isin(np.arange(100), [2, 6]).astype(int)
    data = SplitInput(y, timestamps=np.arange(100))
    pairs = validate_index_pairs(make_inner_splits(data, StratifiedSplitter(), seed=0), data)
    assert all(y[train].any() and y[test].any() for train, test in pairs)


def test_make_inner_splits_accepts_single_timestamp():
    y = np.arange(30) % 2
    pairs = make_inner_splits(SplitInput(y, timestamps=np.zeros(30, dtype=int)), StratifiedSplitter(), seed=0)
    assert len(validate_index_pairs(pairs, SplitInput(y))) == 3


def test_partition_inner_splits_follow_dataset_order_and_omit_synthetic_rows():
    row_indices = np.random.default_rng(0).permutation(60)
    rows = EncodedPartition(np.zeros((60, 1)), row_indices % 2, row_indices, None)
    rows = rows.append_rows(np.zeros((5, 1)), np.zeros(5, dtype=int))
    for train, test in rows.make_inner_splits(as_splitter(TimeSeriesSplit()), seed=0):
        assert (
            0 <= rows.row_indices[train].min() <= rows.row_indices[train].max() < rows.row_indices[test].min()
        )
