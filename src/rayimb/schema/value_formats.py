"""Column types that are learned as plain numbers, dates or categories, and their conversion back."""

from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.errors import InputError

# These strings are stored in saved samplers.
type FormatKind = Literal[
    "sparse",
    "dictionary",
    "decimal",
    "duration",
    "time",
    "period",
    "date",
    "timestamp",
    "date_text",
    "time_text",
]

_KINDS_BY_OBJECT_TYPE: dict[str, FormatKind] = {
    "decimal": "decimal",
    "timedelta": "duration",
    "time": "time",
    "period": "period",
    "date": "date",
    "datetime": "timestamp",
}
_KINDS_BY_ARROW_TEST: dict[Any, FormatKind] = {
    pa.types.is_dictionary: "dictionary",
    pa.types.is_decimal: "decimal",
    pa.types.is_duration: "duration",
    pa.types.is_time: "time",
    pa.types.is_date: "date",
}
_MICROSECONDS_PER_SECOND = 1_000_000


@dataclass(frozen=True)
class ValueFormat:
    """The original form of a column, which has the `dtype`.

    A duration and a time of day are learned as seconds. `pattern` is the frequency of a period, the quantum
    of a decimal, or the `strftime` format of text.
    """

    kind: FormatKind
    dtype: Any
    pattern: str = ""

    @classmethod
    def detect_format(cls, column: pd.Series) -> Self | None:
        """Return the format of `column`, or None if its dtype needs no conversion. Text is not examined."""
        dtype = column.dtype
        kind: FormatKind | None = None
        if isinstance(dtype, pd.SparseDtype):
            kind = "sparse"
        elif isinstance(dtype, pd.PeriodDtype):
            kind = "period"
        elif isinstance(dtype, pd.ArrowDtype):
            kind = next(
                (name for test, name in _KINDS_BY_ARROW_TEST.items() if test(dtype.pyarrow_dtype)), None
            )
        elif dtype.kind == "m":
            kind = "duration"
        elif pd.api.types.is_object_dtype(dtype):
            kind = _KINDS_BY_OBJECT_TYPE.get(pd.api.types.infer_dtype(column.dropna()))
            if kind == "date" and any(isinstance(value, datetime) for value in column.dropna()):
                kind = "timestamp"
        return None if kind is None else cls(kind, dtype, _find_pattern(kind, column))

    def parse_column(self, column: pd.Series) -> pd.Series:
        """Convert `column`, which has this format and is not text, to the values that are learned."""
        if self.kind == "sparse":
            return column.sparse.to_dense()
        if self.kind == "period":
            values = pd.PeriodIndex(column).asfreq("s", "start").asi8.view("M8[s]")
        elif self.kind == "decimal":
            values = _parse_decimals(column, is_integral=self.pattern == "1")
        else:
            values = self._parse_arrow_values(column)
        return pd.Series(values, name=column.name).set_axis(column.index)

    def format_column(self, values: pd.Series) -> pd.Series:
        """Convert the learned `values` to this format."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object).infer_objects()
        if self.kind == "sparse":
            return values.astype(
                pd.SparseDtype(values.dtype, self.dtype.fill_value)
                if values.hasnans and self.dtype.kind in "biu"
                else self.dtype
            )
        is_present = values.notna().to_numpy()
        objects = np.full(len(values), None)
        objects[is_present] = self._format_present_values(values[is_present]) if is_present.any() else []
        if not isinstance(self.dtype, pd.ArrowDtype):
            return pd.Series(objects, dtype=self.dtype)
        arrow_type = self.dtype.pyarrow_dtype
        array = pa.array(objects, from_pandas=True)
        if self.kind == "dictionary":
            array = array.cast(arrow_type.value_type).dictionary_encode()
        return pd.Series(
            pd.arrays.ArrowExtensionArray(array.cast(arrow_type, safe=self.kind == "dictionary"))
        )

    def _parse_arrow_values(self, column: pd.Series) -> Any:
        try:
            array = pa.array(
                column, pa.timestamp("us") if self.kind == "timestamp" else None, from_pandas=True
            )
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(
                f"Column {column.name!r} cannot be read ({error}). Convert it to numbers."
            ) from None
        if self.kind == "dictionary":
            return array.to_pandas()
        if self.kind in ("date", "timestamp"):
            dates = array.cast(pa.timestamp("us")).to_pandas()
            has_zone = self.kind == "timestamp" and any(value.tzinfo for value in column.dropna())
            return dates.dt.tz_localize("UTC") if has_zone else dates
        microsecond_type = pa.time64("us") if self.kind == "time" else pa.duration("us")
        microseconds = (
            array.cast(microsecond_type, safe=False).cast(pa.int64()).to_numpy(zero_copy_only=False)
        )
        return microseconds / _MICROSECONDS_PER_SECOND

    def _format_present_values(self, values: pd.Series) -> Any:
        match self.kind:
            case "decimal":
                decimals = [Decimal(str(number)) for number in values.tolist()]
                places = len(self.pattern.partition(".")[2])
                return [Decimal(f"{number:.{places}f}") for number in decimals]
            case "duration":
                return pd.Series(_convert_to_microseconds(values).view("m8[us]")).astype(object)
            case "time":
                return pa.array(_convert_to_microseconds(values)).cast(pa.time64("us")).to_pylist()
            case "time_text":
                return [
                    _format_time(seconds, self.pattern)
                    for seconds in values.round().astype(np.int64).tolist()
                ]
            case "period":
                return values.dt.to_period(self.pattern).astype(object)
            case "date":
                return values.dt.date
            case "date_text":
                return values.dt.strftime(self.pattern)
        return values.astype(object)


def _find_pattern(kind: FormatKind, column: pd.Series) -> str:
    if kind == "period":
        return pd.PeriodIndex(
            column.dropna()[:1], dtype=None if column.dtype == object else column.dtype
        ).freqstr
    if kind != "decimal":
        return ""
    if isinstance(column.dtype, pd.ArrowDtype):
        places = column.dtype.pyarrow_dtype.scale
    else:
        places = max(
            (-value.as_tuple().exponent for value in column.dropna() if value.is_finite()), default=0
        )
    return f"{Decimal(1).scaleb(-max(places, 0)):f}"


def _parse_decimals(column: pd.Series, *, is_integral: bool) -> Any:
    values = column.to_numpy(dtype=object, na_value=np.nan)
    floats = values.astype(float)
    if not is_integral or (np.abs(floats) >= 2**63).any():
        return floats
    integers = pd.array([None if pd.isna(value) else int(value) for value in values], dtype="Int64")
    return integers if integers.isna().any() else integers.to_numpy(np.int64)


def _convert_to_microseconds(seconds: pd.Series) -> np.ndarray:
    return np.rint(seconds.to_numpy(dtype=float) * _MICROSECONDS_PER_SECOND).astype(np.int64)


def _format_time(seconds: int, pattern: str) -> str:
    hours, remainder = divmod(seconds, 3600)
    # strftime has no hours beyond 23, which a duration may have.
    return time(hours % 24, *divmod(remainder, 60)).strftime(pattern.replace("%H", f"{hours:02}"))
