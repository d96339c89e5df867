"""Subsampling by class."""

from collections.abc import Sequence

import numpy as np

from rayimb.splitters.base import IndexPair


def subsample_class(
    y: np.ndarray, pairs: Sequence[IndexPair], class_index: int, retained_count: int, seed: int
) -> np.ndarray:
    """Return a row mask that retains `retained_count` rows of `class_index` and all rows of other classes.

    This raises the imbalance ratio without changing the folds. Rows are retained in equal proportion from
    every test set of `pairs`. For one `seed`, the rows retained with a smaller `retained_count` are a subset
    of those retained with a larger one.
    """
    # One stratum for each test set, one for training-only rows, and -1 for unused rows.
    strata = np.full(len(y), -1)
    strata[pairs[0][0]] = len(pairs)
    for fold_index, (_, test) in enumerate(pairs):
        strata[test] = fold_index
    class_rows = np.random.default_rng(seed).permutation(np.flatnonzero(y == class_index))
    relative_ranks = np.empty(len(class_rows))
    for stratum in np.unique(strata[class_rows]):
        is_in_stratum = strata[class_rows] == stratum
        stratum_size = is_in_stratum.sum()
        relative_ranks[is_in_stratum] = np.arange(stratum_size) / stratum_size
    removed_rows = class_rows[np.argsort(relative_ranks, kind="stable")[retained_count:]]
    is_retained = np.ones(len(y), dtype=bool)
    is_retained[removed_rows] = False
    return is_retained


def cap_class_sizes(y: np.ndarray, max_row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of at most about `max_row_count` rows, subsampling the largest classes first."""
    if len(y) <= max_row_count:
        return np.arange(len(y))
    class_counts = np.bincount(y)
    row_count_by_cap = np.minimum(class_counts, np.arange(max_row_count)[:, None]).sum(axis=1)
    max_class_size = np.searchsorted(row_count_by_cap, max_row_count)
    indices_by_class = [
        rng.permutation(np.flatnonzero(y == class_index))[:max_class_size]
        for class_index in range(len(class_counts))
    ]
    return np.concatenate(indices_by_class)
