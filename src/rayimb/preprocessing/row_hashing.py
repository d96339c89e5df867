"""Hashes of matrix rows. Saved samplers store them, so the function must never change."""

import numpy as np

# The multipliers of SplitMix64's finalizer (Steele, Lea and Flood 2014).
_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
_CHUNK_ROW_COUNT = 8192


def hash_rows(matrix: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of `matrix`. All NaNs hash equally, and so do -0.0 and 0.0.

    Examples
    --------
    >>> hash_rows(np.array([[1.5, np.nan, -0.0]])).tolist()
    [1110763531836689686]
    """
    hashes = np.empty(len(matrix), dtype=np.uint64)
    column_keys = _mix_bits(np.arange(1, matrix.shape[1] + 1, dtype=np.uint64))
    for start in range(0, len(matrix), _CHUNK_ROW_COUNT):
        chunk = matrix[start : start + _CHUNK_ROW_COUNT].astype(np.float64) + 0.0
        chunk[np.isnan(chunk)] = np.nan
        hashes[start : start + len(chunk)] = _mix_bits(chunk.view(np.uint64) ^ column_keys).sum(axis=1)
    return hashes


def _mix_bits(values: np.ndarray) -> np.ndarray:
    for multiplier in _MULTIPLIERS:
        values = (values ^ (values >> np.uint64(30))) * multiplier
    return values ^ (values >> np.uint64(31))
