"""Recognition of the column with which `balance` marks synthetic rows."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from rayimb.errors import InputError
from rayimb.schema.frame_conversion import SourceColumn
from rayimb.schema.string_column import DictionaryEncodedColumn

MARKER_NAME = "synthetic"
MARKER_NAME_PATTERN = rf"{MARKER_NAME}(_[0-9]+)?"
_DEFAULT_NAME_PATTERN = r"(column_)?[0-9]+"

# A spreadsheet exports booleans in the language of its user. A row with no value was added afterwards.
_TRUE_STRINGS = frozenset(("true", "1", "1.0", "1,0", "wahr", "vrai", "verdadero", "vero", "waar"))
_FALSE_STRINGS = frozenset(("false", "0", "0.0", "0,0", "falsch", "faux", "falso", "onwaar", ""))
_MAX_DISTINCT_STRINGS = 8
_PRECHECK_ROW_COUNT = 100
_SIGNIFICANCE_LEVEL = 1e-3

type _Decision = Literal["marker", "feature", "ambiguous"]


@dataclass(frozen=True, eq=False)
class SyntheticRows:
    """The `marker_names` of a table, and a mask of the rows that one of those columns marks."""

    marker_names: list[Any]
    mask: np.ndarray

    def format_note(self) -> str:
        """Return a note on the rows that are left out."""
        names = " and ".join(map(repr, self.marker_names))
        return (
            f"Synthetic rows from an earlier balance, marked by {names}, are left out: {self.mask.sum():,}. "
            f"Only the {(~self.mask).sum():,} real rows are used."
        )


def find_synthetic_rows(
    columns: Mapping[Any, SourceColumn],
    encode_labels: Callable[[], np.ndarray | None],
    *,
    describe_fix: Callable[[Any], str],
    excluded_names: Collection[Hashable] = (),
    presumed_names: Collection[Hashable] = (),
) -> SyntheticRows | None:
    """Find the markers among `columns`, which `balance` may have written more than once.

    Parameters
    ----------
    columns : mapping
        The unparsed columns, in table order.
    encode_labels : callable
        Returns the class index of every row (-1 if missing), or None if there is no target. It is called
        only if a column has the name and the values of a marker.
    describe_fix : callable
        Returns, for a column name, the end of the `InputError` that is raised if that column is ambiguous.
    excluded_names : collection
        Columns that are never markers.
    presumed_names : collection
        Columns that are markers if they are ambiguous.
    """
    names = list(columns)
    synthetic_rows = None
    for name in reversed(columns):
        is_last = name == names[-1]
        has_marker_name = re.fullmatch(MARKER_NAME_PATTERN, str(name), re.IGNORECASE) is not None
        has_lost_name = is_last and re.fullmatch(_DEFAULT_NAME_PATTERN, str(name)) is not None
        if name in excluded_names or not (has_marker_name or has_lost_name):
            continue
        flags = parse_marker(columns[name])
        if flags is None:
            continue
        remaining = synthetic_rows or SyntheticRows([], np.zeros(len(flags), dtype=bool))
        labels = encode_labels()
        remaining_flags = flags[~remaining.mask]
        remaining_labels = None if labels is None else labels[~remaining.mask]
        if has_marker_name:
            decision = _classify_flags(remaining_flags, remaining_labels, is_last=is_last)
        else:
            decision = "marker" if _is_unnamed_marker(remaining_flags, remaining_labels) else "feature"
        if decision == "ambiguous" and name not in presumed_names:
            raise InputError(
                f"Column {name!r} may mark the synthetic rows of an earlier balance ({flags.sum():,} rows), "
                f"which must not be used as real rows, or it may be a feature. {describe_fix(name)}"
            )
        if decision != "feature":
            synthetic_rows = SyntheticRows([name, *remaining.marker_names], remaining.mask | flags)
            names.remove(name)
    return synthetic_rows


def read_markers(columns: Mapping[Any, SourceColumn], kinds: Mapping[Any, str]) -> SyntheticRows | None:
    """Return the rows marked by those `columns` whose entry in `kinds` is "marker"."""
    parsed = {name: parse_marker(column) for name, column in columns.items() if kinds.get(name) == "marker"}
    masks = {name: mask for name, mask in parsed.items() if mask is not None}
    return SyntheticRows(list(masks), np.any(list(masks.values()), axis=0)) if masks else None


def parse_marker(column: SourceColumn) -> np.ndarray | None:
    """Return `column` as a boolean mask, or None if it has values that are not booleans."""
    if isinstance(column, pd.Series):
        if column.head(_PRECHECK_ROW_COUNT).astype(str).nunique() > _MAX_DISTINCT_STRINGS:
            return None
        column = DictionaryEncodedColumn.from_series(column.astype(str).mask(column.isna()))
    if len(column.dictionary) > _MAX_DISTINCT_STRINGS:
        return None
    strings = [text.casefold() for text in column.trim_dictionary().to_pylist()]
    if not any(strings) or not _TRUE_STRINGS.union(_FALSE_STRINGS).issuperset(strings):
        return None
    return np.array([text in _TRUE_STRINGS for text in strings])[column.codes]


def is_trailing_block(flags: np.ndarray) -> bool:
    """Return whether `flags` starts with False and has no False after a True, as `balance` writes it."""
    return len(flags) > 0 and not flags[0] and not (flags[:-1] & ~flags[1:]).any()


def _classify_flags(flags: np.ndarray, labels: np.ndarray | None, *, is_last: bool) -> _Decision:
    """Decide whether `balance` wrote `flags`, from their order and their distribution over the classes."""
    if not flags.any():
        return "marker" if is_last else "feature"
    is_block = is_trailing_block(flags)
    if labels is None:
        return "marker" if is_block else "feature"
    if (labels[flags] < 0).any():
        return "feature"
    real_counts, marked_counts = _count_classes(flags, labels)
    # Synthetic rows derive from real rows of their class.
    if not real_counts[marked_counts > 0].any():
        return "feature"
    # Every call of `balance` appends its rows class by class.
    marked_labels = labels[flags]
    is_sorted_by_class = np.count_nonzero(np.diff(marked_labels)) < np.count_nonzero(marked_counts)
    is_untouched_majority = (marked_counts == 0) & (real_counts >= 0.8 * real_counts.max())
    if is_untouched_majority.any():
        if is_block:
            return "marker"
        return _classify_minority_flags(real_counts, marked_counts, is_untouched_majority, is_last=is_last)
    # A table that is sorted by this column and by the target has the same order, but not in both parts.
    real_labels = labels[~flags]
    has_sorted_real_rows = np.count_nonzero(np.diff(real_labels)) < np.count_nonzero(real_counts)
    reduces_imbalance = _reduces_imbalance(real_counts, marked_counts)
    if is_block and is_sorted_by_class and is_last and (reduces_imbalance or not has_sorted_real_rows):
        return "marker"
    return "ambiguous" if reduces_imbalance else "feature"


def _classify_minority_flags(
    real_counts: np.ndarray, marked_counts: np.ndarray, is_majority: np.ndarray, *, is_last: bool
) -> _Decision:
    """Classify flags that are in no particular order, and are never set in the classes `is_majority`."""
    total_counts = real_counts + marked_counts
    majority_count = real_counts.max()
    final_counts = total_counts[marked_counts > 0]
    if (final_counts == majority_count).all():
        return "marker"
    minority_fraction = 1 - total_counts[is_majority].sum() / total_counts.sum()
    if minority_fraction ** marked_counts.sum() > _SIGNIFICANCE_LEVEL:
        return "feature"
    round_ratio_counts = majority_count * np.arange(1, 21) // 20
    has_round_ratio = is_last and np.isin(final_counts, round_ratio_counts).all()
    return "marker" if has_round_ratio or 3 * final_counts.min() >= majority_count else "ambiguous"


def _reduces_imbalance(real_counts: np.ndarray, marked_counts: np.ndarray) -> bool:
    """Return whether the marked rows turn a clearly imbalanced table into a nearly balanced one."""
    total_counts = real_counts + marked_counts
    minority = real_counts.argmin()
    majority = real_counts.argmax()
    final_ratio = total_counts[majority] / total_counts[minority]
    if final_ratio > 2 or real_counts[majority] < 1.5 * final_ratio * real_counts[minority]:
        return False
    # A two-proportion z-test excludes a column that is independent of the classes.
    marked_fractions = marked_counts / total_counts
    overall_fraction = marked_counts.sum() / total_counts.sum()
    inverse_size = 1 / total_counts[minority] + 1 / total_counts[majority]
    standard_error = np.sqrt(overall_fraction * (1 - overall_fraction) * inverse_size)
    return bool(marked_fractions[minority] - marked_fractions[majority] > 4 * standard_error)


def _is_unnamed_marker(flags: np.ndarray, labels: np.ndarray | None) -> bool:
    """Return whether `flags` is a trailing block that raises every class exactly to the majority's size."""
    if labels is None or not flags.any() or not is_trailing_block(flags) or (labels[flags] < 0).any():
        return False
    real_counts, marked_counts = _count_classes(flags, labels)
    return bool(real_counts.all() and (real_counts + marked_counts == real_counts.max()).all())


def _count_classes(flags: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of unmarked and of marked rows of every class that has rows."""
    total_counts = np.bincount(labels[labels >= 0])
    marked_counts = np.bincount(labels[flags], minlength=len(total_counts))
    has_rows = total_counts > 0
    return (total_counts - marked_counts)[has_rows], marked_counts[has_rows]
