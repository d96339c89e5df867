"""The interface of a classifier that validates on inner folds of its own."""

from abc import ABC, abstractmethod

import numpy as np

from rayimb.methods.objective import Objective
from rayimb.preprocessing.row_values import RowValues
from rayimb.splitters.base import SplitInput


class SelfTuningClassifier(ABC):
    """An estimator that a run tunes on the real rows, with their split keys, instead of calling `fit`.

    Attributes
    ----------
    decision_weights_ : ndarray of shape (n_classes,)
        After `tune_model`, the decision `argmax(probabilities * decision_weights_)` optimizes the metric.
    """

    decision_weights_: np.ndarray

    @abstractmethod
    def tune_model(
        self, X: np.ndarray, rows: SplitInput, row_values: RowValues, objective: Objective
    ) -> None:
        """Select the hyperparameters and the decision for the features `X` of `rows`, and fit on them."""

    @abstractmethod
    def refit_model(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        """Fit on resampled or reweighted rows, with the selected hyperparameters."""
