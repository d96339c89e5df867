"""Recognition of a large table, and its division into partitions that one task can read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

from rayimb.config.limits import LARGE_TABLE_SIZES, LIMITS, check_limit
from rayimb.config.read_options import ReadOptions
from rayimb.io.arrow_reader import ParquetRowGroups
from rayimb.io.csv_directory import list_text_files
from rayimb.io.raw_table import RawTable
from rayimb.io.sources import (
    PARQUET_SUFFIXES,
    TextPartition,
    is_file_location,
    is_ray_dataset,
    resolve_filesystem,
    wrap_read_errors,
)

# Consecutive rows of a table. `str` of a partition names their file.
type Partition = ParquetRowGroups | TextPartition
type PartitionRows = pa.Table | RawTable


@dataclass(frozen=True, eq=False)
class LargeSource:
    """A table above `LARGE_TABLE_SIZES`.

    Attributes
    ----------
    source : path, URI or Ray Dataset
    partitions : sequence of Partition, or None
        In row order. None for a Ray Dataset, whose blocks are its partitions.
    fits_memory : bool
        Whether the table is within the `LIMITS` of a table in memory, as far as its size is known.
    """

    source: Any
    partitions: Sequence[Partition] | None
    fits_memory: bool


def find_large_source(source: Any, options: ReadOptions) -> LargeSource | None:
    """Describe `source` from its metadata. Return None if it is small or has no partitions."""
    if is_ray_dataset(source):
        return _classify_shape(source, None, source.count(), len(source.columns() or ()))
    if not is_file_location(source):
        return None
    location = os.fspath(source)
    with wrap_read_errors(location, options):
        filesystem, path = resolve_filesystem(location)
        file_type = filesystem.get_file_info(path).type
        is_directory = file_type == fs.FileType.Directory
        if is_directory and (files := list_text_files(filesystem, path)):
            byte_count = sum(file.size for file in files)
            if byte_count <= LARGE_TABLE_SIZES["bytes of text"]:
                return None
            partitions = [TextPartition(filesystem, path, file.path, options) for file in files]
            return LargeSource(source, partitions, byte_count <= LIMITS["bytes of text"])
        if not is_directory and not (
            file_type == fs.FileType.File and path.lower().endswith(PARQUET_SUFFIXES)
        ):
            return None
        table = ParquetRowGroups.from_path(filesystem, path)
    max_row_count = scale_row_count("rows in a partition", table.column_count)
    return _classify_shape(source, table.split_rows(max_row_count), table.row_count, table.column_count)


def read_partition(partition: Partition) -> PartitionRows:
    """Return the unparsed rows of `partition`."""
    with wrap_read_errors("the file", ReadOptions()):
        return partition.read_rows()


def scale_row_count(size_name: str, column_count: int) -> int:
    """Return `LARGE_TABLE_SIZES[size_name]`, reduced in proportion for a table with many columns."""
    full_size_column_count = LARGE_TABLE_SIZES["columns at full size"]
    return LARGE_TABLE_SIZES[size_name] * full_size_column_count // max(column_count, full_size_column_count)


def _classify_shape(
    source: Any, partitions: Sequence[Partition] | None, row_count: int, column_count: int
) -> LargeSource | None:
    fits_memory = row_count <= LIMITS["rows"] and row_count * column_count <= LIMITS["elements"]
    if fits_memory and row_count <= LARGE_TABLE_SIZES["rows"]:
        return None
    check_limit("columns", column_count, "Use fewer columns.")
    check_limit("rows of a large table", row_count, "Use a sample of the rows.")
    return LargeSource(source, partitions, fits_memory)
