"""The progress of a run's current stage, and its remaining time."""

import time
from typing import NamedTuple

from rayimb.analysis.run_summary import format_evaluation_count, format_search_rows
from rayimb.config.settings import REFERENCE_METHODS, TuneSettings
from rayimb.storage.records import format_search_stage
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import RunState
from rayimb.text import format_count, format_duration


class ProgressEstimate(NamedTuple):
    """The progress of the current stage. `fraction` and `remaining_seconds` are None while unknown.

    `remaining_seconds` is 0 once the stage has taken longer than estimated.
    """

    text: str
    fraction: float | None = None
    remaining_seconds: float | None = None


def estimate_progress(reader: RunReader, now: float | None = None) -> ProgressEstimate:
    """Estimate the progress of the live run of `reader` at the Unix time `now`, by default the present."""
    now = time.time() if now is None else now
    manifest = reader.manifest
    if not is_driver_connected(reader):
        return ProgressEstimate("Starting Ray")
    search_index = find_unfinished_search(reader)
    if search_index is None:
        return _estimate_evaluation_progress(reader.state, manifest.evaluation_count, now)
    settings = manifest.settings
    assert isinstance(settings, TuneSettings)
    # The baselines are scored before the first trial, and with the trials' classifiers after the last.
    if reader.state.get_search_trials(search_index) and _has_trials_left(
        reader.state, settings, search_index
    ):
        estimate = _estimate_search_progress(reader.state, settings, now)
    else:
        estimate = _estimate_baseline_progress(reader, search_index)
    search_rows = format_search_rows(manifest, search_index)
    return estimate._replace(text=f"{estimate.text}, on {search_rows}") if search_rows else estimate


def is_driver_connected(reader: RunReader) -> bool:
    """Return whether the latest driver of the run has connected to its cluster."""
    starts = reader.state.starts
    return bool(starts) and starts[-1].timestamp >= reader.manifest.driver_started_at


def find_unfinished_search(reader: RunReader) -> int | None:
    """Return the index of the first search that the latest driver has yet to finish, or None."""
    settings = reader.manifest.settings
    state = reader.state
    if not isinstance(settings, TuneSettings):
        return None
    for search_index in range(settings.search_count):
        selection = state.selections.get(search_index)
        if selection is None or search_index in state.open_searches:
            return search_index
        # An earlier driver may have had lower limits. The latest one stops early if the space is exhausted.
        is_from_earlier_driver = selection.timestamp < reader.manifest.driver_started_at
        if is_from_earlier_driver and _has_trials_left(state, settings, search_index):
            return search_index
    return None


def _has_trials_left(state: RunState, settings: TuneSettings, search_index: int) -> bool:
    trials = state.get_search_trials(search_index)
    if any(trial.status == "running" for trial in trials):
        return True
    if settings.trials and len(trials) >= settings.trials:
        return False
    elapsed_seconds = state.search_seconds.get(search_index, 0)
    return not settings.time_budget or elapsed_seconds < settings.time_budget / settings.search_count


def _estimate_baseline_progress(reader: RunReader, search_index: int) -> ProgressEstimate:
    manifest = reader.manifest
    planned_count = manifest.search_fold_count * len(REFERENCE_METHODS) * len(manifest.classifiers)
    evaluation_count = len(reader.state.get_evaluations(format_search_stage(search_index)))
    if evaluation_count >= planned_count:
        return ProgressEstimate("Scoring the baselines")
    count_text = format_evaluation_count(evaluation_count, planned_count)
    return ProgressEstimate(f"Scoring the baselines: {count_text}", evaluation_count / planned_count)


def _estimate_search_progress(state: RunState, settings: TuneSettings, now: float) -> ProgressEstimate:
    """Follow whichever of the trial count and the time budget in `settings` ends the search first."""
    ended_count = sum(trial.status != "running" for trial in state.trials.values())
    stored_seconds = sum(state.search_seconds.values())
    elapsed_seconds = stored_seconds + max(now - (state.last_trial_timestamp or now), 0)
    text = f"Search: {format_count(ended_count, 'trial')}"
    fractions = []
    total_times = []
    if settings.trials:
        planned_count = settings.trials * settings.search_count
        text = f"Search: {ended_count:,} of {format_count(planned_count, 'trial')}"
        fractions.append(ended_count / planned_count)
        if ended_count:
            total_times.append(stored_seconds / ended_count * planned_count)
    if settings.time_budget:
        text += f", {format_duration(elapsed_seconds)} of {format_duration(settings.time_budget)}"
        fractions.append(elapsed_seconds / settings.time_budget)
        total_times.append(settings.time_budget)
    return ProgressEstimate(
        text=text,
        fraction=min(max(fractions), 1) if fractions else None,
        remaining_seconds=max(min(total_times) - elapsed_seconds, 0) if total_times else None,
    )


def _estimate_evaluation_progress(state: RunState, planned_count: int, now: float) -> ProgressEstimate:
    evaluations = state.get_evaluations()
    text = f"Scoring: {format_evaluation_count(len(evaluations), planned_count)}"
    if not planned_count:
        return ProgressEstimate(text)
    if len(evaluations) >= planned_count:
        return ProgressEstimate("Saving the results")
    # The rate is measured since the stage last started, which excludes the search and any interruption.
    started_at = max(record.timestamp for record in (state.starts[-1], *state.selections.values()))
    end_times = [record.timestamp for record in evaluations if record.timestamp > started_at]
    remaining_seconds = None
    if end_times:
        seconds_per_evaluation = (max(end_times) - started_at) / len(end_times)
        finishes_at = max(end_times) + seconds_per_evaluation * (planned_count - len(evaluations))
        remaining_seconds = max(finishes_at - now, 0)
    return ProgressEstimate(text, len(evaluations) / planned_count, remaining_seconds)
