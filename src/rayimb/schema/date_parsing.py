"""Parsing of dates and timestamps in common formats."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pandas as pd

# A fast filter, so that other strings are never tried against every format.
DATE_PATTERN = (
    r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{1,2}[- ][A-Za-z]{3,9}[- ][0-9]{2,4}"
    r"|[A-Za-z]{3,9} [0-9]{1,2},? [0-9]{4})([T ][0-9]{1,2}:[0-9]{2}.*)?$"
)
_UNAMBIGUOUS_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_DATE_FORMATS_BY_ORDER = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%Y"),
}
_TIME_FORMATS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p")
_TIME_ZONE_FORMATS = ("", "%z", " %z", " UTC")
_TIME_SUFFIXES = ("", *("".join(parts) for parts in product(" T", _TIME_FORMATS, _TIME_ZONE_FORMATS)))
_MAX_FORMAT_ATTEMPTS = 8
_DISTANT_YEAR_PATTERN = re.compile(r"(?!1[7-9]|2[01])[0-9]{4}")


def parse_dates(strings: pd.Series, date_order: str) -> tuple[pd.Series, str | None]:
    """Parse `strings`, which may mix formats. `date_order` is "dmy" or "mdy".

    Return the timestamps, with NaT for every string that is not a date, and the most frequent format.
    Timestamps with a UTC offset are converted to UTC.
    """
    dates_by_format: dict[str, pd.Series] = {}
    unparsed = strings
    for _ in range(_MAX_FORMAT_ATTEMPTS):
        if unparsed.empty:
            break
        date_format = _detect_date_format(unparsed.iloc[0], date_order)
        if date_format is None:
            unparsed = unparsed.iloc[1:]
            continue
        parsed = dates_by_format[date_format] = _parse_with_format(unparsed, date_format)
        unparsed = unparsed.drop(parsed.index)
    if not dates_by_format:
        return pd.Series(pd.NaT, index=strings.index), None
    dates = pd.concat(dates_by_format.values()).reindex(strings.index)
    if not any("%z" in date_format for date_format in dates_by_format):
        dates = dates.dt.tz_localize(None)
    return dates, max(dates_by_format, key=lambda date_format: len(dates_by_format[date_format]))


def _parse_with_format(strings: pd.Series, date_format: str) -> pd.Series:
    """Return those of `strings` that have `date_format`, in UTC and in microseconds."""
    dates = pd.to_datetime(strings, format=date_format, errors="coerce", utc=True).dt.as_unit("us")
    distant_dates = [_parse_distant_date(text, date_format) for text in strings[dates.isna()]]
    if any(distant_dates):
        values = dates.dt.tz_localize(None).to_numpy(copy=True)
        values[np.isnat(values)] = np.array(distant_dates, dtype="M8[us]")
        dates = pd.Series(values, strings.index).dt.tz_localize("UTC")
    return dates.dropna()


def _parse_distant_date(text: str, date_format: str) -> datetime | None:
    """Parse `text` in UTC if its year is outside 1678 to 2261, which pandas 2 cannot parse."""
    if _DISTANT_YEAR_PATTERN.search(text):
        with suppress(ValueError, OverflowError):
            value = datetime.strptime(text, date_format)
            if not 1678 <= value.year <= 2261:
                return value.replace(tzinfo=None) - (value.utcoffset() or timedelta())
    return None


def _detect_date_format(text: str, date_order: str) -> str | None:
    """Return the first format that parses `text`. pandas' `guess_datetime_format` misses two-digit years."""
    date_formats = [*_UNAMBIGUOUS_DATE_FORMATS, *_DATE_FORMATS_BY_ORDER[date_order]]
    # Without zero padding, a dotted date with a two-digit year could be a version number such as 1.2.10.
    if re.match(r"\d\d\.\d\d\.", text):
        date_formats.append("%d.%m.%y")
    time_suffixes = _TIME_SUFFIXES if ":" in text else ("",)
    for date_format, time_suffix in product(date_formats, time_suffixes):
        candidate_format = date_format + time_suffix
        if pd.notna(
            pd.to_datetime(text, format=candidate_format, errors="coerce", utc=True)
        ) or _parse_distant_date(text, candidate_format):
            return candidate_format
    return None
