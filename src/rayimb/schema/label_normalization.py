"""Normalization of target labels, so that label variants and missing-value markers do not become classes."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.schema.string_column import MAX_EXCERPT_LENGTH, format_value, normalize_for_matching

_MISSING_LABEL_PATTERN = re.compile(r"(?i)|\?|na|n/a|nan|null")
# Shorter labels that differ only in case, such as "A" and "a", may be different classes.
_MIN_MERGEABLE_LENGTH = 3
_SHORT_BOOLEAN_LABELS = ("no", "y", "n", "t", "f")


def normalize_labels(name: str, column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Merge the variants of every label in the target `column` into the most frequent variant.

    Markers such as "NA" become missing values. Return the column and a note for every replacement.
    """
    if column.dtype.kind not in "OU":
        return column, []
    label_counts = column.value_counts()
    labels = [label for label in label_counts.index[label_counts > 0] if isinstance(label, str)]
    replacements = _find_label_replacements(name, labels)
    if not replacements:
        return column, []
    column = column.copy()
    notes = []
    for label, replacement in replacements.items():
        column[column.isin([label])] = replacement
        description = "a missing value" if replacement is None else repr(replacement)
        notes.append(f"In the target, {label!r} is read as {description} (rows: {label_counts[label]:,}).")
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.remove_categories(list(replacements))
    return column, notes


def match_labels(name: str, column: pd.Series, classes: Sequence[Any]) -> pd.Series:
    """Replace the variants of `classes` in the target `column`, and raise an `InputError` for other labels.

    Markers such as "NA" become missing values, unless they are among `classes`.
    """
    class_keys = [normalize_for_matching(format_value(label)).strip() for label in classes]
    replacements = {}
    for label in column.dropna().unique():
        key = normalize_for_matching(format_value(label)).strip()
        is_mergeable = len(key) >= _MIN_MERGEABLE_LENGTH or key in _SHORT_BOOLEAN_LABELS
        if label in classes:
            replacements[label] = label
        elif is_mergeable and class_keys.count(key) == 1:
            replacements[label] = classes[class_keys.index(key)]
        elif not _MISSING_LABEL_PATTERN.fullmatch(key):
            raise InputError(
                f"The target {name!r} has the class {format_value(label)[:MAX_EXCERPT_LENGTH]!r}, which the "
                f"training table lacks. Correct the label or remove its rows. "
                f"{format_suggestion(format_value(label), list(map(format_value, classes)))}"
            )
    return column.map(pd.Series(list(replacements.values()), index=list(replacements), dtype=object))


def _find_label_replacements(name: str, labels: list[str]) -> dict[str, str | None]:
    """Map variants among `labels` (most frequent first) to their canonical label, and markers to None."""
    # Among two-letter codes such as EU and AS, NA is a valid label.
    are_two_letter_codes = all(re.fullmatch("[A-Z]{2}", label) for label in labels)
    canonical_labels: dict[str, str] = {}
    replacements: dict[str, str | None] = {}
    for label in labels:
        key = normalize_for_matching(label).strip()
        if _MISSING_LABEL_PATTERN.fullmatch(key) and not are_two_letter_codes:
            replacements[label] = None
            continue
        canonical_label = canonical_labels.setdefault(key, label)
        if canonical_label == label:
            continue
        is_ambiguous = len(key) < _MIN_MERGEABLE_LENGTH and key not in _SHORT_BOOLEAN_LABELS
        if is_ambiguous and canonical_label.strip() != label.strip():
            raise InputError(
                f"The target {name!r} has both {canonical_label!r} and {label!r}. Use one label for both, "
                f"or set {format_option('categorical', name)} if they are different classes."
            )
        replacements[label] = canonical_label
    return replacements
