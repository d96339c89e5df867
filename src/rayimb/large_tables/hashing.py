"""Hashes and random numbers that are equal in every partition and every process."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from rayimb.leakage.columns import convert_to_floats, is_ordered, mix_bits
from rayimb.schema.string_column import format_value


def hash_values(column: pd.Series) -> np.ndarray:
    """Return a 64-bit hash of every value of `column`, independent of its dtype."""
    if is_ordered(column):
        # Adding 0.0 converts -0.0 to 0.0, and infinity replaces the many bit patterns of NaN.
        return pd.util.hash_array(np.fmin(convert_to_floats(column) + 0.0, np.inf))
    codes, unique_values = pd.factorize(column)
    # The code -1 selects the appended string.
    strings = np.array([*map(format_value, unique_values), ""], dtype=object)
    return pd.util.hash_array(strings, categorize=False)[codes]


def hash_columns(frame: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """Return a 64-bit hash of the columns `names` for every row of `frame`."""
    hashes = np.zeros(len(frame), dtype=np.uint64)
    for name in names:
        hashes = mix_bits(hashes ^ hash_values(frame[name]))
    return hashes


def draw_uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each of the integers `keys`, a number in [0, 1) that depends only on the key and `seed`.

    Examples
    --------
    >>> bool(draw_uniform(np.arange(9), seed=0)[7] == draw_uniform(np.array([7]), seed=0)[0])
    True
    """
    bits = pd.util.hash_array(pd.util.hash_array(keys.astype(np.uint64)) + np.uint64(seed))
    return (bits >> np.uint64(11)) / 2.0**53
