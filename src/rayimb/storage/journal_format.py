"""The stored keys of journal records, trial details and predictions. docs/run-format.md describes them."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from rayimb.evaluation.selection_score import FoldScore
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.evaluation.synthetic_quality.histograms import ColumnHistogram
from rayimb.metrics.base import Predictions
from rayimb.storage.key_map import JsonObject, KeyMap
from rayimb.storage.records import (
    BestTrialRecord,
    EvaluationKey,
    EvaluationRecord,
    JournalRecord,
    NoteRecord,
    QualityRecord,
    RungRecord,
    StartRecord,
    TrialDetails,
    TrialEndRecord,
    TrialRecord,
)

_EVALUATION_KEY = KeyMap(
    EvaluationKey,
    {
        "stage": "stage",
        "method": "method",
        "trial": "trial_index",
        "protocol": "protocol",
        "ratio": "ratio",
        "repeat": "repeat",
        "fold": "fold",
        "seed": "seed",
        "classifier": "classifier",
    },
)
_FOLD_SCORE = KeyMap(
    FoldScore,
    {
        "fold": "fold",
        "classifier": "classifier",
        "score": "score",
        "blended": "blended_score",
        "calibrated_brier": "calibrated_brier",
        "constant": "is_constant",
    },
)
_CLASS_QUALITY = KeyMap(ClassQuality, {"label": "label", "rows": "row_count"})
_HISTOGRAM = KeyMap(
    ColumnHistogram,
    {"column": "column", "kind": "kind", "bins": "bins", "real": "real", "synthetic": "synthetic"},
)
PREDICTIONS = KeyMap(
    Predictions,
    {
        "rows": "row_indices",
        "y": "y",
        "proba": "probabilities",
        "predicted": "predicted",
        "groups": "groups",
        "timestamps": "timestamps",
        "weights": "weights",
        "bootstrap_scores": "bootstrap_scores",
    },
)
_RECORDS_BY_TYPE: dict[str, KeyMap[Any]] = {
    "start": KeyMap(
        StartRecord,
        {
            "cpus": "cpu_count",
            "gpus": "gpu_count",
            "nodes": "nodes",
            "gpus_per_trial": "gpus_per_trial",
            "concurrency": "concurrency",
            "ray_dashboard": "ray_dashboard_url",
        },
    ),
    "note": KeyMap(NoteRecord, {"text": "text"}),
    "trial": KeyMap(
        TrialRecord,
        {"trial": "trial_index", "search": "search_index", "method": "method", "params": "params"},
    ),
    "rung": KeyMap(
        RungRecord,
        {
            "trial": "trial_index",
            "rung": "rung_index",
            "epochs": "epochs",
            "folds": "fold_count",
            "score": "score",
            "started": "started_at",
            "seconds": "seconds",
            "train_seconds": "train_seconds",
            "score_seconds": "score_seconds",
            "score_nodes": "score_nodes",
            "node": "node",
            "device": "device",
            "peak_memory": "peak_memory_bytes",
            "peak_gpu_memory": "peak_gpu_memory_bytes",
            "checkpoint_error": "checkpoint_error",
            "status": "status",
            "reason": "reason",
        },
    ),
    "end": KeyMap(TrialEndRecord, {"trial": "trial_index", "status": "status", "reason": "reason"}),
    "winner": KeyMap(
        BestTrialRecord,
        {
            "search": "search_index",
            "trial": "trial_index",
            "test_fold": "test_fold",
            "classifier": "classifier",
            "baseline": "baseline_method",
            "baseline_classifier": "baseline_classifier",
            "baseline_trial": "baseline_trial_index",
            "prefers_baseline": "prefers_baseline",
        },
    ),
    "cell": KeyMap(
        EvaluationRecord,
        {
            "key": "digest",
            "status": "status",
            "error": "error",
            "confusion": "confusion_matrix",
            "n_train": "train_row_count",
            "n_test": "test_row_count",
            "train_counts": "train_class_counts",
            "note": "note",
            "seconds": "seconds",
            "resample_seconds": "resample_seconds",
            "node": "node",
        },
    ),
    "quality": KeyMap(QualityRecord, {"key": "digest"}),
}
_TYPES_BY_CLASS = {key_map.record_class: name for name, key_map in _RECORDS_BY_TYPE.items()}

# Scores are stored next to these keys under their metric's name, so no metric can have one of them as a name.
EVALUATION_KEYS = frozenset(
    ("type", "at", "selection", *_EVALUATION_KEY.fields_by_key, *_RECORDS_BY_TYPE["cell"].fields_by_key)
)


def compute_digest(key: EvaluationKey) -> str:
    """Return the hexadecimal digest that identifies `key` in file names."""
    return hashlib.sha256(json.dumps(_encode_key(key), sort_keys=True).encode()).hexdigest()[:20]


def encode_record(record: JournalRecord) -> JsonObject:
    """Return the JSON object that the journal stores for `record`."""
    record_type = _TYPES_BY_CLASS[type(record)]
    document = {"type": record_type, "at": record.timestamp} | _RECORDS_BY_TYPE[record_type].encode(record)
    match record:
        case RungRecord():
            document["cells"] = [_FOLD_SCORE.encode(fold_score) for fold_score in record.fold_scores]
        case EvaluationRecord():
            document |= _encode_key(record.key) | dict(record.scores)
            if record.fold_score:
                document["selection"] = _FOLD_SCORE.encode(record.fold_score)
        case QualityRecord():
            document |= _encode_key(record.key)
            document["classes"] = [encode_class_quality(quality) for quality in record.classes]
    return document


def decode_record(document: Mapping[str, Any]) -> JournalRecord:
    """Return the record that `encode_record` stored as `document`."""
    nested_fields: dict[str, Any] = {"timestamp": document["at"]}
    match document["type"]:
        case "rung":
            nested_fields["fold_scores"] = [_FOLD_SCORE.decode(entry) for entry in document["cells"]]
        case "cell":
            nested_fields["key"] = _EVALUATION_KEY.decode(document)
            nested_fields["scores"] = {key: document[key] for key in document if key not in EVALUATION_KEYS}
            if "selection" in document:
                nested_fields["fold_score"] = _FOLD_SCORE.decode(document["selection"])
        case "quality":
            nested_fields["key"] = _EVALUATION_KEY.decode(document)
            nested_fields["classes"] = [_decode_class_quality(entry) for entry in document["classes"]]
    return _RECORDS_BY_TYPE[document["type"]].decode(document, **nested_fields)


def encode_class_quality(quality: ClassQuality) -> JsonObject:
    """Return the class index, the row count and the measures of `quality` as one JSON object."""
    return _CLASS_QUALITY.encode(quality) | dict(quality.measures)


def encode_trial_details(details: TrialDetails) -> JsonObject:
    """Return the content of a trial's details file."""
    histograms = [_HISTOGRAM.encode(histogram) for histogram in details.histograms]
    return {"losses": details.losses, "label": details.label, "distributions": histograms}


def decode_trial_details(document: Mapping[str, Any]) -> TrialDetails:
    """Return the details that `encode_trial_details` stored as `document`."""
    histograms = [_HISTOGRAM.decode(entry) for entry in document.get("distributions", ())]
    return TrialDetails(document.get("losses", {}), document.get("label"), histograms)


def _encode_key(key: EvaluationKey) -> JsonObject:
    document = _EVALUATION_KEY.encode(key)
    if key.classifier is None:
        del document["classifier"]
    return document


def _decode_class_quality(document: Mapping[str, Any]) -> ClassQuality:
    measures = {key: value for key, value in document.items() if key not in _CLASS_QUALITY.fields_by_key}
    return _CLASS_QUALITY.decode(document, measures=measures)
