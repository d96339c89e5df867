"""The output of `balance` for a large table: workers copy the real rows, and synthetic batches follow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.backend.partition_map import connect_partition_cluster
from rayimb.config.read_options import ReadOptions
from rayimb.dataset import Dataset
from rayimb.io.directory_output import DirectoryOutput
from rayimb.io.loader import read_source_columns
from rayimb.io.partitions import PartitionRows
from rayimb.io.prediction_writer import build_extended_table
from rayimb.io.writer import build_balanced_table
from rayimb.large_tables.part_writing import PartWriter
from rayimb.large_tables.partition_parser import PartitionParser
from rayimb.leakage.columns import is_ordered

_ID_KINDS = ("identifier", "group")


def write_balanced_parts(
    loaded_sample: Dataset,
    sample: Dataset,
    options: ReadOptions,
    generate_batches: Callable[[pd.DataFrame], Iterable[pd.DataFrame]],
    output: DirectoryOutput,
) -> None:
    """Write the real rows of a large table, and then the synthetic rows.

    Parameters
    ----------
    loaded_sample, sample : Dataset
        The sample of the table as it was loaded, and with the columns and the kinds of the output.
    options : ReadOptions
    generate_batches : callable
        Yields the synthetic rows. Its argument has the largest real identifiers of every partition.
    output : DirectoryOutput
    """
    assert sample.population is not None
    id_names = [
        name for name, kind in sample.kinds.items() if kind in _ID_KINDS and is_ordered(sample.frame[name])
    ]
    source_format = sample.source_format
    # A typed source is copied without parsing, and times in text stay text.
    text_names = (
        sample.kinds.keys() - source_format.value_formats.keys() if source_format.separator else set()
    )
    parser = PartitionParser.from_sample(loaded_sample, options, [*id_names, *text_names])
    with output.stage_parts() as directory, connect_partition_cluster(__name__):
        writer = PartWriter(directory)
        id_maxima = writer.write_partitions(
            _copy_real_rows, sample.population.partitions, parser, id_names, sample.marker_column
        )
        for batch in generate_batches(pd.DataFrame(id_maxima, columns=id_names, dtype=object)):
            writer.write_table(
                build_balanced_table(sample, batch)[len(sample.frame) :].replace_schema_metadata()
            )
        writer.unify_parts()


def _copy_real_rows(
    rows: PartitionRows, parser: PartitionParser, id_names: Sequence[str], marker: str
) -> tuple[pa.Table | None, dict[str, Any]]:
    source = read_source_columns(rows, parser.options)
    dataset = parser.parse_columns(source)
    if dataset is None:
        return None, {}
    if dataset.source_row_indices is not None:
        source = read_source_columns(rows.take(dataset.source_row_indices), parser.options)
    columns = {name: column for name, column in source.columns.items() if dataset.kinds.get(name) != "marker"}
    flags = pd.DataFrame({marker: np.zeros(len(dataset.frame), dtype=bool)})
    table = build_extended_table(replace(source, columns=columns), dataset.frame, flags)
    return table, {name: dataset.frame[name].max() for name in id_names if is_ordered(dataset.frame[name])}
