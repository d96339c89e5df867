"""Shuffled, stratified folds."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from rayimb.config.traits import SplitterTraits
from rayimb.splitters.base import IndexPair, SplitInput, Splitter, validate_fold_count
from rayimb.splitters.group_assignment import assign_groups_to_folds


@dataclass(frozen=True)
class StratifiedSplitter(Splitter):
    """`fold_count` shuffled folds with equal class proportions. All rows of a group are in one fold.

    Groups are assigned by scikit-learn's `StratifiedGroupKFold`, or with `fast_grouping` by
    `assign_groups_to_folds`, which is faster and spreads the minority class over all folds.
    """

    fold_count: int = 5
    fast_grouping: bool = False

    name = "stratified"
    is_forward_chaining = False

    def __post_init__(self) -> None:
        validate_fold_count(self.fold_count)

    @cached_property
    def traits(self) -> SplitterTraits:  # type: ignore[override]
        return SplitterTraits(f"{self.fold_count} stratified folds")

    @cached_property
    def min_class_rows(self) -> int:  # type: ignore[override]
        return self.fold_count

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        if self.fast_grouping and data.groups is not None:
            row_folds = assign_groups_to_folds(data.y, data.groups, self.fold_count, seed)
            test_masks = (row_folds == fold_index for fold_index in range(self.fold_count))
            return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks]
        splitter_class = StratifiedKFold if data.groups is None else StratifiedGroupKFold
        splitter = splitter_class(self.fold_count, shuffle=True, random_state=seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(data.y, data.y, data.groups))
