"""Classifier training on a resampled fold, with class weights, Platt scaling and threshold tuning."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.classifiers.boosters import Booster
from rayimb.classifiers.estimator_fitting import (
    WeightedRows,
    compute_decision_scores,
    compute_resampling_weights,
    create_weighted_rows,
    fit_estimator,
    fit_platt_scaling,
    fit_with_row_weights,
    predict_proba_all_classes,
)
from rayimb.classifiers.fitted import FittedClassifier
from rayimb.config.search_space import ParamValues
from rayimb.evaluation.early_stopping import fix_iteration_count, uses_validation_split
from rayimb.evaluation.fold_data import SYNTHETIC_ROW_INDEX, EncodedPartition, Fold
from rayimb.evaluation.resampling import resample_inner_fold
from rayimb.methods.base import Method, ThresholdRows
from rayimb.methods.objective import Objective
from rayimb.methods.self_tuning import SelfTuningClassifier
from rayimb.methods.training_data import TrainingData
from rayimb.metrics.base import Predictions
from rayimb.metrics.expected_decisions import (
    draw_labeled_rows,
    improves_decisions,
    tune_smoothed_class_weights,
)
from rayimb.metrics.tally import divide_safely
from rayimb.metrics.threshold_tuning import tune_class_weights
from rayimb.preprocessing.native_features import NativeFeatures
from rayimb.splitters.base import IndexPair, SplitInput
from rayimb.splitters.inner_splits import concatenate_test_sets

PLATT_MAX_ITER = 500


def create_predictions(
    partition: EncodedPartition, probabilities: np.ndarray, predicted: np.ndarray, objective: Objective
) -> Predictions:
    """Combine `probabilities` and `predicted` with the labels and the split keys of `partition`."""
    return Predictions(
        y=partition.y,
        probabilities=probabilities,
        predicted=predicted,
        positive_class=objective.positive_class,
        classes=objective.classes,
        row_indices=partition.row_indices,
        groups=partition.groups,
        timestamps=partition.get_time_order(objective.splitter),
        weights=partition.row_values.weights,
        columns=partition.row_values.columns,
    )


def create_classifier_context(fold: Fold, train: EncodedPartition) -> ClassifierContext:
    """Describe `train`, the resampled training rows of `fold`."""
    class_counts = np.bincount(fold.train.y)
    class_totals = np.bincount(fold.train.y, fold.train.row_values.weights)
    return ClassifierContext(
        row_count=len(train.y),
        balanced_row_count=max(int(class_counts.max() * np.count_nonzero(class_counts)), len(train.y)),
        column_count=len(fold.training_data.codec.feature_names),
        seed=fold.training_data.seed,
        categorical_columns=tuple(np.flatnonzero(fold.training_data.codec.category_counts).tolist()),
        minority_fraction=float(class_totals[class_counts > 0].min() / class_totals.sum()),
    )


def fit_classifier(
    fold: Fold,
    train: EncodedPartition,
    method: Method,
    classifier: ClassifierSpec,
    objective: Objective,
    resampling_params: ParamValues | None = None,
) -> FittedClassifier:
    """Fit `classifier` on `train`, with the class weights and the threshold tuning of `method`.

    Parameters
    ----------
    fold : Fold
    train : EncodedPartition
        The training rows of `fold` after resampling.
    method : Method
    classifier : ClassifierSpec
    objective : Objective
    resampling_params : ParamValues or None
        The parameters with which `method` produced `train`. Inner splits then divide the rows of
        `fold.train`, so that they score real rows from which no training row derives. Threshold tuning
        resamples each inner training set; calibration and early stopping weight its classes as in `train`.
        With None, inner splits divide `train` itself.
    """
    fitted = _ClassifierFitter(fold, train, method, classifier, objective, resampling_params).fit()
    if train.threshold_rows is not None:
        _adjust_threshold(fitted, train.threshold_rows, fold.training_data, objective)
    return fitted


def _adjust_threshold(
    fitted: FittedClassifier, rows: ThresholdRows, data: TrainingData, objective: Objective
) -> None:
    """Move the threshold of `fitted` if that clearly improves the score that is expected on `rows`."""
    probabilities, predicted = fitted.predict(rows.matrix)
    predictions = Predictions(
        predicted, probabilities, predicted, objective.positive_class, objective.classes
    )
    rng = np.random.default_rng(data.seed)
    class_means = data.row_values.compute_class_means(data.y).columns
    names = data.codec.feature_names
    if feature_names := [name for name in class_means if name in names]:
        frame = data.codec.decode(rows.matrix)
        predictions = replace(
            predictions, columns={name: frame[name].to_numpy(float) for name in feature_names}
        )
    draws = draw_labeled_rows(predictions, rows.label_weights, rng)
    # A generated row has no value in a column of the metric that is not a feature.
    draws = replace(
        draws, columns={name: means[draws.y] for name, means in class_means.items()} | dict(draws.columns)
    )
    class_weights = tune_smoothed_class_weights(draws, objective.metric, rng)
    if improves_decisions(draws, class_weights, objective.metric):
        fitted.decision_weights = class_weights


class _ClassifierFitter:
    """The state of one call of `fit_classifier`. Inner splits divide the rows `source`."""

    def __init__(
        self,
        fold: Fold,
        train: EncodedPartition,
        method: Method,
        classifier: ClassifierSpec,
        objective: Objective,
        resampling_params: ParamValues | None,
    ) -> None:
        self.fold = fold
        self.train = train
        self.source = train if resampling_params is None else fold.train
        self.method = method
        self.objective = objective
        self.resampling_params = resampling_params
        data = fold.training_data
        self.seed = data.seed
        self.estimator = classifier.create_estimator(create_classifier_context(fold, train))
        is_native = classifier.uses_native_features
        self.features = NativeFeatures(data.codec.category_counts) if is_native else data.feature_transformer
        self.X = self.features.transform(train.matrix)

    @cached_property
    def source_X(self) -> np.ndarray:
        return self.X if self.source is self.train else self.features.transform(self.source.matrix)

    @cached_property
    def inner_splits(self) -> list[IndexPair]:
        return self.source.make_inner_splits(self.objective.splitter, self.seed)

    @cached_property
    def source_weights(self) -> np.ndarray:
        """Sample weights that give every class of `source` the total weight that it has in `train`."""
        train = self.train
        _, y, weights = create_weighted_rows(
            train.y,
            train.y,
            class_weights=self.method.class_weights,
            soft_labels=None,
            row_weights=train.row_values.normalize_weights(),
        )
        totals = np.bincount(y, weights, self.objective.n_classes)
        return compute_resampling_weights(self.source.y, self.source.row_values.weights, totals)

    def fit(self) -> FittedClassifier:
        if isinstance(self.estimator, SelfTuningClassifier):
            return self._fit_self_tuning_classifier(self.estimator)
        self._select_iteration_count()
        objective = self.objective
        fitted = FittedClassifier(self.features, self._fit_clone(self.X, self.train), objective.n_classes)
        has_probabilities = hasattr(fitted.estimator, "predict_proba")
        if has_probabilities and not self.method.tunes_threshold:
            return fitted

        def predict_inner_fold(train_indices: np.ndarray, test_indices: np.ndarray) -> np.ndarray:
            inner_estimator = self._fit_inner_estimator(train_indices)
            if has_probabilities:
                return predict_proba_all_classes(
                    inner_estimator, self.source_X[test_indices], objective.n_classes
                )
            return compute_decision_scores(inner_estimator, self.source_X[test_indices])

        scores, scored_indices = predict_out_of_fold(predict_inner_fold, self.inner_splits)
        scored_rows = self.source.select_rows(scored_indices)
        probabilities = scores
        if not has_probabilities:
            fitted.platt_scaling = fit_platt_scaling(
                scores,
                scored_rows.y,
                max_iter=PLATT_MAX_ITER,
                class_weights=self.method.class_weights,
                row_weights=scored_rows.row_values.normalize_weights(),
            )
            probabilities = predict_proba_all_classes(fitted.platt_scaling, scores, objective.n_classes)
        if self.method.tunes_threshold:
            predictions = create_predictions(
                scored_rows, probabilities, probabilities.argmax(axis=1), objective
            )
            fitted.decision_weights = tune_class_weights(predictions, objective.metric)
        return fitted

    def _fit_clone(self, X: np.ndarray, rows: EncodedPartition) -> Any:
        return fit_estimator(self.estimator, X, rows.y, **self._get_weighting(rows))

    def _get_weighting(self, rows: EncodedPartition) -> dict[str, Any]:
        return {
            "class_weights": self.method.class_weights,
            "soft_labels": rows.soft_labels,
            "row_weights": rows.row_values.normalize_weights(),
        }

    def _fit_inner_estimator(self, indices: np.ndarray) -> Any:
        if self.resampling_params is None:
            return self._fit_clone(self.source_X[indices], self.source.select_rows(indices))
        if self.method.tunes_threshold:
            rows = resample_inner_fold(self.fold, indices, self.method, self.resampling_params)
            return self._fit_clone(self.features.transform(rows.matrix), rows)
        # Weights replace the resampling, which would train a generative model once for each inner fold.
        return fit_with_row_weights(self.estimator, *self._select_source_rows(indices), self.seed)

    def _select_source_rows(self, indices: np.ndarray) -> WeightedRows:
        return WeightedRows(self.source_X[indices], self.source.y[indices], self.source_weights[indices])

    def _select_iteration_count(self) -> None:
        """Replace the early stopping of the estimator by one that validates on real, independent rows."""
        source, train = self.source, self.train
        if isinstance(self.estimator, Booster):
            if self.estimator.n_estimators is None:
                self.estimator.select_iteration_count(*self._split_for_early_stopping())
            return
        has_dependent_rows = (
            source.groups is not None
            or source.get_time_order(self.objective.splitter) is not None
            or (source is not train and (train.row_indices == SYNTHETIC_ROW_INDEX).any())
        )
        if has_dependent_rows and uses_validation_split(self.estimator):
            self.estimator = fix_iteration_count(
                self.estimator, self.source_X, source.y, self.source_weights, self.inner_splits[-1]
            )

    def _split_for_early_stopping(self) -> tuple[WeightedRows, WeightedRows]:
        train_indices, test_indices = self.inner_splits[-1]
        validation = self._select_source_rows(test_indices)
        if self.train.soft_labels is None:
            return self._select_source_rows(train_indices), validation
        # Soft labels have little noise and support more iterations than the real rows alone would select.
        is_retained = ~np.isin(self.train.row_indices, self.source.row_indices[test_indices])
        is_retained[-len(self.train.soft_labels) :] = True
        rows = replace(
            self.train.select_rows(np.flatnonzero(is_retained)), soft_labels=self.train.soft_labels
        )
        return create_weighted_rows(self.X[is_retained], rows.y, **self._get_weighting(rows)), validation

    def _fit_self_tuning_classifier(self, estimator: SelfTuningClassifier) -> FittedClassifier:
        source, objective = self.source, self.objective
        rows = SplitInput(source.y, source.groups, timestamps=source.get_time_order(objective.splitter))
        estimator.tune_model(self.source_X, rows, source.row_values, objective)
        fitted = FittedClassifier(self.features, estimator, objective.n_classes)
        if source is self.train and not self.method.class_weights:
            return replace(fitted, decision_weights=estimator.decision_weights_)
        # After a refit, the most probable class follows the class weights of the new rows.
        X, y, weights = create_weighted_rows(self.X, self.train.y, **self._get_weighting(self.train))
        estimator.refit_model(X, y, weights)
        if self.method.tunes_threshold:
            real_totals = np.bincount(source.y, source.row_values.weights, objective.n_classes)
            prior_corrections = divide_safely(real_totals, np.bincount(y, weights, objective.n_classes), 1.0)
            fitted.decision_weights = estimator.decision_weights_ * prior_corrections
        return fitted


def predict_out_of_fold(
    predict_fold: Callable[[np.ndarray, np.ndarray], np.ndarray], pairs: Sequence[IndexPair]
) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `predict_fold(train, test)` over `pairs`.

    Returns
    -------
    scores : ndarray of shape (scored_row_count, score_count)
    row_indices : ndarray of shape (scored_row_count,)
        The test index for each row of `scores`.
    """
    scores = np.concatenate([predict_fold(train, test) for train, test in pairs])
    return scores, concatenate_test_sets(pairs)
