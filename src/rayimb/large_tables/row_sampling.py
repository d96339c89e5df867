"""The stratified sample of the unparsed rows of a large table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from re import IGNORECASE, fullmatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.backend.partition_map import map_partitions
from rayimb.config.limits import check_limit
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_exception_message
from rayimb.io.csv_directory import concat_raw_tables
from rayimb.io.loader import read_source_columns
from rayimb.io.partitions import PartitionRows, scale_row_count
from rayimb.io.raw_table import RawTable
from rayimb.large_tables.hashing import draw_uniform
from rayimb.schema.column_names import resolve_name
from rayimb.schema.string_column import DictionaryEncodedColumn
from rayimb.schema.synthetic_marker import MARKER_NAME_PATTERN, parse_marker

# The sample does not depend on the seed of a run, so every command draws the same rows from a table.
_SEED = 0


class Stratum(NamedTuple):
    """The rows with the unparsed target value `label`. `is_marked` rows may be synthetic."""

    label: str
    is_marked: bool


@dataclass(frozen=True, eq=False)
class RowSample:
    """Sampled `rows`, their positions in the table, and the number of rows that each represents."""

    rows: PartitionRows
    row_indices: np.ndarray
    weights: np.ndarray
    row_offsets: list[int]


def sample_rows(partitions: Sequence[Any], options: ReadOptions, max_class_ratio: float) -> RowSample:
    """Count the classes of `partitions` in one pass, and sample them in a second.

    The smaller classes get extra rows only up to about half of `max_class_ratio` times the largest class,
    so that an oversampler still has rows to add at that ratio.
    """
    descriptions = map_partitions(_count_strata, partitions, range(len(partitions)), options)
    counts = sum((partition_counts for partition_counts, _ in descriptions), Counter[Stratum]())
    column_count = max(column_count for _, column_count in descriptions)
    row_count = scale_row_count("sampled rows", column_count)
    minority_count = min(
        scale_row_count("sampled minority rows", column_count), max_class_ratio * row_count / 2
    )
    rates = compute_sampling_rates(np.array(list(counts.values())), row_count, minority_count)
    row_counts = [partition_counts.total() for partition_counts, _ in descriptions]
    row_offsets = np.cumsum([0, *row_counts[:-1]]).tolist()

    rates_by_stratum = dict(zip(counts, rates.tolist(), strict=True))
    samples = map_partitions(_sample_partition, partitions, row_offsets, options, rates_by_stratum)
    tables, row_indices, stratum_indices = zip(*samples, strict=True)
    strata = np.concatenate(stratum_indices)
    weights = np.array(list(counts.values()))[strata] / np.bincount(strata)[strata]
    return RowSample(_concat_rows(tables), np.concatenate(row_indices), weights, row_offsets)


def compute_sampling_rates(class_counts: np.ndarray, row_count: float, minority_count: float) -> np.ndarray:
    """Return the fraction of every class to sample.

    Every class has at least the rate that samples `row_count` rows of the table. The classes other than the
    largest also share `minority_count` rows equally, and a class that is smaller than its share is complete.

    Examples
    --------
    >>> compute_sampling_rates(np.array([9_750, 200, 50]), row_count=100, minority_count=150).round(2)
    array([0.01, 0.5 , 1.  ])
    """
    smaller_counts = np.sort(class_counts)[:-1]
    complete_counts = np.cumulative_sum(smaller_counts, include_initial=True)[:-1]
    shares = (minority_count - complete_counts) / np.arange(len(smaller_counts), 0, -1)
    rates = np.maximum(row_count / class_counts.sum(), shares.max(initial=0) / np.maximum(class_counts, 1))
    return np.minimum(rates, 1)


def _assign_strata(rows: PartitionRows, options: ReadOptions) -> tuple[np.ndarray, list[Stratum], int]:
    """Return the stratum index of every row, the strata, and the number of columns."""
    columns = read_source_columns(rows, options).columns
    labels = DictionaryEncodedColumn.repeat_string("", len(rows))
    if options.target is not None:
        target = resolve_name(options.target, list(columns), "target")
        column = columns[target]
        labels = DictionaryEncodedColumn.from_series(column) if isinstance(column, pd.Series) else column
        hint = f"The target {target!r} looks continuous or like an identifier. Choose a column of classes."
        check_limit("classes", sum(map(bool, labels.dictionary.to_pylist())), hint)
    # Without a stratum of their own, the real minority rows of a balanced table would be sampled sparsely.
    is_marked = np.zeros(len(rows), dtype=bool)
    for name, column in columns.items():
        if fullmatch(MARKER_NAME_PATTERN, name, IGNORECASE) and (flags := parse_marker(column)) is not None:
            is_marked |= flags
    strata = [Stratum(label, flag) for label in labels.dictionary.to_pylist() for flag in (False, True)]
    return 2 * labels.codes.astype(np.int64) + is_marked, strata, len(columns)


def _count_strata(rows: PartitionRows, index: int, options: ReadOptions) -> tuple[Counter[Stratum], int]:
    codes, strata, column_count = _assign_strata(rows, options)
    counts = Counter[Stratum]()
    for stratum, count in zip(strata, np.bincount(codes, minlength=len(strata)).tolist(), strict=True):
        counts[stratum] += count
    return counts, column_count


def _sample_partition(
    rows: PartitionRows, row_offset: int, options: ReadOptions, rates: Mapping[Stratum, float]
) -> tuple[PartitionRows, np.ndarray, np.ndarray]:
    """Return the sampled rows, their positions in the table, and the indices of their strata in `rates`."""
    codes, strata, _ = _assign_strata(rows, options)
    indices_by_stratum = {stratum: index for index, stratum in enumerate(rates)}
    stratum_indices = np.array([indices_by_stratum.get(stratum, -1) for stratum in strata])[codes]
    if (stratum_indices < 0).any():
        raise InputError("The rows changed while they were read. Use a table that is not being written.")
    draws = draw_uniform(row_offset + np.arange(len(rows)), _SEED)
    indices = np.flatnonzero(draws < np.array(list(rates.values()))[stratum_indices])
    return rows.take(indices), row_offset + indices, stratum_indices[indices]


def _concat_rows(tables: Sequence[PartitionRows]) -> PartitionRows:
    if isinstance(tables[0], RawTable):
        return concat_raw_tables(tables)
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The partitions of the table have incompatible types ({format_exception_message(error)}). "
            "Convert each column to one type."
        ) from None
