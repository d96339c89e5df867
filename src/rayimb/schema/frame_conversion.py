"""Parsing of all columns of a table, with the same rules for every source."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_suggestion
from rayimb.schema.column_kinds import (
    CATEGORICAL_KINDS,
    FEATURE_KINDS,
    ColumnKind,
    has_text_dtype,
    validate_column_values,
)
from rayimb.schema.column_names import normalize_column_names
from rayimb.schema.number_parsing import find_unit_symbols, is_unit_word
from rayimb.schema.string_column import DictionaryEncodedColumn, format_value
from rayimb.schema.type_inference import ColumnParser, ParsedColumn, ParseHints
from rayimb.schema.value_formats import ValueFormat

type SourceColumn = DictionaryEncodedColumn | pd.Series

# The values of `dtype.kind` that satisfy a requested column kind without parsing.
_COMPATIBLE_DTYPE_KINDS: dict[ColumnKind | None, str] = {"numeric": "biuf", "datetime": "M"}


def parse_columns(
    columns: Mapping[str, SourceColumn],
    requested_kinds: Mapping[str, ColumnKind],
    options: ReadOptions,
    separator: str | None,
    default_decimal: str | None = None,
    label_names: Collection[str] = (),
) -> dict[str, ParsedColumn]:
    """Parse the string columns among `columns` and pass the others through.

    `requested_kinds` maps a column name to a feature kind or to "target", "group" or "dropped".
    `separator` is the field separator of the source if that is a delimited text file.
    `default_decimal` applies if neither `options` nor the values determine the decimal mark.
    In the columns `label_names`, times and amounts with a unit stay text.
    """
    parsers = {}
    converted_columns = {}
    for name, column in columns.items():
        if isinstance(column, pd.Series):
            is_label = name in label_names or requested_kinds.get(name) == "categorical"
            converted_columns[name] = _convert_typed_column(column, is_label=is_label)
            column = converted_columns[name].values
        encoded_column = _encode_for_parsing(name, column, requested_kinds.get(name))
        if encoded_column is not None:
            parsers[name] = ColumnParser(name, encoded_column)
    table_decimal = options.decimal or _detect_table_decimal(parsers.values()) or default_decimal
    parsed_columns = {}
    for name, column in columns.items():
        # Popping frees the masks of every parser as soon as its column is parsed.
        parser = parsers.pop(name, None)
        if parser is None:
            parsed_columns[name] = converted_columns[name]
            continue
        # 1,234 is ambiguous in any file, and 1.234 only in a semicolon-separated one.
        column_decimal = "." if separator != ";" and not parser.contains_comma() else None
        hints = ParseHints(
            decimal=table_decimal or column_decimal,
            is_decimal_explicit=options.decimal is not None,
            date_order=options.date_order,
        )
        parsed = _parse_column(parser, hints, requested_kinds.get(name))
        if name in label_names and _is_derived_number(parser, parsed):
            parsed = parser.parse_categories()
        if isinstance(column, pd.Series) and parsed.values.dtype.kind in "OU":
            string_dtype = column.dtype if has_text_dtype(column) else object
            parsed = replace(parsed, values=parsed.values.astype(string_dtype))
        parsed_columns[name] = parsed
    return parsed_columns


def _convert_typed_column(column: pd.Series, *, is_label: bool) -> ParsedColumn:
    """Convert `column` to a type that is learned. As labels, times and decimals are compared as text."""
    value_format = ValueFormat.detect_format(column)
    if value_format is None:
        return ParsedColumn(column)
    if is_label and value_format.kind in ("time", "decimal"):
        return ParsedColumn(column.astype(object))
    return ParsedColumn(value_format.parse_column(column), value_format=value_format)


def _encode_for_parsing(
    name: str, column: SourceColumn, requested_kind: ColumnKind | None
) -> DictionaryEncodedColumn | None:
    """Return `column` as dictionary-encoded strings, or None if it needs no parsing."""
    if isinstance(column, DictionaryEncodedColumn):
        return column
    if requested_kind == "dropped":
        return None
    validate_column_values(name, column)
    compatible_dtype_kinds = _COMPATIBLE_DTYPE_KINDS.get(requested_kind, column.dtype.kind)
    if has_text_dtype(column) or column.dtype.kind not in compatible_dtype_kinds:
        return DictionaryEncodedColumn.from_series(column)
    return None


def _detect_table_decimal(parsers: Iterable[ColumnParser]) -> str | None:
    """Return the decimal mark on which all `parsers` that detect one agree."""
    detected_decimals = {parser.detect_decimal() for parser in parsers} - {None}
    return detected_decimals.pop() if len(detected_decimals) == 1 else None


def _is_derived_number(parser: ColumnParser, parsed: ParsedColumn) -> bool:
    """Return whether `parsed` has numbers from times or from text such as "5 kg", which can be labels too."""
    if parsed.decimal is None:
        return parsed.value_format is not None
    return any(map(is_unit_word, find_unit_symbols(parser.column.dictionary)))


def _parse_column(parser: ColumnParser, hints: ParseHints, requested_kind: ColumnKind | None) -> ParsedColumn:
    if requested_kind is None or requested_kind in FEATURE_KINDS:
        return parser.parse_values(hints, requested_kind)
    # Target, group and dropped columns are not features, so mixed or ambiguous values are categories.
    try:
        parsed = parser.parse_values(hints)
        return parser.parse_categories() if _is_derived_number(parser, parsed) else replace(parsed, notes=())
    except InputError:
        return parser.parse_values(hints, "categorical")


def conform_to_schema(
    frame: pd.DataFrame,
    kinds: Mapping[str, ColumnKind],
    *,
    reference: pd.DataFrame | None = None,
    options: ReadOptions | None = None,
    default_decimal: str | None = None,
) -> pd.DataFrame:
    """Parse the feature columns of `frame` as `kinds` specifies, independently of its row count.

    Numbers and dates are parsed as in `load_dataset`. Categories become normalized strings, so that 2, 2.0
    and "2" are one category. The index is preserved.

    Parameters
    ----------
    frame : DataFrame
        Raw rows, such as those that `pandas.read_csv` returns.
    kinds : mapping
        `Dataset.kinds`.
    reference : DataFrame, optional
        `Dataset.X`. Categories are mapped to its values: the code 7 becomes "007" again.
    options : ReadOptions, optional
        `Dataset.parse_options`, which resolve ambiguous numbers and dates as in the dataset.
    default_decimal : str, optional
        As in `parse_columns`.

    Examples
    --------
    >>> conform_to_schema(pd.DataFrame({"paid": ["29.85", " "]}), {"paid": "numeric"})["paid"].tolist()
    [29.85, nan]
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"The input has type {type(frame).__name__}. Pass a DataFrame with the dataset's column names."
        )
    names, _ = normalize_column_names(frame.columns)
    feature_kinds = {name: kind for name, kind in kinds.items() if kind in FEATURE_KINDS}
    if missing_names := [name for name in feature_kinds if name not in names]:
        unknown_names = [name for name in names if name not in kinds]
        hint = format_suggestion(missing_names[0], unknown_names) if unknown_names else "Add it."
        raise InputError(f"The input has no column {missing_names[0]!r}. {hint}")
    columns = {name: frame.iloc[:, names.index(name)].reset_index(drop=True) for name in feature_kinds}
    non_categorical = {
        name: column for name, column in columns.items() if kinds[name] not in CATEGORICAL_KINDS
    }
    parsed_columns = parse_columns(
        non_categorical, feature_kinds, options or ReadOptions(), None, default_decimal
    )
    conformed_columns = {}
    for name, column in columns.items():
        parsed = parsed_columns.get(name)
        if parsed is None:
            conformed_columns[name] = conform_categories(name, column, reference)
        elif parsed.first_coerced_value:
            raise InputError(
                f"Column {name!r} is numeric but contains {parsed.first_coerced_value}. Correct the value."
            )
        else:
            conformed_columns[name] = parsed.values
    return pd.DataFrame(conformed_columns, index=pd.RangeIndex(len(frame))).set_axis(frame.index)


def conform_categories(name: str, column: pd.Series, reference: pd.DataFrame | None) -> pd.Series:
    """Map the values of `column` to the categories of `reference[name]`, or else to normalized strings."""
    column = _convert_typed_column(column, is_label=True).values
    validate_column_values(name, column)
    parser = ColumnParser(name, DictionaryEncodedColumn.from_series(column))
    codes, unique_strings = pd.factorize(parser.parse_categories().values)
    reference_categories = (
        reference[name].dropna().unique() if reference is not None and name in reference else []
    )
    exact_matches = {format_value(category): category for category in reference_categories}
    unpadded_matches = {
        _strip_zero_padding(text.strip()): category for text, category in exact_matches.items()
    }

    def match_category(text: str) -> object:
        if not exact_matches:
            return _canonicalize_literal(text)
        if text in exact_matches:
            return exact_matches[text]
        return unpadded_matches.get(_strip_zero_padding(text), text)

    # The code -1 selects the appended NaN.
    lookup_table = np.array([*map(match_category, unique_strings), np.nan], dtype=object)
    return pd.Series(lookup_table[codes], dtype=object)


def _canonicalize_literal(text: str) -> str:
    """Return one form of `text`, whether or not pandas parsed it: "TRUE" becomes "True", and "2.0" "2"."""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    integer_text = text.removesuffix(".0")
    return integer_text if integer_text.lstrip("-").isdecimal() else text


def _strip_zero_padding(text: str) -> str:
    """Remove the leading zeros and the trailing fractional zeros of `text` if it is an unsigned number."""
    literal = _canonicalize_literal(text)
    if not literal.replace(".", "", 1).isdecimal():
        return literal
    if "." in literal:
        literal = literal.rstrip("0").rstrip(".")
    return literal.lstrip("0")
