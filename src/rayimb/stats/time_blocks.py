"""Consecutive blocks of test rows that are long enough to be nearly independent of each other."""

from typing import NamedTuple

import numpy as np

# Errors can be serially dependent even if the labels are not, and all methods must share their blocks to
# stay paired. A few long blocks cover that dependence, at the cost of degrees of freedom.
_MAX_BLOCK_COUNT = 20
_CORRELATION_LENGTHS_PER_BLOCK = 3


class TimeBlocks(NamedTuple):
    """The block index of every row `(row_count,)`, and the correlation length of the labels in rows."""

    indices: np.ndarray
    correlation_length: float


def assign_time_blocks(y: np.ndarray, timestamps: np.ndarray) -> TimeBlocks:
    """Divide rows with the classes `y` into blocks of similar size. Equal `timestamps` share a block."""
    row_count = len(y)
    order = np.argsort(timestamps, kind="stable")
    is_minority = y[order] != np.bincount(y).argmax()
    correlation_length = estimate_correlation_length(is_minority)
    block_count = int(row_count / (_CORRELATION_LENGTHS_PER_BLOCK * correlation_length))
    block_count = min(max(block_count, 1), _MAX_BLOCK_COUNT)
    first_positions = np.searchsorted(timestamps[order], timestamps)
    indices = np.unique(first_positions * block_count // row_count, return_inverse=True)[1]
    return TimeBlocks(indices, correlation_length)


def estimate_correlation_length(series: np.ndarray) -> float:
    """Estimate how many consecutive values of `series` are as informative as one independent value.

    This is the integrated autocorrelation time, summed up to the first lag that is not positive.

    Examples
    --------
    >>> episodes = np.random.default_rng(0).random(5000) < 0.2
    >>> 9 < estimate_correlation_length(np.repeat(episodes, 10)) < 12
    True
    """
    deviations = series - series.mean()
    if not deviations.any():
        return 1.0
    spectrum = np.fft.rfft(deviations, 2 * len(series))
    autocovariances = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series)]
    autocorrelations = autocovariances[1:] / autocovariances[0]
    lag_count = np.argmax(autocorrelations <= 0)
    return float(1 + 2 * autocorrelations[:lag_count].sum())
