"""Conversion of columns of any dtype to numbers, codes and hashes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def is_ordered(column: pd.Series) -> bool:
    """Return whether `column` contains numbers or dates."""
    return column.dtype.kind in "iufM"


def convert_to_floats(column: pd.Series) -> np.ndarray:
    """Convert the numbers or dates in `column` to floats, with dates as Unix seconds and NaN if missing."""
    if column.dtype.kind != "M":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    dates = pd.DatetimeIndex(column)
    ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, dates.unit)
    return np.where(dates.isna(), np.nan, dates.asi8 / ticks_per_second)


def has_fractions(column: pd.Series) -> bool:
    """Return whether `column` contains a number that is not an integer."""
    if column.dtype.kind != "f":
        return False
    values = convert_to_floats(column)
    return bool((values > np.floor(values)).any())


def encode_column(column: pd.Series) -> np.ndarray:
    """Return dense codes for `column`, with -1 if missing. The codes of numbers and dates are sorted."""
    codes, _ = pd.factorize(column, sort=is_ordered(column))
    return codes.astype(np.int64)


def mix_bits(values: np.ndarray) -> np.ndarray:
    """Hash the unsigned 64-bit integers `values`."""
    values = (values ^ (values >> np.uint64(32))) * _HASH_MULTIPLIER
    return (values ^ (values >> np.uint64(29))) * _HASH_MULTIPLIER


def hash_column(column: pd.Series) -> np.ndarray:
    """Return a 64-bit hash of every value of `column`. Hashes are comparable only within one result."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        bits = column.cat.codes.to_numpy().astype(np.int64)
    elif column.dtype.kind == "f":
        # Adding 0.0 converts -0.0 to 0.0, and infinity replaces the many bit patterns of NaN.
        bits = np.fmin(convert_to_floats(column) + 0.0, np.inf)
    elif column.dtype.kind == "M":
        bits = pd.DatetimeIndex(column).asi8
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
        bits = column.to_numpy().astype(np.int64)
    else:
        bits = pd.factorize(column)[0].astype(np.int64)
    return mix_bits(bits.view(np.uint64) + _HASH_MULTIPLIER)


def hash_feature_rows(frame: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """Return a 64-bit hash of the columns `names` for every row of `frame`."""
    hashes = np.zeros(len(frame), dtype=np.uint64)
    for name in names:
        hashes = mix_bits(hashes ^ hash_column(frame[name]))
    return hashes


def find_first_indices(keys: np.ndarray) -> np.ndarray:
    """Return the ascending indices of the first occurrence of every value of `keys`."""
    return np.flatnonzero(~pd.Index(keys).duplicated())


def isolate_missing_codes(codes: np.ndarray) -> np.ndarray:
    """Return `codes` with a new, unique code in place of every -1."""
    is_missing = codes < 0
    return np.where(is_missing, codes.max(initial=-1) + np.cumsum(is_missing), codes)
