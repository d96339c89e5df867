"""A run's scores, trials and quality measures as DataFrames, with the documented column names."""

import pandas as pd

from rayimb.config.traits import TUNED_METHOD
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.storage.journal_format import encode_class_quality, encode_record
from rayimb.storage.records import EvaluationRecord
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial

_EVALUATION_COLUMNS = ("method", "classifier", "protocol", "ratio", "repeat", "fold", "status")
_COST_COLUMNS = ("n_train", "n_test", "seconds", "resample_seconds")
_DETAIL_COLUMNS = ("note", "error", "confusion", "node", "key")
_LEADING_TRIAL_COLUMNS = ["trial", "method", "status", "score", "seconds", "node", "device"]
_TRAILING_TRIAL_COLUMNS = ["peak_memory", "rungs", "search", "reason"]


def create_scores_frame(reader: RunReader) -> pd.DataFrame:
    """Return one row for each final evaluation. In a search, these are the scores on held-out rows."""
    manifest = reader.manifest

    def get_sort_key(record: EvaluationRecord) -> tuple[object, ...]:
        key = record.key
        method_order = (key.method != TUNED_METHOD, manifest.methods[key.method].traits.cost_rank, key.method)
        return key.protocol, key.ratio, method_order, key.classifier, key.repeat, key.fold

    records = sorted(reader.state.get_evaluations(), key=get_sort_key)
    numeric_columns = dict.fromkeys([*STANDARD_METRICS, manifest.metric.name, *_COST_COLUMNS], float)
    columns = [*_EVALUATION_COLUMNS, *numeric_columns, *_DETAIL_COLUMNS]
    return pd.DataFrame(list(map(encode_record, records)), columns=columns).astype(numeric_columns)


def create_trial_row(trial: Trial) -> dict[str, str | float | None]:
    """Return the row of `trial` in the trials table, without its hyperparameters."""
    return {
        "trial": trial.index,
        "method": trial.method,
        "status": trial.status,
        "score": trial.score,
        "seconds": trial.seconds,
        "node": trial.rungs[-1].node if trial.rungs else None,
        "device": trial.rungs[-1].device if trial.rungs else None,
        "peak_memory": trial.peak_memory_bytes,
        "rungs": len(trial.rungs),
        "search": trial.search_index,
        "reason": trial.reason,
    }


def create_trials_frame(reader: RunReader) -> pd.DataFrame:
    """Return one row for each trial. A hyperparameter named like another column gets the prefix `param_`."""
    trials = reader.list_trials()
    columns = [*_LEADING_TRIAL_COLUMNS, *_TRAILING_TRIAL_COLUMNS]
    frame = pd.DataFrame(list(map(create_trial_row, trials)), columns=columns).astype({"score": float})
    params = pd.DataFrame([trial.params for trial in trials])
    params = params.rename(columns={name: f"param_{name}" for name in columns})
    return pd.concat([frame[_LEADING_TRIAL_COLUMNS], params, frame[_TRAILING_TRIAL_COLUMNS]], axis=1)


def create_quality_frame(reader: RunReader) -> pd.DataFrame:
    """Return one row for each method, fold and class that has synthetic rows."""
    labels = reader.manifest.dataset.labels
    return pd.DataFrame(
        {
            "method": record.key.method,
            "ratio": record.key.ratio,
            "repeat": record.key.repeat,
            "fold": record.key.fold,
            **encode_class_quality(quality),
            "label": labels[quality.label],
        }
        for record in sorted(reader.state.get_quality_records(), key=lambda record: record.digest)
        for quality in record.classes
    )
