"""The interface of a member of the teacher, and the member that bags a scikit-learn classifier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from rayimb.classifiers.estimator_fitting import fit_with_row_weights, predict_proba_all_classes
from rayimb.methods.teacher.features import FeatureViews, ViewName
from rayimb.seeding import derive_seed
from rayimb.splitters.base import IndexPair
from rayimb.splitters.inner_splits import concatenate_test_sets

_LOG_LOSS_OFFSET = 1e-4


@dataclass(frozen=True, eq=False)
class MemberData:
    """The training rows of the members. Every class index below `n_classes` occurs in `y`."""

    features: FeatureViews
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    seed: int
    device: str

    def compute_validation_loss(self, probabilities: np.ndarray, pairs: Sequence[IndexPair]) -> float:
        """Return the weighted log loss of `probabilities`, which follow the test sets of `pairs`."""
        indices = concatenate_test_sets(pairs)
        likelihoods = probabilities[np.arange(len(indices)), self.y[indices]]
        return float(-np.log(likelihoods + _LOG_LOSS_OFFSET) @ self.weights[indices])


class Member(ABC):
    """A bag of models of one family. Its hyperparameters are selected by out-of-fold log loss."""

    view_name: ViewName

    @abstractmethod
    def fit_folds(self, data: MemberData, pairs: Sequence[IndexPair]) -> np.ndarray:
        """Fit a bag on the training sets of `pairs`. Return the probabilities of their test sets."""

    @abstractmethod
    def refit(self, data: MemberData) -> None:
        """Replace the bag by one that trains on all of `data`, with the selected hyperparameters."""

    @abstractmethod
    def predict_proba(self, features: FeatureViews) -> np.ndarray:
        """Return the mean probabilities of the bag, of shape (row_count, n_classes)."""


class EstimatorMember(Member):
    """A bag of the best of `candidates`, which are scikit-learn classifiers, on the view `view_name`.

    `candidates` are in order of increasing complexity. The first that is worse than its predecessor ends the
    selection.
    """

    def __init__(self, view_name: ViewName, *candidates: Any) -> None:
        self.view_name = view_name
        self.candidates = candidates
        self.models: list[Any] = []

    def fit_folds(self, data: MemberData, pairs: Sequence[IndexPair]) -> np.ndarray:
        self.n_classes = data.n_classes
        X = data.features.get_view(self.view_name)
        best_loss = np.inf
        for candidate in self.candidates:
            models = self._fit_bag(candidate, data, [train for train, _ in pairs])
            probabilities = np.concatenate(
                [
                    predict_proba_all_classes(model, X[test], data.n_classes)
                    for model, (_, test) in zip(models, pairs, strict=True)
                ]
            )
            loss = data.compute_validation_loss(probabilities, pairs)
            if self.models and not loss < best_loss:
                break
            best_loss, best_probabilities = loss, probabilities
            self.selected_candidate = candidate
            self.models = models
        return best_probabilities

    def refit(self, data: MemberData) -> None:
        all_rows = np.arange(len(data.y))
        self.models = self._fit_bag(self.selected_candidate, data, [all_rows] * len(self.models))

    def predict_proba(self, features: FeatureViews) -> np.ndarray:
        X = features.get_view(self.view_name)
        return np.mean([predict_proba_all_classes(model, X, self.n_classes) for model in self.models], axis=0)

    def _fit_bag(self, candidate: Any, data: MemberData, training_sets: Sequence[np.ndarray]) -> list[Any]:
        X = data.features.get_view(self.view_name)
        models = []
        for index, rows in enumerate(training_sets):
            seed = derive_seed(data.seed, index)
            unset_seeds = {
                name: seed
                for name, value in candidate.get_params().items()
                if name.endswith("random_state") and value is None
            }
            estimator = clone(candidate).set_params(**unset_seeds)
            models.append(fit_with_row_weights(estimator, X[rows], data.y[rows], data.weights[rows], seed))
        return models
