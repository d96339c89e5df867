"""Fitting and prediction helpers for scikit-learn classifiers, including Platt scaling."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from rayimb.errors import InputError

# A soft label becomes at most this many weighted rows.
_MAX_CLASSES_PER_SOFT_LABEL = 3
_MIN_SOFT_LABEL_WEIGHT = 0.002
_MAX_UNQUANTIZED_ROWS = 3_000


class WeightedRows(NamedTuple):
    """Features, class indices and sample weights."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def fit_estimator(
    estimator: Any,
    X: np.ndarray,
    y: np.ndarray,
    *,
    class_weights: bool,
    soft_labels: np.ndarray | None = None,
    row_weights: np.ndarray | None = None,
) -> Any:
    """Fit a clone of `estimator`. The parameters are those of `create_weighted_rows`.

    An estimator without sample weights ignores `soft_labels`, and gets rows repeated by `row_weights`.
    """
    parameter = _find_sample_weight_parameter(estimator)
    if parameter is None and class_weights:
        final_estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        raise InputError(
            f"{type(final_estimator).__name__}.fit has no sample_weight parameter, which class weights "
            "require. Use another classifier or another method."
        )
    if parameter is None and row_weights is not None:
        return fit_with_row_weights(estimator, X, y, row_weights, seed=0)
    if parameter is None or (soft_labels is None and row_weights is None and not class_weights):
        return _fit_clone(estimator, X, y, {})
    X, y, weights = create_weighted_rows(
        X, y, class_weights=class_weights, soft_labels=soft_labels, row_weights=row_weights
    )
    if type(estimator) is HistGradientBoostingClassifier and len(X) > _MAX_UNQUANTIZED_ROWS:
        X = quantize_columns(X, estimator.max_bins)
    return _fit_clone(estimator, X, y, {parameter: weights})


def quantize_columns(X: np.ndarray, bin_count: int) -> np.ndarray:
    """Round each column with more than `bin_count` distinct values to the nearest of that many quantiles.

    With sample weights, scikit-learn's boosting sorts such a column once for each bin, which is slow.
    """
    quantized = X.copy(order="F")
    for column in quantized.T:
        is_present = ~np.isnan(column)
        values = np.sort(column[is_present])
        if np.count_nonzero(np.diff(values)) >= bin_count:
            quantiles = np.unique(values[np.linspace(0, len(values) - 1, bin_count).astype(int)])
            bin_edges = quantiles[1:] / 2 + quantiles[:-1] / 2
            column[is_present] = quantiles[np.searchsorted(bin_edges, column[is_present])]
    return quantized


def create_weighted_rows(
    X: np.ndarray,
    y: np.ndarray,
    *,
    class_weights: bool,
    soft_labels: np.ndarray | None,
    row_weights: np.ndarray | None = None,
) -> WeightedRows:
    """Return features, class indices and sample weights, which start from `row_weights`.

    `soft_labels` replace the labels of the last rows, each of which occurs once for each of its most probable
    classes. With `class_weights`, every class has the same total weight.

    Examples
    --------
    >>> X, y = np.array([[5], [7]]), np.array([0, 1])
    >>> create_weighted_rows(X, y, class_weights=False, soft_labels=np.array([[0.25, 0.75]]))[1:]
    (array([0, 1, 0]), array([1.  , 0.75, 0.25]))
    """
    weights = np.ones(len(y)) if row_weights is None else row_weights.copy()
    if soft_labels is not None:
        real_count = len(y) - len(soft_labels)
        top_classes = np.argsort(-soft_labels, axis=1, kind="stable")[:, :_MAX_CLASSES_PER_SOFT_LABEL]
        top_weights = np.take_along_axis(soft_labels, top_classes, axis=1)
        rows, ranks = np.nonzero(top_weights >= _MIN_SOFT_LABEL_WEIGHT)
        X = X[np.r_[:real_count, real_count + rows]]
        y = np.r_[y[:real_count], top_classes[rows, ranks]]
        weights = np.r_[weights[:real_count], weights[real_count + rows] * top_weights[rows, ranks]]
    if class_weights:
        totals = np.bincount(y, weights)
        weights *= weights.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1)[y])
    return WeightedRows(X, y, weights)


def fit_with_row_weights(estimator: Any, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
    """Fit a clone of `estimator` with the sample `weights`, or on rows repeated in proportion to them."""
    parameter = _find_sample_weight_parameter(estimator)
    if parameter is None:
        repeat_counts = np.floor(weights + np.random.default_rng(seed).random(len(y))).astype(np.intp)
        # Rounding down must not remove a class.
        _, first_rows = np.unique(y, return_index=True)
        repeat_counts[first_rows] = np.maximum(repeat_counts[first_rows], weights[first_rows] > 0)
        return _fit_clone(estimator, X.repeat(repeat_counts, axis=0), y.repeat(repeat_counts), {})
    has_weight = weights > 0
    return _fit_clone(estimator, X[has_weight], y[has_weight], {parameter: weights[has_weight]})


def compute_resampling_weights(
    y: np.ndarray, row_weights: np.ndarray | None, resampled_totals: np.ndarray
) -> np.ndarray:
    """Scale `row_weights`, or ones, so that the classes of `y` have the weights `resampled_totals`."""
    weights = np.ones(len(y)) if row_weights is None else row_weights
    totals = np.bincount(y, weights)
    return weights * resampled_totals[y] / np.where(totals > 0, totals, 1)[y]


def _fit_clone(estimator: Any, X: np.ndarray, y: np.ndarray, fit_params: Mapping[str, Any]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(estimator).fit(X, y, **fit_params)


def _find_sample_weight_parameter(estimator: Any) -> str | None:
    """Return the name of the `fit` parameter that passes sample weights to the final step, or None."""
    if isinstance(estimator, Pipeline):
        step_name, final_step = estimator.steps[-1]
        parameter = _find_sample_weight_parameter(final_step)
        return parameter and f"{step_name}__{parameter}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def fit_platt_scaling(
    scores: np.ndarray,
    y: np.ndarray,
    *,
    max_iter: int,
    class_weights: bool = False,
    row_weights: np.ndarray | None = None,
) -> LogisticRegression:
    """Fit the logistic map from out-of-fold `scores` `(row_count, score_count)` to class probabilities."""
    return fit_estimator(
        LogisticRegression(C=100, max_iter=max_iter),
        scores,
        y,
        class_weights=class_weights,
        row_weights=row_weights,
    )


def predict_proba_all_classes(estimator: Any, X: np.ndarray, n_classes: int) -> np.ndarray:
    """Return probabilities `(row_count, n_classes)`, with zeros for classes that `estimator` has not seen."""
    probabilities = np.zeros((len(X), n_classes))
    probabilities[:, estimator.classes_] = estimator.predict_proba(X)
    return probabilities


def compute_decision_scores(estimator: Any, X: np.ndarray) -> np.ndarray:
    """Return the decision function of `estimator` as a matrix, or one-hot predictions if it has none."""
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(X).reshape(len(X), -1)
    return (estimator.predict(X)[:, None] == estimator.classes_).astype(float)
