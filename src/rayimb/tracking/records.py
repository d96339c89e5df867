"""The parameters, metrics and tags under which a stored run appears in MLflow."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rayimb.stats.summary_records import RunSummary
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.tracking.upload import MetricPoint, TrackedRun

# MLflow's parameters are immutable, so the settings that `resume` can change are tags.
_MUTABLE_SETTINGS = ("trials", "time_budget", "gpus_per_trial", "address", "storage", "cpus", "trial_timeout")
_MAX_KEY_LENGTH = 250
_MAX_VALUE_LENGTH = 6000
_TRIAL_STATUSES = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def create_parent_run(reader: RunReader, summary: RunSummary) -> TrackedRun:
    """Describe the run: its settings, its verdict, and the scores of its first leak-free table."""
    manifest = reader.manifest
    settings = encode_settings(manifest.settings)
    tags = {f"rayimb.{name}": settings.pop(name, None) for name in _MUTABLE_SETTINGS}
    tags |= {"mlflow.note.content": summary.verdict, "rayimb.outcome": summary.outcome}
    if recommendation := summary.recommendation:
        tags |= {"rayimb.method": recommendation.method, "rayimb.classifier": recommendation.classifier}
    if summary.best_trial:
        tags["rayimb.best_trial"] = summary.best_trial.trial
    metrics = {
        f"{_format_key(summary.metric)}/{_format_key(result.method)}": result.mean
        for result in summary.tables[0].method_results
    }
    if summary.estimate:
        metrics |= {f"expected/{name}": value for name, value in asdict(summary.estimate).items()}
    end_time = max(record.timestamp for record in reader.state.get_evaluations())
    params = {"command": manifest.kind, "data": manifest.dataset.source, **settings}
    return TrackedRun(
        key=f"{manifest.dataset.fingerprint[:16]}-{manifest.created_at:.6f}",
        name=reader.path.name,
        status="FINISHED",
        start_time=manifest.created_at,
        end_time=end_time,
        params=_format_values(params),
        tags=_format_values(tags),
        metrics=[MetricPoint(name, value, end_time) for name, value in metrics.items() if value is not None],
    )


def create_trial_run(trial: Trial, metric_name: str) -> TrackedRun:
    """Describe `trial`: its hyperparameters, and its score with the rung as the step."""
    end_time = trial.ended_at or trial.started_at
    points = [
        MetricPoint(_format_key(metric_name), rung.score, rung.timestamp, rung.rung_index)
        for rung in trial.rungs
    ]
    tags = {"rayimb.status": trial.status, "rayimb.reason": trial.reason, "rayimb.search": trial.search_index}
    return TrackedRun(
        key=f"trial-{trial.index}-{trial.revision}",
        name=f"trial-{trial.index:04d}",
        status=_TRIAL_STATUSES.get(trial.status, "KILLED"),
        start_time=trial.started_at,
        end_time=end_time,
        params=_format_values({**trial.params, "method": trial.method}),
        tags=_format_values(tags),
        metrics=[*points, MetricPoint("seconds", trial.seconds, end_time)],
    )


def _format_key(name: str) -> str:
    """Replace the characters that MLflow rejects in a key."""
    return re.sub(r"[^\w.-]|^\.|\.$", "_", name)[: _MAX_KEY_LENGTH // 2 - 1]


def _format_values(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        _format_key(name): (value if isinstance(value, str) else json.dumps(value))[:_MAX_VALUE_LENGTH]
        for name, value in values.items()
        if value is not None
    }
