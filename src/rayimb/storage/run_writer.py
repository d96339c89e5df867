"""Write a run directory. A file is on disk before the record that refers to it."""

import io
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from rayimb.atomic_write import write_atomically
from rayimb.config.base import drop_none_values
from rayimb.errors import InputError, RunError, format_option, format_resume_call
from rayimb.metrics.base import Predictions
from rayimb.stats.summary_records import RunSummary, summary_to_json
from rayimb.storage.journal_format import PREDICTIONS, decode_record, encode_record, encode_trial_details
from rayimb.storage.manifest import RunManifest
from rayimb.storage.manifest_format import encode_manifest
from rayimb.storage.records import JournalRecord, TrialDetails
from rayimb.storage.run_reader import JOURNAL_FILE, LOCK_FILE, MANIFEST_FILE, SUMMARY_FILE, RunReader

# Readers hold the lock briefly to test for a driver.
_LOCK_TIMEOUT_SECONDS = 1


def validate_new_run_directory(path: Path) -> None:
    """Raise an `InputError` unless `path` is absent or an empty directory."""
    if (path / MANIFEST_FILE).exists():
        raise InputError(
            f"{path} already holds a run. Choose another {format_option('out')}, "
            f"or finish it with `{format_resume_call(path)}`."
        )
    if path.exists() and (not path.is_dir() or any(entry.name != LOCK_FILE for entry in path.iterdir())):
        raise InputError(
            f"{path} exists and is not an empty directory. Choose another {format_option('out')}."
        )


@contextmanager
def open_run_writer(path: Path, manifest: RunManifest | None = None) -> Iterator[RunWriter]:
    """Lock the run at `path` for this driver. If `manifest` is not None, create the run first."""
    lock = FileLock(path / LOCK_FILE, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        if manifest is not None:
            validate_new_run_directory(path)
            path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another rayimb is running {path}. Wait for it, or stop it first.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another directory.") from None
    try:
        if manifest is not None:
            # Another driver may have created the run before the lock was acquired.
            validate_new_run_directory(path)
            with wrap_write_errors(path):
                write_atomically(path / MANIFEST_FILE, _dump_json(encode_manifest(manifest), indent=2))
        yield RunWriter(path)
    finally:
        lock.release()


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` from writing to the run at `path` into a `RunError`."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write to {path}: {error.strerror or error}. The stored results are intact. "
            f"Fix the cause, then run `{format_resume_call(path)}`."
        ) from None


class RunWriter(RunReader):
    """The driver's handle on a run. Each of `listeners` is called with every record after it is stored."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.listeners: list[Callable[[JournalRecord], None]] = []

    def append_record(self, record: JournalRecord) -> None:
        """Append `record` to the journal with the current time, and apply it to `state`."""
        line = _dump_json(encode_record(replace(record, timestamp=time.time()))).encode() + b"\n"
        with wrap_write_errors(self.path), (self.path / JOURNAL_FILE).open("ab") as journal:
            # Removes the remainder of an incomplete write.
            journal.truncate(self.journal_size)
            journal.write(line)
            journal.flush()
            os.fsync(journal.fileno())
        self.journal_size += len(line)
        # Decoding the line gives this driver exactly the state that a resuming driver would read.
        stored_record = decode_record(json.loads(line))
        self.state.apply_record(stored_record)
        with wrap_write_errors(self.path):
            for listener in self.listeners:
                listener(stored_record)

    def save_predictions(self, digest: str, predictions: Predictions) -> None:
        """Store the `predictions` of the evaluation `digest`."""
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **drop_none_values(PREDICTIONS.encode(predictions)))
        self._write_file(self.get_predictions_path(digest), buffer.getvalue())

    def save_trial_details(self, trial_index: int, details: TrialDetails) -> None:
        """Store the `details` of the trial `trial_index`, replacing those of its earlier rungs."""
        self._write_file(self.get_trial_details_path(trial_index), _dump_json(encode_trial_details(details)))

    def save_summary(self, summary: RunSummary) -> None:
        """Store `summary`."""
        self._write_file(self.path / SUMMARY_FILE, _dump_json(summary_to_json(summary), indent=2))

    def save_sampler(self, files: Mapping[str, bytes], trial_index: int) -> None:
        """Replace the saved sampler with `files`, which were fitted with the parameters of `trial_index`."""
        staging_directory = self.path / ".best_sampler"
        for name, content in files.items():
            self._write_file(staging_directory / name, content)
        self.delete_sampler()
        with wrap_write_errors(self.path):
            staging_directory.rename(self.sampler_path)
        self.update_manifest(sampler_trial_index=trial_index)

    def delete_sampler(self) -> None:
        """Delete the saved sampler, if there is one."""
        self.update_manifest(sampler_trial_index=None)
        with wrap_write_errors(self.path), suppress(FileNotFoundError):
            shutil.rmtree(self.sampler_path)

    def update_manifest(self, **changes: Any) -> None:
        """Store the manifest with the fields in `changes` replaced."""
        self.save_manifest(replace(self.manifest, **changes))

    def save_manifest(self, manifest: RunManifest) -> None:
        """Replace the stored manifest with `manifest`."""
        self._write_file(self.path / MANIFEST_FILE, _dump_json(encode_manifest(manifest), indent=2))
        self.manifest = self._read_manifest()

    def discard_run(self, *, remove_directory: bool) -> None:
        """Delete a run that has no records yet. Files that rayimb did not write are kept."""
        for name in (MANIFEST_FILE, LOCK_FILE):
            (self.path / name).unlink(missing_ok=True)
        if remove_directory:
            with suppress(OSError):
                self.path.rmdir()

    def _write_file(self, path: Path, content: bytes | str) -> None:
        with wrap_write_errors(self.path):
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)


def _dump_json(document: Mapping[str, Any], indent: int | None = None) -> str:
    return json.dumps(document, indent=indent, allow_nan=False, default=lambda value: value.tolist())
