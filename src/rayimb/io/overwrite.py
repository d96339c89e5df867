"""Protection of existing files that `balance` did not write."""

import codecs
import gzip
import os
import re
import zlib
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from rayimb.config.parsers import StrPath
from rayimb.errors import InputError, format_option
from rayimb.io.sources import PARQUET_SUFFIXES
from rayimb.schema.synthetic_marker import MARKER_NAME_PATTERN, is_trailing_block

# A quoted column name can contain line breaks.
_MAX_HEADER_LINE_COUNT = 100
# The UTF-32 marks come first, because one of them starts with a UTF-16 mark.
_ENCODINGS_BY_BYTE_ORDER_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def validate_replaceable(path: StrPath, encoding: str | None = None) -> None:
    """Raise an `InputError` if `path` is a non-empty file that is not an output of `balance`.

    `encoding` is tried for a text file without a byte-order mark.
    """
    file_path = Path(path).expanduser()
    if file_path.exists() and file_path.stat().st_size and not _is_balance_output(file_path, encoding):
        raise InputError(
            f"{format_option('out', os.fspath(path))} exists and was not written by balance. "
            f"Choose another path, or replace it with {format_option('overwrite', True)}."
        )


def _is_balance_output(path: Path, encoding: str | None) -> bool:
    """Return whether the last column of `path` is a marker, with the real rows first."""
    suffix = path.suffix.lower()
    try:
        if suffix in PARQUET_SUFFIXES:
            flags = _read_parquet_marker(path)
        elif suffix == ".xlsx":
            flags = _read_sheet_marker(path)
        else:
            flags = _read_text_marker(path, None) or (_read_text_marker(path, encoding) if encoding else [])
    except OSError, EOFError, LookupError, UnicodeError, zlib.error, pa.ArrowException, CalamineError:
        return False
    return all(type(flag) is bool for flag in flags) and is_trailing_block(np.array(flags, dtype=bool))


def _read_parquet_marker(path: Path) -> list[object]:
    with parquet.ParquetFile(path) as file:
        name = file.schema_arrow.names[-1]
        return file.read([name])[name].to_pylist() if re.fullmatch(MARKER_NAME_PATTERN, name) else []


def _read_sheet_marker(path: Path) -> list[object]:
    with CalamineWorkbook.from_path(path) as workbook:
        if len(workbook.sheet_names) != 1:
            return []
        sheet = workbook.get_sheet_by_name(workbook.sheet_names[0], load_merged_cells=False)
        values: list[object] = [row[-1] for row in sheet.iter_rows()] if sheet.height else [""]
    return values[1:] if re.fullmatch(MARKER_NAME_PATTERN, str(values[0])) else []


def _read_text_marker(path: Path, encoding: str | None) -> list[object]:
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rb") as binary_file:
        prefix = binary_file.read(4)
    marked_encodings = (
        name for mark, name in _ENCODINGS_BY_BYTE_ORDER_MARK.items() if prefix.startswith(mark)
    )
    # Latin-1 decodes the ASCII marker of any ASCII-compatible encoding.
    with open_file(path, "rt", encoding=next(marked_encodings, encoding or "latin-1")) as file:
        header_lines = islice(file, _MAX_HEADER_LINE_COUNT)
        header_matches = (re.search(rf"(\W){MARKER_NAME_PATTERN}$", line) for line in header_lines)
        header_match = next(filter(None, header_matches), None)
        if header_match is None:
            return []
        real_suffix = f"{header_match[1]}False\n"
        synthetic_suffix = f"{header_match[1]}True\n"
        flags: list[object] = []
        is_quoted = False
        for line in file:
            is_quoted ^= line.count('"') % 2 == 1
            if is_quoted:
                continue
            if not line.endswith((real_suffix, synthetic_suffix)):
                return []
            flags.append(line.endswith(synthetic_suffix))
    return flags
