"""Progress on standard error: a live bar in a terminal, and plain lines in a log or a notebook."""

import threading
import time
from typing import Self

import rich.progress

from rayimb.analysis.progress_estimate import estimate_progress
from rayimb.config.settings import REFERENCE_METHODS
from rayimb.console import create_progress_console
from rayimb.storage.records import (
    FINAL_STAGE,
    BestTrialRecord,
    EvaluationRecord,
    JournalRecord,
    NoteRecord,
    RungRecord,
    StartRecord,
    TrialEndRecord,
    TrialRecord,
)
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import escape_control_characters

_MIN_LINE_INTERVAL_SECONDS = 10
_HEARTBEAT_INTERVAL_SECONDS = 20.0
_MAX_LISTED_CLASSES = 8
# A complete bar would stop the spinner and the timer.
_MAX_BAR_FRACTION = 0.999
_FINAL_TEST_DESCRIPTION = "Testing the best trial"


class ProgressDisplay:
    """A context manager that shows the progress of the run in `reader` as its records arrive."""

    def __init__(self, reader: RunReader, *, quiet: bool) -> None:
        self.reader = reader
        self.quiet = quiet
        self.console = create_progress_console()
        self._bar = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[count]}"),
            rich.progress.TimeElapsedColumn(),
            console=self.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=quiet or not self.console.is_terminal,
        )
        self._task_id = self._bar.add_task("Starting Ray", total=None, count="")
        self._last_stage: str | None = None
        self._last_line_time = 0.0
        self._reported_checkpoint_error = False
        self._evaluation_counts: dict[str, int] = {}
        self._stop_event = threading.Event()

    def __enter__(self) -> Self:
        dataset = self.reader.manifest.dataset
        class_counts = sorted(dataset.class_counts.items(), key=lambda item: -item[1])
        entries = [f"{label} {count:,}" for label, count in class_counts[:_MAX_LISTED_CLASSES]]
        if len(class_counts) > _MAX_LISTED_CLASSES:
            entries.append("...")
        self.print_line(
            f"{dataset.row_count:,} rows: {', '.join(entries)}. Run directory: {self.reader.path}"
        )
        for note in (*dataset.notes, *self._describe_split()):
            self.print_line(note)
        if not self._bar.disable:
            self._bar.start()
        elif not self.quiet:
            threading.Thread(target=self._print_heartbeats, daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_event.set()
        if not self._bar.disable:
            self._bar.stop()

    def print_line(self, line: str, *, force: bool = False) -> None:
        """Print `line`, unless the display is quiet and `force` is false."""
        if force or not self.quiet:
            self.console.print(escape_control_characters(line))
            self._last_line_time = time.monotonic()

    def handle_record(self, record: JournalRecord) -> None:
        """Update the display for a newly stored `record`."""
        match record:
            case StartRecord():
                self._handle_start(record)
            case NoteRecord():
                self.print_line(record.text)
            case EvaluationRecord():
                self._handle_evaluation(record.key.stage)
            case BestTrialRecord():
                self._bar.update(self._task_id, description=_FINAL_TEST_DESCRIPTION, count="")
            case TrialRecord() | RungRecord() | TrialEndRecord():
                self._handle_trial_update(record)

    def _describe_split(self) -> list[str]:
        manifest = self.reader.manifest
        reasons = manifest.split_rule.reasons if manifest.split_rule else ()
        return [*reasons, *manifest.split_notes]

    def _print_heartbeats(self) -> None:
        while not self._stop_event.wait(
            self._last_line_time + _HEARTBEAT_INTERVAL_SECONDS - time.monotonic()
        ):
            if time.monotonic() - self._last_line_time >= _HEARTBEAT_INTERVAL_SECONDS:
                task = self._bar.tasks[0]
                self.print_line(f"After {task.elapsed:.0f} s: {task.description} {task.fields['count']}")

    def _handle_start(self, record: StartRecord) -> None:
        gpus = (
            f", {record.gpu_count} GPUs at {record.gpus_per_trial:g} per trial"
            if record.gpus_per_trial
            else ""
        )
        self.print_line(f"Ray is up: {record.cpu_count} CPUs{gpus}.")
        description = "Resuming the search" if self.reader.state.trials else "Preparing the folds"
        self._bar.update(self._task_id, description=description)

    def _handle_evaluation(self, stage: str) -> None:
        manifest = self.reader.manifest
        if stage in self._evaluation_counts:
            self._evaluation_counts[stage] += 1
        else:
            self._evaluation_counts[stage] = len(self.reader.state.get_evaluations(stage))
        if stage == FINAL_STAGE:
            description = _FINAL_TEST_DESCRIPTION if self.reader.state.selections else "Scoring"
            total_count = manifest.evaluation_count
        else:
            description = "Scoring the baselines"
            total_count = manifest.search_fold_count * len(REFERENCE_METHODS) * len(manifest.classifiers)
        count = f"{self._evaluation_counts[stage]}/{total_count} evaluations"
        self._update_bar(description, self._evaluation_counts[stage] / total_count, count)
        is_line_due = time.monotonic() - self._last_line_time > _MIN_LINE_INTERVAL_SECONDS
        if not self.console.is_terminal and (stage != self._last_stage or is_line_due):
            self.print_line(f"{description}: {count}")
        self._last_stage = stage

    def _handle_trial_update(self, record: TrialRecord | RungRecord | TrialEndRecord) -> None:
        if isinstance(record, RungRecord) and record.checkpoint_error and not self._reported_checkpoint_error:
            self.print_line(
                f"A checkpoint was not saved, so a lost trial would restart. {record.checkpoint_error}"
            )
            self._reported_checkpoint_error = True
        trial = self.reader.state.trials[record.trial_index]
        if trial.status != "running":
            self.print_line(
                f"Trial {trial.index} ({trial.method}) {trial.status}: {self._describe_result(trial)}"
            )
        estimate = estimate_progress(self.reader)
        self._update_bar(estimate.text, estimate.fraction or 0, "")

    def _describe_result(self, trial: Trial) -> str:
        if trial.status == "failed":
            return str(trial.reason)
        details = [f"{trial.seconds:.0f} s"]
        if trial.score is not None:
            details.insert(0, f"{self.reader.manifest.metric.name} {trial.score:.4f}")
        if trial is self.reader.find_best_trial(trial.search_index):
            details.append("the best so far")
        return ", ".join(details)

    def _update_bar(self, description: str, fraction: float, count: str) -> None:
        completed = min(fraction, _MAX_BAR_FRACTION)
        self._bar.update(self._task_id, description=description, completed=completed, total=1, count=count)
