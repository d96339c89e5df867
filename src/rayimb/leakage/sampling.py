"""Deterministic row samples that bound the cost of the checks on large tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rayimb.dataset import Dataset
from rayimb.leakage.columns import (
    convert_to_floats,
    encode_column,
    find_first_indices,
    hash_column,
    hash_feature_rows,
    is_ordered,
)
from rayimb.schema.column_kinds import FEATURE_KINDS, has_text_dtype

MAX_SAMPLE_ROW_COUNT = 16_000
_MAX_SIGNAL_FEATURE_COUNT = 24
_MAX_SIGNAL_CLASS_COUNT = 12
_TIME_WINDOW_COUNT = 8


@dataclass(frozen=True, eq=False)
class RowSample:
    """Labeled rows of a table, in source order.

    Attributes
    ----------
    frame : DataFrame
        All columns of the rows.
    y : ndarray
        The class index of every row.
    feature_names : tuple of str
        The feature columns of `frame`.
    """

    frame: pd.DataFrame
    y: np.ndarray
    feature_names: tuple[str, ...]

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return all labeled rows of `dataset`. Without a target they form one class."""
        row_indices = dataset.labeled_row_indices
        frame = dataset.frame if len(row_indices) == len(dataset.frame) else dataset.frame.take(row_indices)
        y = np.zeros(len(frame), dtype=np.int64) if dataset.target is None else dataset.y
        return cls(frame, y, tuple(name for name, kind in dataset.kinds.items() if kind in FEATURE_KINDS))

    def __len__(self) -> int:
        return len(self.y)

    def select_rows(self, row_indices: np.ndarray) -> Self:
        """Return the rows at the ascending `row_indices`."""
        if len(row_indices) == len(self):
            return self
        return replace(self, frame=self.frame.take(row_indices), y=self.y[row_indices])

    def drop_duplicates(self, key_names: Sequence[str]) -> Self:
        """Return the first of all rows that are equal in the columns `key_names`, if there are any."""
        if not key_names:
            return self
        return self.select_rows(find_first_indices(hash_feature_rows(self.frame, key_names)))

    @cached_property
    def random_sample(self) -> RowSample:
        """At most `MAX_SAMPLE_ROW_COUNT` uniformly sampled rows."""
        return self.select_rows(sample_indices(len(self), MAX_SAMPLE_ROW_COUNT))

    @cached_property
    def label_indicators(self) -> np.ndarray:
        """Indicators of the largest classes, `(class_count, row_count)`. Two classes need only one."""
        class_counts = np.bincount(self.y)
        classes = np.argsort(-class_counts, kind="stable")[: np.count_nonzero(class_counts)]
        classes = classes[1:] if len(classes) <= 2 else classes[:_MAX_SIGNAL_CLASS_COUNT]
        return (classes[:, None] == self.y).astype(np.float64)

    @cached_property
    def feature_ranks(self) -> dict[str, np.ndarray]:
        """The ranks of evenly spaced features other than dates. Categories have an arbitrary order."""
        names = [name for name in self.feature_names if self.frame[name].dtype.kind != "M"]
        step = max(1, -(-len(names) // _MAX_SIGNAL_FEATURE_COUNT))
        return {name: rank_column(self.frame[name]) for name in names[::step]}

    def stack_feature_ranks(self, excluded_names: Sequence[str]) -> np.ndarray:
        """Return `feature_ranks` without `excluded_names` as a `(feature_count, row_count)` matrix."""
        ranks = [values for name, values in self.feature_ranks.items() if name not in excluded_names]
        return np.array(ranks).reshape(len(ranks), len(self))


def rank_column(column: pd.Series) -> np.ndarray:
    """Return the average ranks of the values of `column`, with missing values first."""
    keys = np.fmax(convert_to_floats(column), -np.inf) if is_ordered(column) else encode_column(column)
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes]


def sample_indices(row_count: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` ascending indices below `row_count`, always the same ones."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))


def sample_by_value(rows: RowSample, names: Sequence[str]) -> RowSample:
    """Sample values of the columns `names` with all their rows, which preserves repeated values.

    Each column narrows the rows that the previous ones selected, until few enough remain.
    """
    row_indices = np.arange(len(rows))
    for name in names:
        if len(row_indices) <= MAX_SAMPLE_ROW_COUNT:
            break
        column = rows.frame[name] if len(row_indices) == len(rows) else rows.frame[name].take(row_indices)
        row_indices = row_indices[_select_values(column, 0.8 * MAX_SAMPLE_ROW_COUNT / len(row_indices))]
    return rows.select_rows(row_indices[sample_indices(len(row_indices), MAX_SAMPLE_ROW_COUNT)])


def sample_time_windows(rows: RowSample, name: str) -> RowSample:
    """Sample evenly spaced intervals of the column `name` with all their rows, which preserves neighbors."""
    if len(rows) <= MAX_SAMPLE_ROW_COUNT:
        return rows
    times = convert_to_floats(rows.frame[name])
    window_fraction = MAX_SAMPLE_ROW_COUNT / len(rows) / _TIME_WINDOW_COUNT
    start_fractions = (np.arange(_TIME_WINDOW_COUNT) + 0.5) / _TIME_WINDOW_COUNT - window_fraction / 2
    sampled_times = convert_to_floats(rows.random_sample.frame[name])
    bounds = np.nanquantile(sampled_times, [start_fractions, start_fractions + window_fraction])
    is_selected = np.zeros(len(rows), dtype=bool)
    for start, end in bounds.T:
        is_selected |= (times >= start) & (times <= end)
    row_indices = np.flatnonzero(is_selected)
    return rows.select_rows(row_indices[sample_indices(len(row_indices), 2 * MAX_SAMPLE_ROW_COUNT)])


def _select_values(column: pd.Series, fraction: float) -> np.ndarray:
    """Return a mask of the rows of some values of `column`, which cover about `fraction` of the rows."""
    if has_text_dtype(column):
        # A look-up in a small set is several times faster than encoding all strings.
        strings = pa.array(column, from_pandas=True)
        sampled_strings = strings.take(sample_indices(len(column), int(fraction * len(column) / 2)))
        return np.asarray(pc.is_in(strings, sampled_strings, skip_nulls=True))
    hashes = hash_column(column)
    sampled_hashes = np.sort(hashes[sample_indices(len(hashes), MAX_SAMPLE_ROW_COUNT)])
    return hashes <= sampled_hashes[int(fraction * len(sampled_hashes))]
