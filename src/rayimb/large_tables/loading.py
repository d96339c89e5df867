"""A large table as a `Dataset`: a weighted sample of its rows, with the counts of all of them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rayimb.backend.partition_map import connect_partition_cluster, list_partitions, map_partitions
from rayimb.config.read_options import ReadOptions
from rayimb.dataset import Dataset, Population
from rayimb.dataset_loading import load_dataset
from rayimb.errors import prefix_input_errors
from rayimb.io.partitions import LargeSource, PartitionRows
from rayimb.io.sources import resolve_local_path
from rayimb.large_tables.hashing import hash_columns
from rayimb.large_tables.partition_parser import PartitionParser
from rayimb.large_tables.row_sampling import sample_rows
from rayimb.leakage.columns import mix_bits
from rayimb.schema.column_kinds import ColumnKind


@dataclass(frozen=True, eq=False)
class _PartitionStatistics:
    """The counts of the real rows of a partition, and the sum of the hashes of the labeled ones."""

    row_count: int
    class_counts: np.ndarray
    missing_counts: pd.Series
    hash_sum: int


def load_large_dataset(
    source: LargeSource,
    options: ReadOptions,
    stored_kinds: Mapping[str, ColumnKind] | None = None,
    *,
    max_class_ratio: float = 1.0,
    address: str | None = None,
    cpus: int | None = None,
) -> Dataset:
    """Sample `source`, infer the kinds from the sample, and validate every row.

    `stored_kinds` is described in `load_dataset`, `max_class_ratio` in `sample_rows`, and the other
    parameters in `connect_cluster`.
    """
    with connect_partition_cluster(__name__, address, cpus):
        dataset = _sample_dataset(list_partitions(source), options, stored_kinds, max_class_ratio)
    return replace(dataset, path=resolve_local_path(source.source))


def _sample_dataset(
    partitions: Sequence[Any],
    options: ReadOptions,
    stored_kinds: Mapping[str, ColumnKind] | None,
    max_class_ratio: float,
) -> Dataset:
    sample = sample_rows(partitions, options, max_class_ratio)
    with prefix_input_errors("In a sample of the table"):
        dataset = load_dataset(sample.rows, options, stored_kinds)
        dataset.validate_target()
    real_indices = dataset.get_source_row_indices()
    weights = sample.weights[real_indices]
    missing_counts = {
        name: round(weights @ column.isna().to_numpy()) for name, column in dataset.frame.items()
    }
    population = Population(partitions, sample.row_offsets, "", round(weights.sum()), {}, missing_counts)
    if dataset.target is not None:
        population = _measure_population(population, dataset, options)
    note = (
        f"The table is large, so models learn from a weighted sample of {len(dataset.frame):,} of its "
        f"{population.row_count:,} rows. Notes on values and rows refer to that sample."
    )
    return replace(
        dataset,
        notes=[note, *dataset.notes],
        source_row_indices=sample.row_indices[real_indices],
        population=population,
        sampling_weights=weights,
    )


def _measure_population(estimate: Population, sample: Dataset, options: ReadOptions) -> Population:
    """Parse every partition, and replace the counts of `estimate` by exact ones."""
    parser = PartitionParser.from_sample(sample, options, list(sample.X))
    results = map_partitions(_measure_partition, estimate.partitions, estimate.row_offsets, parser)
    statistics = [result for result in results if result is not None]
    kinds = [(name, sample.kinds[name]) for name in parser.reference.frame]
    hash_sum = sum(part.hash_sum for part in statistics) % 2**64
    class_counts = np.sum([part.class_counts for part in statistics], axis=0).tolist()
    missing_counts = pd.concat([part.missing_counts for part in statistics], axis=1).sum(axis=1)
    return replace(
        estimate,
        # Runs store this hash and verify it on resume, so the hashed values must never change.
        fingerprint=hashlib.sha256(json.dumps([kinds, sample.labels, hash_sum]).encode()).hexdigest(),
        row_count=sum(part.row_count for part in statistics),
        class_counts=dict(zip(sample.labels, class_counts, strict=True)),
        missing_counts=estimate.missing_counts | {str(name): count for name, count in missing_counts.items()},
    )


def _measure_partition(
    rows: PartitionRows, row_offset: int, parser: PartitionParser
) -> _PartitionStatistics | None:
    dataset = parser.parse_rows(rows)
    if dataset is None:
        return None
    labeled = parser.select_labeled_rows(dataset, row_offset)
    parser.read_row_values(labeled.frame)
    # The sum depends on the position of every row, and not on the boundaries of the partitions.
    hashes = mix_bits(
        hash_columns(labeled.frame, labeled.frame.columns) + labeled.row_indices.astype(np.uint64)
    )
    return _PartitionStatistics(
        len(dataset.frame),
        np.bincount(labeled.y, minlength=len(parser.reference.classes)),
        dataset.frame.isna().sum(),
        int(hashes.sum()),
    )
