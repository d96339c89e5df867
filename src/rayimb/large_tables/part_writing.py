"""Parquet parts that workers write independently, and the one schema that they must end with."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from rayimb.atomic_write import replace_atomically
from rayimb.backend.partition_map import map_partitions
from rayimb.errors import InputError, format_option
from rayimb.io.arrow_reader import ParquetRowGroups, conform_table
from rayimb.io.directory_output import get_part_path, write_part
from rayimb.io.partitions import PartitionRows

# Returns the output for the rows of a partition, or None if it has none, and a small summary.
type PartBuilder = Callable[..., tuple[pa.Table | None, Any]]


@dataclass(frozen=True)
class _Part:
    path: Path
    schema: pa.Schema


class PartWriter:
    """Writes consecutive parts to `directory`, which every worker must see."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._parts: list[_Part] = []
        self._next_index = 0

    def write_partitions(
        self, build_part: PartBuilder, partitions: Sequence[Any], *arguments: Any
    ) -> list[Any]:
        """Write `build_part(rows, *arguments)` for every partition on the workers. Return the summaries."""
        paths = [self._reserve_path() for _ in partitions]
        results = map_partitions(_write_partition, partitions, paths, build_part, *arguments)
        self._parts += [part for part, _ in results if part is not None]
        return [summary for _, summary in results]

    def write_table(self, table: pa.Table) -> None:
        """Write `table` from this process, in the column types of the earlier parts where possible."""
        for field in _unify_schemas([part.schema for part in self._parts]):
            with suppress(pa.ArrowException):
                column = table[field.name].cast(field.type)
                table = table.set_column(table.column_names.index(field.name), field.name, column)
        path = self._reserve_path()
        write_part(table, path)
        self._parts.append(_Part(path, table.schema))

    def unify_parts(self) -> None:
        """Rewrite the parts whose types differ from the rest, such as integers beside floats."""
        schema = _unify_schemas([part.schema for part in self._parts])
        paths = [part.path for part in self._parts if part.schema != schema]
        partitions = [ParquetRowGroups.from_path(fs.LocalFileSystem(), str(path)) for path in paths]
        map_partitions(_rewrite_part, partitions, paths, schema)

    def _reserve_path(self) -> Path:
        self._next_index += 1
        return get_part_path(self._directory, self._next_index - 1)


def _write_partition(
    rows: PartitionRows, path: Path, build_part: PartBuilder, *arguments: Any
) -> tuple[_Part | None, Any]:
    if not path.parent.is_dir():
        raise InputError(
            f"A worker does not see the directory {path.parent}. "
            f"Set {format_option('out')} to a path that every node has mounted."
        )
    table, summary = build_part(rows, *arguments)
    if table is None:
        return None, summary
    write_part(table, path)
    return _Part(path, table.schema), summary


def _rewrite_part(rows: pa.Table, path: Path, schema: pa.Schema) -> None:
    # A retried task must find a complete file.
    with replace_atomically(path) as temporary_path:
        write_part(conform_table(rows, schema), temporary_path)


def _unify_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Return the narrowest types that hold the values of all `schemas`, and strings where none does."""
    fields_by_name: dict[str, set[pa.Field]] = {}
    for schema in schemas:
        for field in schema:
            fields_by_name.setdefault(field.name, set()).add(field)
    unified_fields = []
    for name, fields in fields_by_name.items():
        try:
            (field,) = pa.unify_schemas(
                [pa.schema([field]) for field in fields], promote_options="permissive"
            )
        except pa.ArrowException:
            field = pa.field(name, pa.string())
        unified_fields.append(field)
    return pa.schema(unified_fields)
