"""A directory of delimited text files with equal columns."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow import fs

from rayimb.errors import InputError
from rayimb.io.arrow_reader import parse_partition_keys
from rayimb.io.raw_table import RawTable, check_table_size
from rayimb.schema.string_column import DictionaryEncodedColumn

_TEXT_SUFFIXES = {".csv", ".tsv"}


def list_text_files(filesystem: fs.FileSystem, directory: str) -> list[fs.FileInfo]:
    """Return the data files below `directory` in path order if all are CSV or TSV files, or else none.

    As for Parquet, a name that starts with "." or "_" is not data.
    """
    files = [
        info
        for info in filesystem.get_file_info(fs.FileSelector(directory, recursive=True))
        if info.is_file
        and info.size
        and not any(
            name.startswith((".", "_")) for name in PurePosixPath(info.path.removeprefix(directory)).parts
        )
    ]
    if any(_TEXT_SUFFIXES.isdisjoint(PurePosixPath(info.path.lower()).suffixes) for info in files):
        return []
    return sorted(files, key=lambda info: info.path)


def append_partition_columns(table: RawTable, relative_path: str) -> RawTable:
    """Append a constant column to `table` for every Hive partition in `relative_path` that it lacks."""
    keys = {
        name: text for name, text in parse_partition_keys(relative_path).items() if name not in table.header
    }
    columns = [DictionaryEncodedColumn.repeat_string(text or "", len(table)) for text in keys.values()]
    return replace(table, header=[*table.header, *keys], columns=[*table.columns, *columns])


def concat_raw_tables(tables: Iterable[RawTable]) -> RawTable:
    """Concatenate the rows of `tables`. Raise an `InputError` if their headers differ."""
    parts: list[RawTable] = []
    row_count = 0
    for table in tables:
        parts.append(table)
        row_count += len(table)
        check_table_size(row_count, len(table.header))
        if table.header != parts[0].header:
            raise InputError(
                f"One file has the columns {parts[0].header[:20]}, and another has {table.header[:20]}. "
                "Use a directory whose files have the same header."
            )
    columns = [
        DictionaryEncodedColumn.from_strings(
            pa.chunked_array([column.dictionary.take(column.codes) for column in column_parts])
        )
        for column_parts in zip(*(part.columns for part in parts), strict=True)
    ]
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(parts[0], columns=columns, notes=notes)
