"""Inference of column kinds from dtypes and values. Column names are never used."""

from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from rayimb.errors import InputError, format_suggestion
from rayimb.schema.identifiers import MIN_ID_COUNT, classify_categories, count_values, is_numeric_identifier

# These strings are stored in run manifests and saved samplers, and hashed by `Dataset.fingerprint`.
ColumnKind = Literal[
    "numeric",
    "categorical",
    "pooled",
    "datetime",
    "identifier",
    "text",
    "constant",
    "empty",
    "target",
    "group",
    "time",
    "weight",
    "marker",
    "dropped",
]
# The values of a "pooled" column that single out a few rows are encoded as one category.
CATEGORICAL_KINDS = ("categorical", "pooled")
FEATURE_KINDS = ("numeric", *CATEGORICAL_KINDS, "datetime")

_MIN_FREE_TEXT_WORD_COUNT = 4
_WORD_COUNT_SAMPLE_SIZE = 1000


def infer_column_kinds(
    frame: pd.DataFrame, *, categorical: Iterable[Hashable] = (), numeric: Iterable[Hashable] = ()
) -> dict[Hashable, ColumnKind]:
    """Infer the kind of every column of `frame`.

    Parameters
    ----------
    frame : DataFrame
        Columns whose numbers and dates are already parsed.
    categorical, numeric : iterable of column names
        Override the inferred kind, unless the column is constant or empty.

    Examples
    --------
    >>> infer_column_kinds(pd.DataFrame({"age": [31, 58], "ward": [1, 2]}), categorical=["ward"])
    {'age': 'numeric', 'ward': 'categorical'}
    """
    if frame.columns.has_duplicates:
        duplicate_name = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"More than one column is named {duplicate_name!r}. Make the column names unique.")
    requested_kinds: dict[Hashable, ColumnKind] = dict.fromkeys(categorical, "categorical")
    for name in numeric:
        if requested_kinds.setdefault(name, "numeric") != "numeric":
            raise InputError(f"Column {name!r} is listed as both categorical and numeric. Choose one.")
    for name in requested_kinds:
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r}. {format_suggestion(name, frame.columns)}")
    return {name: _infer_kind(name, column, requested_kinds.get(name)) for name, column in frame.items()}


def validate_column_values(name: Hashable, column: pd.Series) -> None:
    """Raise an `InputError` unless `column` contains only finite numbers, strings, booleans and dates."""
    # scikit-learn's estimator checks match "argument must be a string ... number" and
    # "Complex data not supported" in these messages.
    dtype = column.dtype
    if types.is_object_dtype(dtype):
        if types.infer_dtype(column) in ("string", "empty"):
            return
        for value in column:
            if not types.is_scalar(value) or isinstance(value, complex | bytes):
                raise InputError(
                    f"Column {name!r} contains a {type(value).__name__}, but every value of the argument "
                    "must be a string or a real number. Drop the column or split it into scalar columns."
                )
    elif dtype.kind == "f":
        if np.isinf(column.to_numpy(dtype=float, na_value=np.nan)).any():
            raise InputError(
                f"Column {name!r} contains infinity. Replace it with a finite number or a missing value."
            )
    elif dtype.kind not in "biuM" and not (isinstance(dtype, pd.CategoricalDtype) or has_text_dtype(column)):
        prefix = "Complex data not supported: column" if dtype.kind == "c" else "Column"
        raise InputError(
            f"{prefix} {name!r} has dtype {dtype}. Drop it, or convert it to numbers or strings."
        )


def has_text_dtype(column: pd.Series) -> bool:
    """Return whether the dtype of `column` is `object` or a string dtype."""
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype) or column.dtype.kind == "U"


def _infer_kind(name: Hashable, column: pd.Series, requested_kind: ColumnKind | None) -> ColumnKind:
    validate_column_values(name, column)
    non_missing = column.dropna()
    if non_missing.empty:
        return "empty"
    if len(non_missing) == len(column) and (non_missing == non_missing.iloc[0]).all():
        return "constant"
    if requested_kind == "numeric" and column.dtype.kind not in "biuf":
        raise InputError(
            f"Column {name!r} has dtype {column.dtype}, so it cannot be numeric. Convert it to numbers first."
        )
    if requested_kind:
        return requested_kind
    if column.dtype.kind == "M":
        return "datetime"
    if column.dtype.kind in "iuf":
        return "identifier" if is_numeric_identifier(non_missing.to_numpy()) else "numeric"
    return _infer_string_kind(non_missing)


def _infer_string_kind(non_missing: pd.Series) -> ColumnKind:
    unique_values = non_missing.unique()
    unique_fraction = len(unique_values) / len(non_missing)
    has_high_cardinality = len(unique_values) >= MIN_ID_COUNT
    if unique_fraction >= 0.9 and has_high_cardinality:
        kind: ColumnKind = "identifier"
    else:
        kind = _infer_category_kind(non_missing)
    if len(unique_values) < 3 or (unique_fraction <= 0.5 and kind != "identifier"):
        return kind
    mean_word_count = np.mean([len(str(value).split()) for value in unique_values[:_WORD_COUNT_SAMPLE_SIZE]])
    min_word_count = _MIN_FREE_TEXT_WORD_COUNT if has_high_cardinality else 2 * _MIN_FREE_TEXT_WORD_COUNT
    return "text" if mean_word_count >= min_word_count else kind


def _infer_category_kind(non_missing: pd.Series) -> ColumnKind:
    counts = count_values(non_missing)
    kind = classify_categories(counts)
    if kind == "identifier":
        return kind
    values = np.asarray(counts.index)
    if values.dtype.kind in "iuf":
        # Pooling needs a string for the pooled values, so numeric categories are all used or all excluded.
        return "identifier" if is_numeric_identifier(np.asarray(non_missing)) else "categorical"
    return kind if types.infer_dtype(values) in ("string", "mixed", "mixed-integer") else "categorical"
