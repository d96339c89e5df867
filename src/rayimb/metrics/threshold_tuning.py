"""Decision thresholds, expressed as class weights that multiply the predicted probabilities."""

import math
from dataclasses import replace

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.constant_decisions import CONSTANT_RATE, compute_max_constant_rate
from rayimb.metrics.decision import F1_MACRO, ClassCounts, CountMetric
from rayimb.metrics.standard import compute_validated_score
from rayimb.metrics.tally import divide_safely

_PRIOR_EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, -0.25, -0.5)
_STEP_FACTORS = (0.5, 2.0, 0.25, 4.0)
_MAX_STEPPED_CLASS_COUNT = 20
_GRID_SIZE_PER_CLASS = 40
_TOLERANCE = 1e-12
# Limits on the constant rate, in the order in which they are tried. The second leaves a margin, because
# an optimum at `CONSTANT_RATE` would exceed it on about half of all test sets.
_STRICT_CONSTANT_RATE = 0.8
_CONSTANT_RATE_LIMITS = (math.inf, _STRICT_CONSTANT_RATE, CONSTANT_RATE)


def tune_class_weights(predictions: Predictions, metric: Metric) -> np.ndarray:
    """Return the class weights for which `argmax(probabilities * weights)` optimizes `metric`.

    `predictions` holds out-of-fold probabilities; its `predicted` is ignored. A metric of probabilities
    does not depend on the weights, so its decision metric is optimized. If the optimum is a practically
    constant decision, the result is the best decision that is not, or else the default decision.
    """
    metric = select_decision_metric(metric)
    if predictions.has_multiple_classes:
        for rate_limit in _CONSTANT_RATE_LIMITS:
            weights = _optimize_weights(predictions, metric, rate_limit)
            tuned = apply_class_weights(predictions, weights)
            # Recall is maximal just short of a constant decision, which new rows would turn into one.
            inverts_majority = np.bincount(tuned.predicted).argmax() != np.bincount(tuned.y).argmax()
            max_rate = _STRICT_CONSTANT_RATE if inverts_majority and rate_limit == math.inf else CONSTANT_RATE
            if compute_max_constant_rate(tuned, metric) < max_rate:
                return weights
    return np.ones(predictions.n_classes)


def select_decision_metric(metric: Metric) -> Metric:
    """Return the metric that a threshold optimizes in a run whose objective is `metric`."""
    return metric.get_decision_metric() or F1_MACRO


def _optimize_weights(predictions: Predictions, metric: Metric, rate_limit: float) -> np.ndarray:
    """Optimize `metric` over the decisions whose constant rate is below `rate_limit`."""
    if predictions.n_classes > 2:
        return _search_class_weights(predictions, metric, rate_limit)
    probabilities = predictions.probabilities
    scores = divide_safely(probabilities[:, 1], probabilities.sum(axis=1), 0.5)
    if isinstance(metric, CountMetric):
        threshold = _sweep_thresholds(scores, predictions, metric, rate_limit)
    else:
        threshold = _search_threshold_grid(scores, predictions, metric, rate_limit)
    return _convert_threshold_to_weights(threshold)


def _convert_threshold_to_weights(threshold: float) -> np.ndarray:
    return np.array([threshold, 1 - threshold])


def _split_unit_interval(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split [0, 1] at the distinct `scores`.

    Returns the edges of the intervals, whether each interval can hold a threshold, and for each score the
    index of the interval that ends at it.
    """
    distinct_scores, interval_indices = np.unique(scores, return_inverse=True)
    edges = np.concatenate([[0.0], distinct_scores, [1.0]])
    # No threshold fits below a score of 0, above a score of 1, or between two that differ only by rounding.
    is_feasible = np.diff(edges) > _TOLERANCE * edges[1:]
    return edges, is_feasible, interval_indices


def _sweep_thresholds(
    scores: np.ndarray, predictions: Predictions, metric: CountMetric, rate_limit: float
) -> float:
    """Evaluate every threshold on `scores`, and return the midpoint of the widest optimal range."""
    edges, is_feasible, interval_indices = _split_unit_interval(scores)
    interval_count = len(is_feasible)
    bin_indices = predictions.y * interval_count + interval_indices + 1
    bin_counts = np.bincount(bin_indices, predictions.weights, minlength=2 * interval_count)
    # The rows of each class that a threshold in each interval assigns to class 0: (2, interval_count).
    counts_below = bin_counts.reshape(2, -1).cumsum(axis=1).astype(float)
    support = np.broadcast_to(counts_below[:, -1:], counts_below.shape)
    total_below = counts_below.sum(axis=0)
    counts = ClassCounts(
        true_positives=np.stack([counts_below[0], support[1] - counts_below[1]]),
        support=support,
        predicted_counts=np.stack([total_below, total_below[-1] - total_below]),
        positive_class=predictions.positive_class,
    )
    rates_below = counts_below / support
    is_feasible &= (
        np.maximum(rates_below.min(axis=0), (1 - rates_below).min(axis=0)) < rate_limit - _TOLERANCE
    )
    utilities = np.where(is_feasible, metric.traits.sign * metric.compute_from_counts(counts), -np.inf)
    is_optimal = np.concatenate([[False], utilities >= utilities.max() - _TOLERANCE, [False]])
    range_edges = edges[np.flatnonzero(is_optimal[1:] != is_optimal[:-1])]
    lower_edges, upper_edges = range_edges.reshape(-1, 2).T
    return ((lower_edges + upper_edges) / 2)[np.argmax(upper_edges - lower_edges)]


def _search_threshold_grid(
    scores: np.ndarray, predictions: Predictions, metric: Metric, rate_limit: float
) -> float:
    """Evaluate a bounded grid of thresholds on `scores`, and return the median optimal one.

    The grid takes quantiles of both classes separately, so it resolves the minority class as well.
    """
    edges, is_feasible, interval_indices = _split_unit_interval(scores)
    quantile_levels = np.linspace(0, 1, _GRID_SIZE_PER_CLASS)
    # An optimal threshold usually lies just above a score of class 0 and just below a score of class 1.
    intervals_by_class = [interval_indices[predictions.y == 0] + 1, interval_indices[predictions.y == 1]]
    quantiles = [np.quantile(indices, quantile_levels, method="nearest") for indices in intervals_by_class]
    candidate_indices = np.concatenate([*quantiles, [0, len(is_feasible) - 1]])
    candidate_indices = candidate_indices[is_feasible[candidate_indices]]
    # The grid includes the default decision, so tuning never degrades the out-of-fold score.
    thresholds = np.union1d((edges[candidate_indices] + edges[candidate_indices + 1]) / 2, [0.5])
    utilities = np.array(
        [
            _compute_utility(predictions, metric, _convert_threshold_to_weights(value), rate_limit)
            for value in thresholds
        ]
    )
    if np.isinf(utilities).all():
        return 0.5
    optimal_thresholds = thresholds[utilities >= utilities.max() - _TOLERANCE]
    return optimal_thresholds[len(optimal_thresholds) // 2]


def _search_class_weights(predictions: Predictions, metric: Metric, rate_limit: float) -> np.ndarray:
    """Choose the best power of the inverse class frequencies, then run one pass of coordinate search."""

    def compute_utility(weights: np.ndarray) -> float:
        return _compute_utility(predictions, metric, weights, rate_limit)

    n_classes = predictions.n_classes
    support = np.bincount(predictions.y, predictions.weights, minlength=n_classes)
    inverse_frequencies = support.max() / np.where(support > 0, support, support.max())
    # `max` returns the first of tied candidates, which is the smallest change.
    weights = max((inverse_frequencies**exponent for exponent in _PRIOR_EXPONENTS), key=compute_utility)
    stepped_classes = [predictions.positive_class]
    if n_classes <= _MAX_STEPPED_CLASS_COUNT:
        stepped_classes = np.flatnonzero(support).tolist()
    for class_index in stepped_classes:
        is_stepped = np.arange(n_classes) == class_index
        candidates = [np.where(is_stepped, weights * factor, weights) for factor in _STEP_FACTORS]
        weights = max([weights, *candidates], key=compute_utility)
    return weights / weights.sum()


def apply_class_weights(predictions: Predictions, weights: np.ndarray) -> Predictions:
    """Return `predictions` with the decisions `argmax(probabilities * weights)`."""
    return replace(predictions, predicted=(predictions.probabilities * weights).argmax(axis=1))


def _compute_utility(
    predictions: Predictions, metric: Metric, weights: np.ndarray, rate_limit: float
) -> float:
    """Score the decisions under `weights` so that greater is better and an undefined score is the worst."""
    decisions = apply_class_weights(predictions, weights)
    if rate_limit <= 1 and compute_max_constant_rate(decisions, metric) >= rate_limit:
        return -np.inf
    score = compute_validated_score(decisions, metric)
    return -np.inf if score is None else metric.traits.sign * score
