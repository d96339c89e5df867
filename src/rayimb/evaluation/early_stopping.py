"""Early stopping on real rows that follow the split rule.

scikit-learn validates on a random subset of the training rows, where it finds copies, interpolations and
other rows of the same group or time. Here the iteration count is chosen on an inner split of the real rows,
and the estimator then trains on all rows without a validation set.
"""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import has_fit_parameter

from rayimb.classifiers.estimator_fitting import WeightedRows
from rayimb.splitters.base import IndexPair

# HistGradientBoostingClassifier(early_stopping="auto") stops early above this row count.
AUTO_EARLY_STOPPING_ROWS = 10_000


def uses_validation_split(estimator: Any) -> bool:
    """Return whether `estimator` may stop early on a random split that `fix_iteration_count` can replace."""
    if isinstance(estimator, Pipeline):
        has_sampler = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        return not has_sampler and uses_validation_split(estimator.steps[-1][1])
    if isinstance(estimator, GradientBoostingClassifier):
        return estimator.n_iter_no_change is not None
    params = estimator.get_params()
    if not params.get("early_stopping") or params.get("validation_fraction") is None:
        return False
    is_supported = has_fit_parameter(estimator, "X_val") or hasattr(estimator, "partial_fit")
    return is_supported and {"max_iter", "n_iter_no_change", "tol"} <= params.keys()


def fix_iteration_count(
    estimator: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, pair: IndexPair
) -> Any:
    """Return a clone of `estimator` without early stopping, with the iteration count that `pair` selects.

    Parameters
    ----------
    estimator : classifier
        An estimator for which `uses_validation_split` is true.
    X, y, weights : ndarray
        The real training rows and their sample weights.
    pair : IndexPair
        The training rows and the validation rows among them.
    """
    estimator = clone(estimator)
    train, validation = (WeightedRows(X[indices], y[indices], weights[indices]) for indices in pair)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        _set_iteration_count(estimator, train, validation, len(y))
    return estimator


def _set_iteration_count(
    estimator: Any, train: WeightedRows, validation: WeightedRows, row_count: int
) -> None:
    if isinstance(estimator, Pipeline):
        if len(estimator.steps) > 1:
            transformer = clone(estimator[:-1])
            train = WeightedRows(transformer.fit_transform(train.X, train.y), train.y, train.weights)
            validation = WeightedRows(transformer.transform(validation.X), validation.y, validation.weights)
        _set_iteration_count(estimator.steps[-1][1], train, validation, row_count)
    elif isinstance(estimator, GradientBoostingClassifier):
        scores = _generate_stage_scores(estimator, train, validation)
        estimator.set_params(n_estimators=_find_best_iteration(scores, estimator), n_iter_no_change=None)
    elif estimator.early_stopping == "auto" and row_count <= AUTO_EARLY_STOPPING_ROWS:
        estimator.set_params(early_stopping=False)
    elif has_fit_parameter(estimator, "X_val"):
        model = clone(estimator).set_params(early_stopping=True)
        model.fit(
            train.X,
            train.y,
            sample_weight=train.weights,
            X_val=validation.X,
            y_val=validation.y,
            sample_weight_val=validation.weights,
        )
        estimator.set_params(max_iter=model.n_iter_, early_stopping=False)
    else:
        scores = _generate_epoch_scores(estimator, train, validation)
        estimator.set_params(max_iter=_find_best_iteration(scores, estimator), early_stopping=False)


def _generate_stage_scores(estimator: Any, train: WeightedRows, validation: WeightedRows) -> Iterator[float]:
    """Yield the negative validation loss after every boosting stage. Stages are fitted on demand."""
    model = clone(estimator).set_params(n_iter_no_change=None, warm_start=True)
    for stage_count in range(1, estimator.n_estimators + 1):
        model.set_params(n_estimators=stage_count).fit(train.X, train.y, sample_weight=train.weights)
        probabilities = model.predict_proba(validation.X)
        yield -log_loss(validation.y, probabilities, sample_weight=validation.weights, labels=model.classes_)


def _generate_epoch_scores(estimator: Any, train: WeightedRows, validation: WeightedRows) -> Iterator[float]:
    """Yield the validation accuracy after every epoch, which is scikit-learn's stopping criterion."""
    model = clone(estimator).set_params(early_stopping=False)
    classes = np.unique(train.y)
    if getattr(model, "class_weight", None) == "balanced":
        # partial_fit accepts only explicit class weights.
        class_weights = compute_class_weight("balanced", classes=classes, y=train.y)
        model.set_params(class_weight=dict(zip(classes, class_weights, strict=True)))
    for _ in range(estimator.max_iter):
        model.partial_fit(train.X, train.y, classes=classes, sample_weight=train.weights)
        yield model.score(validation.X, validation.y, sample_weight=validation.weights)


def _find_best_iteration(scores: Iterable[float], estimator: Any) -> int:
    """Return the one-based index of the best of `scores`, with the stopping parameters of `estimator`."""
    best_score = -np.inf
    best_iteration = 1
    for iteration, score in enumerate(scores, start=1):
        if score > best_score + (estimator.tol or 0):
            best_score = score
            best_iteration = iteration
        elif iteration - best_iteration >= estimator.n_iter_no_change:
            break
    return best_iteration
