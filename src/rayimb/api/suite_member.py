"""Start, resume or skip the run of one data set of a suite."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rayimb.api.resumption import resume
from rayimb.api.run import Run
from rayimb.api.studies import compare, tune
from rayimb.api.tracking import TrackingMessage, track_run
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError, RayimbError, format_option
from rayimb.registry import register
from rayimb.storage.manifest import RunManifest
from rayimb.storage.run_reader import MANIFEST_FILE, REPORT_FILE, RunReader
from rayimb.storage.suite import SuiteManifest
from rayimb.study.suite_plan import BUDGET_SETTINGS, CLUSTER_SETTINGS, SuiteEntry


def check_resumable(path: Path, entry: SuiteEntry, suite: SuiteManifest) -> None:
    """Raise an `InputError` if the run at `path` was started with other settings than those of `entry`."""
    if not (path / MANIFEST_FILE).exists():
        return
    stored_values = suite.settings.get(entry.name)
    hint = f"Restore that, delete {path}, or choose another {format_option('out')}."
    if stored_values is None:
        raise InputError(f"{path} holds a run that is not part of the suite. Move it away.")
    values = entry.describe_settings() | {"command": entry.settings.kind}
    for name, stored_value in {"command": suite.kind, **stored_values}.items():
        if values.get(name) != stored_value:
            raise InputError(
                f"The data set {entry.name!r} was started with {name}={stored_value!r}, and now has "
                f"{values.get(name)!r}. {hint}"
            )
    if trial_count := getattr(entry.settings, "trials", None):
        stored_count = len(RunReader(path).state.get_search_trials(0))
        if trial_count < stored_count:
            raise InputError(
                f"The data set {entry.name!r} already has {stored_count} trials. "
                f"Use {format_option('trials', stored_count)} or more."
            )


def is_up_to_date(path: Path, entry: SuiteEntry) -> bool:
    """Return whether the run at `path` is complete, and has the table and the budget of `entry`."""
    # Executing the entry reports any error.
    with suppress(RayimbError):
        manifest = RunReader(path).manifest
        is_finished = manifest.status == "complete" and (path / REPORT_FILE).exists()
        # `resume` verifies test rows, and a large table, which must not be loaded whole.
        needs_resume = entry.settings.test_data or manifest.dataset.sample_row_count is not None
        if is_finished and not needs_resume and not _get_budget_changes(manifest, entry):
            dataset = load_dataset(entry.data, entry.settings.read_options, manifest.dataset.kinds)
            return dataset.fingerprint == manifest.dataset.fingerprint
    return False


def execute_entry(
    path: Path, entry: SuiteEntry, registered_parts: Sequence[Any], mlflow_uri: str | None
) -> TrackingMessage | None:
    """Complete the run of `entry` at `path` and track it, in a process that lacks the `registered_parts`."""
    for part in registered_parts:
        register(part)
    if not is_up_to_date(path, entry):
        _complete_run(path, entry)
    if not mlflow_uri:
        return None
    return track_run(Run(path, part_objects=entry.parts.objects), mlflow_uri, entry.data)


def _complete_run(path: Path, entry: SuiteEntry) -> None:
    if not (path / MANIFEST_FILE).exists():
        start_run = tune if entry.settings.kind == "tune" else compare
        start_run(entry.data, out=path, config=entry.values, quiet=True)
        return
    run = Run(path, part_objects=entry.parts.objects)
    changes = {name: entry.values.get(name) for name in ("test_data", *CLUSTER_SETTINGS)}
    changes |= _get_budget_changes(run.reader.manifest, entry)
    resume(run, data=entry.data, quiet=True, **changes)


def _get_budget_changes(manifest: RunManifest, entry: SuiteEntry) -> dict[str, Any]:
    """Return the budget of `entry` if it differs from that of `manifest`, or else an empty dict."""
    stored_budget, budget = (
        {name: getattr(settings, name, None) for name in BUDGET_SETTINGS}
        for settings in (manifest.settings, entry.settings)
    )
    return {} if budget == stored_budget else budget
