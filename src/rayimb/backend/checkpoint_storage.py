"""Validation of the checkpoint location before Ray starts."""

import os
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from rayimb.config.settings import redact_credentials
from rayimb.errors import InputError, format_exception_message, format_option


def validate_checkpoint_storage(storage: str) -> str:
    """Return `storage` as a URI or an absolute path. Raise an `InputError` if it is not writable."""
    if "://" not in storage:
        return _validate_local_path(Path(storage).expanduser().absolute())
    try:
        file_system, directory = fs.FileSystem.from_uri(storage)
        file_system.create_dir(directory)
    except (OSError, pa.ArrowException) as error:
        redacted_uri = redact_credentials(storage)
        reason = format_exception_message(error).replace(storage, redacted_uri)
        raise InputError(f"Cannot write to {format_option('storage', redacted_uri)}. {reason}") from None
    return storage


def _validate_local_path(path: Path) -> str:
    # The directory is not created here: it may be inside the run directory, which must start empty.
    existing_path = next(candidate for candidate in (path, *path.parents) if os.path.lexists(candidate))
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        raise InputError(
            f"Cannot write to {format_option('storage', str(path))}: "
            f"{existing_path} is not a writable directory."
        )
    return str(path)
