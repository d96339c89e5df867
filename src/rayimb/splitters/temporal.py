"""Splits that train on earlier rows and test on later rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from rayimb.config.traits import SplitterTraits
from rayimb.errors import InputError, format_option
from rayimb.splitters.base import IndexPair, SplitInput, Splitter, validate_fold_count, validate_fractions
from rayimb.splitters.group_separation import count_missing_classes, separate_groups
from rayimb.splitters.time_blocks import Intervals, find_block_boundaries

# To contain every class, a hold-out may be this many times larger or smaller than its fraction.
MAX_HOLDOUT_SIZE_FACTOR = 2


@dataclass(frozen=True)
class TemporalSplitter(Splitter):
    """Forward chaining: `fold_count` consecutive test blocks, each paired with all earlier rows.

    Rows are ordered by `SplitInput.timestamps`, or else by index. Equal timestamps are in one block. Blocks
    have equal sizes, except where a boundary has to move so that every set has every class. No group is in
    both sets of a fold. There are fewer folds if the timestamps or the groups do not allow `fold_count`.

    Examples
    --------
    >>> data = SplitInput(np.array([0, 1, 0, 1, 0, 1]), timestamps=np.array([3, 3, 1, 1, 2, 2]))
    >>> TemporalSplitter(2).split(data, seed=0)
    [(array([2, 3]), array([4, 5])), (array([2, 3, 4, 5]), array([0, 1]))]
    """

    fold_count: int = 5

    name = "temporal"
    is_forward_chaining = True
    min_class_rows = 2

    def __post_init__(self) -> None:
        validate_fold_count(self.fold_count, minimum=1)

    @cached_property
    def traits(self) -> SplitterTraits:  # type: ignore[override]
        return SplitterTraits(f"{self.fold_count} forward-chaining folds")

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        timeline = _Timeline(data)
        fold_count = min(self.fold_count, timeline.time_count - 1)

        def generate_candidates() -> Iterator[list[IndexPair]]:
            for training_requirements, test_requirements in timeline.generate_requirements():
                requirements = [training_requirements, *[test_requirements] * fold_count]
                boundaries = find_block_boundaries(timeline.row_offsets, [1] * (fold_count + 1), requirements)
                if boundaries is not None:
                    yield [timeline.select_pair(start, start, end) for start, end in pairwise(boundaries[1:])]

        return _select_best_pairs(generate_candidates(), data, seed)


@dataclass(frozen=True)
class TemporalHoldoutSplitter(Splitter):
    """One split that tests on the latest rows, with the ordering and the groups of `TemporalSplitter`.

    `fractions` is (train, test) or (train, validation, test). Validation rows are in neither set.
    """

    fractions: tuple[float, ...] = (0.8, 0.2)

    name = "temporal-holdout"
    is_forward_chaining = True
    min_class_rows = 2

    def __post_init__(self) -> None:
        validate_fractions(self.fractions)

    @cached_property
    def traits(self) -> SplitterTraits:  # type: ignore[override]
        return SplitterTraits(f"a hold-out of the latest {self.fractions[-1]:.0%}")

    def split(self, data: SplitInput, seed: int) -> list[IndexPair]:
        return _select_best_pairs(self._generate_candidates(_Timeline(data)), data, seed)

    def make_search_splitter(self, fold_count: int) -> Splitter:
        return TemporalSplitter(fold_count)

    def _generate_candidates(self, timeline: _Timeline) -> Iterator[list[IndexPair]]:
        row_count = timeline.row_offsets[-1]
        validation_requirements: list[list[Intervals]] = [[]] * (len(self.fractions) - 2)
        for training_requirements, test_requirements in timeline.generate_requirements():
            requirements = [training_requirements, *validation_requirements, test_requirements]
            boundaries = find_block_boundaries(timeline.row_offsets, self.fractions, requirements)
            if boundaries is None:
                continue
            train, test = timeline.select_pair(boundaries[1], boundaries[-2], boundaries[-1])
            size_factor = len(test) / (self.fractions[-1] * row_count)
            is_unconstrained = training_requirements is timeline.nonempty_requirements
            if is_unconstrained or max(size_factor, 1 / size_factor) <= MAX_HOLDOUT_SIZE_FACTOR:
                yield [(train, test)]


class _Timeline:
    """The rows of `data` in time order."""

    def __init__(self, data: SplitInput) -> None:
        self.data = data
        timestamps = np.arange(len(data.y)) if data.timestamps is None else data.timestamps
        _, self.time_indices, row_counts = np.unique(timestamps, return_inverse=True, return_counts=True)
        self.time_count = len(row_counts)
        if self.time_count < 2:
            raise InputError(
                f"The {len(data.y):,} rows to split have one timestamp, so none is later than another. "
                f"Add later rows, or omit {format_option('time_column')}."
            )
        self.row_offsets = np.cumulative_sum(row_counts, include_initial=True)
        all_times = np.arange(self.time_count)
        self.nonempty_requirements = [Intervals(all_times, all_times)]

    def generate_requirements(self) -> Iterator[tuple[Sequence[Intervals], Sequence[Intervals]]]:
        """Yield the requirements of the first block and of every test block, in order of preference."""
        y = self.data.y
        class_counts = np.bincount(y)
        classes = sorted(np.flatnonzero(class_counts), key=class_counts.__getitem__)
        class_masks = [y == class_index for class_index in classes]
        row_intervals = [Intervals(self.time_indices[mask], self.time_indices[mask]) for mask in class_masks]
        yield row_intervals, row_intervals
        if self.data.groups is not None:
            # A group that lies inside one block keeps its rows when the groups are separated.
            times_by_group = pd.Series(self.time_indices).groupby(self.data.groups)
            starts = times_by_group.transform("min").to_numpy()
            ends = times_by_group.transform("max").to_numpy()
            group_intervals = [Intervals(starts[mask], ends[mask]) for mask in class_masks]
            yield group_intervals, row_intervals
            yield group_intervals, group_intervals
        if len(classes) > 2:
            yield row_intervals, [row_intervals[0], row_intervals[-1]]
        yield row_intervals, self.nonempty_requirements
        yield self.nonempty_requirements, self.nonempty_requirements

    def select_pair(self, training_end: int, test_start: int, test_end: int) -> IndexPair:
        """Return the rows before the time index `training_end`, and those in `[test_start, test_end)`."""
        is_test_row = (self.time_indices >= test_start) & (self.time_indices < test_end)
        return np.flatnonzero(self.time_indices < training_end), np.flatnonzero(is_test_row)


def _select_best_pairs(candidates: Iterator[list[IndexPair]], data: SplitInput, seed: int) -> list[IndexPair]:
    """Separate the groups of `candidates`, and return the first that minimizes the missing classes."""
    scored_candidates = []
    for pairs in candidates:
        if data.groups is not None:
            rng = np.random.default_rng(seed)
            pairs = [separate_groups(pair, data.y, data.groups, rng) for pair in pairs]
        missing_counts = np.sum([count_missing_classes(pair, data.y) for pair in pairs], axis=0).tolist()
        if not any(missing_counts):
            return pairs
        scored_candidates.append((missing_counts, pairs))
    _, best_pairs = min(scored_candidates, key=lambda candidate: candidate[0])
    nonempty_pairs = [(train, test) for train, test in best_pairs if len(train) and len(test)]
    if not nonempty_pairs:
        raise InputError(
            "The rows cannot be split by both time and group: no earlier rows remain without the groups of "
            f"the later rows. Add groups, or omit {format_option('group')} or {format_option('time_column')}."
        )
    return nonempty_pairs
