"""Classification of the columns that may contain a time."""

from enum import Enum, auto

import numpy as np
import pandas as pd

from rayimb.leakage.columns import convert_to_floats, has_fractions, is_ordered
from rayimb.leakage.name_hints import EntityHint, get_entity_hint, is_attribute_date_name, is_time_name
from rayimb.leakage.sampling import RowSample

_MIN_TIMESTAMP_COUNT = 6
_MIN_COUNTER_VALUE_COUNT = 64
_MAX_MISSING_FRACTION = 0.5
_SECONDS_PER_DAY = 86_400
_MAX_EVENT_SPAN_SECONDS = 15 * 365 * _SECONDS_PER_DAY


class TimeKind(Enum):
    """The meaning of a time column, which determines the evidence that a time split requires."""

    # The time of the row, along which any dependence counts, including a smooth drift.
    EVENT = auto()
    # A date such as a birth date. A smooth effect of it is that of an ordinary feature.
    ATTRIBUTE = auto()
    # Seconds or steps, which may equally be a measurement by which the table is sorted.
    COUNTER = auto()


def classify_time_column(sample: RowSample, name: str) -> TimeKind | None:
    """Return the kind of time that the column `name` may contain, or None."""
    column = sample.frame[name]
    if not is_ordered(column) or column.isna().mean() > _MAX_MISSING_FRACTION:
        return None
    values = convert_to_floats(column.dropna())
    is_sorted = is_monotonic(values)
    has_time_name = is_time_name(name)
    is_date = column.dtype.kind == "M"
    if not (is_date or is_sorted or has_time_name):
        return TimeKind.ATTRIBUTE if convert_to_seconds(column) is not None else None
    distinct_values = np.unique(values)
    if len(distinct_values) < _MIN_TIMESTAMP_COUNT:
        return None
    seconds = convert_to_seconds(column)
    if seconds is None:
        # A row number follows any order of the source, such as an alphabetical one.
        is_row_number = len(distinct_values) == len(values) and not has_fractions(column)
        is_id = not has_time_name and (is_row_number or get_entity_hint(name) == EntityHint.ENTITY)
        is_counter = len(distinct_values) >= _MIN_COUNTER_VALUE_COUNT and not is_id
        return TimeKind.COUNTER if is_counter else None
    intervals = np.diff(np.unique(seconds[~np.isnan(seconds)]))
    has_time_of_day = (
        bool((intervals % _SECONDS_PER_DAY != 0).any()) and np.median(intervals) < _SECONDS_PER_DAY
    )
    is_regular = np.quantile(intervals, 0.95) <= 3 * intervals.min() and len(values) < 1.1 * len(
        distinct_values
    )
    spans_lifetimes = intervals.sum() > _MAX_EVENT_SPAN_SECONDS and not (has_time_of_day or is_regular)
    return TimeKind.ATTRIBUTE if spans_lifetimes or is_attribute_date_name(name) else TimeKind.EVENT


def convert_to_seconds(column: pd.Series) -> np.ndarray | None:
    """Convert dates, Unix times of any unit or YYYYMMDD integers to seconds. Return None for other values."""
    values = convert_to_floats(column)
    if column.dtype.kind == "M":
        return values
    minimum = np.nanmin(values)
    maximum = np.nanmax(values)
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if 6e8 <= minimum / ticks_per_second <= maximum / ticks_per_second <= 2.2e9:
            return values / ticks_per_second
    if not 1900_01_01 <= minimum <= maximum <= 2100_01_01:
        return None
    dates = pd.to_datetime(
        {"year": values // 10_000, "month": values // 100 % 100, "day": values % 100}, errors="coerce"
    )
    return convert_to_floats(dates) if dates.count() == column.count() else None


def is_monotonic(values: np.ndarray) -> bool:
    """Return whether `values` are in ascending or descending order."""
    differences = np.diff(values)
    return bool((differences >= 0).all() or (differences <= 0).all())
