"""Loading of further rows, such as the user's test rows, with the schema of the training table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.io.loader import ParsedTable, SourceColumns, detect_synthetic_rows, select_real_rows
from rayimb.io.source_format import SourceFormat
from rayimb.schema.column_kinds import CATEGORICAL_KINDS, FEATURE_KINDS, ColumnKind
from rayimb.schema.frame_conversion import SourceColumn, conform_categories, parse_columns
from rayimb.schema.label_normalization import match_labels
from rayimb.schema.string_column import DictionaryEncodedColumn, normalize_for_matching
from rayimb.schema.synthetic_marker import read_markers


def load_holdout_table(
    source_columns: SourceColumns, training: ParsedTable, options: ReadOptions, classes: Sequence[Any]
) -> ParsedTable:
    """Parse the real rows of `source_columns` as a table with the columns of `training.frame`.

    A column that is neither a feature nor named in `options` may be absent, and then has missing values.
    """
    columns = rename_columns(source_columns.columns, list(training.kinds))
    _validate_required_columns(columns, training)
    notes = source_columns.notes
    target = next(name for name, kind in training.kinds.items() if kind == "target")
    synthetic_rows = read_markers(columns, training.kinds) or detect_synthetic_rows(
        columns, {target: "target"}, options, source_columns.separator, excluded_names=training.kinds
    )
    source_row_indices = None
    if synthetic_rows is not None and synthetic_rows.mask.any():
        columns, source_row_indices = select_real_rows(columns, synthetic_rows)
        notes.append(synthetic_rows.format_note())

    labels = conform_categories(target, decode_column(columns[target]), training.frame)
    conformed = {target: match_labels(target, labels, classes)}
    for name in training.frame.columns.drop(target):
        if name in columns:
            conformed[name] = _conform_column(
                name, columns[name], training, options, source_columns.separator
            )
        else:
            conformed[name] = pd.Series(np.full(len(labels), None))
    frame = pd.DataFrame(
        {name: _align_dtype(conformed[name], reference) for name, reference in training.frame.items()},
        copy=False,
    )
    return replace(
        training,
        frame=frame,
        notes=notes,
        source_format=SourceFormat(),
        source_row_indices=source_row_indices,
    )


def rename_columns(columns: dict[str, SourceColumn], training_names: list[str]) -> dict[str, SourceColumn]:
    """Give `columns` the `training_names` from which they differ only in case or spacing."""
    absent_names = {normalize_for_matching(name): name for name in training_names if name not in columns}
    return {
        name if name in training_names else absent_names.pop(normalize_for_matching(name), name): column
        for name, column in columns.items()
    }


def _validate_required_columns(columns: dict[str, SourceColumn], training: ParsedTable) -> None:
    required_kinds = (*FEATURE_KINDS, "target", "group", "weight")
    absent_names = [
        name
        for name, kind in training.kinds.items()
        if (kind in required_kinds or name == training.time_column) and name not in columns
    ]
    if not absent_names:
        return
    extra_names = [name for name in columns if name not in training.kinds]
    others = f" (nor {len(absent_names) - 1:,} more)" if len(absent_names) > 1 else ""
    suggestion = format_suggestion(absent_names[0], extra_names) if extra_names else ""
    fix = "Add it."
    if training.kinds[absent_names[0]] in FEATURE_KINDS:
        fix = f"Add it, or exclude it with {format_option('drop', absent_names[0])}."
    raise InputError(f"There is no column {absent_names[0]!r}{others}. {fix} {suggestion}".rstrip())


def decode_column(column: SourceColumn) -> pd.Series:
    """Return the unparsed values of `column` as a Series."""
    if isinstance(column, DictionaryEncodedColumn):
        return pd.Series(column.dictionary.to_numpy(zero_copy_only=False)[column.codes], dtype=object)
    return column


def _conform_column(
    name: str, column: SourceColumn, training: ParsedTable, options: ReadOptions, separator: str | None
) -> pd.Series:
    """Parse `column` as the type of the column `name` of `training`."""
    kind = training.kinds[name]
    dtype_kind = training.frame[name].dtype.kind
    is_required = name == training.time_column or kind in ("numeric", "datetime", "weight")
    try:
        if dtype_kind in "iufM":
            parse_kind: ColumnKind = "datetime" if dtype_kind == "M" else "numeric"
            column_options = _get_column_options(name, training.source_format, options)
            parsed = parse_columns({name: column}, {name: parse_kind}, column_options, separator)[name]
            if not parsed.first_coerced_value or _is_named(name, options.numeric):
                return parsed.values
            raise InputError(
                f"Column {name!r} is numeric but contains {parsed.first_coerced_value}. Correct the value, "
                f"or use {format_option('numeric', name)} to read non-numeric values as missing."
            )
    except InputError:
        if is_required:
            raise
    try:
        categories = conform_categories(name, decode_column(column), training.frame)
    except InputError:
        if is_required or kind in (*CATEGORICAL_KINDS, "group"):
            raise
        return decode_column(column)
    if dtype_kind == "b":
        categories = categories.map(lambda value: {"0": False, "1": True}.get(value, value))
    return categories


def _is_named(name: str, option_names: Sequence[str]) -> bool:
    return normalize_for_matching(name) in map(normalize_for_matching, option_names)


def _get_column_options(name: str, training_format: SourceFormat, options: ReadOptions) -> ReadOptions:
    """Return the decimal mark and the date order with which the training column `name` was parsed."""
    date_format = training_format.date_formats.get(name, "")
    return ReadOptions.parse_values(
        decimal=training_format.column_decimals.get(name, options.decimal),
        date_order={"%d": "dmy", "%m": "mdy"}.get(date_format[:2], options.date_order),
    )


def _align_dtype(column: pd.Series, reference: pd.Series) -> pd.Series:
    """Convert `column` to the dtype of `reference`, or to its nullable form, if no value changes."""
    dtype = reference.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new_categories = pd.Index(column.dropna().unique()).difference(dtype.categories, sort=False)
        return column.astype(reference.head(0).cat.add_categories(new_categories).dtype)
    if column.dtype == dtype:
        return column
    if dtype.kind == "M" and column.dtype.kind == "M":
        time_zone = pd.DatetimeIndex(reference.head(0)).tz
        datetimes = pd.DatetimeIndex(column)
        if datetimes.tz is not None:
            return pd.Series(datetimes.tz_convert(time_zone))
        is_daylight_saving = np.ones(len(datetimes), dtype=bool)
        return pd.Series(
            datetimes.tz_localize(time_zone, ambiguous=is_daylight_saving, nonexistent="shift_forward")
        )
    if dtype.kind == "f" and column.dtype.kind in "iuf":
        return column.astype(dtype)
    is_present = column.notna()
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and not is_present.all():
        dtype = pd.array(np.empty(0, dtype)).dtype
    with suppress(TypeError, ValueError, OverflowError):
        converted = column.astype(dtype)
        if (converted[is_present] == column[is_present]).all():
            return converted
    return column
