"""Metrics of the top of the ranking by the probability of the positive class."""

import copy
from typing import Self

import numpy as np

from rayimb.config.traits import MetricTraits
from rayimb.errors import InputError
from rayimb.metrics.base import Metric, Predictions, is_number
from rayimb.metrics.decision import RECALL, SPECIFICITY, ClassCounts, CountMetric
from rayimb.metrics.ranking import tally_by_threshold
from rayimb.metrics.tally import Tally, TallyMetric, divide_safely

_TRAITS = MetricTraits(bounds=(0, 1), response_method="predict_proba", class_scope="positive")
_RATE_TOLERANCE = 1e-12


class RecallAtFpr(TallyMetric):
    """The highest recall at a false positive rate of at most `max_fpr`."""

    name = "recall_at_fpr"
    traits = _TRAITS

    def __init__(self, max_fpr: float = 0.01) -> None:
        if not is_number(max_fpr) or not 0 <= max_fpr < 1:
            raise InputError(
                f"max_fpr={max_fpr!r} is not in [0, 1). Write it as 'recall_at_fpr:max_fpr=0.01'."
            )
        self.max_fpr = max_fpr
        self.name = f"recall_at_fpr:max_fpr={max_fpr:g}"

    def compute_from_tally(self, predictions: Predictions, tally: Tally) -> np.ndarray:
        is_positive = predictions.y == predictions.positive_class
        scores = predictions.probabilities[:, predictions.positive_class]
        positives, negatives = tally_by_threshold(is_positive, scores, tally)
        negative_count = negatives.sum(axis=0)
        false_positives = negatives[::-1].cumsum(axis=0)[::-1][1::2]
        is_allowed = false_positives <= (self.max_fpr + _RATE_TOLERANCE) * negative_count
        return divide_safely(
            (positives * is_allowed).sum(axis=0), positives.sum(axis=0) * (negative_count > 0)
        )

    def get_decision_metric(self) -> Metric:
        return _ConstrainedRecall(self.max_fpr)


class _ConstrainedRecall(CountMetric):
    """The recall of decisions, or the negative false positive rate if that exceeds `max_fpr`."""

    name = "constrained_recall"
    traits = MetricTraits(bounds=(-1, 1), class_scope="positive")

    def __init__(self, max_fpr: float) -> None:
        self.max_fpr = max_fpr

    def compute_from_counts(self, counts: ClassCounts) -> np.ndarray:
        rates = 1 - SPECIFICITY.compute_from_counts(counts)
        return np.where(rates <= self.max_fpr + _RATE_TOLERANCE, RECALL.compute_from_counts(counts), -rates)


class PrecisionAtK(Metric):
    """The precision among the `k` most probable rows of a test set. Tied rows share the remaining places."""

    name = "precision_at_k"
    traits = _TRAITS

    def __init__(self, k: float = 100) -> None:
        if not is_number(k) or k < 1 or k % 1:
            raise InputError(f"k={k!r} is not a positive integer. Write it as 'precision_at_k:k=100'.")
        self.k = k
        self.name = f"precision_at_k:k={k:.0f}"

    def compute_score(self, predictions: Predictions) -> float | None:
        is_positive = predictions.y == predictions.positive_class
        if is_positive.all() or not is_positive.any():
            return None
        scores = predictions.probabilities[:, predictions.positive_class]
        _, ranks, tie_counts = np.unique(-scores, return_inverse=True, return_counts=True)
        fractions = ((self.k - tie_counts.cumsum()) / tie_counts + 1).clip(0, 1)
        weights = fractions[ranks] * predictions.get_weights()
        return float(weights @ is_positive / weights.sum()) if weights.any() else None

    def scale_row_count(self, factor: float) -> Self:
        scaled = copy.copy(self)
        scaled.k = self.k * factor
        return scaled
