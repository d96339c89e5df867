"""Fitted classifiers as arrays, so that a saved model does not depend on the version of scikit-learn.

Each class has the part of the estimator's interface that `FittedClassifier` calls.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from rayimb.methods.filtering.tree_arrays import TreeArrays
from rayimb.methods.teacher.features import FeatureEncoder, FeatureViews, ViewName
from rayimb.methods.teacher.stacking import Stacker

type ProbabilityModel = ForestArrays | BoostingArrays | NetworkArrays


@dataclass(frozen=True, eq=False)
class ForestArrays:
    """A decision tree or a forest, whose leaves hold class probabilities."""

    classes_: np.ndarray
    trees: TreeArrays

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.trees.sum_leaf_values(X.astype(np.float32)) / len(self.trees.roots)


@dataclass(frozen=True, eq=False)
class BoostingArrays:
    """Histogram gradient boosting, whose leaves hold logits."""

    classes_: np.ndarray
    trees: TreeArrays

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        class_count = len(self.classes_)
        return _convert_logits(self.trees.sum_leaf_values(X, class_count if class_count > 2 else 1))


@dataclass(frozen=True, eq=False)
class NetworkArrays:
    """A multi-layer perceptron with ReLU activations. With one layer it is a linear model."""

    classes_: np.ndarray
    weights: list[np.ndarray]
    biases: list[np.ndarray]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            X = np.maximum(X @ weights + bias, 0)
        return _convert_logits(X @ self.weights[-1] + self.biases[-1])


@dataclass(frozen=True, eq=False)
class KernelArrays:
    """A support vector machine with a Gaussian kernel at `rows`, which are training rows.

    `coefficients` has a column for each pair of classes if `is_one_vs_one`, and otherwise for each class.
    """

    classes_: np.ndarray
    rows: np.ndarray
    gamma: float
    coefficients: np.ndarray
    bias: np.ndarray
    is_one_vs_one: bool

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        if not self.is_one_vs_one:
            return self._compute_margins(X)
        votes, confidences = self._count_votes(X)
        # As in scikit-learn, the confidences only break ties between vote counts.
        return votes + confidences / (3 * (np.abs(confidences) + 1))

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = self._count_votes(X)[0] if self.is_one_vs_one else self._compute_margins(X)
        return self.classes_[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]

    def _compute_margins(self, X: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * cdist(X, self.rows, "sqeuclidean")) @ self.coefficients + self.bias

    def _count_votes(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins = self._compute_margins(X)
        first, second = np.eye(len(self.classes_))[
            np.array(list(combinations(range(len(self.classes_)), 2))).T
        ]
        return (margins > 0) @ first + (margins <= 0) @ second, margins @ (first - second)


@dataclass(frozen=True, eq=False)
class EnsembleArrays:
    """The classifier `ensemble`. Member `i` averages the models `bags[i]` on the view `view_names[i]`."""

    classes_: np.ndarray
    encoder: FeatureEncoder
    view_names: list[ViewName]
    bags: list[list[ProbabilityModel]]
    stacker: Stacker

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        features = FeatureViews(X, self.encoder)
        probabilities = [
            np.mean([model.predict_proba(features.get_view(name)) for model in bag], axis=0)
            for name, bag in zip(self.view_names, self.bags, strict=True)
        ]
        return self.stacker.predict_proba(
            np.reshape(probabilities, (len(self.bags), len(X), len(self.classes_)))
        )


def _convert_logits(logits: np.ndarray) -> np.ndarray:
    # A binary model has only the logit of the second class.
    return softmax(logits * [0, 1] if logits.shape[1] == 1 else logits, axis=1)
