"""Read a run directory, whether the run is live, complete, interrupted or copied."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from rayimb.config.parsers import StrPath
from rayimb.errors import InputError
from rayimb.evaluation.selection_score import FoldScore, compute_best_classifier_score
from rayimb.metrics.base import Predictions
from rayimb.stats.summary_records import RunSummary, summary_from_json
from rayimb.storage.journal_format import PREDICTIONS, decode_record, decode_trial_details
from rayimb.storage.manifest import RunManifest, RunStatus
from rayimb.storage.manifest_format import FORMAT_VERSION, decode_manifest
from rayimb.storage.migrations import MIGRATIONS
from rayimb.storage.records import TrialDetails, format_search_stage
from rayimb.storage.run_state import RunState, Trial

MANIFEST_FILE = "run.json"
JOURNAL_FILE = "journal.jsonl"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
LOCK_FILE = ".lock"


class PredictionsUnavailableError(InputError):
    """The predictions of an evaluation are missing or corrupted."""


class RunReader:
    """A snapshot of the run at `path`, as of construction or the last `read_updates`.

    Attributes
    ----------
    name : str
        The name in pages and URLs, which is initially that of the directory.
    manifest : RunManifest
    state : RunState
        The trials, evaluations and quality records.
    """

    manifest: RunManifest

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.name = self.path.name
        self.sampler_path = self.path / "best_sampler"
        self.state = RunState()
        self.journal_size = 0
        self.read_updates()

    def read_updates(self) -> None:
        """Read the manifest again, and the records that were appended since the last call."""
        self.manifest = self._read_manifest()
        if not (self.path / JOURNAL_FILE).exists():
            return
        with (self.path / JOURNAL_FILE).open("rb") as journal:
            journal.seek(self.journal_size)
            # A last line without a newline is still being written, or was truncated by a crash.
            lines = journal.read().split(b"\n")[:-1]
        for line in lines:
            with self._wrap_decode_errors(f"line {self.state.record_count + 1} of {JOURNAL_FILE}"):
                self.state.apply_record(decode_record(json.loads(line)))
            self.journal_size += len(line) + 1

    @property
    def status(self) -> RunStatus:
        """The stored status, except that a run whose driver was killed is "interrupted"."""
        status = self.manifest.status
        return "interrupted" if status == "running" and not has_driver(self.path) else status

    def list_trials(self, search_index: int | None = None) -> list[Trial]:
        """Return the trials of the search `search_index`, or of all searches, as a user should see them.

        An unfinished trial is "interrupted" unless the run is running. `state` keeps the stored status.
        """
        trials = [trial for trial in self.state.trials.values() if search_index in (None, trial.search_index)]
        if self.status == "running":
            return trials
        return [
            replace(trial, status="interrupted") if trial.status == "running" else trial for trial in trials
        ]

    def find_best_trial(self, search_index: int | None = None) -> Trial | None:
        """Return the trial that one search selected, or until then its complete trial with the best score.

        Scores of different searches come from different rows and are never compared. By default the search
        is the last one that has a complete trial, which is the search on all rows once that has started.
        """
        trials = [trial for trial in self.state.trials.values() if trial.status == "complete"]
        if search_index is None:
            has_all_searches = len(self.state.selections) == self.manifest.settings.search_count
            if self.manifest.status == "complete" and not has_all_searches:
                # A nested search of format 1 saved the best trial of all its outer folds.
                return self._select_best(trials)
            search_index = max((trial.search_index for trial in trials), default=0)
        if search_index in self.state.selections.keys() - self.state.open_searches:
            return self.state.trials[self.state.selections[search_index].trial_index]
        return self._select_best([trial for trial in trials if trial.search_index == search_index])

    def compute_reference_scores(
        self, search_index: int = 0, fold_count: int | None = None
    ) -> dict[str, float]:
        """Return each reference method's score as a trial, on a search's folds or the first `fold_count`."""
        scores = {
            method: compute_best_classifier_score(
                [entry for entry in fold_scores if fold_count is None or entry.fold < fold_count],
                self.manifest.metric.traits.sign,
            )
            for (method, trial_index), fold_scores in self.get_reference_fold_scores(search_index).items()
            if trial_index is None
        }
        return {method: score for method, score in scores.items() if score is not None}

    def get_reference_fold_scores(self, search_index: int) -> dict[tuple[str, int | None], list[FoldScore]]:
        """Return the scores on a search's folds, by reference method and trial of classifier parameters."""
        fold_scores: dict[tuple[str, int | None], list[FoldScore]] = {}
        for record in self.state.get_evaluations(format_search_stage(search_index)):
            key = record.key
            entry = record.fold_score or FoldScore(key.fold, "", record.scores.get(self.manifest.metric.name))
            fold_scores.setdefault((key.method, key.trial_index), []).append(
                replace(entry, classifier=str(key.classifier))
            )
        return fold_scores

    def get_predictions_path(self, digest: str) -> Path:
        """Return the path of the predictions of the evaluation `digest`."""
        if not re.fullmatch(r"[0-9a-f]+", digest):
            raise InputError(f"The run {self.path} is corrupted: {digest!r} is not the key of an evaluation.")
        return self.path / "predictions" / f"{digest}.npz"

    def read_predictions(self, digest: str) -> Predictions:
        """Return the predictions of the final evaluation `digest`, the `key` column of the scores."""
        path = self.get_predictions_path(digest)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return PREDICTIONS.decode(arrays, positive_class=self.manifest.dataset.positive_class)
        except (FileNotFoundError, EOFError, ValueError, BadZipFile, zlib.error) as error:
            raise PredictionsUnavailableError(
                f"{path} is missing or corrupted. Restore predictions/ from the original run."
            ) from error

    def get_trial_details_path(self, trial_index: int) -> Path:
        """Return the path of the details of the trial `trial_index`."""
        return self.path / "trials" / f"{int(trial_index)}.json"

    def read_trial_details(self, trial_index: int) -> TrialDetails:
        """Return the details of the trial `trial_index`, which are empty until its first rung is stored."""
        path = self.get_trial_details_path(trial_index)
        if not path.exists():
            return TrialDetails()
        with self._wrap_decode_errors(path.name):
            return decode_trial_details(json.loads(path.read_bytes()))

    def read_summary(self) -> RunSummary | None:
        """Return the stored summary, or None if the run is not complete."""
        path = self.path / SUMMARY_FILE
        if self.manifest.status != "complete" or not path.exists():
            return None
        with self._wrap_decode_errors(SUMMARY_FILE):
            return summary_from_json(json.loads(path.read_bytes()))

    def _select_best(self, trials: list[Trial]) -> Trial | None:
        sign = self.manifest.metric.traits.sign
        return max(trials, key=lambda trial: sign * trial.rungs[-1].score, default=None)

    def _read_manifest(self) -> RunManifest:
        try:
            content = (self.path / MANIFEST_FILE).read_bytes()
        except FileNotFoundError, NotADirectoryError:
            raise InputError(f"{self.path} is not a run directory: it has no {MANIFEST_FILE}.") from None
        except OSError as error:
            raise InputError(f"The run {self.path} cannot be read: {error.strerror}.") from None
        with self._wrap_decode_errors(MANIFEST_FILE):
            document = json.loads(content)
        if not isinstance(document, dict) or "format" not in document:
            raise InputError(f"{self.path} is not a run directory: rayimb did not write its {MANIFEST_FILE}.")
        if document["format"] not in (*MIGRATIONS, FORMAT_VERSION):
            raise InputError(
                f"{self.path} has format {document['format']}, and this rayimb reads formats up to "
                f"{FORMAT_VERSION}. Upgrade rayimb."
            )
        with self._wrap_decode_errors(MANIFEST_FILE):
            while document["format"] != FORMAT_VERSION:
                document = MIGRATIONS[document["format"]](document)
            return decode_manifest(document)

    @contextmanager
    def _wrap_decode_errors(self, location: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"The run {self.path} is corrupted at {location}. Restore it from a copy."
            ) from error


def has_driver(path: Path) -> bool:
    """Return whether a driver holds the lock of the directory `path`."""
    if not (path / LOCK_FILE).exists():
        return False
    try:
        with FileLock(path / LOCK_FILE, timeout=0):
            return False
    except OSError:
        # Either a driver holds the lock, or this reader lacks the write access to test it.
        return True
