"""Metrics computed from sums of row weights, which scores many bootstrap resamples in one pass."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from rayimb.metrics.base import Metric, Predictions

# (the bin index of every row, bin_count) -> the total weight per bin, shaped (bin_count, resample_count).
type Tally = Callable[[np.ndarray, int], np.ndarray]


class TallyMetric(Metric):
    """A metric that depends on the row weights only through their sums over bins."""

    @abstractmethod
    def compute_from_tally(self, predictions: Predictions, tally: Tally) -> np.ndarray:
        """Return the score of `predictions` in every resample of `tally`, or NaN where it is undefined."""

    def compute_score(self, predictions: Predictions) -> float | None:
        return to_optional_float(self.compute_from_tally(predictions, create_tally(predictions))[0])

    def compute_weighted_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        return self.compute_from_tally(
            predictions, partial(sum_weights, units, weights, predictions.get_weights())
        )

    def compute_resample_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        return self.compute_weighted_scores(predictions, weights, units)


def create_tally(predictions: Predictions) -> Tally:
    """Return the `Tally` of the rows of `predictions` themselves, with their sample weights."""
    return lambda bin_indices, bin_count: np.bincount(bin_indices, predictions.weights, bin_count).astype(
        float
    )[:, None]


def sum_weights(
    units: np.ndarray, weights: np.ndarray, row_weights: np.ndarray, bin_indices: np.ndarray, bin_count: int
) -> np.ndarray:
    """Sum `row_weights * weights[units]` over the rows of every bin: the `Tally` of bootstrap resamples."""
    membership = sparse.csr_array((row_weights, (bin_indices, units)), shape=(bin_count, len(weights)))
    return membership @ weights


def mask_single_class(scores: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Set `scores` to NaN where `support`, shaped `(n_classes, resample_count)`, has at most one class."""
    return np.where((support > 0).sum(axis=0) > 1, scores, np.nan)


def divide_safely(numerator: np.ndarray, denominator: np.ndarray, default: float = np.nan) -> np.ndarray:
    """Divide `numerator` by `denominator`, with `default` where `denominator` is not positive."""
    return np.divide(numerator, denominator, out=np.full(numerator.shape, default), where=denominator > 0)


def to_optional_float(score: float) -> float | None:
    """Convert `score` to a Python float, or to None if it is NaN."""
    return None if np.isnan(score) else float(score)
