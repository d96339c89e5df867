"""Assignment of groups to stratified folds, in a time that suits millions of rows."""

from bisect import bisect_right

import numpy as np

from rayimb.errors import InputError


def assign_groups_to_folds(y: np.ndarray, groups: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return the fold index of every row, so that the folds have similar class counts.

    All rows of a group are in one fold. Every fold has the minority class if at least `fold_count` groups
    have it.
    """
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(group_sizes) < fold_count:
        raise InputError(f"There are {len(group_sizes)} groups, too few for {fold_count} folds.")
    rng = np.random.default_rng(seed)
    _, class_indices, class_counts = np.unique(y, return_inverse=True, return_counts=True)
    is_singleton = group_sizes[group_indices] == 1

    multi_row_groups, compact_indices = np.unique(group_indices[~is_singleton], return_inverse=True)
    group_class_counts = np.zeros((len(multi_row_groups), len(class_counts)), dtype=np.int64)
    np.add.at(group_class_counts, (compact_indices, class_indices[~is_singleton]), 1)
    group_folds = _assign_greedily(group_class_counts, class_counts, fold_count, rng)
    row_folds = np.empty(len(y), dtype=np.intp)
    row_folds[~is_singleton] = group_folds[compact_indices]

    fold_class_counts = np.zeros((fold_count, len(class_counts)), dtype=np.int64)
    np.add.at(fold_class_counts, group_folds, group_class_counts)
    for class_index in np.argsort(class_counts, kind="stable").tolist():
        rows = rng.permutation(np.flatnonzero(is_singleton & (class_indices == class_index)))
        added_counts = _distribute_rows(len(rows), fold_class_counts, class_index)
        row_folds[rows] = np.repeat(np.arange(fold_count), added_counts)
        fold_class_counts[:, class_index] += added_counts
    return row_folds


def _assign_greedily(
    group_class_counts: np.ndarray, class_counts: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the fold of each group, large groups first. `group_class_counts` is (group_count, n_classes).

    A group goes to the fold where it adds least to the squared fractions of each class and of all rows.
    """
    class_fractions = group_class_counts[:, np.argsort(class_counts, kind="stable")] / np.sort(class_counts)
    fractions = np.column_stack([class_fractions, group_class_counts.sum(axis=1) / class_counts.sum()])
    # Without the random factor, every seed would give the same folds for groups of distinct sizes.
    priorities = fractions.max(axis=1) * rng.uniform(0.5, 1.5, len(fractions))
    fold_fractions = np.zeros((fold_count, fractions.shape[1]))
    group_folds = np.empty(len(fractions), dtype=np.intp)
    are_folds_complete = False
    for group_index in np.argsort(-priorities):
        group_fractions = fractions[group_index]
        costs = fold_fractions @ group_fractions
        if not are_folds_complete:
            is_missing = fold_fractions == 0
            are_folds_complete = not is_missing.any()
            # The columns are in ascending order of class size, so the smallest missing class decides.
            missing_columns = np.flatnonzero(is_missing.any(axis=0) & (group_fractions > 0))
            if len(missing_columns):
                costs[~is_missing[:, missing_columns[0]]] = np.inf
        fold_index = costs.argmin()
        fold_fractions[fold_index] += group_fractions
        group_folds[group_index] = fold_index
    return group_folds


def _distribute_rows(row_count: int, fold_class_counts: np.ndarray, class_index: int) -> np.ndarray:
    """Return how many of `row_count` rows of `class_index` each fold gets, to equalize that class."""
    counts = fold_class_counts[:, class_index]

    def compute_deficits(target_count: int) -> np.ndarray:
        return np.maximum(target_count - counts, 0)

    target_counts = range(counts.min() + row_count + 1)
    target_count = bisect_right(target_counts, row_count, key=lambda count: compute_deficits(count).sum()) - 1
    added_counts = compute_deficits(target_count)
    fold_order = np.lexsort((fold_class_counts.sum(axis=1) + added_counts, counts + added_counts))
    added_counts[fold_order[: row_count - added_counts.sum()]] += 1
    return added_counts
