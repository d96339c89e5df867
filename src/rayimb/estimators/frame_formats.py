"""The conversion of a sampler's input columns to learnable ones, and of synthetic columns back."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from rayimb.errors import InputError
from rayimb.preprocessing.json_serialization import decode_json_value, encode_json_value
from rayimb.schema.column_kinds import has_text_dtype
from rayimb.schema.date_parsing import DATE_PATTERN
from rayimb.schema.string_column import DictionaryEncodedColumn
from rayimb.schema.time_parsing import TIME_PATTERN
from rayimb.schema.type_inference import ColumnParser, ParseHints
from rayimb.schema.value_formats import ValueFormat

type FrameFormats = Mapping[Hashable, ValueFormat]

# Results of `pandas.api.types.infer_dtype`.
_NUMERIC_OBJECT_TYPES = ("floating", "integer", "mixed-integer-float")


def parse_frame(frame: pd.DataFrame, text_names: list[Hashable]) -> tuple[pd.DataFrame, FrameFormats]:
    """Return `frame` with learnable dtypes, and the formats that restore it. `text_names` are not parsed."""
    parsed_frame = frame.copy(deep=False)
    formats = {}
    for column_index, (name, column) in enumerate(frame.items()):
        if value_format := ValueFormat.detect_format(column):
            formats[name] = value_format
            parsed_frame.isetitem(column_index, value_format.parse_column(column))
        elif column.dtype == object and pd.api.types.infer_dtype(column) in _NUMERIC_OBJECT_TYPES:
            parsed_frame.isetitem(column_index, pd.to_numeric(column))
        elif name not in text_names and (parsed := _parse_temporal_text(str(name), column)):
            values, formats[name] = parsed
            parsed_frame.isetitem(column_index, values.set_axis(frame.index))
    return parsed_frame, formats


def _parse_temporal_text(name: str, column: pd.Series) -> tuple[pd.Series, ValueFormat] | None:
    """Parse `column` if it holds dates or times as text, in an unambiguous format."""
    first_values = column.dropna()[:20]
    if not has_text_dtype(column) or pd.api.types.infer_dtype(first_values) != "string":
        return None
    if not first_values.astype(object).str.strip().str.match(f"{DATE_PATTERN}|{TIME_PATTERN}").any():
        return None
    with suppress(InputError):
        parsed = ColumnParser(name, DictionaryEncodedColumn.from_series(column)).parse_values(ParseHints())
        if parsed.date_format:
            return parsed.values, ValueFormat("date_text", column.dtype, parsed.date_format)
        if parsed.value_format:
            return parsed.values, ValueFormat("time_text", column.dtype, parsed.value_format.pattern)
    return None


def restore_formats(frame: pd.DataFrame, formats: FrameFormats) -> pd.DataFrame:
    """Convert the synthetic rows `frame` to `formats` in place, and return them."""
    for name, value_format in formats.items():
        frame[name] = value_format.format_column(frame[name])
    return frame


def serialize_formats(formats: FrameFormats) -> Any:
    """Return the stored form of `formats`."""
    return encode_json_value([[name, item.kind, item.dtype, item.pattern] for name, item in formats.items()])


def deserialize_formats(document: Any) -> FrameFormats:
    """Invert `serialize_formats`."""
    return {name: ValueFormat(*fields) for name, *fields in decode_json_value(document)}
