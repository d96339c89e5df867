"""Decision thresholds for rows whose labels are distributions. They have less noise than observed labels."""

from dataclasses import replace

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.standard import compute_validated_score
from rayimb.metrics.threshold_tuning import apply_class_weights, select_decision_metric, tune_class_weights

# The standard deviation of the noise on log-probabilities, which smooths the score over the thresholds.
_LOGIT_NOISE = 0.15
_MIN_RELATIVE_GAIN = 0.005
_MINORITY_DRAW_COUNT = 3_000
_MIN_DRAW_COUNT = 30_000
_MAX_DRAW_ELEMENTS = 2_000_000


def draw_labeled_rows(
    predictions: Predictions, label_weights: np.ndarray, rng: np.random.Generator
) -> Predictions:
    """Draw many rows of `predictions` with new labels, on which any metric computes its expected score.

    `label_weights`, of shape (row_count, n_classes), is proportional to the probability of each draw. The
    sample weights of `predictions` multiply it.
    """
    label_weights = label_weights * predictions.get_weights()[:, None]
    cell_probabilities = label_weights.T / label_weights.sum(dtype=float)
    class_probabilities = cell_probabilities.sum(axis=1)
    required_count = _MINORITY_DRAW_COUNT / max(class_probabilities.min(), 1 / _MAX_DRAW_ELEMENTS)
    draw_count = int(min(max(required_count, _MIN_DRAW_COUNT), _MAX_DRAW_ELEMENTS / predictions.n_classes))
    # Systematic sampling has less variance than independent draws.
    positions = (np.arange(draw_count) + rng.random()) / draw_count
    cell_indices = np.searchsorted(cell_probabilities.cumsum(dtype=float)[:-1], positions, side="right")
    labels, row_indices = np.divmod(cell_indices, len(label_weights))
    return replace(predictions.select_rows(row_indices), y=labels, weights=None)


def tune_smoothed_class_weights(draws: Predictions, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """Return `tune_class_weights` of `draws`, with a score that is smoothed over nearby thresholds."""
    noisy = draws.probabilities * rng.lognormal(0, _LOGIT_NOISE, draws.probabilities.shape)
    return tune_class_weights(replace(draws, probabilities=noisy / noisy.sum(axis=1, keepdims=True)), metric)


def improves_decisions(draws: Predictions, class_weights: np.ndarray, metric: Metric) -> bool:
    """Return whether the decisions under `class_weights` score clearly better than `draws.predicted`."""
    metric = select_decision_metric(metric)
    score = compute_validated_score(draws, metric)
    tuned_score = compute_validated_score(apply_class_weights(draws, class_weights), metric)
    if score is None or tuned_score is None:
        return False
    return metric.traits.sign * (tuned_score - score) > _MIN_RELATIVE_GAIN * abs(score)
