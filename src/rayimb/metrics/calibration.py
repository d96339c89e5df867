"""A calibration of probabilities that preserves the ranking, so that a threshold keeps its meaning."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from rayimb.metrics.base import Predictions
from rayimb.metrics.losses import BRIER

# Trees predict probabilities of exactly 0, whose logarithm is infinite.
_PROBABILITY_OFFSET = 1e-4
_MIN_SLOPE = 0.01
# The penalty on the squared distance from the identity map, in log-likelihood units.
_SHRINKAGE = 0.05
_CROSS_FITTING_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The map `softmax(slope * log(probabilities) + bias)`. With two classes it is Platt scaling."""

    slope: float
    bias: np.ndarray

    @classmethod
    def fit(cls, predictions: Predictions) -> Self:
        """Fit on `predictions` for rows that the classifier has not trained on."""
        from scipy.optimize import minimize

        inputs = np.log(predictions.probabilities + _PROBABILITY_OFFSET)
        targets = np.eye(predictions.n_classes)[predictions.y]
        weights = predictions.get_weights() / predictions.get_weights().mean()
        identity = np.r_[1.0, np.zeros(predictions.n_classes)]

        def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            log_probabilities = log_softmax(values[0] * inputs + values[1:], axis=1)
            residuals = (np.exp(log_probabilities) - targets) * weights[:, None]
            offsets = values - identity
            loss = _SHRINKAGE * offsets @ offsets - weights @ (targets * log_probabilities).sum(axis=1)
            return loss, np.r_[np.sum(residuals * inputs), residuals.sum(axis=0)] + 2 * _SHRINKAGE * offsets

        bounds = [(_MIN_SLOPE, None)] + [(None, None)] * predictions.n_classes
        values = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds).x
        return cls(float(values[0]), values[1:])

    def transform(self, probabilities: np.ndarray) -> np.ndarray:
        """Calibrate `probabilities`, of shape (row_count, n_classes)."""
        return softmax(self.slope * np.log(probabilities + _PROBABILITY_OFFSET) + self.bias, axis=1)


def make_cross_fitting_splits(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return stratified training and test indices for fitting a few parameters on predictions of `y`."""
    folds = np.argsort(np.argsort(y, kind="stable")) % _CROSS_FITTING_FOLD_COUNT
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def calibrate_out_of_fold(predictions: Predictions) -> Predictions:
    """Return `predictions` with each probability calibrated by a map that is fitted on other rows."""
    probabilities = np.empty_like(predictions.probabilities)
    for train, test in make_cross_fitting_splits(predictions.y):
        probabilities[test] = Calibrator.fit(predictions.select_rows(train)).transform(
            predictions.probabilities[test]
        )
    return replace(predictions, probabilities=probabilities)


def compute_calibrated_brier(predictions: Predictions) -> float:
    """Return the Brier score after a calibration on the same rows. It only ranks classifiers."""
    probabilities = Calibrator.fit(predictions).transform(predictions.probabilities)
    return BRIER.compute_score(replace(predictions, probabilities=probabilities)) or 0.0
