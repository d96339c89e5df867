"""The runs that a dashboard serves. Symbolic links below the served directory are never followed."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from rayimb.config.parsers import StrPath
from rayimb.errors import InputError
from rayimb.storage.run_reader import JOURNAL_FILE, LOCK_FILE, MANIFEST_FILE, SUMMARY_FILE, RunReader
from rayimb.storage.suite import SUITE_FILE, SuiteReader, is_suite_directory

_SUITE_SEPARATOR = ":"


class RunNotFoundError(InputError):
    """The repository has no run or suite with the requested name."""


class _NoFollowRunReader(RunReader):
    """A reader that rejects symbolic links inside its run directory."""

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path)
        self.name = name

    def read_updates(self) -> None:
        for name in (MANIFEST_FILE, JOURNAL_FILE, SUMMARY_FILE, LOCK_FILE, "trials", "predictions"):
            _reject_symlink(self.path / name)
        super().read_updates()

    def get_trial_details_path(self, trial_index: int) -> Path:
        return _reject_symlink(super().get_trial_details_path(trial_index))

    def get_predictions_path(self, digest: str) -> Path:
        return _reject_symlink(super().get_predictions_path(digest))

    def is_replaced(self) -> bool:
        """Return whether another run has been created at this path since the last refresh."""
        _reject_symlink(self.path / MANIFEST_FILE)
        return self._read_manifest().created_at != self.manifest.created_at


class _NoFollowSuiteReader(SuiteReader):
    """A reader that rejects symbolic links inside its suite directory."""

    def __init__(self, path: Path, run_name_prefix: str) -> None:
        self._run_name_prefix = run_name_prefix
        super().__init__(path)

    def read_updates(self) -> None:
        for name in (SUITE_FILE, LOCK_FILE):
            _reject_symlink(self.path / name)
        super().read_updates()

    def open_run(self, name: str) -> RunReader:
        return _NoFollowRunReader(_reject_symlink(self.path / name), self._run_name_prefix + name)


def _reject_symlink(path: Path) -> Path:
    if path.is_symlink():
        raise InputError(
            f"{path} is a symbolic link, which the dashboard does not follow. Replace it with a copy."
        )
    return path


class RunRepository:
    """The run or the suite at `path`, or those directly inside it. Readers are cached and refreshed.

    A run of a suite inside `path` has the name `SUITE:DATASET`.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_dir():
            raise InputError(f"{path} is not a directory. Pass a run, a suite, or a directory of runs.")
        self._readers: dict[str, _NoFollowRunReader] = {}
        self._suite_readers: dict[Path, SuiteReader] = {}

    @property
    def is_single_run(self) -> bool:
        return (self.path / MANIFEST_FILE).exists()

    def load_run(self, name: str) -> RunReader:
        """Return the up-to-date reader of the run `name`."""
        # The reader is removed first, so that one that fails to refresh is not reused.
        reader = self._readers.pop(name, None)
        path = self._find_run_path(name)
        if path is None:
            raise RunNotFoundError(f"There is no run {name!r} in {self.path}.")
        if reader is None or reader.is_replaced():
            reader = _NoFollowRunReader(path, name)
        else:
            reader.read_updates()
        self._readers[name] = reader
        return reader

    def load_root_suite(self) -> SuiteReader | None:
        """Return the up-to-date reader of the served directory, or None if that is not a suite."""
        return self._read_suite(self.path, run_name_prefix="") if is_suite_directory(self.path) else None

    def load_suite(self, name: str) -> SuiteReader:
        """Return the up-to-date reader of the suite `name` inside the served directory."""
        path = _find_subdirectories(self.path, SUITE_FILE).get(name)
        if path is None:
            raise RunNotFoundError(f"There is no suite {name!r} in {self.path}.")
        return self._read_suite(path, run_name_prefix=name + _SUITE_SEPARATOR)

    def load_all_runs(self) -> tuple[list[RunReader], list[str]]:
        """Return the readers of the readable runs, and an error message for each of the others."""
        return _load_readers(self.load_run, _find_subdirectories(self.path, MANIFEST_FILE))

    def load_all_suites(self) -> tuple[list[SuiteReader], list[str]]:
        """Return the readers of the readable suites, and an error message for each of the others."""
        return _load_readers(self.load_suite, _find_subdirectories(self.path, SUITE_FILE))

    def _read_suite(self, path: Path, run_name_prefix: str) -> SuiteReader:
        if path in self._suite_readers:
            self._suite_readers[path].read_updates()
        else:
            self._suite_readers[path] = _NoFollowSuiteReader(path, run_name_prefix)
        return self._suite_readers[path]

    def _find_run_path(self, name: str) -> Path | None:
        # Looking `name` up, instead of joining it to a path, prevents path traversal.
        if self.is_single_run:
            return self.path if name == self.path.name else None
        if path := _find_subdirectories(self.path, MANIFEST_FILE).get(name):
            return path
        suite_name, _, dataset_name = name.rpartition(_SUITE_SEPARATOR)
        suite_path = _find_subdirectories(self.path, SUITE_FILE).get(suite_name)
        return suite_path and _find_subdirectories(suite_path, MANIFEST_FILE).get(dataset_name)


def _find_subdirectories(directory: Path, file_name: str) -> dict[str, Path]:
    """Return, by name, the subdirectories of `directory` that contain `file_name` and are not links."""
    paths = sorted(directory.glob("*"))
    return {path.name: path for path in paths if not path.is_symlink() and (path / file_name).exists()}


def _load_readers[T](load_reader: Callable[[str], T], names: Iterable[str]) -> tuple[list[T], list[str]]:
    readers = []
    error_messages = []
    for name in names:
        try:
            readers.append(load_reader(name))
        except (InputError, OSError) as error:
            error_messages.append(str(error))
    return readers, error_messages


def compute_version(*readers: RunReader) -> str:
    """Return a short hash that changes whenever the run of one of `readers` changes."""
    states = [(reader.path, reader.manifest, reader.status, reader.state.record_count) for reader in readers]
    return _hash_state(states)


def compute_suite_version(*readers: SuiteReader) -> str:
    """Return a short hash that changes whenever a suite of `readers` or the status of a data set changes."""
    member_states = [
        (member.status, member.error, member.reader and member.reader.manifest)
        for reader in readers
        for member in reader.members
    ]
    return _hash_state(([(reader.path, reader.manifest, reader.status) for reader in readers], member_states))


def _hash_state(state: object) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]
