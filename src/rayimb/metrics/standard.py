"""The standard metrics, which every evaluation stores."""

import math

import numpy as np

from rayimb.errors import InputError
from rayimb.metrics import decision
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.losses import BRIER
from rayimb.metrics.ranking import AVERAGE_PRECISION, ROC_AUC, RankingMetric, compute_ranking_scores
from rayimb.metrics.tally import create_tally, to_optional_float

# In the order of the columns of `Run.scores`.
STANDARD_METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        decision.F1_MACRO,
        decision.F1,
        decision.PRECISION,
        decision.RECALL,
        decision.SPECIFICITY,
        decision.BALANCED_ACCURACY,
        decision.ACCURACY,
        ROC_AUC,
        AVERAGE_PRECISION,
        decision.MCC,
        BRIER,
        decision.PRECISION_MACRO,
        decision.RECALL_MACRO,
    )
}


def is_standard_metric(metric: Metric) -> bool:
    """Return whether `metric` is one of `STANDARD_METRICS`. `as_metric` reserves their names."""
    return metric.name in STANDARD_METRICS


def compute_scores(
    predictions: Predictions, objective_metric: Metric | None = None
) -> dict[str, float | None]:
    """Score `predictions` with the standard metrics and with `objective_metric`.

    Returns
    -------
    dict
        Scores by metric name. A standard metric is None only if the true classes lack one that it needs.
        Every score is None if there is only one true class.

    Examples
    --------
    >>> probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
    >>> predictions = Predictions([0, 0, 1], probabilities, probabilities.argmax(axis=1), positive_class=1)
    >>> compute_scores(predictions)["precision"]
    0.5
    """
    # Metrics of one family share their pass over the rows.
    class_counts = decision.compute_class_counts(predictions, create_tally(predictions))
    ranking_scores = compute_ranking_scores(predictions, create_tally(predictions))
    has_multiple_classes = predictions.has_multiple_classes
    scores: dict[str, float | None] = {}
    for name, metric in STANDARD_METRICS.items():
        if not has_multiple_classes:
            scores[name] = None
        elif isinstance(metric, decision.CountMetric):
            scores[name] = to_optional_float(metric.compute_from_counts(class_counts)[0])
        elif isinstance(metric, RankingMetric):
            scores[name] = to_optional_float(ranking_scores[metric.score_index, 0])
        else:
            scores[name] = metric.compute_score(predictions)
    if objective_metric is not None and not is_standard_metric(objective_metric):
        scores[objective_metric.name] = compute_validated_score(predictions, objective_metric)
    return scores


def compute_validated_score(predictions: Predictions, metric: Metric) -> float | None:
    """Score `predictions` with `metric`, which may be a user's, and return a finite float or None."""
    score = metric.compute_score(predictions) if predictions.has_multiple_classes else None
    if score is None:
        return None
    score_array = np.asarray(score)
    if score_array.ndim or score_array.dtype.kind not in "biuf" or math.isinf(score_array):
        raise InputError(
            f"The metric {metric.name!r} returned {score!r:.100}. Return one finite number, or NaN if the "
            "score is undefined."
        )
    return to_optional_float(float(score_array))


def compute_confusion_matrix(predictions: Predictions) -> list[list[int]]:
    """Count `predictions` in a matrix with a row per true class and a column per predicted class."""
    n_classes = predictions.n_classes
    flat_indices = predictions.y * n_classes + predictions.predicted
    return np.bincount(flat_indices, minlength=n_classes**2).reshape(n_classes, n_classes).tolist()
