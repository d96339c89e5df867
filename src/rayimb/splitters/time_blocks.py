"""The division of a timeline into consecutive blocks that each contain given classes.

A time index is the rank of a timestamp among the distinct timestamps. A block is a range of time indices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Intervals:
    """Inclusive ranges of time indices. A block satisfies them if it contains at least one range."""

    starts: np.ndarray
    ends: np.ndarray


def find_block_boundaries(
    row_offsets: np.ndarray, weights: Sequence[float], requirements: Sequence[Sequence[Intervals]]
) -> list[int] | None:
    """Return the first time index of every block and the end of the last, or None if there is no solution.

    Parameters
    ----------
    row_offsets : ndarray of shape (time_count + 1,)
        The number of rows that precede each time index.
    weights : sequence of float
        The target sizes of the blocks, relative to each other.
    requirements : sequence
        For each block, the intervals that it must satisfy.
    """
    latest_ends = _find_latest_ends(len(row_offsets) - 1, requirements)
    if latest_ends is None:
        return None
    boundaries = [0]
    for block_index, block_requirements in enumerate(requirements[:-1]):
        start = boundaries[-1]
        earliest_end = max(
            (int(intervals.ends[intervals.starts >= start].min()) + 1 for intervals in block_requirements),
            default=start,
        )
        # The rows before the tightest later limit are divided evenly among the blocks that precede it.
        available_row_counts = row_offsets[latest_ends[block_index:]] - row_offsets[start]
        rows_per_weight = (available_row_counts / np.cumsum(weights[block_index:])).min()
        target_offset = row_offsets[start] + rows_per_weight * weights[block_index]
        nearest_end = int(np.abs(row_offsets - target_offset).argmin())
        boundaries.append(min(max(nearest_end, earliest_end), latest_ends[block_index]))
    return [*boundaries, latest_ends[-1]]


def _find_latest_ends(time_count: int, requirements: Sequence[Sequence[Intervals]]) -> list[int] | None:
    """Return, for each block, the latest end that still lets all later blocks satisfy `requirements`."""
    ends = []
    end = time_count
    for block_requirements in reversed(requirements):
        ends.append(end)
        end = min(
            (int(intervals.starts[intervals.ends < end].max(initial=-1)) for intervals in block_requirements),
            default=end,
        )
        if end < 0:
            return None
    return ends[::-1]
