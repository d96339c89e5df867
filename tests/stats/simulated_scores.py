"""Simulated score tables. Their column `predictions` holds the predictions of every evaluation."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import signal, special

from rayimb.config.traits import TUNED_METHOD, MethodTraits, SplitterTraits
from rayimb.metrics.base import Predictions
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.metrics.standard import compute_confusion_matrix, compute_scores
from rayimb.stats.bootstrap import compute_bootstrap_scores
from rayimb.stats.summary import summarize_scores
from rayimb.stats.summary_context import SummaryContext
from rayimb.stats.summary_records import summary_from_json, summary_to_json

CLASSIFIER_STRENGTHS = {"forest": 1.0, "tree": 0.7}
METHOD_TRAITS = {
    "none": MethodTraits(is_baseline=True, is_control=True, cost_rank=0),
    "class-weight": MethodTraits(is_baseline=True, cost_rank=1),
    "threshold": MethodTraits(is_baseline=True, cost_rank=2),
    "ros": MethodTraits(cost_rank=3),
    "smote": MethodTraits(cost_rank=4),
    "rus": MethodTraits(removes_rows=True, cost_rank=8),
    "ctgan": MethodTraits(cost_rank=30),
    "cgan": MethodTraits(cost_rank=31),
    TUNED_METHOD: MethodTraits(),
}


def simulate_scores(
    separations,
    *,
    fold_count=5,
    row_count=400,
    minority_count=80,
    seed=0,
    thresholds=None,
    copy_count=1,
    is_grouped=False,
    custom_metric=None,
    episode_length=None,
    **columns,
):
    """Simulate methods that separate two classes by `separations[method]` standard deviations.

    `thresholds` shifts the log-odds of a method, and `copy_count` repeats every row. With
    `episode_length`, the rows are split by time, and labels and errors persist for about that many rows.
    """
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(row_count) < minority_count, copy_count).astype(int)
    if episode_length:
        episode_count = row_count // episode_length
        is_minority = np.arange(episode_count) < minority_count // episode_length
        fold_labels = [np.repeat(rng.permutation(is_minority), episode_length) for _ in range(fold_count)]
    evaluations = []
    for fold, method, classifier in product(range(fold_count), separations, CLASSIFIER_STRENGTHS):
        noise = np.repeat(rng.normal(size=row_count), copy_count)
        if episode_length:
            y = fold_labels[fold].astype(int)
            persistence = 1 - 1 / episode_length
            noise = signal.lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise)
        separation = CLASSIFIER_STRENGTHS[classifier] * separations[method] * (y - 0.5)
        scores = special.expit(separation + noise - (thresholds or {}).get(method, 0))
        probabilities = np.column_stack([1 - scores, scores])
        row_indices = fold * len(y) + np.arange(len(y))
        predictions = Predictions(
            y,
            probabilities,
            probabilities.argmax(axis=1),
            positive_class=1,
            row_indices=row_indices,
            groups=row_indices // copy_count if is_grouped else None,
            timestamps=row_indices if episode_length else None,
        )
        if custom_metric is not None and fold_count == 1:
            bootstrap_scores = compute_bootstrap_scores(predictions, custom_metric)
            predictions = replace(predictions, bootstrap_scores=bootstrap_scores)
        evaluation = {
            "method": method,
            "classifier": classifier,
            "protocol": "honest",
            "ratio": 4.0,
            "repeat": 0,
            "fold": fold,
            "status": "complete",
            "note": "",
            "error": None,
            "n_train": 4 * len(y),
            "n_test": len(y),
            "seconds": 1.0,
            "resample_seconds": 2.0,
            "predictions": predictions,
            "confusion": compute_confusion_matrix(predictions),
        }
        evaluations.append(evaluation | compute_scores(predictions, custom_metric) | columns)
    return pd.DataFrame(evaluations)


def mark_failed(scores, is_failed):
    """Mark the rows `is_failed` of `scores` as failed evaluations, and return `scores`."""
    scores.loc[is_failed, ["status", "error", "f1_macro"]] = ["failed", "It diverged.", np.nan]
    return scores


def create_summary(scores, metric="f1_macro", **context_overrides):
    """Summarize `scores`, and assert that the summary survives a round trip through strict JSON."""
    metric = as_metric(metric)
    context = SummaryContext(
        metric_name=metric.name,
        metric_traits=metric.traits,
        method_traits=METHOD_TRAITS,
        splitter_traits=SplitterTraits(),
        labels=["no", "yes"],
        positive_class=1,
        load_predictions=lambda evaluation: evaluation["predictions"],
    )
    summary = summarize_scores(scores, replace(context, **context_overrides))
    assert summary_from_json(json.loads(json.dumps(summary_to_json(summary), allow_nan=False))) == summary
    return summary


def get_results(summary):
    """Return the results of the first table of `summary` by method, best first."""
    return {result.method: result for result in summary.tables[0].method_results}
