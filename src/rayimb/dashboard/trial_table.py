"""The rows of the trial table, which the client caches, sorts, filters and paginates."""

from collections.abc import Mapping
from typing import TypedDict

from rayimb.config.search_space import ParamValues
from rayimb.report.formatting import format_number, format_parameter
from rayimb.storage.frames import create_trial_row
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import format_duration

_COLUMNS = ("trial", "search", "method", "status", "score", "seconds", "rungs", "node", "device")

# A string, or a number and its formatted text.
type Field = str | tuple[float, str]


class TrialTableUpdate(TypedDict):
    """The JSON response of `trials.json`. The client passes `revision` as `after` in its next request."""

    created_at: float
    revision: int
    metric_name: str
    metric_sign: int
    best_trial_indices: list[int]
    rows: list[dict[str, Field]]


def create_trial_table_update(reader: RunReader, after_revision: int) -> TrialTableUpdate:
    """Return the rows of the trials that changed after the first `after_revision` journal records.

    Unfinished trials are always included, because an interruption changes their status without a record.
    """
    manifest = reader.manifest
    best_trials = map(reader.find_best_trial, range(manifest.settings.search_count))
    return {
        "created_at": manifest.created_at,
        "revision": reader.state.record_count,
        "metric_name": manifest.metric.name,
        "metric_sign": manifest.metric.traits.sign,
        "best_trial_indices": [trial.index for trial in best_trials if trial],
        "rows": [
            _format_row(trial)
            for trial in reader.list_trials()
            if trial.revision > after_revision or trial.ended_at is None
        ],
    }


def merge_trial_params(values: Mapping[str, object], params: ParamValues) -> dict[str, object]:
    """Append `params` to `values`. A name that `values` already has gets the prefix `param_`."""
    renamed_params = {f"param_{name}" if name in values else name: value for name, value in params.items()}
    return {**values, **renamed_params}


def _format_row(trial: Trial) -> dict[str, Field]:
    row = create_trial_row(trial)
    values = merge_trial_params({name: row[name] for name in _COLUMNS}, trial.params)
    custom_texts = {
        "score": format_number(trial.score, ".4f"),
        "seconds": format_duration(trial.seconds or None),
    }
    fields: dict[str, Field] = {}
    for name, value in values.items():
        # The score is always present, so that its column has a fixed position.
        if value is None and name != "score":
            continue
        text = custom_texts.get(name) or format_parameter(value)
        if isinstance(value, int | float) and not isinstance(value, bool):
            fields[name] = (value, text)
        else:
            fields[name] = text
    return fields
