"""Adapters that make every form of scikit-learn's `cv` parameter a `Splitter`."""

import copy
import hashlib
import inspect
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from rayimb.config.limits import LIMITS
from rayimb.config.traits import SplitterTraits
from rayimb.errors import InputError, format_exception_message, format_option
from rayimb.registry import get_part, rename_part
from rayimb.splitters.base import (
    IndexPair,
    SplitInput,
    Splitter,
    are_forward_chaining,
    check_fold_limit,
    convert_index_pair,
)
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.text import format_count, remove_addresses


class SklearnSplitter(Splitter):
    """The splits of `cv`, an object with the method `split(X, y, groups)`.

    Every call splits with a copy of `cv`. The copy's `random_state` is set to `seed` if it is None.
    """

    def __init__(self, cv: Any) -> None:
        self.name = type(cv).__name__
        self.cv = copy.deepcopy(cv)
        self.traits = SplitterTraits(_describe_splitter(cv))
        if isinstance(cv, TimeSeriesSplit):
            self.is_forward_chaining = True

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        cv = copy.deepcopy(self.cv)
        if getattr(cv, "random_state", seed) is None:
            object.__setattr__(cv, "random_state", seed)
        X = np.zeros((len(data.y), 1)) if data.X is None else data.X
        arguments = (X, data.y, data.groups)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                warnings.filterwarnings("ignore", "The least populated class")
                # The pairs of LeaveOneOut on a large table would exhaust memory before reaching the limit.
                check_fold_limit(_count_splits(cv, arguments))
                return _collect_pairs(cv.split(*arguments[: _count_split_parameters(cv)]))
        except InputError:
            raise
        except Exception as error:
            message = f"cv={type(cv).__name__} cannot split {len(data.y):,} rows. "
            message += format_exception_message(error)
            if data.groups is None and "groups" in str(error):
                message += f" Name the group column with {format_option('group')}."
            raise InputError(message) from error

    def __repr__(self) -> str:
        if type(self.cv).__repr__ is not object.__repr__:
            cv_text = repr(self.cv)
        else:
            attributes = sorted(getattr(self.cv, "__dict__", {}).items())
            arguments = ", ".join(f"{name}={value!r}" for name, value in attributes)
            cv_text = f"{type(self.cv).__name__}({arguments})"
        single_line_text = " ".join(cv_text.split())
        return remove_addresses(f"SklearnSplitter({single_line_text})")


class FixedIndexSplitter(Splitter):
    """Precomputed (train, test) index `pairs`. `row_count` is the size of their table, if known."""

    name = "fixed-indices"
    has_fixed_indices = True

    def __init__(self, pairs: Iterable[Any], row_count: int | None = None) -> None:
        self.pairs = [(train.copy(), test.copy()) for train, test in _collect_pairs(pairs)]
        self.row_count = row_count
        self.traits = SplitterTraits(format_count(len(self.pairs), "predefined split"))
        self.is_forward_chaining = are_forward_chaining(self.pairs)

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        if self.row_count not in (None, len(data.y)):
            raise InputError(
                f"cv assigns {self.row_count:,} rows to folds, but there are {len(data.y):,} labeled rows. "
                "Pass one test_fold entry for each labeled row."
            )
        return list(self.pairs)

    def __repr__(self) -> str:
        digest = hashlib.sha256()
        for pair in self.pairs:
            for indices in pair:
                digest.update(len(indices).to_bytes(8))
                digest.update(indices.astype("<i8").tobytes())
        return f"FixedIndexSplitter(fold_count={len(self.pairs)}, digest={digest.hexdigest()[:16]!r})"


def as_splitter(value: Any, name: str | None = None) -> Splitter:
    """Convert `value` to a `Splitter`.

    Parameters
    ----------
    value : str, int, Splitter, scikit-learn splitter or iterable of (train, test) index pairs
        An integer is a number of stratified folds.
    name : str, optional
        The name in the run. The default for a scikit-learn splitter is its class name.

    Examples
    --------
    >>> as_splitter(3).traits.description
    '3 stratified folds'
    >>> as_splitter(TimeSeriesSplit(4)).traits.description
    '4 TimeSeriesSplit folds'
    """
    try:
        splitter = _convert_to_splitter(value)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot use {type(value).__name__} as cv. {format_exception_message(error)}"
        ) from error
    return rename_part(splitter, name or getattr(splitter, "name", type(splitter).__name__))


def _convert_to_splitter(value: Any) -> Splitter:
    match value:
        case Splitter():
            return value
        case str():
            return get_part("splitter", value)
        case type():
            raise InputError(f"cv is the class {value.__name__}. Pass {value.__name__}() instead.")
        case Integral():
            if int(value) < 2:
                raise InputError(f"cv cannot be {value!r}. Pass at least 2 folds.")
            check_fold_limit(int(value))
            return StratifiedSplitter(int(value))
        case PredefinedSplit():
            check_fold_limit(value.get_n_splits())
            splitter = FixedIndexSplitter(value.split(), row_count=len(value.test_fold))
            return rename_part(splitter, type(value).__name__)
        case _ if callable(getattr(value, "split", None)):
            return SklearnSplitter(value)
        case Iterable():
            return FixedIndexSplitter(value)
    raise InputError(
        f"cv cannot be {value!r}. Pass a number of folds, a scikit-learn splitter, or an iterable of "
        "(train, test) index pairs."
    )


def _collect_pairs(pairs: Iterable[Any]) -> list[IndexPair]:
    """Convert `pairs` to arrays, consuming at most one pair more than the limit on folds."""
    max_fold_count = LIMITS["folds"]
    collected_pairs = [
        convert_index_pair(pair, fold_index)
        for fold_index, pair in enumerate(islice(pairs, max_fold_count + 1))
    ]
    if len(collected_pairs) > max_fold_count:
        raise InputError(f"cv yields more than the limit of {max_fold_count:,} folds. Pass fewer splits.")
    return collected_pairs


def _count_splits(cv: Any, arguments: tuple[Any, ...] = ()) -> int:
    """Return `cv.get_n_splits(*arguments)`, or 0 if that optional method is missing or fails."""
    with suppress(Exception):
        return int(cv.get_n_splits(*arguments))
    return 0


def _count_split_parameters(cv: Any) -> int:
    """Return how many of the positional arguments X, y and groups `cv.split` accepts."""
    signature = inspect.signature(cv.split)
    for argument_count in (3, 2):
        with suppress(TypeError):
            signature.bind(*range(argument_count))
            return argument_count
    return 1


def _describe_splitter(cv: Any) -> str:
    noun = f"{type(cv).__name__} fold"
    fold_count = _count_splits(cv)
    return format_count(fold_count, noun) if fold_count else f"{noun}s"
