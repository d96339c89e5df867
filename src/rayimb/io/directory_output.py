"""A directory of Parquet parts as the output of a command. It appears complete or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pyarrow import parquet

from rayimb.config.parsers import StrPath
from rayimb.errors import InputError, format_option
from rayimb.io.partitions import LargeSource
from rayimb.io.sources import PARQUET_SUFFIXES, resolve_local_path
from rayimb.io.writer import make_write_error, validate_output_location

# Lists the command and the parts. Readers of Parquet directories skip a name that starts with "_".
_INDEX_FILE = "_rayimb"


@dataclass(frozen=True)
class DirectoryOutput:
    """The validated directory `path` that `command` writes."""

    path: Path
    command: str

    @classmethod
    def from_option(
        cls, out: StrPath, data: Any, large_source: LargeSource | None, *, command: str, overwrite: bool
    ) -> Self | None:
        """Return the output for the option `out` and the input `data`, or None if `out` is one file."""
        path = Path(out).expanduser()
        requires_parts = large_source is not None and not large_source.fits_memory
        is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
        if path.suffix and not (is_parquet and (requires_parts or os.path.isdir(path))):  # noqa: PTH112
            if requires_parts:
                raise InputError(
                    f"The table is too large for the single file {format_option('out', os.fspath(out))}. "
                    "Use a path without a suffix, which becomes a directory of Parquet files."
                )
            return None
        validate_output_location(out, data)
        output = cls(path.resolve(), command)
        try:
            output._validate_replaceable(resolve_local_path(data), overwrite=overwrite)
        except OSError as error:
            raise make_write_error(path, error) from None
        return output

    @contextmanager
    def stage_parts(self) -> Iterator[Path]:
        """Yield an empty directory next to `path`, which replaces `path` if the block succeeds."""
        work_directory = self.path.with_name(f".{secrets.token_hex(4)}.{self.path.name}")
        staging_directory = work_directory / "new"
        previous_path = work_directory / "previous"
        try:
            staging_directory.mkdir(parents=True)
            yield staging_directory
            names = sorted(path.name for path in staging_directory.iterdir())
            (staging_directory / _INDEX_FILE).write_text("\n".join([self.command, *names]))
            if self.path.exists():
                self.path.rename(previous_path)
            staging_directory.rename(self.path)
        except OSError as error:
            raise make_write_error(self.path, error) from None
        finally:
            if previous_path.exists() and not self.path.exists():
                previous_path.rename(self.path)
            shutil.rmtree(work_directory, ignore_errors=True)

    def write_table(self, table: pa.Table) -> None:
        """Write `table` as the only part."""
        with self.stage_parts() as directory:
            write_part(table, get_part_path(directory, 0))

    def _validate_replaceable(self, source_path: Path | None, *, overwrite: bool) -> None:
        if not self.path.exists():
            return
        option = format_option("out", os.fspath(self.path))
        entries = list(self.path.iterdir()) if self.path.is_dir() else [self.path]
        if source_path is not None:
            source_files = [source_path, *source_path.rglob("*")]
            if any(file.resolve().is_relative_to(self.path) for file in source_files):
                raise InputError(
                    f"{option} contains the input, which is never overwritten. Choose another path."
                )
        names = {entry.name for entry in entries} - {_INDEX_FILE}
        if not all(entry.is_file() for entry in entries) or not all(
            name.lower().endswith(PARQUET_SUFFIXES) for name in names
        ):
            raise InputError(
                f"{option} holds more than Parquet files, so it is never replaced. Choose another path."
            )
        index_path = self.path / _INDEX_FILE
        command, *part_names = index_path.read_text().split("\n") if index_path.is_file() else [""]
        if names and not overwrite and not (command == self.command and names <= set(part_names)):
            raise InputError(
                f"{option} exists and was not written by {self.command}. "
                f"Choose another path, or replace it with {format_option('overwrite', True)}."
            )


def get_part_path(directory: Path, index: int) -> Path:
    """Return the path of the part `index`. The names sort in row order."""
    return directory / f"part-{index:06d}.parquet"


def write_part(table: pa.Table, path: Path) -> None:
    """Write `table` to `path`, and flush it to the disk."""
    with path.open("wb") as file:
        # Dictionary encoding of distinct floats is slow, and the writer abandons it after one page.
        dictionary_names = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
        parquet.write_table(table, file, use_dictionary=dictionary_names)
        file.flush()
        os.fsync(file.fileno())
