"""Splits of a training set for calibration, threshold tuning and early stopping."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rayimb.errors import InputError
from rayimb.seeding import derive_seed
from rayimb.splitters.base import IndexPair, SplitInput, Splitter
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.splitters.temporal import TemporalSplitter

INNER_FOLD_COUNT = 3
# Above this many groups, scikit-learn's group assignment takes longer than training a classifier.
MAX_SKLEARN_GROUPS = 1_000


def make_inner_splits(
    data: SplitInput, splitter: Splitter, seed: int, max_fold_count: int = INNER_FOLD_COUNT
) -> list[IndexPair]:
    """Split `data` by time if it has timestamps, and otherwise with the inner splitter of `splitter`.

    Every training set has every class, and so do the test sets together. A split by time has fewer folds if
    that requires it. As a last resort, a class that cannot be divided is in both sets of a pair.
    """
    all_rows = np.arange(len(data.y))
    unit_count = len(data.y) if data.groups is None else len(np.unique(data.groups))
    fold_count = min(max_fold_count, int(np.bincount(data.y).max()), unit_count)
    if fold_count < 2:
        return [(all_rows, all_rows)]

    inner_splitter = splitter.make_inner_splitter(fold_count)
    if data.timestamps is not None or isinstance(inner_splitter, TemporalSplitter):
        pairs = _split_by_time(data, fold_count, derive_seed(seed, 0))
    else:
        if isinstance(inner_splitter, StratifiedSplitter) and unit_count > MAX_SKLEARN_GROUPS:
            inner_splitter = replace(inner_splitter, fast_grouping=True)
        pairs = [pair for pair in inner_splitter.split(data, derive_seed(seed, 0)) if len(pair[1])]
    if not pairs:
        return [(all_rows, all_rows)]
    if len(unscored_rows := _find_missing_class_rows(data.y, concatenate_test_sets(pairs))):
        train, test = pairs[-1]
        pairs[-1] = (train, np.union1d(test, unscored_rows))
    return [(np.union1d(train, _find_missing_class_rows(data.y, train)), test) for train, test in pairs]


def _split_by_time(data: SplitInput, max_fold_count: int, seed: int) -> list[IndexPair]:
    """Return the most folds that train on every class and together test every class, if there are any."""
    pairs: list[IndexPair] = []
    for fold_count in range(max_fold_count, 0, -1):
        try:
            pairs = TemporalSplitter(fold_count).split(data, seed)
        except InputError:
            continue
        complete_pairs = [pair for pair in pairs if not len(_find_missing_class_rows(data.y, pair[0]))]
        if complete_pairs and not len(
            _find_missing_class_rows(data.y, concatenate_test_sets(complete_pairs))
        ):
            return complete_pairs
    if pairs:
        return pairs
    # The rows have one timestamp, or groups that leave no order. Only the groups constrain the split then.
    with suppress(InputError):
        pairs = StratifiedSplitter(max_fold_count, fast_grouping=True).split(data, seed)
    return pairs


def _find_missing_class_rows(y: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the rows of the classes that do not occur in `y[indices]`."""
    return np.flatnonzero(~np.isin(y, y[indices]))


def concatenate_test_sets(pairs: Sequence[IndexPair]) -> np.ndarray:
    """Return the test indices of all `pairs`, in order."""
    return np.concatenate([test for _, test in pairs])
