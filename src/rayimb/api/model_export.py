"""Fit a run's pipeline on all rows, and save it as a model."""

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rayimb.api.run_pipeline import create_run_pipeline
from rayimb.config.parsers import StrPath
from rayimb.config.traits import TUNED_METHOD
from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option
from rayimb.estimators.pipeline import RebalancedClassifier
from rayimb.export.archive import has_stable_format, is_model_file
from rayimb.export.array_classifiers import EnsembleArrays, KernelArrays
from rayimb.export.conversion import convert_estimator
from rayimb.export.model import Model, validate_threshold
from rayimb.methods.base import Method
from rayimb.metrics.base import Predictions
from rayimb.metrics.threshold_tuning import tune_class_weights
from rayimb.report.run_metadata import describe_split, format_dataset_name
from rayimb.stats.pipeline_estimate import describe_expected_score, describe_operating_point
from rayimb.stats.summary_records import RunSummary
from rayimb.stats.verdict_text import describe_target_leaks
from rayimb.storage.manifest import RunManifest
from rayimb.storage.run_reader import RunReader
from rayimb.study.table_loading import load_run_table, reload_run_table

if TYPE_CHECKING:
    from rayimb.api.run import Run

# Moves a threshold off a probability that a tree predicts exactly, to the side that wins the tie.
_TIE_MARGIN = 1e-9


def export_model(
    run: Run, path: StrPath, *, data: Any, threshold: float | None, overwrite: bool, **parts: Any
) -> Model:
    """Implement `Run.export_model`. `parts` are the arguments of `Run.best_pipeline`."""
    path = Path(path).expanduser()
    _validate_model_path(path, overwrite=overwrite)
    validate_threshold(threshold)
    manifest = run.reader.manifest
    summary = run.read_summary()
    pipeline = create_run_pipeline(manifest, summary, run.part_objects, **parts)
    dataset = _load_training_data(manifest, data, pipeline["model"].method)
    rows = dataset.frame.iloc[dataset.labeled_row_indices]
    fitted = pipeline.fit(
        rows.drop(columns=dataset.target),
        np.array(dataset.classes, dtype=object)[dataset.y],
        model__validation_predictions=_read_test_predictions(run.reader, summary, dataset, **parts),
        model__sampling_weights=dataset.labeled_sampling_weights,
    )["model"]
    # Without the object of a custom metric, the pipeline has the default metric.
    traits = manifest.metric.traits if parts["metric"] is None else fitted.metric.traits
    model = _create_model(fitted, manifest, tunes_threshold=traits.response_method != "predict")
    if threshold is not None:
        model.threshold = threshold
    recommendation = summary.recommendation
    is_recommended = recommendation is not None and all(
        parts[name] is None or parts[name] == getattr(recommendation, name)
        for name in ("method", "classifier")
    )
    has_run_threshold = threshold is None and parts["metric"] is None
    model.card = _format_card(model, fitted, manifest, summary, dataset, is_recommended and has_run_threshold)
    model.save(path)
    return model


def _validate_model_path(path: Path, *, overwrite: bool) -> None:
    option = format_option("out", os.fspath(path))
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{option} is not a file in a writable directory. Choose another path.")
    if path.exists() and path.stat().st_size and not overwrite and not is_model_file(path):
        raise InputError(
            f"{option} exists and is not a model. Choose another path, or replace it with "
            f"{format_option('overwrite', True)}."
        )


def _load_training_data(manifest: RunManifest, data: Any, method: Method[Any]) -> Dataset:
    stored = manifest.dataset
    # The cluster of the run may be gone, so a large table is sampled on that of RAY_ADDRESS or locally.
    settings = manifest.settings.model_copy(update={"address": None, "cpus": None})
    if data is None:
        dataset = reload_run_table(stored.resolve_source(data), settings, [method], stored)
    else:
        dataset = load_run_table(data, settings, [method], stored.kinds)
    if data is None and dataset.fingerprint != stored.fingerprint:
        if stored.sample_row_count is not None and dataset.population is None:
            problem = "was sampled for the run, and is now read into memory"
        else:
            problem = "has changed since the run"
        raise InputError(
            f"{stored.source} {problem}. To fit on it anyway, pass it as {format_option('data')}."
        )
    dataset.validate_classes()
    return dataset


def _read_test_predictions(
    reader: RunReader,
    summary: RunSummary,
    dataset: Dataset,
    *,
    method: Any,
    classifier: Any,
    **other_parts: Any,
) -> Predictions | None:
    """Return the run's predictions of this very pipeline for test rows of `dataset`, or None."""
    manifest = reader.manifest
    settings = manifest.settings
    is_same_task = dataset.fingerprint == manifest.dataset.fingerprint and not (
        settings.test_data or settings.ratios or any(part is not None for part in other_parts.values())
    )
    # A run without a split rule has format 1, and fitted other models. Under a metric of probabilities the
    # predictions also tune a threshold, which may need columns that are not stored.
    scores_decisions = manifest.metric.traits.response_method == "predict"
    if not (is_same_task and manifest.split_rule and scores_decisions and summary.recommendation):
        return None
    method = summary.recommendation.method if method is None else method
    classifier = summary.recommendation.classifier if classifier is None else classifier
    records = [
        record
        for record in reader.state.get_evaluations()
        if (record.key.method, record.key.classifier, record.key.protocol) == (method, classifier, "honest")
    ]
    trial_index = summary.best_trial.trial if method == TUNED_METHOD and summary.best_trial else None
    if not records or not all(
        record.key.trial_index == trial_index and reader.get_predictions_path(record.digest).exists()
        for record in records
    ):
        return None
    return Predictions.concatenate_parts([reader.read_predictions(record.digest) for record in records])


def _create_model(fitted: RebalancedClassifier, manifest: RunManifest, *, tunes_threshold: bool) -> Model:
    classifier = fitted.fitted_steps_.classifier
    predictions = fitted.validation_predictions_
    if tunes_threshold:
        # A metric of probabilities has not scored the decision, so no method has chosen it.
        classifier = replace(classifier, decision_weights=tune_class_weights(predictions, fitted.metric))
    threshold = None
    if classifier.n_classes == 2:
        if classifier.decision_weights is not None:
            boundary = classifier.decision_weights[::-1] / classifier.decision_weights.sum()
        elif classifier.platt_scaling is not None:
            boundary = classifier.platt_scaling.predict_proba([[0.0]])[0]
        else:
            boundary = np.full(2, 0.5)
        probabilities = fitted.calibration_.transform(boundary[None] + [-_TIE_MARGIN, _TIE_MARGIN])
        threshold = float(probabilities[0, predictions.positive_class])
    parse_options = manifest.dataset.parse_options
    return Model(
        kinds=dict(fitted.kinds),
        decimal=parse_options.decimal,
        date_order=parse_options.date_order,
        codec=replace(fitted.fitted_steps_.codec, rules=()),
        classifier=replace(
            classifier,
            estimator=convert_estimator(classifier.estimator),
            platt_scaling=convert_estimator(classifier.platt_scaling),
        ),
        calibrator=fitted.calibration_,
        classes_=fitted.classes_,
        positive_class=predictions.positive_class,
        threshold=threshold,
    )


def _format_card(
    model: Model,
    fitted: RebalancedClassifier,
    manifest: RunManifest,
    summary: RunSummary,
    dataset: Dataset,
    is_recommended: bool,
) -> str:
    class_counts = ", ".join(f"{label!r} {count:,}" for label, count in dataset.class_counts.items())
    sample_text = f"a weighted sample of {len(dataset.y):,} of " if dataset.population else ""
    lines = [
        f"Pipeline: {fitted.method.name} with {fitted.classifier.name}, from rayimb {version('rayimb')}.",
        f"Fitted on {sample_text}{dataset.labeled_row_count:,} rows ({class_counts}), "
        f"with {len(model.feature_names_in_):,} columns.",
        f"Run: {format_dataset_name(manifest)}. {describe_split(manifest)}",
    ]
    if model.threshold is not None:
        lines.append(
            f"It predicts {model.positive_label!r} from a calibrated probability of {model.threshold:.4g}."
        )
    if not is_recommended or summary.estimate is None:
        lines.append("The run has no estimate for this pipeline and threshold. See its tables.")
    else:
        lines += [
            f"{describe_expected_score(summary.estimate, summary.metric)}.",
            f"{describe_operating_point(summary.estimate)}.",
        ]
    if dataset.fingerprint != manifest.dataset.fingerprint:
        lines.append("The run used other rows than this model.")
    if manifest.target_leaks:
        lines.append(describe_target_leaks(manifest.target_leaks))
    lines.append(_describe_stored_rows(model.classifier.estimator))
    return "\n".join([f"# Model of {dataset.target!r}", "", *(f"- {line}" for line in lines), ""])


def _describe_stored_rows(estimator: Any) -> str:
    if isinstance(estimator, KernelArrays | EnsembleArrays):
        rows = estimator.rows if isinstance(estimator, KernelArrays) else estimator.encoder.landmark_rows
        return f"The file holds {len(rows):,} training rows, as kernel centers. Protect it like the data."
    if not has_stable_format(estimator):
        return (
            f"The file holds the whole state of {type(estimator).__name__}, which may include training rows. "
            f"It needs the same version of its library, and scikit-learn {version('scikit-learn')}."
        )
    return (
        "The file holds no training rows, but it has each column's range and categories, "
        "and a tree's leaf can describe one row."
    )
