"""The combination of the members: a weighted geometric mean of their probabilities, with a bias per class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

# The weight of the class frequencies in a member's probabilities. It keeps a forest's zeros finite in logs.
_SMOOTHING = 0.02
# The penalty on the squared distance from equal weights, in log-likelihood units.
_SHRINKAGE = 10.0
# A member with a smaller weight is not worth its prediction time.
_MIN_WEIGHT = 0.02


@dataclass(frozen=True, eq=False)
class Stacker:
    """Calibrated probabilities from those of the members.

    It is fitted with class weights of `class_count ** -0.5`, so that the minority class has an influence
    on the member weights. The result refers to the weighted class frequencies of the validation rows.

    Attributes
    ----------
    member_weights : ndarray of shape (member_count,)
        Non-negative. Their sum is free, which calibrates the temperature.
    bias, member_prior, prior : ndarray of shape (n_classes,)
        `member_prior` is the class distribution on which the members trained, and `prior` that of the result.
    """

    member_weights: np.ndarray
    bias: np.ndarray
    member_prior: np.ndarray
    prior: np.ndarray

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        member_prior: np.ndarray,
        prior: np.ndarray,
    ) -> Self:
        """Fit on the out-of-fold `probabilities`, of shape (member_count, row_count, n_classes)."""
        member_count, row_count, n_classes = probabilities.shape
        inputs = _compute_inputs(probabilities, member_prior)
        row_weights = weights * member_prior[y] ** -0.5
        # The weights sum to the effective sample size, against which the shrinkage is measured.
        row_weights *= row_weights.sum() / (row_weights @ row_weights)
        center = np.r_[np.full(member_count, 1 / member_count), np.zeros(n_classes)]
        penalties = np.r_[np.full(member_count, _SHRINKAGE * min(member_count / 10, 1)), np.ones(n_classes)]

        def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            logits = np.tensordot(values[:member_count], inputs, 1) + values[member_count:]
            log_probabilities = log_softmax(logits, axis=1)
            residuals = np.exp(log_probabilities)
            residuals[np.arange(row_count), y] -= 1
            residuals *= row_weights[:, None]
            gradient = np.r_[np.tensordot(inputs, residuals, 2), residuals.sum(axis=0)]
            loss = -log_probabilities[np.arange(row_count), y] @ row_weights
            offsets = values - center
            return loss + penalties @ offsets**2, gradient + 2 * penalties * offsets

        def minimize_loss(is_retained: np.ndarray) -> np.ndarray:
            bounds = [(0, None if retained else 0) for retained in is_retained] + [(None, None)] * n_classes
            return minimize(compute_loss_and_gradient, center, jac=True, bounds=bounds).x

        is_retained = minimize_loss(np.ones(member_count, dtype=bool))[:member_count] >= _MIN_WEIGHT
        member_weights, bias = np.split(minimize_loss(is_retained), [member_count])
        return cls(member_weights, bias, member_prior, prior)

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        """Combine `(retained_member_count, row_count, n_classes) -> (row_count, n_classes)`.

        `probabilities` are those of the members whose weight is positive.
        """
        weights = self.member_weights[self.member_weights > 0]
        logits = np.tensordot(weights, _compute_inputs(probabilities, self.member_prior), 1) + self.bias
        return softmax(logits + np.log(self.prior / np.sqrt(self.member_prior)), axis=1)


def _compute_inputs(probabilities: np.ndarray, member_prior: np.ndarray) -> np.ndarray:
    """Return the logarithms of `probabilities` under the class weights, up to a constant for each row."""
    return np.log((probabilities + _SMOOTHING * member_prior) / np.sqrt(member_prior))
