"""Example run directories, written through the storage layer without training and without Ray."""

import json
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np

from rayimb.analysis.run_summary import compute_summary
from rayimb.config.read_options import ReadOptions
from rayimb.config.settings import REFERENCE_METHODS, SETTINGS_CLASSES
from rayimb.config.split_rule import SplitRule
from rayimb.config.traits import TUNED_METHOD, MethodTraits, SplitterTraits
from rayimb.evaluation.selection_score import FoldScore
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.evaluation.synthetic_quality.histograms import ColumnHistogram
from rayimb.methods.base import DataShape
from rayimb.metrics.base import Predictions
from rayimb.metrics.standard import compute_confusion_matrix, compute_scores
from rayimb.registry import get_part, list_builtin_names
from rayimb.storage.journal_format import compute_digest, encode_record
from rayimb.storage.manifest import ColumnInfo, DatasetInfo, PartInfo, RunManifest
from rayimb.storage.records import (
    BestTrialRecord,
    EvaluationKey,
    EvaluationRecord,
    QualityRecord,
    RungRecord,
    StartRecord,
    TrialDetails,
    TrialEndRecord,
    TrialRecord,
)
from rayimb.storage.run_reader import JOURNAL_FILE, RunReader
from rayimb.storage.run_writer import open_run_writer

SCRIPT_TAG = "<script>alert(1)</script>"
FORMULA = "=1+1"
IMAGE_TAG = '<img src=x onerror="alert(2)"><b>%{x}</b>'
# Options whose user-supplied text looks like markup or a spreadsheet formula.
MARKUP_OPTIONS = {"labels": (SCRIPT_TAG, FORMULA), "columns": (IMAGE_TAG, FORMULA), "target": SCRIPT_TAG}
CLASSIFIERS = ("logistic", "tree")
ROW_COUNT = 600
_QUALITY_MEASURES = (
    *("column_similarity", "pair_similarity", "detection_auc", "synthetic_only_ap", "real_only_ap"),
    *("copy_share", "held_out_copy_share", "nearest_synthetic", "nearest_held_out"),
)


def make_manifest(kind, labels=("no", "yes"), columns=("age", "job"), **settings):
    """Return a manifest. A name in `methods` that is not built in becomes a user-defined oversampler."""
    settings = SETTINGS_CLASSES[kind].parse_values(
        **{"target": "y", "classifiers": CLASSIFIERS, "folds": 3} | settings
    )
    is_search = kind == "tune"
    method_names = (TUNED_METHOD, *settings.methods, *REFERENCE_METHODS) if is_search else settings.methods
    final_method_count = len(
        {TUNED_METHOD, settings.methods[0], *REFERENCE_METHODS} if is_search else method_names
    )
    metric = get_part("metric", settings.metric)
    folds = PartInfo("stratified", SplitterTraits(f"{settings.folds} stratified folds"))
    protocol_count = 2 if settings.protocol == "paper" else 1
    test_set_count = settings.folds * protocol_count * max(len(settings.ratios), 1)
    if is_search:
        test_set_count = settings.outer_folds or 1
    return RunManifest(
        created_at=time.time(),
        settings=settings,
        versions={"rayimb": "0.1.0"},
        dataset=DatasetInfo(
            source="/data/table.csv",
            fingerprint="ab" * 32,
            row_count=ROW_COUNT,
            target=settings.target,
            labels=list(labels),
            class_counts=dict(zip(labels, np.bincount(_make_target(len(labels))).tolist(), strict=True)),
            positive_class=1,
            columns=[ColumnInfo(name, "numeric", 0) for name in columns],
            notes=[f"Column {columns[0]!r} was read as numbers."],
            parse_options=ReadOptions(),
        ),
        methods={name: _describe_method(name) for name in method_names},
        classifiers={name: PartInfo(name, None) for name in settings.classifiers},
        metric=PartInfo(metric.name, metric.traits),
        splitter=PartInfo("holdout", SplitterTraits("a stratified hold-out of 20%")) if is_search else folds,
        search_splitter=folds if is_search else None,
        split_rule=SplitRule(group_columns=(settings.group,) if settings.group else ()),
        evaluation_count=final_method_count * len(settings.classifiers) * test_set_count,
        search_fold_count=settings.folds if is_search else 0,
    )


def _describe_method(name):
    if name == TUNED_METHOD:
        return PartInfo(name, MethodTraits(cost_rank=1_000_000))
    if name in list_builtin_names("method"):
        return PartInfo(name, get_part("method", name).traits)
    return PartInfo(name, MethodTraits(), is_custom=True, description=f"CustomSampler(name={name!r})")


def _make_target(class_count):
    return np.maximum(np.arange(ROW_COUNT) // 3 % (4 * class_count) - 3 * class_count, 0)


@contextmanager
def open_example_run(path, kind, ray_dashboard_url=None, **options):
    """Yield the writer of a run that has just connected to its cluster. `options` go to `make_manifest`."""
    with open_run_writer(path, make_manifest(kind, **options)) as writer:
        writer.append_record(
            StartRecord(
                cpu_count=2,
                gpu_count=0,
                nodes=["a"],
                gpus_per_trial=0,
                concurrency=2,
                ray_dashboard_url=ray_dashboard_url,
            )
        )
        yield writer


def complete_run(writer):
    writer.update_manifest(evaluation_count=len(writer.state.get_evaluations()))
    writer.save_summary(compute_summary(writer))
    writer.update_manifest(status="complete")


def add_evaluations(writer, method, signal, *, fold_count=3, error=None, **key_fields):
    """Store `method`'s evaluations with each classifier. A larger `signal` gives better predictions."""
    if method not in writer.manifest.methods:
        writer.update_manifest(methods={**writer.manifest.methods, method: _describe_method(method)})
    key_fields = {"stage": "final", "trial_index": None, "protocol": "honest", "ratio": 7.0} | key_fields
    for fold in range(fold_count):
        key = EvaluationKey(method=method, repeat=0, fold=fold, seed=0, **key_fields)
        for classifier in CLASSIFIERS:
            _add_evaluation(writer, replace(key, classifier=classifier), signal, error)
        if not error and writer.manifest.methods[method].traits.adds_rows and key.protocol == "honest":
            quality = ClassQuality(1, 300, dict.fromkeys(_QUALITY_MEASURES, 0.5))
            writer.append_record(QualityRecord(key=key, digest=compute_digest(key), classes=[quality]))


def _add_evaluation(writer, key, signal, error):
    digest = compute_digest(key)
    if error:
        writer.append_record(EvaluationRecord(key=key, digest=digest, status="failed", error=error))
        return
    class_count = len(writer.manifest.dataset.labels)
    row_indices = np.arange(key.fold, ROW_COUNT, 3)
    y = _make_target(class_count)[row_indices]
    noise = np.random.default_rng(int(digest, 16)).normal(size=(len(y), class_count))
    odds = np.exp(noise + signal * np.eye(class_count)[y] + np.eye(class_count)[0])
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    predictions = Predictions(
        y, probabilities, odds.argmax(axis=1), positive_class=1, row_indices=row_indices
    )
    writer.save_predictions(digest, predictions)
    writer.append_record(
        EvaluationRecord(
            key=key,
            digest=digest,
            status="complete",
            scores=compute_scores(predictions, get_part("metric", writer.manifest.metric.name)),
            confusion_matrix=compute_confusion_matrix(predictions),
            train_row_count=ROW_COUNT - len(y),
            test_row_count=len(y),
            seconds=0.1,
            resample_seconds=signal,
            node="a",
        )
    )


def make_trial_records(index, started_at, search_index=0):
    """Yield a trial whose score follows `generator_lr`. Every third trial completes, and trial 4 fails."""
    rng = np.random.default_rng(index)
    method = ("ctgan", "cgan")[index % 2]
    params = dict(get_part("method", method).get_default_params({}, DataShape(ROW_COUNT, 2))) | {
        "epochs": round(rng.uniform(50, 400), 1),
        "generator_lr": float(f"{10 ** rng.uniform(-4, -2):.3g}"),
        "batch_size": int(rng.choice([64, 128, 256])),
        "generator_dim": [int(rng.choice([64, 128]))] * 2,
        "screening": bool(rng.integers(2)),
        "sampling_strategy": round(rng.uniform(0.2, 1), 3),
    }
    yield TrialRecord(
        timestamp=started_at, trial_index=index, search_index=search_index, method=method, params=params
    )
    if index == 4:
        yield TrialEndRecord(
            timestamp=started_at + 1, trial_index=index, status="failed", reason=f"Bad {SCRIPT_TAG}"
        )
        return
    is_pruned = index % 3 != 0
    for rung_index, status in enumerate(["pruned"] if is_pruned else ["running", "complete"]):
        score = 0.9 + 0.05 * np.log10(params["generator_lr"]) + 0.02 * rung_index + rng.normal(0, 0.005)
        yield RungRecord(
            timestamp=started_at + rung_index + 1,
            trial_index=index,
            rung_index=rung_index,
            epochs=params["epochs"],
            fold_count=3,
            score=score,
            fold_scores=[
                FoldScore(fold, name, score + 0.01 * (fold - 1)) for fold in range(3) for name in CLASSIFIERS
            ],
            started_at=started_at + rung_index,
            seconds=1.0,
            train_seconds=0.7,
            score_seconds=0.2,
            score_nodes=["a"],
            node="a",
            device=f"gpu:{index % 2}",
            peak_memory_bytes=400_000_000,
            peak_gpu_memory_bytes=None,
            status=status,
            reason="Below the median." if is_pruned else None,
        )


def append_records(writer, records):
    """Append `records` with their own timestamps, and without a slow synchronous write for each."""
    with (writer.path / JOURNAL_FILE).open("a") as journal:
        journal.writelines(f"{json.dumps(encode_record(record))}\n" for record in records)
    writer.read_updates()


def add_unfinished_trial(writer, index):
    """Append the trial `index`, which is a multiple of 3, without its last rung."""
    append_records(writer, list(make_trial_records(index, writer.state.starts[0].timestamp + index))[:-1])


def add_trials(writer, indices, search_index=0):
    """Append the trials `indices`, which start one second apart."""
    started_at = writer.state.starts[0].timestamp
    trials = (make_trial_records(index, started_at + index, search_index) for index in indices)
    append_records(writer, chain.from_iterable(trials))
    dataset = writer.manifest.dataset
    names = [column.name for column in dataset.columns]
    details = TrialDetails(
        losses={"epoch": [1, 2, 3], "generator": [1.0, 0.6, 0.5], "discriminator": [-0.2, -0.1, 0.0]},
        label=dataset.labels[1],
        histograms=[
            ColumnHistogram(name, "categorical", [*names[:2], "3"], [0.5, 0.3, 0.2], [0.4, 0.4, 0.2])
            for name in names
        ],
    )
    for index in list(indices)[:40]:
        writer.save_trial_details(index, details)


def select_best_trial(writer, search_index=0):
    """End the search `search_index`, and return the index of its best trial."""
    best_index = writer.find_best_trial(search_index).index
    writer.append_record(
        BestTrialRecord(
            search_index=search_index,
            trial_index=best_index,
            classifier="tree",
            baseline_method="threshold",
            baseline_classifier="logistic",
        )
    )
    return best_index


def create_search_run(path, trials=12, **options):
    """Write a complete search, and return its reader."""
    with open_example_run(path, "tune", trials=trials, **options) as writer:
        for method in REFERENCE_METHODS:
            add_evaluations(writer, method, 1.8, stage="search-0")
        add_trials(writer, range(trials))
        best_index = select_best_trial(writer)
        add_evaluations(writer, TUNED_METHOD, 3.5, fold_count=1, trial_index=best_index)
        for method in (*REFERENCE_METHODS, "ctgan"):
            add_evaluations(writer, method, 1.8, fold_count=1)
        complete_run(writer)
    return RunReader(path)


def create_comparison_run(path, **options):
    """Write a complete comparison under both protocols in which smote is best and adasyn fails."""
    options = {"methods": "none,class-weight,smote,adasyn", "protocol": "paper"} | options
    error = f"{FORMULA} has no neighbors: {SCRIPT_TAG}\x1b[31m"
    with open_example_run(path, "compare", **options) as writer:
        for ratio in writer.manifest.settings.ratios or [7.0]:
            for protocol, leakage in ("honest", 0), ("paper", 1):
                for method, signal in ("none", 1.2), ("class-weight", 1.5), ("smote", 3 + leakage):
                    add_evaluations(writer, method, signal, protocol=protocol, ratio=ratio)
                add_evaluations(writer, "adasyn", 0, error=error, protocol=protocol, ratio=ratio)
        complete_run(writer)
    return RunReader(path)
