"""The interface of splitters, the record of one split, and the validation of index pairs."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from rayimb.config.limits import check_limit
from rayimb.config.traits import SplitterTraits
from rayimb.errors import InputError, format_option
from rayimb.text import format_count, remove_addresses

# The training row indices and the test row indices.
type IndexPair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class SplitInput:
    """The rows to split.

    Attributes
    ----------
    y : ndarray of shape (row_count,)
        Class indices.
    groups : ndarray of shape (row_count,) or None
        Group indices. No group may be in both the training set and the test set.
    X : DataFrame, ndarray or None
        The features, where the caller has them.
    timestamps : ndarray of shape (row_count,) or None
        Integers in time order, equal for equal times. All training rows must precede all test rows.
    """

    y: np.ndarray
    groups: np.ndarray | None = None
    X: Any = None
    timestamps: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """The row indices of one split, and its coordinates in a run.

    Under the paper protocol `train` is the whole table and `test` is empty, because the folds are created
    after resampling. `padding_row_count` synthetic majority-class rows are to be added to `train`.
    """

    train: np.ndarray
    test: np.ndarray
    seed: int
    ratio: float
    protocol: str = "honest"
    repeat: int = 0
    fold: int = 0
    padding_row_count: int = 0


class Splitter(ABC):
    """A rule that assigns rows to training and test sets.

    A subclass sets `name` and defines `split`.

    Attributes
    ----------
    traits : SplitterTraits
        The description of the splits, and the significance tests that are valid for them.
    min_class_rows : int
        The minimum number of rows that every class needs.
    is_forward_chaining : bool or None
        Whether all training rows precede the test rows in every split. None leaves the decision to
        `detect_forward_chaining`.
    has_fixed_indices : bool
        Whether the indices refer to one particular table, so that no subset of it can be split.

    Examples
    --------
    >>> class AlternatingRows(Splitter):
    ...     name = "alternating"
    ...
    ...     def split(self, data, seed):
    ...         indices = np.arange(len(data.y))
    ...         return [(indices[::2], indices[1::2]), (indices[1::2], indices[::2])]
    >>> AlternatingRows().split(SplitInput(np.array([0, 0, 1, 1])), seed=0)[0]
    (array([0, 2]), array([1, 3]))
    """

    kind: ClassVar[str] = "splitter"
    name: str
    traits: SplitterTraits = SplitterTraits()
    min_class_rows: int = 1
    is_forward_chaining: bool | None = None
    has_fixed_indices: bool = False

    @abstractmethod
    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        """Return the (train, test) row indices of every fold. They depend only on `data` and `seed`."""

    def detect_forward_chaining(self, data: SplitInput, seed: int) -> Splitter:
        """Return this splitter with `is_forward_chaining` inferred from its splits of `data`, if unset."""
        if self.is_forward_chaining is not None:
            return self
        splitter = copy.copy(self)
        # Subclasses may be frozen dataclasses.
        object.__setattr__(splitter, "is_forward_chaining", are_forward_chaining(self.split(data, seed)))
        return splitter

    def make_inner_splitter(self, fold_count: int) -> Splitter:
        """Return the splitter of `fold_count` folds for threshold tuning and probability calibration."""
        from rayimb.splitters.stratified import StratifiedSplitter
        from rayimb.splitters.temporal import TemporalSplitter

        if self.is_forward_chaining:
            return TemporalSplitter(fold_count)
        return StratifiedSplitter(fold_count)

    def make_search_splitter(self, fold_count: int) -> Splitter:
        """Return the splitter that a search applies to a training set of this splitter.

        That is this splitter, or `fold_count` inner folds if it has fixed indices.
        """
        return self.make_inner_splitter(fold_count) if self.has_fixed_indices else self

    def __repr__(self) -> str:
        attributes = ", ".join(
            f"{name}={value!r}" for name, value in sorted(vars(self).items()) if name != "is_forward_chaining"
        )
        return remove_addresses(f"{type(self).__name__}({attributes})")


def are_forward_chaining(pairs: Sequence[IndexPair]) -> bool:
    """Return whether all training rows precede all test rows in every one of `pairs`."""
    return len(pairs) > 0 and all(
        len(train) > 0 and len(test) > 0 and np.max(train) < np.min(test) for train, test in pairs
    )


def validate_fold_count(fold_count: int, minimum: int = 2) -> None:
    """Raise an `InputError` unless `fold_count` is an integer of at least `minimum`."""
    if not isinstance(fold_count, Integral) or fold_count < minimum:
        raise InputError(f"fold_count cannot be {fold_count!r}. Pass an integer of at least {minimum}.")


def validate_fractions(fractions: Sequence[float]) -> None:
    """Raise an `InputError` unless `fractions` are the two or three set sizes of a hold-out split."""
    has_valid_length = np.shape(fractions) in ((2,), (3,))
    if not has_valid_length or min(fractions) <= 0 or not math.isclose(sum(fractions), 1, abs_tol=0.01):
        raise InputError(
            f"fractions cannot be {fractions!r}. Pass two or three positive numbers that sum to 1."
        )


def check_fold_limit(fold_count: int) -> None:
    """Raise an `InputError` if `fold_count` exceeds the limit on folds."""
    check_limit("folds", fold_count, "Pass a cv that has fewer splits.")


def validate_index_pairs(pairs: Sequence[IndexPair], data: SplitInput) -> list[IndexPair]:
    """Check that `pairs` are leakage-free splits of `data`, and return them as integer arrays.

    Raises
    ------
    InputError
        If there are no pairs or too many, if a set is empty or has an invalid index, if a row or a group
        is in both sets of a pair, or if a training row is not earlier than all test rows.
    """
    if not isinstance(pairs, Sequence):
        raise InputError(f"cv returned a {type(pairs).__name__}. Return a list of (train, test) index pairs.")
    if not pairs:
        raise InputError("cv produced no splits. Pass a cv that yields at least one (train, test) pair.")
    check_fold_limit(len(pairs))
    validated_pairs = []
    for fold_index, pair in enumerate(pairs):
        train, test = convert_index_pair(pair, fold_index)
        _validate_indices(train, f"The training set of fold {fold_index}", len(data.y))
        _validate_indices(test, f"The test set of fold {fold_index}", len(data.y))
        _validate_disjoint_sets(train, test, data.groups, fold_index)
        if data.timestamps is not None:
            _validate_time_order(data.timestamps[train], data.timestamps[test], fold_index)
        validated_pairs.append((train.astype(np.intp, copy=False), test.astype(np.intp, copy=False)))
    return validated_pairs


def convert_index_pair(pair: Any, fold_index: int) -> IndexPair:
    """Convert `pair` to two one-dimensional integer arrays. `fold_index` is used in the error message."""
    try:
        train, test = map(np.asarray, pair)
    except TypeError, ValueError:
        raise InputError(f"Fold {fold_index} of cv is not a (train, test) pair of index arrays.") from None
    for indices in (train, test):
        if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
            raise InputError(
                f"Fold {fold_index} of cv has indices of dtype {indices.dtype} and shape {indices.shape}. "
                "Pass one-dimensional integer indices; numpy.flatnonzero converts a boolean mask."
            )
    return train, test


def _validate_indices(indices: np.ndarray, description: str, row_count: int) -> None:
    if not len(indices):
        raise InputError(
            f"{description} is empty. Use fewer {format_option('folds')}, or a cv whose splits all have "
            "training and test rows."
        )
    invalid_indices = indices[(indices < 0) | (indices >= row_count)]
    if len(invalid_indices):
        raise InputError(
            f"{description} of cv has the row index {invalid_indices[0]}, but there are {row_count:,} "
            f"labeled rows. Use indices from 0 to {row_count - 1}."
        )


def _validate_time_order(
    training_timestamps: np.ndarray, test_timestamps: np.ndarray, fold_index: int
) -> None:
    late_row_count = int(np.count_nonzero(training_timestamps >= test_timestamps.min()))
    if late_row_count:
        raise InputError(
            f"Fold {fold_index} of cv trains on {format_count(late_row_count, 'row')} not earlier than its "
            f"first test row, which is data leakage. Use {format_option('cv', 'temporal')}, or omit "
            f"{format_option('time_column')}."
        )


def _validate_disjoint_sets(
    train: np.ndarray, test: np.ndarray, groups: np.ndarray | None, fold_index: int
) -> None:
    shared_rows = test[np.isin(test, train)]
    if len(shared_rows):
        raise InputError(
            f"Fold {fold_index} of cv has row {shared_rows[0]} in both the training set and the test set, "
            "which is data leakage. Pass disjoint indices."
        )
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise InputError(
            f"Fold {fold_index} of cv has rows of one group in both the training set and the test set, which "
            "is data leakage. Use StratifiedGroupKFold, GroupKFold, GroupShuffleSplit or LeaveOneGroupOut, "
            f"or omit {format_option('group')}."
        )
