"""Conversion of a `sampling_strategy` to row counts by class."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from rayimb.config.limits import check_limit
from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.schema.class_labels import find_minority_class
from rayimb.schema.string_column import format_value

_STRATEGY_NAMES = ("auto", "minority", "not minority", "not majority", "all")
# Prevents a product such as 100 * 0.29 = 28.999... from being truncated to 28.
_ROUNDING_TOLERANCE = 1e-9


def compute_sample_counts(y: np.ndarray, classes: Sequence[Any], sampling_strategy: Any) -> np.ndarray:
    """Return, by class index, the number of rows that oversampling adds. An empty class gets none.

    Parameters
    ----------
    y : ndarray
        Indices into `classes`.
    classes : sequence
        The class labels.
    sampling_strategy : str, float, dict or callable
        One of imbalanced-learn's strategy names; the minimum ratio of a class to the majority class; the
        final row count by label; or a function that computes such a dict from the labels of all rows.

    Examples
    --------
    >>> y = np.repeat([0, 1], [10, 2])
    >>> compute_sample_counts(y, ["no", "yes"], 0.5).tolist()
    [0, 3]
    >>> compute_sample_counts(y, ["no", "yes"], {"yes": 8}).tolist()
    [0, 6]
    """
    if callable(sampling_strategy):
        sampling_strategy = sampling_strategy(np.asarray(classes)[y])
    return compute_added_counts(np.bincount(y, minlength=len(classes)), classes, sampling_strategy)


def compute_added_counts(
    class_counts: np.ndarray, classes: Sequence[Any], sampling_strategy: Any
) -> np.ndarray:
    """Return `compute_sample_counts` of a table with `class_counts`, for a strategy that is not callable."""
    if isinstance(sampling_strategy, Mapping):
        target_counts = _resolve_oversampling_counts(class_counts, classes, sampling_strategy)
    elif isinstance(sampling_strategy, str) and sampling_strategy in _STRATEGY_NAMES:
        is_oversampled = _select_oversampled_classes(class_counts, sampling_strategy)
        target_counts = np.where(is_oversampled, class_counts.max(), class_counts)
    elif is_ratio(sampling_strategy):
        min_count = int(class_counts.max() * sampling_strategy + _ROUNDING_TOLERANCE)
        target_counts = np.maximum(class_counts, min_count)
    else:
        raise InputError(
            f"{format_option('sampling_strategy')} cannot be {sampling_strategy!r}. Use a ratio in (0, 1], "
            f"the final row count by class label, or one of {', '.join(map(repr, _STRATEGY_NAMES))}."
        )
    return np.where(class_counts > 0, target_counts - class_counts, 0).astype(np.int64)


def compute_retained_counts(
    y: np.ndarray, classes: Sequence[Any], sampling_strategy: float | Mapping[Any, Any]
) -> np.ndarray:
    """Return, by class index, the number of rows that undersampling retains.

    Parameters
    ----------
    y : ndarray
        Indices into `classes`.
    classes : sequence
        The class labels.
    sampling_strategy : float or dict
        The minimum ratio of the minority class to any other class, or the maximum row count by label.
        A class that already has fewer rows retains all of them.

    Examples
    --------
    >>> compute_retained_counts(np.repeat([0, 1, 2], [10, 2, 3]), "abc", 0.5).tolist()
    [4, 2, 3]
    """
    class_counts = np.bincount(y, minlength=len(classes))
    if not isinstance(sampling_strategy, Mapping):
        minority_count = int(class_counts[find_minority_class(class_counts)])
        max_count = min(minority_count / sampling_strategy + _ROUNDING_TOLERANCE, len(y))
        return np.minimum(class_counts, int(max_count))
    retained_counts = class_counts.copy()
    for label, count in sampling_strategy.items():
        class_index = find_class_index(classes, label)
        _check_integer_count(label, count)
        if count < 1:
            raise InputError(
                f"{format_option('sampling_strategy')} requests {count:,} rows of class {label!r}. "
                "Retain at least 1 row of every class."
            )
        retained_counts[class_index] = min(int(count), int(class_counts[class_index]))
    return retained_counts


def adapt_class_counts(
    sampling_strategy: Any, y: np.ndarray, classes: Sequence[Any], *, adds_rows: bool = True
) -> Any:
    """Make the row counts of a run's `sampling_strategy` valid for the rows `y`, which the run did not use.

    A class that is already past its count keeps its size, and a class without rows is omitted. A strategy
    that is not a mapping is returned unchanged.

    Parameters
    ----------
    sampling_strategy : any
    y : ndarray
        Indices into `classes`.
    classes : sequence
        The class labels.
    adds_rows : bool
        `MethodTraits.adds_rows`: whether the counts are those of an oversampler or of an undersampler.

    Examples
    --------
    >>> y = np.repeat([0, 1], [10, 4])
    >>> adapt_class_counts({"yes": 3}, y, ["no", "yes"])
    {'yes': 4}
    >>> adapt_class_counts({"no": 6, "yes": 5}, y, ["no", "yes"], adds_rows=False)
    {'no': 6, 'yes': 4}
    """
    if not isinstance(sampling_strategy, Mapping):
        return sampling_strategy
    class_counts = np.bincount(y, minlength=len(classes)).tolist()
    select_count = max if adds_rows else min
    adapted_counts = {}
    for label, count in sampling_strategy.items():
        with suppress(InputError):
            if real_count := class_counts[find_class_index(classes, label)]:
                adapted_counts[label] = select_count(count, real_count)
    # An empty mapping would select the default strategy, so the method reports the unknown labels instead.
    return adapted_counts or sampling_strategy


def find_class_index(classes: Sequence[Any], label: Any) -> int:
    """Return the index of `label` in `classes`, matched by value or else by its formatted text."""
    labels = list(classes)
    if label in labels:
        return labels.index(label)
    formatted_labels = [format_value(value) for value in labels]
    if format_value(label) in formatted_labels:
        return formatted_labels.index(format_value(label))
    raise InputError(f"There is no class {label!r}. {format_suggestion(label, formatted_labels)}")


def check_synthetic_size(row_count: int, column_count: int) -> None:
    """Raise an `InputError` if `row_count` synthetic rows of `column_count` columns exceed a size limit."""
    hint = f"Request fewer rows with {format_option('sampling_strategy')}."
    check_limit("synthetic rows", row_count, hint)
    check_limit("synthetic elements", row_count * column_count, hint)


def is_ratio(value: Any) -> bool:
    """Return whether `value` is a number in (0, 1]."""
    return _is_number(value) and 0 < value <= 1


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _check_integer_count(label: Any, count: Any) -> None:
    if not _is_number(count) or count % 1 != 0:
        raise InputError(
            f"{format_option('sampling_strategy')} requests {count!r} rows of class {label!r}. "
            "Use an integer."
        )


def _select_oversampled_classes(class_counts: np.ndarray, strategy_name: str) -> np.ndarray:
    is_minority = np.arange(len(class_counts)) == find_minority_class(class_counts)
    if strategy_name == "minority":
        return is_minority
    if strategy_name == "not minority":
        return ~is_minority
    return np.ones_like(is_minority)


def _resolve_oversampling_counts(
    class_counts: np.ndarray, classes: Sequence[Any], counts_by_label: Mapping[Any, Any]
) -> np.ndarray:
    target_counts = class_counts.copy()
    for label, count in counts_by_label.items():
        class_index = find_class_index(classes, label)
        _check_integer_count(label, count)
        real_count = int(class_counts[class_index])
        if count < real_count:
            raise InputError(
                f"{format_option('sampling_strategy')} requests {count:,} rows of class {label!r}, which "
                f"already has {real_count:,}. Specify the final count, including the real rows: "
                "oversampling never removes rows."
            )
        check_synthetic_size(int(count) - real_count, 1)
        target_counts[class_index] = count
    return target_counts
