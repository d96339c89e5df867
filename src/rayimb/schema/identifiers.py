"""Detection of values that single out a few rows, such as names, email addresses and account numbers."""

import re
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.schema.string_column import match_pattern

# Below these counts, the values of a feature column are too often distinct by coincidence.
MIN_ID_COUNT = 12
_MIN_SERIAL_NUMBER_COUNT = 30

# A value identifies its rows if it has at most this many. The second limit applies to values whose format
# is that of an identifier.
_MAX_ROWS_PER_VALUE = 4
_MAX_ROWS_PER_FORMATTED_VALUE = 20

_EMAIL_PATTERN = r"[^\s@]+@[^\s@]+\.[A-Za-z]{2,}"
_LONG_NUMBER_PATTERN = r"[0-9]([-. ()/]{0,2}[0-9]){6}"
_FULL_NAME_PATTERN = r"^\p{Lu}[\p{L}'.-]*(,? \p{Lu}[\p{L}'.-]*)+$"
_MIN_LONG_NUMBER_COUNT = 5

# An ordinary category has a few infrequent levels. These many indicate an unbounded set of values.
_MIN_TAIL_VALUE_COUNT = 20
_MIN_TAIL_ROW_FRACTION = 0.1
_LONG_TAIL_VALUE_COUNT = 50

_MIN_UNIQUE_ID_DIGIT_COUNT = 9
_MIN_REPEATED_ID_DIGIT_COUNT = 8
# A shorter run of small consecutive integers may be an age or a day of the year.
_MIN_REPEATED_SERIAL_COUNT = 100
_MIN_LARGE_SERIAL_NUMBER = 10_000


def count_values(column: pd.Series) -> pd.Series:
    """Return the row count of every value that occurs in `column`, indexed by value."""
    counts = column.value_counts(sort=False)
    return counts[counts > 0]


def find_identifying_values(counts: pd.Series) -> np.ndarray:
    """Return a mask of the entries of `counts`, a result of `count_values`, that single out a few rows."""
    row_counts = counts.to_numpy()
    is_identifying = row_counts <= _MAX_ROWS_PER_VALUE
    is_candidate = ~is_identifying & (row_counts <= _MAX_ROWS_PER_FORMATTED_VALUE)
    has_id_format = np.zeros(len(counts), dtype=bool)
    has_id_format[is_candidate] = _match_values(
        counts.index[is_candidate], f"{_EMAIL_PATTERN}|{_LONG_NUMBER_PATTERN}"
    )
    if has_id_format.any() and (is_identifying | has_id_format).sum() >= MIN_ID_COUNT:
        return is_identifying | has_id_format
    return is_identifying


def classify_categories(counts: pd.Series) -> Literal["identifier", "pooled", "categorical"]:
    """Return the kind of a column of categories from `counts`, a result of `count_values`.

    It is "identifier" if identifying values dominate it, and "pooled" if it also has frequent values.

    Examples
    --------
    >>> classify_categories(pd.Series({"unknown": 90, "ann@example.org": 2}))
    'pooled'
    >>> classify_categories(pd.Series({"France": 90, "Malta": 2}))
    'categorical'
    """
    row_counts = counts.to_numpy()
    is_identifying = find_identifying_values(counts)
    values = counts.index[is_identifying]
    row_fraction = row_counts[is_identifying].sum() / row_counts.sum()
    is_dominant = row_fraction >= 0.5
    has_many_values = len(values) >= (MIN_ID_COUNT if is_dominant else _LONG_TAIL_VALUE_COUNT)
    is_tail_heavy = row_fraction >= _MIN_TAIL_ROW_FRACTION or (row_counts == 1).mean() >= 0.8
    has_heavy_tail = len(values) >= _MIN_TAIL_VALUE_COUNT and is_tail_heavy
    if not (has_many_values or has_heavy_tail or _has_identifier_format(values)):
        return "categorical"
    frequent_row_fraction = row_counts[row_counts > _MAX_ROWS_PER_FORMATTED_VALUE].sum() / row_counts.sum()
    return "identifier" if is_dominant and frequent_row_fraction < 0.1 else "pooled"


def is_numeric_identifier(values: np.ndarray) -> bool:
    """Return whether `values`, of which none is missing, are serial numbers or long, sparse identifiers."""
    if len(values) < MIN_ID_COUNT or (values.dtype.kind == "f" and (values % 1).any()):
        return False
    sorted_values = np.sort(values)
    start_indices = np.flatnonzero(np.append(True, sorted_values[1:] != sorted_values[:-1]))
    # A table with one row for each day has dates as YYYYMMDD that never repeat.
    if sorted_values[0] >= 10**7 and sorted_values[-1] < 10**8 and _is_timestamp(sorted_values):
        return False
    if _has_too_few_duplicates(sorted_values, len(values) - len(start_indices)):
        return True
    unique_values = sorted_values[start_indices]
    row_counts = np.diff(start_indices, append=len(values))
    # Frequent and non-positive values, such as 0 and 999999999, stand for an unknown identifier.
    is_candidate = (row_counts <= _MAX_ROWS_PER_FORMATTED_VALUE) & (unique_values > 0)
    if is_candidate.sum() < max(MIN_ID_COUNT, len(unique_values) / 2):
        return False
    unique_values = unique_values[is_candidate]
    row_counts = row_counts[is_candidate]
    return _is_repeated_serial(unique_values, row_counts) or _is_long_identifier(unique_values, row_counts)


def redact_identifiers(text: str) -> str:
    """Replace the email addresses and the runs of seven or more digits in `text`."""
    return re.sub(f"{_EMAIL_PATTERN}|[0-9]{{7,}}", "...", text)


def _match_values(values: pd.Index, pattern: str) -> np.ndarray:
    """Return a mask of the `values` that are strings and contain a match of the RE2 `pattern`."""
    encoded = [value.encode(errors="replace") if isinstance(value, str) else b"" for value in values.tolist()]
    return match_pattern(pa.array(encoded, pa.large_string()), pattern)


def _has_identifier_format(values: pd.Index) -> bool:
    """Return whether `values` include an email address, several long numbers or many full names."""
    if values.empty:
        return False
    if _match_values(values, _EMAIL_PATTERN).any():
        return True
    if _match_values(values, _LONG_NUMBER_PATTERN).sum() >= _MIN_LONG_NUMBER_COUNT:
        return True
    return len(values) >= MIN_ID_COUNT and bool(_match_values(values, _FULL_NAME_PATTERN).mean() >= 0.8)


def _has_too_few_duplicates(sorted_values: np.ndarray, duplicate_count: int) -> bool:
    """Return whether measurements as dense as `sorted_values` would have far more duplicates."""
    row_count = len(sorted_values)
    if row_count < _MIN_SERIAL_NUMBER_COUNT or duplicate_count > row_count // 50:
        return False
    lower_quartile, upper_quartile = (
        float(sorted_values[(row_count - 1) * quartile // 4]) for quartile in (1, 3)
    )
    # The birthday problem gives the expected number of duplicates among measurements of this density.
    expected_duplicate_count = min(row_count**2 / (4 * (upper_quartile - lower_quartile + 1)), row_count / 2)
    return expected_duplicate_count >= 10 * (duplicate_count + 1)


def _is_repeated_serial(unique_values: np.ndarray, row_counts: np.ndarray) -> bool:
    """Return whether `unique_values` are consecutive, and repeat less often than measurements would."""
    is_large = unique_values[0] >= _MIN_LARGE_SERIAL_NUMBER
    min_count = _MIN_SERIAL_NUMBER_COUNT if is_large else _MIN_REPEATED_SERIAL_COUNT
    if len(unique_values) < min_count or row_counts.max() > _MAX_ROWS_PER_VALUE:
        return False
    if _is_timestamp(unique_values):
        return False
    return len(unique_values) >= 0.98 * (int(unique_values[-1]) - int(unique_values[0]) + 1)


def _is_long_identifier(unique_values: np.ndarray, row_counts: np.ndarray) -> bool:
    """Return whether the sorted `unique_values` are long, of equal length, not rounded and not timestamps."""
    digit_count = len(str(int(unique_values[-1])))
    # Long measurements never repeat by chance, so repeats allow a shorter length and lost leading zeros.
    has_repeats = len(unique_values) <= 0.9 * row_counts.sum()
    if digit_count < (_MIN_REPEATED_ID_DIGIT_COUNT if has_repeats else _MIN_UNIQUE_ID_DIGIT_COUNT):
        return False
    full_length_fraction = (unique_values >= float(10 ** (digit_count - 1))).mean()
    allows_shorter_values = has_repeats and digit_count >= _MIN_UNIQUE_ID_DIGIT_COUNT
    if full_length_fraction < (0.8 if allows_shorter_values else 1):
        return False
    return (unique_values % 10 == 0).mean() <= 0.5 and not _is_timestamp(unique_values)


def _is_timestamp(sorted_values: np.ndarray) -> bool:
    """Return whether the positive integers `sorted_values` are Unix time or YYYYMMDD[hh[mm[ss]]]."""
    minimum = float(sorted_values[0])
    maximum = float(sorted_values[-1])
    digit_count = len(str(int(maximum)))
    if digit_count in (10, 13, 16, 19) and maximum < 2.2 * 10 ** (digit_count - 1):
        return True
    century_scale = 10 ** (digit_count - 2)
    if (
        digit_count not in (8, 10, 12, 14)
        or not 19 <= minimum / century_scale <= maximum / century_scale < 21
    ):
        return False
    # Some national identifiers start with a birth date, but their remaining digits are no time of day.
    integers = sorted_values.astype(np.int64)
    field_maxima = (12, 31, 24, 59, 60)
    exponents = range(digit_count - 6, -1, -2)
    return all(
        (integers // 10**exponent % 100 <= field_maximum).all()
        for exponent, field_maximum in zip(exponents, field_maxima, strict=False)
    )
