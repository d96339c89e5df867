"""Opening of plain and compressed files, with a limit on their decoded size."""

import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any

from pyarrow import fs

from rayimb.errors import InputError
from rayimb.io.raw_table import check_text_size

DECOMPRESSION_ERRORS = (EOFError, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_COMPRESSED_SUFFIXES = (*_ARROW_CODECS, ".xz", ".zip")
_CHUNK_BYTES = 1 << 22


@contextmanager
def open_decompressed(filesystem: fs.FileSystem, path: str) -> Iterator[tuple[io.BufferedReader, str]]:
    """Yield the decompressed content of `path`, and the lowercase suffix that names its format."""
    if PurePosixPath(path).suffix.lower() in _COMPRESSED_SUFFIXES:
        # Counting first takes little time beside parsing, and no memory.
        with _open_stream(filesystem, path) as (stream, _):
            byte_count = 0
            while chunk := stream.read(_CHUNK_BYTES):
                byte_count += len(chunk)
                check_text_size(byte_count)
    else:
        check_text_size(filesystem.get_file_info(path).size)
    with _open_stream(filesystem, path) as (stream, name):
        yield io.BufferedReader(stream), PurePosixPath(name).suffix.lower()


@contextmanager
def _open_stream(filesystem: fs.FileSystem, path: str) -> Iterator[tuple[Any, str]]:
    """Yield the decompressed stream of `path`, and the name of its content."""
    suffix = PurePosixPath(path).suffix.lower()
    with ExitStack() as stack:
        if suffix == ".zip":
            archive = stack.enter_context(
                zipfile.ZipFile(stack.enter_context(filesystem.open_input_file(path)))
            )
            member = _select_zip_member(archive, path)
            yield stack.enter_context(archive.open(member)), member.filename
            return
        stream = stack.enter_context(
            filesystem.open_input_stream(path, compression=_ARROW_CODECS.get(suffix))
        )
        if suffix == ".xz":
            stream = stack.enter_context(lzma.open(stream))
        yield stream, path[: -len(suffix)] if suffix in _COMPRESSED_SUFFIXES else path


def _select_zip_member(archive: zipfile.ZipFile, path: str) -> zipfile.ZipInfo:
    # macOS adds hidden files to an archive.
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(f"{path} contains {len(members):,} files. Extract the table and pass its path.")
    if members[0].flag_bits & 1:
        raise InputError(f"{path} is protected by a password. Extract the table and pass its path.")
    check_text_size(members[0].file_size)
    return members[0]
