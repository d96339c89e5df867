"""A fitted classifier with its features and its decision rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rayimb.classifiers.estimator_fitting import compute_decision_scores, predict_proba_all_classes
from rayimb.preprocessing.feature_transformer import FeatureTransformer
from rayimb.preprocessing.native_features import NativeFeatures


@dataclass
class FittedClassifier:
    """A fitted estimator that provides both probabilities and decisions for encoded rows.

    Attributes
    ----------
    platt_scaling : classifier or None
        Maps decision scores to probabilities if `estimator` has no `predict_proba`.
    decision_weights : ndarray of shape (n_classes,) or None
        The tuned threshold: the decision is `argmax(probabilities * decision_weights)`.
    """

    features: FeatureTransformer | NativeFeatures
    estimator: Any
    n_classes: int
    platt_scaling: Any = None
    decision_weights: np.ndarray | None = None

    def predict(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities `(row_count, n_classes)` and predicted class indices `(row_count,)`."""
        X = self.features.transform(matrix)
        if self.platt_scaling is None:
            probabilities = predict_proba_all_classes(self.estimator, X, self.n_classes)
            predicted = probabilities.argmax(axis=1)
        else:
            scores = compute_decision_scores(self.estimator, X)
            probabilities = predict_proba_all_classes(self.platt_scaling, scores, self.n_classes)
            predicted = self.estimator.predict(X)
        if not np.isfinite(probabilities).all():
            raise ValueError(f"{type(self.estimator).__name__} returned NaN or infinite probabilities.")
        if self.decision_weights is not None:
            predicted = (probabilities * self.decision_weights).argmax(axis=1)
        return probabilities, predicted
