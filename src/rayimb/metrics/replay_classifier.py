"""A stub classifier that replays stored predictions to a scikit-learn scorer."""

from typing import Any, NoReturn

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

from rayimb.errors import InputError
from rayimb.metrics.base import Predictions

# Just beyond the log-odds of the smallest positive float64 and of the largest float64 below 1.
_MIN_LOG_ODDS = -746.0
_MAX_LOG_ODDS = 38.0


class FeatureAccessError(InputError):
    """A scorer tried to read the features, which are not stored with the predictions."""

    def __init__(
        self,
        message: str = "The scorer reads X, but a metric can use only the labels and the predictions. "
        "Pass X unchanged to predict, predict_proba or decision_function.",
    ) -> None:
        super().__init__(message)


class FeaturePlaceholder:
    """The `X` that a scorer receives. It has a length, and raises `FeatureAccessError` when it is read."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count

    def __len__(self) -> int:
        return self._row_count

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise FeatureAccessError

    def _reject_access(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise FeatureAccessError

    __getitem__ = __iter__ = __array__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = _reject_access
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __matmul__ = _reject_access


class ReplayClassifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier whose output is `predictions`, with class `i` labeled `labels[i]`.

    Attributes
    ----------
    classes_ : ndarray
        `labels` in sorted order, which scikit-learn's metrics assume for the probability columns.
    response_methods_ : set of {"predict", "predict_proba"}
        The outputs that have been requested.
    """

    def __init__(self, predictions: Predictions, labels: np.ndarray) -> None:
        self.predictions = predictions
        self.labels = labels
        self.classes_ = np.sort(labels)
        self.response_methods_: set[str] = set()

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Raise a `FeatureAccessError`, because fitting needs the features."""
        raise FeatureAccessError

    def predict(self, X: Any) -> np.ndarray:
        """Return the stored decisions."""
        self._record_request("predict", X)
        return self.labels[self.predictions.predicted]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the stored probabilities."""
        self._record_request("predict_proba", X)
        return self.predictions.probabilities[:, np.argsort(self.labels)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of the stored probabilities."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of `classes_[1]`, or of every class if there are three or more."""
        log_odds = special.logit(np.clip(self.predict_proba(X), 0, 1)).clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS)
        return log_odds[:, 1] if len(self.labels) == 2 else log_odds

    def _record_request(self, response_method: str, X: Any) -> None:
        if not isinstance(X, FeaturePlaceholder):
            raise FeatureAccessError
        self.response_methods_.add(response_method)
