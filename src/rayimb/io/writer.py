"""Writer for balanced tables: the unchanged real rows, then the synthetic rows in the same format."""

import codecs
import gzip
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from rayimb.atomic_write import replace_atomically
from rayimb.config.parsers import StrPath
from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_exception_message, format_option
from rayimb.io.excel import check_sheet_size, write_sheet
from rayimb.io.sources import PARQUET_SUFFIXES, resolve_local_path
from rayimb.schema.string_column import DictionaryEncodedColumn, match_pattern

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_OUTPUT_SUFFIXES = (*_TEXT_SUFFIXES, *PARQUET_SUFFIXES, ".xlsx")
_VALUES_PER_CHUNK = 1_000_000


def validate_output_path(path: StrPath, source: Any, row_count: int = 0) -> None:
    """Raise an `InputError` if `path` is not writable, has an unsupported format or overlaps `source`.

    Parameters
    ----------
    path : path
        The output file.
    source : path, URI or table
        The input of `load_dataset`.
    row_count : int, default 0
        The number of real and synthetic rows, if it is known.
    """
    validate_output_location(path, source)
    path = Path(path).expanduser()
    if _get_format_suffix(path) == ".xlsx":
        check_sheet_size(row_count)
    try:
        # Unlike `exists`, `stat` raises other errors, such as that for a file name that is too long.
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise InputError(f"{_format_out_option(path)} is a directory or a device. Use a file path.")
    except OSError as error:
        raise make_write_error(path, error) from None


def validate_output_location(path: StrPath, source: Any) -> None:
    """Raise an `InputError` unless `path` is in a writable local directory, and outside `source`."""
    if "://" in os.fspath(path):
        raise InputError(f"{_format_out_option(path)} is a URI. Write a local file and copy it afterwards.")
    path = Path(path).expanduser()
    try:
        _validate_writable(path)
        source_path = resolve_local_path(source)
        if source_path and source_path.exists():
            _validate_outside_source(path, source_path)
    except OSError as error:
        raise make_write_error(path, error) from None


def write_balanced_table(dataset: Dataset, synthetic: pd.DataFrame, path: StrPath) -> None:
    """Write the rows of `dataset`, then `synthetic`, atomically to `path`.

    Parameters
    ----------
    dataset : Dataset
        The real rows. The appended column `dataset.marker_column` is false for them.
    synthetic : DataFrame
        The synthetic rows, with the columns of `dataset.frame`.
    path : path
        Its suffix selects the format: .csv, .tsv or .txt (optionally with .gz), .parquet or .xlsx.
    """
    validate_output_path(path, dataset.path, len(dataset.frame) + len(synthetic))
    write_output(
        path,
        partial(_write_delimited_text, dataset, synthetic),
        partial(build_balanced_table, dataset, synthetic),
    )


def write_output(
    path: StrPath, write_text: Callable[[Path], None], build_table: Callable[[], pa.Table]
) -> None:
    """Write `path` atomically: with `write_text` if it is a text file, and otherwise from `build_table`."""
    path = Path(path).expanduser()
    suffix = _get_format_suffix(path)
    try:
        with replace_atomically(path) as temporary_path:
            if suffix in _TEXT_SUFFIXES:
                write_text(temporary_path)
            elif suffix in PARQUET_SUFFIXES:
                parquet.write_table(build_table(), temporary_path)
            else:
                write_sheet(build_table(), temporary_path)
    except OSError as error:
        raise make_write_error(path, error) from None


def _format_out_option(path: StrPath) -> str:
    return format_option("out", os.fspath(path))


def make_write_error(path: Path, error: OSError) -> InputError:
    """Describe `error`, which occurred while the output `path` was written."""
    reason = error.strerror or format_exception_message(error)
    return InputError(f"{_format_out_option(path)} cannot be written ({reason}). Choose another path.")


def _get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` without .gz, or raise an `InputError` if it is unsupported."""
    file_name = path.name.lower()
    suffix = Path(file_name.removesuffix(".gz")).suffix
    valid_suffixes = _TEXT_SUFFIXES if file_name.endswith(".gz") else _OUTPUT_SUFFIXES
    if suffix not in valid_suffixes:
        raise InputError(
            f"{_format_out_option(path)} has an unsupported suffix. "
            "Use .csv, .tsv or .txt (optionally with .gz), .parquet or .xlsx, or none for a directory."
        )
    return suffix


def _validate_writable(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(
            f"There is no directory {path.parent} for {format_option('out')}. "
            "Create it or choose another path."
        )
    if not os.access(path.parent, os.W_OK):
        raise InputError(
            f"The directory {path.parent} for {format_option('out')} is not writable. Choose another path."
        )


def _validate_outside_source(path: Path, source_path: Path) -> None:
    """Raise an `InputError` if `path` is `source_path`, a link to one of its files, or inside it."""
    source_files = source_path.rglob("*") if source_path.is_dir() else [source_path]
    if path.exists() and any(file.exists() and path.samefile(file) for file in source_files):
        raise InputError(
            f"{_format_out_option(path)} is the input itself, which is never overwritten. "
            "Choose another path."
        )
    output_directory = path.parent.resolve()
    if any(ancestor.samefile(source_path) for ancestor in (output_directory, *output_directory.parents)):
        raise InputError(
            f"{_format_out_option(path)} is inside the input directory and would be read as part of the "
            "input. Choose another directory."
        )


def _select_separator(dataset: Dataset, suffix: str) -> str:
    """Return the separator of the source of `dataset`, unless the output `suffix` implies another."""
    if suffix == ".tsv":
        return "\t"
    source_separator = dataset.source_format.separator
    is_source_csv = dataset.path is not None and ".csv" in dataset.path.name.lower()
    converts_to_csv = suffix == ".csv" and not is_source_csv
    if source_separator is None or (source_separator in "\t " and converts_to_csv):
        return ";" if dataset.source_format.decimal == "," else ","
    return source_separator


def _write_delimited_text(dataset: Dataset, synthetic: pd.DataFrame, path: Path) -> None:
    source_format = dataset.source_format
    separator = _select_separator(dataset, _get_format_suffix(path))
    real_columns = []
    synthetic_columns = []
    for name, column in dataset.frame.items():
        real_strings, synthetic_strings = source_format.format_column(name, column, synthetic[name])
        real_columns.append(real_strings)
        synthetic_columns.append(synthetic_strings)
    real_columns.append(DictionaryEncodedColumn.repeat_string("False", len(dataset.frame)))
    synthetic_columns.append(DictionaryEncodedColumn.repeat_string("True", len(synthetic)))
    names = [*(source_format.header or dataset.frame.columns), dataset.marker_column]
    write_text_blocks(path, names, [real_columns, synthetic_columns], separator, source_format.encoding)


def write_text_blocks(
    path: Path,
    names: Sequence[str],
    blocks: Sequence[Sequence[DictionaryEncodedColumn]],
    separator: str,
    encoding: str | None,
) -> None:
    """Write a header of `names`, and then the rows of each block of columns, as delimited text."""
    header = [DictionaryEncodedColumn.repeat_string(name, 1) for name in names]
    # An incremental encoder writes a byte-order mark only once.
    encoder = codecs.getincrementalencoder(encoding or "utf-8")()
    is_compressed = path.suffix.lower() == ".gz"
    with (
        path.open("wb") as raw_file,
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=raw_file, mtime=0)
        if is_compressed
        else raw_file as file,
    ):
        for columns in (header, *blocks):
            for text in _join_rows_in_chunks(
                [_quote_column(column, separator) for column in columns], separator
            ):
                file.write(encoder.encode(text))


def _join_rows_in_chunks(columns: list[DictionaryEncodedColumn], separator: str) -> Iterator[str]:
    """Yield the rows of `columns` as lines of delimited text, many lines per string."""
    separator_scalar = pa.scalar(separator, pa.large_string())
    newline_scalar = pa.scalar("\n", pa.large_string())
    rows_per_chunk = max(1, _VALUES_PER_CHUNK // len(columns))
    for start in range(0, columns[0].row_count, rows_per_chunk):
        fields = [column.dictionary.take(column.codes[start : start + rows_per_chunk]) for column in columns]
        lines = pc.binary_join_element_wise(*fields, separator_scalar)
        line_list = pa.LargeListArray.from_arrays([0, len(lines)], lines)
        yield pc.binary_join(line_list, newline_scalar)[0].as_py() + "\n"


def _quote_column(column: DictionaryEncodedColumn, separator: str) -> DictionaryEncodedColumn:
    """Quote the strings of `column` that contain a quote, a line break or `separator`."""
    strings = column.dictionary
    pattern = f'["\r\n{re.escape(separator)}]'
    if separator == " ":
        # Readers of space-separated text treat tabs as separators and skip empty fields.
        pattern += "|\t|^$"
    needs_quotes = match_pattern(strings, pattern)
    if not needs_quotes.any():
        return column
    quote = pa.scalar('"', strings.type)
    escaped = pc.replace_substring(strings, '"', '""')
    quoted = pc.binary_join_element_wise(quote, escaped, quote, pa.scalar("", strings.type))
    return DictionaryEncodedColumn(column.codes, pc.if_else(needs_quotes, quoted, strings))


def build_balanced_table(dataset: Dataset, synthetic: pd.DataFrame) -> pa.Table:
    """Return the rows of `dataset`, then `synthetic`, with the marker as the last column."""
    frame = dataset.frame
    columns = {name: _concatenate_column(dataset, name, synthetic[name]) for name in frame.columns}
    columns[dataset.marker_column] = np.arange(len(frame) + len(synthetic)) >= len(frame)
    # pandas restores nullable dtypes and time zones from this metadata. It must omit the columns
    # that are written in their original dtype instead of the parsed one.
    original_columns = dataset.source_format.original_columns
    described_names = [
        name
        for name in frame
        if not isinstance(original_columns.get(name), pd.Series)
        and name not in dataset.source_format.value_formats
    ]
    pandas_schema = pa.Schema.from_pandas(frame.head(0)[described_names], preserve_index=False)
    return pa.table(columns, metadata=pandas_schema.metadata)


def _concatenate_column(dataset: Dataset, name: str, synthetic: pd.Series) -> pa.ChunkedArray:
    """Append `synthetic` to the column `name`, in the type of a typed source or else in the parsed type."""
    real = dataset.frame[name]
    original = dataset.source_format.original_columns.get(name)
    if value_format := dataset.source_format.value_formats.get(name):
        if value_format.kind != "sparse":
            real, synthetic = dataset.source_format.restore_column(name, real, synthetic)
        combined = pa.array(pd.concat([real, synthetic], ignore_index=True), from_pandas=True)
        return pa.chunked_array(combined if isinstance(combined, pa.ChunkedArray) else [combined])
    if isinstance(real.dtype, pd.CategoricalDtype) and isinstance(real.cat.categories, pd.IntervalIndex):
        # Parquet has no type for the intervals of `pandas.cut`.
        synthetic = synthetic.astype(real.dtype).cat.rename_categories(str)
        real = real.cat.rename_categories(str)
    source_values = original if isinstance(original, pd.Series) else real
    try:
        real_array = pa.array(source_values, from_pandas=True)
        if isinstance(real_array, pa.ChunkedArray):
            real_array = real_array.combine_chunks()
        if original is None or not _is_string_type(real_array.type):
            return pa.chunked_array([real_array, _convert_to_arrow(synthetic, real_array.type)])
        is_dictionary = pa.types.is_dictionary(real_array.type)
    except pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError:
        # The values have several types, so only strings can represent all of them.
        is_dictionary = False
    real_strings, synthetic_strings = dataset.source_format.format_column(name, real, synthetic)
    chunks = [_decode_strings(real_strings, source_values), _decode_strings(synthetic_strings, synthetic)]
    strings = pa.chunked_array(chunks).cast(pa.string())
    return strings.dictionary_encode() if is_dictionary else strings


def _convert_to_arrow(column: pd.Series, arrow_type: pa.DataType) -> pa.Array:
    if column.isna().all():
        return pa.nulls(len(column), arrow_type)
    return pa.array(column, from_pandas=True).cast(arrow_type)


def _decode_strings(column: DictionaryEncodedColumn, values: pd.Series) -> pa.Array:
    """Return one string per row of `column`, with nulls where `values` is missing."""
    return column.dictionary.take(pa.array(column.codes, mask=values.isna().to_numpy()))


def _is_string_type(arrow_type: pa.DataType) -> bool:
    value_type = arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type
    return pa.types.is_string(value_type) or pa.types.is_large_string(value_type)
