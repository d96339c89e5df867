"""Sentinels: extreme values such as -999 and 9,999,999 that are codes or errors, not measurements."""

import numpy as np

_MAX_SENTINELS_PER_SIDE = 3
_MIN_REGULAR_VALUES = 10
# A sentinel lies at least this many times the range of the regular values away from them.
_MIN_GAP_RATIO = 5
# A value in this many rows is unlikely to be a measurement, so a smaller gap suffices.
_MIN_REPEAT_COUNT = 5
_MIN_REPEATED_GAP_RATIO = 0.5


def find_sentinels(values: np.ndarray) -> np.ndarray:
    """Return the few distinct `values` that are far from all others. Nothing lies between them and those.

    Examples
    --------
    >>> find_sentinels(np.r_[-999, np.arange(20, 80), 9_999_999]).tolist()
    [-999.0, 9999999.0]
    """
    distinct, row_counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # Scaling down keeps the differences finite.
    distinct = distinct / 16
    gap_ratios = np.where(row_counts >= _MIN_REPEAT_COUNT, _MIN_REPEATED_GAP_RATIO, _MIN_GAP_RATIO)
    if len(distinct) < _MIN_REGULAR_VALUES + 2 * _MAX_SENTINELS_PER_SIDE:
        return np.empty(0)
    counts = range(_MAX_SENTINELS_PER_SIDE, -1, -1)
    for low_count, high_count in sorted(
        ((low, high) for low in counts for high in counts), key=sum, reverse=True
    ):
        start, stop = low_count, len(distinct) - high_count
        span = distinct[stop - 1] - distinct[start]
        is_low_apart = not low_count or distinct[start] - distinct[start - 1] > span * gap_ratios[start - 1]
        if is_low_apart and (not high_count or distinct[stop] - distinct[stop - 1] > span * gap_ratios[stop]):
            break
    return np.r_[distinct[:start], distinct[stop:]] * 16


def tabulate_sentinels(matrix: np.ndarray) -> np.ndarray:
    """Return the sentinels of each column of `matrix` in that column, padded with NaN."""
    columns = [find_sentinels(column) for column in matrix.T]
    table = np.full((max([1, *map(len, columns)]), len(columns)), np.nan)
    for index, sentinels in enumerate(columns):
        table[: len(sentinels), index] = sentinels
    return table


def match_sentinels(matrix: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return whether each element of `matrix` is in its column of `table`, from `tabulate_sentinels`."""
    return np.logical_or.reduce([matrix == sentinels for sentinels in table])
