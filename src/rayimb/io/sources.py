"""Dispatch from a data source to its reader."""

import codecs
import io
import os
import socket
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import fs

from rayimb.config.limits import LIMITS
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_exception_message, format_option, prefix_input_errors
from rayimb.io.arff_reader import is_arff, read_arff
from rayimb.io.arrow_reader import ParquetRowGroups, convert_arrow_table, read_feather, read_json_lines
from rayimb.io.compression import DECOMPRESSION_ERRORS, open_decompressed
from rayimb.io.csv_directory import append_partition_columns, concat_raw_tables, list_text_files
from rayimb.io.csv_reader import read_csv
from rayimb.io.demo_dataset import DEMO_LOADERS
from rayimb.io.excel import read_sheet
from rayimb.io.header_detection import SAMPLE_ROW_COUNT
from rayimb.io.raw_table import RawTable, check_table_size, check_text_size
from rayimb.io.statistical_reader import READER_NAMES, read_statistical_file

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_FEATHER_SUFFIXES = (".feather", ".arrow", ".ipc")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_UNSUPPORTED_SUFFIXES = (
    *(".7z", ".rar", ".tar", ".tgz", ".json", ".xml", ".html", ".pdf", ".docx", ".avro", ".orc"),
    *(".pkl", ".pickle", ".npy", ".npz", ".h5", ".hdf5", ".mat", ".rds", ".rda", ".rdata", ".db", ".sqlite"),
)
_OPENML_TIMEOUT_SECONDS = 30
_OPENML_PREFIX = "openml:"
# A Ray Dataset is recognized by these attributes, so that this module does not import Ray.
_RAY_DATASET_ATTRIBUTES = ("count", "columns", "to_pandas", "map_batches")


@dataclass(frozen=True)
class TextPartition:
    """The delimited text file `path`, which is one part of the table in `directory`."""

    filesystem: fs.FileSystem
    directory: str
    path: str
    options: ReadOptions

    def read_rows(self) -> RawTable:
        """Read the file. Hive partitions become columns."""
        with wrap_read_errors(self.path, self.options):
            table = _read_path(self.filesystem, self.path, self.path, self.options)
        if not isinstance(table, RawTable):
            raise InputError("The file is not delimited text. Move it out of the directory.")
        return append_partition_columns(table, self.path.removeprefix(self.directory))

    def __str__(self) -> str:
        return self.path


def read_source(source: Any, options: ReadOptions) -> RawTable | pd.DataFrame:
    """Read `source` as a `RawTable` if it is a text file or a workbook, and otherwise as a DataFrame."""
    if isinstance(source, str) and source in DEMO_LOADERS:
        return DEMO_LOADERS[source]()
    if isinstance(source, str) and source.startswith(_OPENML_PREFIX):
        return _fetch_openml_frame(source.removeprefix(_OPENML_PREFIX))
    if isinstance(source, str | os.PathLike):
        location = os.fspath(source)
        with wrap_read_errors(location, options):
            return _read_path(*resolve_filesystem(location), location, options)
    if isinstance(source, RawTable):
        return source
    if isinstance(source, pd.DataFrame):
        check_table_size(*source.shape)
        return source
    if isinstance(source, pa.Table | pa.RecordBatch):
        return convert_arrow_table(source)
    if isinstance(source, np.ndarray):
        return _convert_array(source)
    if is_ray_dataset(source):
        check_table_size(source.count(), len(source.columns() or ()))
        return source.to_pandas()
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series | pa.ChunkedArray):
        return convert_arrow_table(pa.table(source))
    raise InputError(
        f"A {type(source).__name__} is not a table. "
        "Pass a path, a DataFrame, an Arrow table, a NumPy array or a Ray Dataset."
    )


def is_ray_dataset(source: Any) -> bool:
    """Return whether `source` is a Ray Dataset."""
    return all(hasattr(source, attribute) for attribute in _RAY_DATASET_ATTRIBUTES)


def is_file_location(source: Any) -> bool:
    """Return whether `source` is a path or a URI."""
    return isinstance(source, str | os.PathLike) and not (
        str(source).startswith(_OPENML_PREFIX) or source in DEMO_LOADERS
    )


def resolve_local_path(source: Any) -> Path | None:
    """Return the absolute path of `source` if it is a local path or a file:// URI, and otherwise None."""
    if not is_file_location(source):
        return None
    location = os.fspath(source)
    if "://" not in location:
        return Path(location).expanduser().absolute()
    if location.startswith("file://"):
        _, path = fs.FileSystem.from_uri(location)
        return Path(path)
    return None


def resolve_filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """Return the file system of the path or URI `location`, and the path on it."""
    if location.startswith(("http://", "https://")):
        raise InputError(
            f"{location} is an HTTP URL, which is not supported. Download the file and pass its path."
        )
    if local_path := resolve_local_path(location):
        return fs.LocalFileSystem(), str(local_path)
    filesystem, path = fs.FileSystem.from_uri(location)
    return filesystem, path.rstrip("/")


@contextmanager
def wrap_read_errors(location: str, options: ReadOptions) -> Iterator[None]:
    """Convert an I/O or decoding error inside the block to an `InputError` about `location`."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{location} is not {options.encoding or 'UTF-8'} text. "
            f"Set {format_option('encoding')} to its encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, pa.ArrowException, zlib.error, *DECOMPRESSION_ERRORS) as error:
        raise InputError(
            f"{location} cannot be read ({format_exception_message(error)}). Check the path and the file."
        ) from None


def _read_path(
    filesystem: fs.FileSystem, path: str, location: str, options: ReadOptions
) -> RawTable | pd.DataFrame:
    """Read `path` on `filesystem` in the format of its suffix. Messages refer to it as `location`."""
    file_type = filesystem.get_file_info(path).type
    suffix = Path(path).suffix.lower()
    if file_type == fs.FileType.NotFound:
        raise InputError(f"There is no file {location}. Check the path.")
    if file_type == fs.FileType.Directory and (files := list_text_files(filesystem, path)):
        check_text_size(sum(file.size for file in files))
        return concat_raw_tables(_read_text_partitions(filesystem, path, files, options))
    if file_type == fs.FileType.Directory or suffix in PARQUET_SUFFIXES:
        return convert_arrow_table(ParquetRowGroups.from_path(filesystem, path).read_rows())
    if suffix in _FEATHER_SUFFIXES:
        return read_feather(filesystem, path)
    with open_decompressed(filesystem, path) as (stream, suffix):
        if suffix in (*_UNSUPPORTED_SUFFIXES, *PARQUET_SUFFIXES, *_FEATHER_SUFFIXES):
            raise InputError(
                f"{location} holds a {suffix} file, which is not supported in this form. "
                "Extract it, or save it as CSV, xlsx, Parquet or JSON Lines (.jsonl)."
            )
        if suffix in _WORKBOOK_SUFFIXES:
            return read_sheet(io.BytesIO(stream.read()), options)
        if suffix in READER_NAMES:
            return read_statistical_file(stream.read(), suffix, options.encoding)
        if suffix in _JSON_LINES_SUFFIXES:
            return read_json_lines(stream)
        is_utf_16 = stream.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = _resolve_encoding(options.encoding or ("utf-16" if is_utf_16 else None))
        return _read_text_file(io.TextIOWrapper(stream, encoding=encoding, newline=""), options)


def _read_text_partitions(
    filesystem: fs.FileSystem, directory: str, files: list[fs.FileInfo], options: ReadOptions
) -> Iterator[RawTable]:
    for file in files:
        with prefix_input_errors(f"In {file.path}"):
            table = TextPartition(filesystem, directory, file.path, options).read_rows()
        yield table


def _read_lines(file: TextIO) -> Iterator[str]:
    """Yield the lines of `file`, without ever holding more of one than the limit allows."""
    max_length = LIMITS["characters in a line"]
    while line := file.readline(max_length):
        if len(line) == max_length:
            raise InputError(
                f"A line has more than the limit of {max_length:,} characters. Put each row on its own line."
            )
        yield line


def _read_text_file(file: TextIO, options: ReadOptions) -> RawTable:
    """Read `file` as ARFF or as delimited text, depending on its first lines."""
    remaining_lines = _read_lines(file)
    sample_lines = list(islice(remaining_lines, SAMPLE_ROW_COUNT))
    if any("\0" in line for line in sample_lines):
        raise InputError(
            "The file contains NUL characters, so it is binary or has another encoding. "
            f"Save it as CSV, or set {format_option('encoding')}."
        )
    lines = chain(sample_lines, remaining_lines)
    if is_arff(sample_lines):
        return read_arff(lines, options)
    return read_csv(lines, sample_lines, options)


def _resolve_encoding(encoding: str | None) -> str:
    """Return the codec name for `encoding`. UTF-8, the default, accepts a byte-order mark."""
    encoding = encoding or "utf-8"
    try:
        # Unlike `codecs.lookup`, this also rejects codecs that are not text encodings, such as base64.
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"{format_option('encoding')} cannot be {encoding!r}. "
            "Use a Python text encoding such as utf-8, cp1252 or utf-16."
        ) from None
    codec_name = codecs.lookup(encoding).name
    return "utf-8-sig" if codec_name == "utf-8" else codec_name


def _convert_array(array: np.ndarray) -> pd.DataFrame:
    expected_dimension_count = 1 if array.dtype.names else 2
    if array.ndim != expected_dimension_count:
        raise InputError(f"The array has shape {array.shape}. Pass a 2-D array or a 1-D structured array.")
    names = array.dtype.names or [f"column_{index + 1}" for index in range(array.shape[1])]
    check_table_size(len(array), len(names))
    return pd.DataFrame(array, columns=list(names))


def _fetch_openml_frame(name_or_id: str) -> pd.DataFrame:
    from sklearn.datasets import fetch_openml

    selector = {"data_id": int(name_or_id)} if name_or_id.isdecimal() else {"name": name_or_id}
    if not name_or_id or name_or_id != "".join(name_or_id.split()):
        raise InputError(
            f"{name_or_id!r} is not an OpenML name, which has no spaces. Use the name or the id."
        )
    previous_timeout = socket.getdefaulttimeout()
    # scikit-learn sets no timeout of its own.
    socket.setdefaulttimeout(_OPENML_TIMEOUT_SECONDS)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error|Invalid cache")
            frame = fetch_openml(**selector, as_frame=True).frame
    except (OSError, ValueError, LookupError, EOFError, HTTPException, zlib.error) as error:
        is_sparse = "sparse" in str(error).lower()
        reason = "it is sparse, which is not supported" if is_sparse else format_exception_message(error)
        hint = "Use a dense data set." if is_sparse else "Check the name and the network connection."
        raise InputError(f"{_OPENML_PREFIX}{name_or_id} cannot be fetched ({reason}). {hint}") from None
    finally:
        socket.setdefaulttimeout(previous_timeout)
    check_table_size(*frame.shape)
    return frame
