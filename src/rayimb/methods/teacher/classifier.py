"""The teacher as the classifier `ensemble`. torch and LightGBM are imported when it is fitted."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.methods.objective import Objective
from rayimb.methods.self_tuning import SelfTuningClassifier
from rayimb.preprocessing.row_values import RowValues
from rayimb.splitters.base import SplitInput


class EnsembleClassifier(ClassifierMixin, SelfTuningClassifier, BaseEstimator):
    """The teacher as a scikit-learn classifier of standardized features without missing values."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on independent rows, with a decision for macro F1 unless there is a `sample_weight`."""
        X, y = validate_data(self, X, y, dtype=float)
        classes, class_indices = np.unique(y, return_inverse=True)
        self.tune_model(
            X,
            SplitInput(class_indices),
            RowValues(),
            Objective.create_default(class_indices, classes.tolist()),
        )
        self.classes_ = classes
        if sample_weight is not None:
            self.refit_model(X, class_indices, np.asarray(sample_weight, dtype=float))
            self.decision_weights_ = np.ones(len(classes))
        return self

    def tune_model(
        self, X: np.ndarray, rows: SplitInput, row_values: RowValues, objective: Objective
    ) -> None:
        from rayimb.methods.teacher.ensemble import Teacher

        self.teacher_ = Teacher.fit(
            X.__getitem__, rows, objective, row_values=row_values, seed=self.random_state
        )
        self.classes_ = np.arange(objective.n_classes)
        self.decision_weights_ = self.teacher_.decision_weights

    def refit_model(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self.teacher_.refit_members(X, y, weights, self.random_state)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `classes_`."""
        check_is_fitted(self)
        return self.teacher_.predict_proba(np.asarray(X, dtype=float))

    def predict(self, X: Any) -> np.ndarray:
        """Return the tuned decisions, which need not be the most probable classes."""
        return self.classes_[(self.predict_proba(X) * self.decision_weights_).argmax(axis=1)]


class EnsembleSpec(ClassifierSpec):
    """A bagged and stacked ensemble of forests, boosting, linear and kernel models, and networks."""

    name = "ensemble"
    follows_objective = True

    def create_estimator(self, context: ClassifierContext) -> EnsembleClassifier:
        return EnsembleClassifier(random_state=context.seed)


ENSEMBLE = EnsembleSpec()
