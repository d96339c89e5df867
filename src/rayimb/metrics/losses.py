"""Metrics that are the mean of a loss per row: Brier score, log loss and misclassification cost."""

import math
from abc import abstractmethod

import numpy as np

from rayimb.config.traits import MetricTraits
from rayimb.errors import InputError
from rayimb.metrics.base import Metric, Predictions, is_number
from rayimb.metrics.tally import divide_safely, mask_single_class, sum_weights

_MIN_PROBABILITY = np.finfo(float).eps


class MeanLoss(Metric):
    """The weighted mean of `compute_row_losses`."""

    @abstractmethod
    def compute_row_losses(self, predictions: Predictions) -> np.ndarray:
        """Return the loss of each row of `predictions`."""

    def compute_score(self, predictions: Predictions) -> float | None:
        if not predictions.has_multiple_classes:
            return None
        return float(np.average(self.compute_row_losses(predictions), weights=predictions.weights))

    def compute_weighted_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        row_weights = predictions.get_weights()
        unit_losses = np.bincount(units, row_weights * self.compute_row_losses(predictions), len(weights))
        unit_sizes = np.bincount(units, row_weights, len(weights))
        support = sum_weights(units, weights, row_weights, predictions.y, predictions.n_classes)
        return mask_single_class(divide_safely(unit_losses @ weights, unit_sizes @ weights), support)

    def compute_resample_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        return self.compute_weighted_scores(predictions, weights, units)


class BrierScore(MeanLoss):
    """The Brier score of the positive class, or its sum over the classes if there are three or more."""

    name = "brier"
    traits = MetricTraits(greater_is_better=False, bounds=(0, 2), response_method="predict_proba")

    def compute_row_losses(self, predictions: Predictions) -> np.ndarray:
        if predictions.n_classes == 2:
            is_positive = predictions.y == predictions.positive_class
            return (predictions.probabilities[:, predictions.positive_class] - is_positive) ** 2
        one_hot_targets = predictions.y[:, None] == np.arange(predictions.n_classes)
        return ((predictions.probabilities - one_hot_targets) ** 2).sum(axis=1)

    def get_bounds(self, n_classes: int) -> tuple[float | None, float | None]:
        return self.traits.bounds if n_classes > 2 else (0, 1)


class LogLoss(MeanLoss):
    """The negative logarithm of the probability of the true class, which is clipped as in scikit-learn."""

    name = "log_loss"
    traits = MetricTraits(greater_is_better=False, bounds=(0, None), response_method="predict_proba")

    def compute_row_losses(self, predictions: Predictions) -> np.ndarray:
        likelihoods = predictions.probabilities[np.arange(len(predictions.y)), predictions.y]
        return -np.log(np.maximum(likelihoods, _MIN_PROBABILITY))


class MisclassificationCost(MeanLoss):
    """The mean cost per row of the decisions for the positive class against the rest.

    Each parameter is a non-negative number, or the name of a column that holds the cost of each row.

    Examples
    --------
    >>> predictions = Predictions([0, 1], np.eye(2), [1, 0], positive_class=1, columns={"amount": [5, 99]})
    >>> MisclassificationCost(false_positive=1, false_negative="amount").compute_score(predictions)
    50.0
    """

    name = "cost"
    traits = MetricTraits(greater_is_better=False, bounds=(0, None), class_scope="positive")

    def __init__(
        self, false_positive: float | str = 1, false_negative: float | str = 1, true_positive: float | str = 0
    ) -> None:
        self.costs = {
            "false_positive": false_positive,
            "false_negative": false_negative,
            "true_positive": true_positive,
        }
        for key, cost in self.costs.items():
            if not (cost if isinstance(cost, str) else is_number(cost) and 0 <= cost < math.inf):
                raise InputError(f"{key}={cost!r} is neither a non-negative number nor the name of a column.")
        self.name = "cost:" + ",".join(f"{key}={cost}" for key, cost in self.costs.items() if cost)
        self.column_names = tuple(
            dict.fromkeys(cost for cost in self.costs.values() if isinstance(cost, str))
        )

    def compute_row_losses(self, predictions: Predictions) -> np.ndarray:
        is_positive = predictions.y == predictions.positive_class
        is_flagged = predictions.predicted == predictions.positive_class
        outcomes = [~is_positive & is_flagged, is_positive & ~is_flagged, is_positive & is_flagged]
        costs = [predictions.columns[cost] if isinstance(cost, str) else cost for cost in self.costs.values()]
        return np.select(outcomes, costs, 0.0)


BRIER = BrierScore()
LOG_LOSS = LogLoss()
