"""Splitters that produce a single train and test split."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.model_selection import train_test_split

from rayimb.config.traits import SplitterTraits
from rayimb.registry import rename_part
from rayimb.splitters.base import IndexPair, SplitInput, Splitter, validate_fractions
from rayimb.splitters.stratified import StratifiedSplitter

MAX_GROUP_FOLDS = 20


@dataclass(frozen=True)
class HoldoutSplitter(Splitter):
    """One stratified hold-out split. All rows of a group are in one set.

    `fractions` is (train, test) or (train, validation, test). Validation rows are in neither set.
    `fast_grouping` is described in `StratifiedSplitter`.
    """

    fractions: tuple[float, ...] = (0.8, 0.2)
    fast_grouping: bool = False

    name = "holdout"
    is_forward_chaining = False

    def __post_init__(self) -> None:
        validate_fractions(self.fractions)

    @cached_property
    def traits(self) -> SplitterTraits:  # type: ignore[override]
        return SplitterTraits(f"a stratified hold-out of {self.fractions[-1]:.0%}")

    @cached_property
    def min_class_rows(self) -> int:  # type: ignore[override]
        return len(self.fractions) + 1

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        train, test = _split_rows(data, np.arange(len(data.y)), self.fractions[-1], seed, self.fast_grouping)
        if len(self.fractions) == 3:
            validation_fraction = self.fractions[1] / sum(self.fractions[:2])
            train, _ = _split_rows(data, train, validation_fraction, seed, self.fast_grouping)
        return [(train, test)]

    def make_search_splitter(self, fold_count: int) -> Splitter:
        return StratifiedSplitter(fold_count, self.fast_grouping)


@dataclass(frozen=True)
class LastFoldSplitter(Splitter):
    """Only the last split of `splitter`, which is the most recent one if `splitter` is forward-chaining."""

    splitter: Splitter

    def __post_init__(self) -> None:
        for attribute in ("name", "min_class_rows", "is_forward_chaining", "has_fixed_indices"):
            object.__setattr__(self, attribute, getattr(self.splitter, attribute))

    @cached_property
    def traits(self) -> SplitterTraits:  # type: ignore[override]
        traits = self.splitter.traits
        return replace(traits, description=f"the last split of {traits.description}")

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        return list(self.splitter.split(data, seed))[-1:]

    def detect_forward_chaining(self, data: SplitInput, seed: int) -> Splitter:
        # All folds are inspected, because the last fold of an unshuffled KFold is forward-chaining too.
        return rename_part(LastFoldSplitter(self.splitter.detect_forward_chaining(data, seed)), self.name)

    def make_inner_splitter(self, fold_count: int) -> Splitter:
        return self.splitter.make_inner_splitter(fold_count)

    def make_search_splitter(self, fold_count: int) -> Splitter:
        return self.splitter.make_search_splitter(fold_count)


def _split_rows(
    data: SplitInput, row_indices: np.ndarray, test_fraction: float, seed: int, fast_grouping: bool
) -> IndexPair:
    """Split `row_indices` into sorted training and test indices."""
    if data.groups is None:
        train, test = train_test_split(
            row_indices, test_size=round(test_fraction, 9), stratify=data.y[row_indices], random_state=seed
        )
        return np.sort(train), np.sort(test)
    # The test set is a union of grouped folds: a test_fraction of 0.3 is three folds of ten.
    groups = data.groups[row_indices]
    fold_count = _choose_fold_count(test_fraction, len(np.unique(groups)))
    pairs = StratifiedSplitter(fold_count, fast_grouping).split(SplitInput(data.y[row_indices], groups), seed)
    folds = [row_indices[test] for _, test in pairs]
    # Folds that contain more classes are used first.
    folds.sort(key=lambda fold: -len(np.unique(data.y[fold])))
    test_fold_count = min(_count_test_folds(test_fraction, fold_count), fold_count - 1)
    test = np.sort(np.concatenate(folds[:test_fold_count]))
    return np.setdiff1d(row_indices, test), test


def _choose_fold_count(test_fraction: float, group_count: int) -> int:
    """Return the smallest number of folds of which a whole number best approximates `test_fraction`."""

    def compute_rounding_error(fold_count: int) -> float:
        return round(abs(_count_test_folds(test_fraction, fold_count) / fold_count - test_fraction), 9)

    return min(range(2, min(group_count, MAX_GROUP_FOLDS) + 1), key=compute_rounding_error, default=2)


def _count_test_folds(test_fraction: float, fold_count: int) -> int:
    return max(round(test_fraction * fold_count), 1)
