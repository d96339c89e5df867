"""JSON serialization of column values and dtypes, without pickle."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.errors import InputError

# The keys are the type tags stored in sampler.json.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "decimal": Decimal,
    "timedelta": pd.Timedelta,
    "tuple": lambda arguments: tuple(decode_json_value(arguments)),
    "interval": lambda arguments: pd.Interval(*decode_json_value(arguments)),
    "timestamp": lambda arguments: _decode_timestamp(*arguments),
    "dtype": pd.api.types.pandas_dtype,
    "sparse": lambda arguments: pd.SparseDtype(*decode_json_value(arguments)),
    "zoned": lambda arguments: pd.DatetimeTZDtype(*arguments),
    "string": lambda arguments: _decode_string_dtype(*arguments),
    "arrow": lambda name: pd.ArrowDtype(pa.type_for_alias(name)),
    "arrow_schema": lambda text: pd.ArrowDtype(
        pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text))).types[0]
    ),
    "categories": lambda arguments: _decode_categorical_dtype(*decode_json_value(arguments)),
}


def encode_json_value(value: Any) -> Any:
    """Encode `value` (a scalar, a dtype or a list) as JSON. A non-JSON type becomes `{tag: content}`.

    Examples
    --------
    >>> encode_json_value([1, "a", dt.date(2024, 2, 29)])
    [1, 'a', {'date': '2024-02-29'}]
    """
    match value:
        case np.number() | np.bool_() | np.str_():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode_json_value(item) for item in value]
        case tuple():
            return {"tuple": encode_json_value(list(value))}
        case dt.datetime() | np.datetime64():
            timestamp = pd.Timestamp(value)
            time_zone_name = _get_time_zone_name(timestamp.tz) if timestamp.tz else None
            return {"timestamp": [timestamp.isoformat(), time_zone_name]}
        case dt.date():
            return {"date": value.isoformat()}
        case dt.time():
            return {"time": value.isoformat()}
        case dt.timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case Decimal():
            return {"decimal": str(value)}
        case pd.Interval():
            return {"interval": encode_json_value([value.left, value.right, value.closed])}
        case pd.CategoricalDtype():
            arguments = [value.categories.tolist(), value.categories.dtype, value.ordered]
            return {"categories": encode_json_value(arguments)}
        case pd.DatetimeTZDtype():
            return {"zoned": [value.unit, _get_time_zone_name(value.tz)]}
        case pd.SparseDtype():
            fill_values = [] if pd.isna(value.fill_value) else [value.fill_value]
            return {"sparse": encode_json_value([value.subtype, *fill_values])}
        case pd.StringDtype():
            return {"string": [value.storage, value.na_value is not pd.NA]}
        case pd.ArrowDtype() if value.kind == "U":
            return {"arrow": str(value.pyarrow_dtype)}
        case pd.ArrowDtype():
            schema = pa.schema({"": value.pyarrow_dtype})
            return {"arrow_schema": schema.serialize().hex().decode()}
        case np.dtype() | pd.api.extensions.ExtensionDtype():
            return {"dtype": str(value)}
    raise InputError(
        f"The value {value!r} of type {type(value).__name__} cannot be saved. Convert it to a string."
    )


def decode_json_value(encoded: Any) -> Any:
    """Decode `encoded`, the result of `encode_json_value`."""
    if isinstance(encoded, list):
        return [decode_json_value(item) for item in encoded]
    if isinstance(encoded, dict):
        ((tag, content),) = encoded.items()
        return _DECODERS[tag](content)
    return encoded


def _get_time_zone_name(time_zone: dt.tzinfo) -> str:
    return pa.timestamp("s", time_zone).tz


def _decode_timestamp(iso_text: str, time_zone_name: str | None) -> pd.Timestamp:
    timestamp = pd.Timestamp(iso_text)
    return timestamp.tz_convert(time_zone_name) if time_zone_name else timestamp


def _decode_string_dtype(storage: Any, uses_nan: bool) -> pd.StringDtype:
    return pd.StringDtype(storage, np.nan) if uses_nan else pd.StringDtype(storage)


def _decode_categorical_dtype(values: list[Any], dtype: Any, ordered: bool) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(values, dtype=dtype), ordered)
