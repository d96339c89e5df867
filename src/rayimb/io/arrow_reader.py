"""Readers for Parquet, Feather and JSON Lines, and the lossless conversion of an Arrow table to pandas."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from rayimb.config.limits import LIMITS
from rayimb.errors import InputError, format_exception_message
from rayimb.io.raw_table import check_table_size, check_text_size

# The metadata directory of each table format whose log decides which Parquet files belong to the table.
_TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Apache Hudi"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# pandas has no dtype for these types, and would infer other ones from Python objects.
_RETAINED_TYPE_TESTS = (pa.types.is_decimal, pa.types.is_time, pa.types.is_date)


class RowGroup(NamedTuple):
    """The row group `position` of the Parquet file `path`."""

    path: str
    position: int
    row_count: int


@dataclass(frozen=True, eq=False)
class ParquetRowGroups:
    """Consecutive row groups of a Parquet table, whose files have the unified `schema`.

    `partition_values` has, for every Hive partition column, one value per row group.
    """

    filesystem: fs.FileSystem
    schema: pa.Schema
    row_groups: Sequence[RowGroup]
    partition_values: Mapping[str, pa.Array]

    @classmethod
    def from_path(cls, filesystem: fs.FileSystem, path: str) -> Self:
        """Read the metadata of the Parquet file or the directory at `path`."""
        from pyarrow import dataset as arrow_dataset

        _reject_table_formats(filesystem, path)
        dataset = arrow_dataset.dataset(path, filesystem=filesystem, format=_create_parquet_format([]))
        fragments = list(dataset.get_fragments())
        if not fragments:
            raise InputError(
                f"The directory {path} contains no Parquet files. "
                "Pass a file, or a directory of Parquet files or of CSV files."
            )
        # Arrow would use the schema of the first file, and drop columns that only later files have.
        schema = pa.unify_schemas(
            [fragment.physical_schema for fragment in fragments], promote_options="permissive"
        )
        row_groups = [
            RowGroup(fragment.path, group.id, group.num_rows)
            for fragment in fragments
            for group in fragment.row_groups
            if group.num_rows
        ]
        partitions = [parse_partition_keys(group.path.removeprefix(path)) for group in row_groups]
        names = dict.fromkeys(name for keys in partitions for name in keys if name not in schema.names)
        values = {name: _convert_partition_values([keys.get(name) for keys in partitions]) for name in names}
        return cls(filesystem, schema, row_groups, values)

    @property
    def row_count(self) -> int:
        return sum(group.row_count for group in self.row_groups)

    @property
    def column_count(self) -> int:
        return len(self.schema) + len(self.partition_values)

    def split_rows(self, max_row_count: int) -> list[Self]:
        """Divide the row groups into parts of at most `max_row_count` rows, or of one larger row group."""
        boundaries = [0]
        row_count = 0
        for index, group in enumerate(self.row_groups):
            if row_count and row_count + group.row_count > max_row_count:
                boundaries.append(index)
                row_count = 0
            row_count += group.row_count
        return [
            replace(
                self,
                row_groups=self.row_groups[start:end],
                partition_values={
                    name: values.take(np.arange(start, end)) for name, values in self.partition_values.items()
                },
            )
            for start, end in pairwise([*boundaries, len(self.row_groups)])
        ]

    def read_rows(self) -> pa.Table:
        """Read the row groups. Hive partitions become columns."""
        check_table_size(self.row_count, len(self.schema))
        # As dictionaries, repeated strings take no memory until their total size is checked.
        file_format = _create_parquet_format(
            [field.name for field in self.schema if _is_text_type(field.type)]
        )
        fragments = (
            file_format.make_fragment(path, self.filesystem, row_groups=[group.position for group in groups])
            for path, groups in groupby(self.row_groups, attrgetter("path"))
        )
        tables = list(_check_text_sizes(fragment.to_table() for fragment in fragments))
        table = pa.concat_tables(
            [conform_table(part, self.schema) for part in tables] or [self.schema.empty_table()]
        )
        row_counts = [group.row_count for group in self.row_groups]
        for name, values in self.partition_values.items():
            table = table.append_column(name, values.take(np.arange(len(row_counts)).repeat(row_counts)))
        return _drop_pandas_metadata(table, set(self.partition_values))

    def __str__(self) -> str:
        first_group, *other_groups = self.row_groups
        suffix = f" and the next {len(other_groups):,}" if other_groups else ""
        return f"row group {first_group.position} of {first_group.path}{suffix}"


def _create_parquet_format(dictionary_names: list[str]) -> Any:
    from pyarrow.dataset import ParquetFileFormat

    # In nanoseconds, INT96 timestamps after 2262 wrap around.
    return ParquetFileFormat(dictionary_columns=dictionary_names, coerce_int96_timestamp_unit="us")


def read_feather(filesystem: fs.FileSystem, path: str) -> pd.DataFrame:
    """Read the Feather or Arrow IPC file at `path`."""
    from pyarrow.dataset import dataset as open_arrow_dataset

    dataset = open_arrow_dataset(path, filesystem=filesystem, format="ipc")
    check_table_size(dataset.count_rows(), len(dataset.schema))
    batches = dataset.to_batches(batch_readahead=0, use_threads=False)
    return convert_arrow_table(pa.Table.from_batches(_check_text_sizes(batches), dataset.schema))


def read_json_lines(file: BinaryIO) -> pd.DataFrame:
    """Read `file`, which has one JSON object in each line."""
    from pyarrow.json import ReadOptions, read_json

    try:
        return convert_arrow_table(read_json(file, ReadOptions(block_size=LIMITS["characters in a line"])))
    except pa.ArrowInvalid as error:
        raise InputError(
            "The file is not JSON Lines with one object in each line and one type for each key "
            f"({format_exception_message(error)}). Correct it, or save it as CSV."
        ) from None


def convert_arrow_table(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert `table` to pandas without changing a value."""
    check_table_size(table.num_rows, table.num_columns)
    dtypes = {
        arrow_type: pd.ArrowDtype(arrow_type)
        for arrow_type in table.schema.types
        if any(test(arrow_type) for test in _RETAINED_TYPE_TESTS)
    }
    # As float64, an integer column with nulls would lose digits.
    frame = table.to_pandas(types_mapper=dtypes.get, integer_object_nulls=True)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) == "integer":
            frame.isetitem(position, _convert_to_nullable(column, table.schema))
    return frame


def _convert_to_nullable(column: pd.Series, schema: pa.Schema) -> Any:
    (field_index, *_) = schema.get_all_field_indices(str(column.name))
    dtype = pd.array(np.empty(0, schema.types[field_index].to_pandas_dtype())).dtype
    return pd.array(column.to_numpy(), dtype=dtype)


def _reject_table_formats(filesystem: fs.FileSystem, path: str) -> None:
    if filesystem.get_file_info(path).type != fs.FileType.Directory:
        return
    names = [
        name
        for marker, name in _TABLE_FORMATS.items()
        if filesystem.get_file_info(f"{path}/{marker}").type != fs.FileType.NotFound
    ]
    metadata = filesystem.get_file_info(fs.FileSelector(f"{path}/metadata", allow_not_found=True))
    if any(info.path.endswith(".metadata.json") for info in metadata):
        names.append("Apache Iceberg")
    if names:
        raise InputError(
            f"{path} is a table in the {names[0]} format, whose directory also holds deleted rows. "
            "Read it with that format's library and pass the result, or export it to Parquet."
        )


def _is_text_type(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _check_text_sizes(parts: Iterable[Any]) -> Iterator[Any]:
    """Yield the tables or batches `parts`, until the strings in them exceed the limit."""
    byte_count = 0
    for part in parts:
        for column in part.columns:
            for chunk in getattr(column, "chunks", [column]):
                if pa.types.is_dictionary(chunk.type) and _is_text_type(chunk.type.value_type):
                    byte_count += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
                elif _is_text_type(chunk.type):
                    byte_count += chunk.nbytes
        check_text_size(byte_count)
        yield part


def conform_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.schema.names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def parse_partition_keys(relative_path: str) -> dict[str, str | None]:
    """Return the Hive partitions among the directories of `relative_path`, such as {"year": "2024"}."""
    segments = (segment.partition("=") for segment in PurePosixPath(relative_path).parent.parts)
    return {
        unquote(name): None if text == _NULL_PARTITION else unquote(text)
        for name, equals, text in segments
        if equals
    }


def _convert_partition_values(texts: list[str | None]) -> pa.Array:
    """Return `texts` as integers or booleans if that preserves them, so that 007 stays apart from 7."""
    strings = pa.array(texts, pa.string())
    for arrow_type in (pa.int32(), pa.int64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            values = strings.cast(arrow_type)
            if values.cast(pa.string()).equals(pc.ascii_lower(strings)):
                return values
    return strings


def _drop_pandas_metadata(table: pa.Table, names: set[str]) -> pa.Table:
    """Remove the dtypes that pandas recorded for the partition columns `names`, which no file holds."""
    metadata = table.schema.pandas_metadata
    if not metadata or not names:
        return table
    metadata["columns"] = [column for column in metadata["columns"] if column["name"] not in names]
    return table.replace_schema_metadata({"pandas": json.dumps(metadata)})
