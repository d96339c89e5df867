"""What one pipeline is expected to score on new rows, and the sentences that state it."""

from dataclasses import replace

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.calibration import calibrate_out_of_fold, make_cross_fitting_splits
from rayimb.metrics.decision import PRECISION, RECALL, SPECIFICITY
from rayimb.metrics.losses import BRIER, LOG_LOSS
from rayimb.metrics.threshold_tuning import apply_class_weights, tune_class_weights
from rayimb.stats.comparison import MethodComparison
from rayimb.stats.summary_records import PipelineEstimate, to_finite_float

_CALIBRATION_METRICS = {metric.name: metric for metric in (BRIER, LOG_LOSS)}
_RATE_METRICS = (PRECISION, RECALL, SPECIFICITY)


def estimate_pipeline(comparison: MethodComparison, method: str, optimism: float = 0.0) -> PipelineEstimate:
    """Estimate the scores of `method` in `comparison`, which has one classifier.

    `optimism` is the positive amount by which selection has improved its mean.
    """
    estimate = comparison.estimate_mean(method)
    predictions = comparison.load_pooled_predictions(method)
    has_rows = len(predictions.y) > 1
    calibrated = calibrate_out_of_fold(predictions) if has_rows else predictions
    score = estimate.mean
    if metric := _CALIBRATION_METRICS.get(comparison.metric_name):
        # An exported model is calibrated, and the tables score raw probabilities.
        score = metric.compute_score(calibrated) or score
    score -= comparison.context.metric_traits.sign * optimism
    bounds = comparison.context.get_bounds(comparison.metric_name)
    score_values = np.clip([score, score - estimate.margin, score + estimate.margin], *bounds)
    rates: list[float | None] = [comparison.compute_mean(method, rate.name) for rate in _RATE_METRICS]
    if has_rows and comparison.context.metric_traits.response_method != "predict":
        # Under a metric of probabilities, an exported model has a threshold of its own.
        decisions = _decide_out_of_fold(predictions, comparison.context.decision_metric)
        rates = [rate.compute_score(decisions) for rate in _RATE_METRICS]
    return PipelineEstimate(*map(to_finite_float, (*score_values, *rates, BRIER.compute_score(calibrated))))


def _decide_out_of_fold(predictions: Predictions, metric: Metric) -> Predictions:
    """Return `predictions` with each decision made by a threshold that is tuned on other rows."""
    predicted = predictions.predicted.copy()
    for train, test in make_cross_fitting_splits(predictions.y):
        class_weights = tune_class_weights(predictions.select_rows(train), metric)
        predicted[test] = apply_class_weights(predictions.select_rows(test), class_weights).predicted
    return replace(predictions, predicted=predicted)


def describe_expected_score(estimate: PipelineEstimate, metric_name: str) -> str:
    """State the expected score and its interval, without a final period."""
    if estimate.score is None:
        return ""
    interval = ""
    if estimate.low is not None and estimate.high is not None:
        interval = f" (95% interval {_format_score(estimate.low)} to {_format_score(estimate.high)})"
    return f"On new rows, expect {_format_score(estimate.score)} {metric_name}{interval}"


def describe_operating_point(estimate: PipelineEstimate) -> str:
    """State the rates of the positive class and the Brier score, without a final period."""
    values = {
        "precision": estimate.precision,
        "recall": estimate.recall,
        "specificity": estimate.specificity,
        "Brier score": estimate.brier,
    }
    texts = [f"{name} {_format_score(value)}" for name, value in values.items() if value is not None]
    return f"The recommended model has {', '.join(texts)}"


def _format_score(score: float) -> str:
    return f"{score:.2g}" if 0 < abs(score) < 0.01 else f"{score:,.3f}"
