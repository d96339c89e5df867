"""Removal of rows from a split, so that no group is in both the training set and the test set."""

from collections.abc import Iterator

import numpy as np

from rayimb.schema.class_labels import find_minority_class
from rayimb.splitters.base import IndexPair

MAX_PURGED_FRACTION = 0.5
PARTITION_ATTEMPT_COUNT = 8


def separate_groups(
    pair: IndexPair, y: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> IndexPair:
    """Return subsets of the two sets of `pair` that have no group in common. A subset may be empty.

    The training rows of the test set's groups are purged. If that removes a class, or more than
    `MAX_PURGED_FRACTION` of the training rows, the shared groups are partitioned between the sets instead.
    """
    train, test = pair
    is_shared = np.isin(groups[train], groups[test])
    purged_pair = (train[~is_shared], test)
    min_missing_counts = count_missing_classes(pair, y)
    prefers_purging = is_shared.mean() <= MAX_PURGED_FRACTION
    if prefers_purging and count_missing_classes(purged_pair, y) == min_missing_counts:
        return purged_pair
    partitioned_pairs = []
    for candidate in _partition_shared_groups(pair, y, groups, rng):
        if count_missing_classes(candidate, y) == min_missing_counts:
            return candidate
        partitioned_pairs.append(candidate)
    candidates = [purged_pair, *partitioned_pairs] if prefers_purging else [*partitioned_pairs, purged_pair]
    return min(candidates, key=lambda candidate: count_missing_classes(candidate, y))


def count_missing_classes(pair: IndexPair, y: np.ndarray) -> tuple[int, int, int]:
    """Return the number of empty sets in `pair`, and the numbers of classes of `y` that each set lacks."""
    class_count = np.count_nonzero(np.bincount(y))
    train, test = pair
    return (
        sum(len(indices) == 0 for indices in pair),
        int(class_count - np.count_nonzero(np.bincount(y[train]))),
        int(class_count - np.count_nonzero(np.bincount(y[test]))),
    )


def _partition_shared_groups(
    pair: IndexPair, y: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> Iterator[IndexPair]:
    """Yield random pairs in which each set retains half of the groups that both sets of `pair` have."""
    train, test = pair
    shared_groups = np.intersect1d(groups[train], groups[test])
    is_minority = y == find_minority_class(np.bincount(y))
    has_training_minority = np.isin(shared_groups, groups[train[is_minority[train]]])
    has_test_minority = np.isin(shared_groups, groups[test[is_minority[test]]])
    for attempt in range(PARTITION_ATTEMPT_COUNT):
        # Alternating within this order halves the groups that have minority rows in either set.
        order = np.lexsort((rng.random(len(shared_groups)), has_training_minority, has_test_minority))
        is_test_group = np.arange(len(order)) % 2 == attempt % 2
        test_groups = shared_groups[order[is_test_group]]
        training_groups = shared_groups[order[~is_test_group]]
        yield train[~np.isin(groups[train], test_groups)], test[~np.isin(groups[test], training_groups)]
