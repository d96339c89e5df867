"""Detection of decisions that assign the same class to nearly every row, whatever its true class."""

from collections.abc import Sequence

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.decision import is_one_vs_rest
from rayimb.metrics.standard import compute_confusion_matrix

# A decision is practically constant if it assigns one class to this fraction of every true class.
CONSTANT_RATE = 0.95


def compute_constant_rates(confusion_matrix: np.ndarray, positive_class: int | None = None) -> np.ndarray:
    """Return, for every predicted class, the smallest fraction of a true class that is assigned to it.

    The fractions are per true class, so an accurate classifier of a very small class has low rates. With
    `positive_class`, the other classes are merged and the result is ordered as (rest, positive).

    Examples
    --------
    >>> compute_constant_rates(np.array([[9990, 10], [2, 8]])).tolist()
    [0.2, 0.001]
    """
    matrix = _merge_negative_classes(confusion_matrix, positive_class)
    matrix = matrix[matrix.sum(axis=1) > 0]
    return (matrix / matrix.sum(axis=1, keepdims=True)).min(axis=0, initial=1.0)


def has_constant_decisions(
    confusion_matrices: Sequence[np.ndarray], positive_class: int | None = None
) -> bool:
    """Return whether the classifier with one of `confusion_matrices` per test set is practically constant.

    It is if its highest constant rate averages at least `CONSTANT_RATE`, or if it assigns nearly all rows
    to a minority class in at least half of the test sets. The second rule excludes the majority class,
    because a useful classifier can miss the few minority rows of a small test set.
    """
    matrices = [_merge_negative_classes(matrix, positive_class) for matrix in confusion_matrices]
    matrices = [matrix for matrix in matrices if np.count_nonzero(matrix.sum(axis=1)) > 1]
    if not matrices:
        return False
    rates = np.array([compute_constant_rates(matrix) for matrix in matrices])
    majority_class = np.sum(matrices, axis=(0, 2)).argmax()
    is_constant_minority = np.delete(rates, majority_class, axis=1).max(axis=1) >= CONSTANT_RATE
    return bool(rates.max(axis=1).mean() >= CONSTANT_RATE or is_constant_minority.mean() >= 0.5)


def compute_max_constant_rate(predictions: Predictions, metric: Metric) -> float:
    """Return the highest constant rate of `predictions`, over the classes that `metric` distinguishes."""
    positive_class = predictions.positive_class if is_one_vs_rest(metric.name, metric.traits) else None
    confusion_matrix = np.array(compute_confusion_matrix(predictions))
    return float(compute_constant_rates(confusion_matrix, positive_class).max())


def _merge_negative_classes(confusion_matrix: np.ndarray, positive_class: int | None) -> np.ndarray:
    if positive_class is None:
        return confusion_matrix
    is_positive = np.arange(len(confusion_matrix)) == positive_class
    membership = np.array([~is_positive, is_positive], dtype=np.int64)
    return membership @ confusion_matrix @ membership.T


def penalize_constant_decision(score: float | None, predictions: Predictions, metric: Metric) -> float | None:
    """Return the worst score of `metric` if `score` is nearly perfect only because the decision is constant.

    Predicting one class maximizes recall or specificity, so a search would otherwise select such a trial.
    """
    low, high = metric.get_bounds(predictions.n_classes)
    if score is None or low is None or high is None or metric.traits.response_method != "predict":
        return score
    best, worst = (high, low) if metric.traits.greater_is_better else (low, high)
    is_nearly_perfect = abs(best - score) <= (1 - CONSTANT_RATE) * (high - low)
    is_constant = is_nearly_perfect and compute_max_constant_rate(predictions, metric) >= CONSTANT_RATE
    return worst if is_constant else score
