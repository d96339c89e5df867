"""ROC AUC and average precision: of the positive class, or the one-vs-rest mean over three or more."""

from dataclasses import replace

import numpy as np

from rayimb.config.traits import MetricTraits
from rayimb.metrics.base import Predictions
from rayimb.metrics.tally import Tally, TallyMetric, divide_safely

_MIN_RESAMPLE_COUNT = 200
_MAX_ELEMENT_COUNT = 20_000_000
_MIN_CURVE_STEP_COUNT = 500


class RankingMetric(TallyMetric):
    """The metric in row `score_index` of the result of `compute_ranking_scores`."""

    traits = MetricTraits(bounds=(0, 1), response_method="predict_proba")

    def __init__(self, name: str, score_index: int) -> None:
        self.name = name
        self.score_index = score_index

    def compute_from_tally(self, predictions: Predictions, tally: Tally) -> np.ndarray:
        return compute_ranking_scores(predictions, tally)[self.score_index]

    def compute_resample_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        # The cost is one element per row, class and resample, so large test sets get fewer resamples.
        resample_count = max(_MIN_RESAMPLE_COUNT, _MAX_ELEMENT_COUNT // predictions.probabilities.size)
        quantized_columns = [
            _quantize_scores(scores, predictions.y == class_index)
            for class_index, scores in enumerate(predictions.probabilities.T)
        ]
        return self.compute_weighted_scores(
            replace(predictions, probabilities=np.column_stack(quantized_columns)),
            np.ascontiguousarray(weights[:, :resample_count]),
            units,
        )


def compute_ranking_scores(predictions: Predictions, tally: Tally) -> np.ndarray:
    """Compute ROC AUC and average precision in every resample of `tally`, shaped `(2, resample_count)`."""
    y = predictions.y
    class_indices = [predictions.positive_class] if predictions.n_classes == 2 or not len(y) else np.unique(y)
    class_scores = np.stack(
        [
            _score_one_vs_rest(y == index, predictions.probabilities[:, index], tally)
            for index in class_indices
        ]
    )
    return divide_safely(np.nansum(class_scores, axis=0), (~np.isnan(class_scores)).sum(axis=0))


def tally_by_threshold(is_positive: np.ndarray, scores: np.ndarray, tally: Tally) -> list[np.ndarray]:
    """Return the weights of the positive rows at each of their distinct `scores`, and of the negative rows.

    ROC and precision-recall curves have vertices only at these thresholds. Negative rows are therefore
    counted in alternating bins: between two thresholds, and tied with one. Both are in ascending order.
    """
    thresholds = np.unique(scores[is_positive])
    threshold_count = len(thresholds)
    left_indices = np.searchsorted(thresholds, scores, "left")
    right_indices = np.searchsorted(thresholds, scores, "right")
    bin_indices = np.where(is_positive, left_indices, threshold_count + left_indices + right_indices)
    return np.split(tally(bin_indices, 3 * threshold_count + 1), [threshold_count])


def _score_one_vs_rest(is_positive: np.ndarray, scores: np.ndarray, tally: Tally) -> np.ndarray:
    """Compute ROC AUC and average precision of `scores` for `is_positive`, shaped `(2, resample_count)`."""
    positives, negatives = tally_by_threshold(is_positive, scores, tally)
    positive_count = positives.sum(axis=0)
    negative_count = negatives.sum(axis=0)

    tied_negatives = negatives[1::2]
    true_negatives = (negatives[:-1:2] + tied_negatives).cumsum(axis=0) - tied_negatives
    concordant_pairs = (positives * (true_negatives + tied_negatives / 2)).sum(axis=0)
    roc_auc = divide_safely(concordant_pairs, positive_count * negative_count)

    true_positives = positives[::-1].cumsum(axis=0)[::-1]
    precision = divide_safely(true_positives, true_positives + negative_count - true_negatives, 0.0)
    precision_sum = (positives * precision).sum(axis=0)
    average_precision = divide_safely(precision_sum, positive_count * (negative_count > 0))
    return np.stack([roc_auc, average_precision])


def _quantize_scores(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Merge adjacent `scores` of a large class. That barely changes the variance of the curve's area."""
    positive_scores = np.sort(scores[is_positive])
    stride = len(positive_scores) // _MIN_CURVE_STEP_COUNT
    return np.searchsorted(positive_scores[::stride], scores, "right") if stride > 1 else scores


ROC_AUC = RankingMetric("roc_auc", score_index=0)
AVERAGE_PRECISION = RankingMetric("average_precision", score_index=1)
