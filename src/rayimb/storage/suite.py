"""The directory of a suite: `suite.json`, and one run directory for each data set."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from rayimb.atomic_write import write_atomically
from rayimb.config.parsers import StrPath
from rayimb.config.settings import RunKind
from rayimb.errors import InputError, RunError, format_option
from rayimb.storage.key_map import KeyMap
from rayimb.storage.manifest import RunStatus
from rayimb.storage.run_reader import LOCK_FILE, MANIFEST_FILE, RunReader, has_driver

type MemberStatus = RunStatus | Literal["pending"]

SUITE_FILE = "suite.json"
SUITE_FORMAT_VERSION = 1
# The name of a data set is also that of its run directory.
DATASET_NAME_PATTERN = re.compile(r"\w[\w-]{0,79}")

# Readers hold the lock briefly to test for a driver.
_LOCK_TIMEOUT_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class SuiteManifest:
    """The content of `suite.json`.

    Attributes
    ----------
    dataset_names : sequence of str
        The data sets of the latest call, in its order.
    settings : mapping
        By name, the requested settings of every data set that was ever listed.
    errors : mapping
        By name, why a data set failed in the latest call.
    """

    kind: RunKind
    status: RunStatus = "running"
    dataset_names: Sequence[str]
    settings: Mapping[str, Mapping[str, Any]]
    errors: Mapping[str, str] = field(default_factory=dict)


_MANIFEST = KeyMap(
    SuiteManifest,
    {
        "kind": "kind",
        "status": "status",
        "datasets": "dataset_names",
        "settings": "settings",
        "errors": "errors",
    },
)


@dataclass(frozen=True)
class SuiteMember:
    """One data set of a suite. `reader` is None if it has no readable run."""

    name: str
    status: MemberStatus
    reader: RunReader | None = None
    error: str | None = None


def is_suite_directory(path: StrPath) -> bool:
    return Path(path, SUITE_FILE).expanduser().is_file()


class SuiteReader:
    """A snapshot of the suite at `path`, as of construction or the last `read_updates`.

    Attributes
    ----------
    manifest : SuiteManifest
    status : {"running", "complete", "interrupted", "failed"}
        A suite is complete once every data set has ended, unless all of them failed.
    members : list of SuiteMember
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self._readers: dict[str, RunReader] = {}
        self.read_updates()

    def read_updates(self) -> None:
        """Read `suite.json` again, and the new records of the runs."""
        self.manifest = read_suite_manifest(self.path)
        was_killed = self.manifest.status == "running" and not has_driver(self.path)
        self.status: RunStatus = "interrupted" if was_killed else self.manifest.status
        self.members = [self._read_member(name) for name in self.manifest.dataset_names]

    def open_run(self, name: str) -> RunReader:
        """Create the reader of the data set `name`."""
        return RunReader(self.path / name)

    def _read_member(self, name: str) -> SuiteMember:
        error_message = self.manifest.errors.get(name)
        reader = self._readers.pop(name, None)
        if not (self.path / name / MANIFEST_FILE).exists():
            return SuiteMember(name, "failed" if error_message else "pending", error=error_message)
        try:
            if reader is not None:
                creation_time = reader.manifest.created_at
                reader.read_updates()
            if reader is None or reader.manifest.created_at != creation_time:
                reader = self.open_run(name)
        except InputError as error:
            return SuiteMember(name, "failed", error=str(error))
        self._readers[name] = reader
        status = "failed" if error_message else reader.status
        return SuiteMember(name, status, reader, error_message or reader.manifest.error)


def read_suite_manifest(path: Path) -> SuiteManifest:
    """Read `suite.json` in the directory `path`."""
    if not is_suite_directory(path):
        raise InputError(f"{path} is not a suite directory: it has no {SUITE_FILE}.")
    try:
        document = json.loads((path / SUITE_FILE).read_bytes())
        is_newer = document["format"] > SUITE_FORMAT_VERSION
        if not is_newer and all(map(DATASET_NAME_PATTERN.fullmatch, document["datasets"])):
            return _MANIFEST.decode(document)
    except OSError as error:
        raise InputError(f"The suite {path} cannot be read: {error.strerror}.") from None
    except ValueError, LookupError, TypeError:
        is_newer = False
    if is_newer:
        raise InputError(f"The suite {path} has format {document['format']}. Upgrade rayimb.")
    raise InputError(f"{path / SUITE_FILE} is corrupted, or rayimb did not write it.")


def write_suite_manifest(path: Path, manifest: SuiteManifest) -> None:
    """Store `manifest` in the directory `path`."""
    document = {"format": SUITE_FORMAT_VERSION, **_MANIFEST.encode(manifest)}
    write_suite_file(path / SUITE_FILE, json.dumps(document, indent=2))


def write_suite_file(path: Path, content: str) -> None:
    """Replace the file `path` of a suite with `content`."""
    try:
        write_atomically(path, content.encode(errors="replace"))
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. The stored results are intact. Fix the cause and retry."
        ) from None


@contextmanager
def lock_suite(path: Path) -> Iterator[None]:
    """Lock the directory `path`, which must be absent, empty or a suite, for this driver."""
    lock = FileLock(path / LOCK_FILE, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not is_suite_directory(path) and any(entry.name != LOCK_FILE for entry in path.iterdir()):
            raise InputError(f"{path} is neither empty nor a suite. Choose another {format_option('out')}.")
        lock.acquire()
    except Timeout:
        raise InputError(f"Another rayimb is running {path}. Wait for it, or stop it first.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another directory.") from None
    try:
        yield
    finally:
        lock.release()
