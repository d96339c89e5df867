"""A method and a classifier as a scikit-learn pipeline, built from the steps that a run evaluates."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rayimb.classifiers.base import ClassifierSpec
from rayimb.classifiers.fitted import FittedClassifier
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.config.split_rule import SplitRule
from rayimb.estimators.input_validation import encode_target
from rayimb.evaluation.classifier_fitting import (
    fit_classifier,
    predict_out_of_fold,
)
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.resampling import changes_rows, scale_target_counts, validate_resample_result
from rayimb.leakage import SplitKeys, compute_split_keys
from rayimb.methods.base import Method
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import adapt_class_counts, find_class_index
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.calibration import Calibrator
from rayimb.preprocessing.row_values import RowValues
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.schema.column_kinds import FEATURE_KINDS, ColumnKind
from rayimb.schema.column_names import normalize_column_names
from rayimb.schema.frame_conversion import conform_to_schema, parse_columns
from rayimb.schema.synthetic_marker import parse_marker
from rayimb.splitters.base import SplitInput, Splitter
from rayimb.splitters.inner_splits import make_inner_splits


def create_pipeline(
    *,
    kinds: Mapping[str, Any],
    parse_options: ReadOptions,
    method: Method,
    params: ParamValues,
    classifier: ClassifierSpec,
    metric: Metric,
    splitter: Splitter,
    positive_label: str,
    top_features: int | None,
    seed: int,
    split_rule: SplitRule | None = None,
    constraints: tuple[str, ...] = (),
) -> Pipeline:
    """Create an unfitted pipeline with the steps "columns" and "model".

    Parameters
    ----------
    kinds : mapping
        The column kind of every column of the run's table.
    parse_options : ReadOptions
        The options with which the run parsed its values.
    method : Method
    params : ParamValues
        The parameters of `method`.
    classifier : ClassifierSpec
    metric : Metric
        The objective of threshold tuning.
    splitter : Splitter
        The run's splitter, whose inner splitter is used for threshold tuning and calibration.
    positive_label : str
    top_features : int or None
    seed : int
    split_rule : SplitRule, optional
        The rule that the inner splits of `fit` follow. The default groups by the column of kind "group".
        If the input of `fit` lacks a group column, that column is ignored; if it lacks the time column, the
        row order replaces it. `predict` needs none of these columns.
    constraints : tuple of str
    """
    if split_rule is None:
        split_rule = SplitRule(group_columns=tuple(name for name, kind in kinds.items() if kind == "group"))
    markers = tuple(name for name, kind in kinds.items() if kind == "marker")
    weight_column = next((name for name, kind in kinds.items() if kind == "weight"), None)
    model = RebalancedClassifier(
        method=method,
        params=dict(params),
        classifier=classifier,
        kinds={name: kind for name, kind in kinds.items() if kind in FEATURE_KINDS},
        split_rule=split_rule,
        parse_options=parse_options,
        top_features=top_features,
        metric=metric,
        splitter=splitter,
        positive=positive_label,
        random_state=seed,
        marker_columns=markers,
        weight_column=weight_column,
        constraints=constraints,
    )
    other_columns = (
        *_list_rule_columns(split_rule),
        *markers,
        *metric.column_names,
        *filter(None, [weight_column]),
    )
    transformer = SchemaTransformer(dict(kinds), parse_options, other_columns)
    return Pipeline([("columns", transformer), ("model", model)])


class SchemaTransformer(TransformerMixin, BaseEstimator):
    """Convert raw rows to the feature columns and dtypes of a run's table.

    Parameters
    ----------
    kinds : mapping
        The column kind of every column of the table.
    parse_options : ReadOptions
    split_columns : tuple of str
        The columns of the split rule, the weights and the metric, and any marker. They pass through
        unchanged if the input has them.
    """

    def __init__(
        self, kinds: Mapping[str, Any], parse_options: ReadOptions, split_columns: tuple[str, ...] = ()
    ) -> None:
        self.kinds = kinds
        self.parse_options = parse_options
        self.split_columns = split_columns

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the categories of `X`, to which `transform` matches the values of later rows."""
        frame = self._convert_frame(X, reference=None)
        categorical_names = [name for name in frame if self.kinds.get(name) == "categorical"]
        self.categories_ = pd.DataFrame({name: pd.Series(frame[name].unique()) for name in categorical_names})
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """Return the typed feature columns of `X`, and its `split_columns`."""
        check_is_fitted(self)
        return self._convert_frame(X, reference=self.categories_)

    def _convert_frame(self, X: Any, reference: pd.DataFrame | None) -> pd.DataFrame:
        if isinstance(X, np.ndarray) and X.ndim == 2:
            names = [name for name, kind in self.kinds.items() if kind != "target"]
            X = pd.DataFrame(X, columns=names if len(names) == X.shape[1] else None)
        frame = conform_to_schema(X, self.kinds, reference=reference, options=self.parse_options)
        input_names, _ = normalize_column_names(X.columns)
        for name in self.split_columns:
            if name in input_names and name not in frame:
                frame[name] = X.iloc[:, input_names.index(name)].array
        return frame


@dataclass
class _FittedSteps:
    """The encoding and the classifier that were fitted on one training set."""

    codec: TableCodec
    classifier: FittedClassifier

    def predict(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return uncalibrated probabilities and predicted class indices."""
        matrix = self.codec.encode(X[list(self.codec.feature_names)])
        return self.classifier.predict(matrix)


class RebalancedClassifier(ClassifierMixin, BaseEstimator):
    """Encode, resample and classify in the same way as an evaluation of a run.

    `predict` returns the decisions that the run scored. `predict_proba` is calibrated on out-of-fold
    predictions for real rows, so the most probable class can differ from the predicted class.

    The parameters are described in `create_pipeline`.
    """

    def __init__(
        self,
        *,
        method: Method,
        params: ParamValues,
        classifier: ClassifierSpec,
        kinds: Mapping[str, Any],
        split_rule: SplitRule,
        parse_options: ReadOptions,
        top_features: int | None,
        metric: Metric,
        splitter: Splitter,
        positive: Any,
        random_state: int,
        marker_columns: tuple[str, ...] = (),
        weight_column: str | None = None,
        constraints: tuple[str, ...] = (),
    ) -> None:
        self.method = method
        self.params = params
        self.classifier = classifier
        self.kinds = kinds
        self.split_rule = split_rule
        self.parse_options = parse_options
        self.top_features = top_features
        self.metric = metric
        self.splitter = splitter
        self.positive = positive
        self.random_state = random_state
        self.marker_columns = marker_columns
        self.weight_column = weight_column
        self.constraints = constraints

    def fit(
        self,
        X: pd.DataFrame,
        y: Any,
        validation_predictions: Predictions | None = None,
        sampling_weights: np.ndarray | None = None,
    ) -> Self:
        """Fit on the typed rows `X` and their labels `y`, without the rows that are marked as synthetic.

        `validation_predictions` replace the out-of-fold predictions, which take several more fits.
        `sampling_weights` are those of `X` if it is the sample of a large table, which has only real rows.
        """
        self.classes_, class_indices = encode_target(y, len(X))
        for name in X.columns.intersection(self.marker_columns):
            if (is_synthetic := parse_marker(X[name])) is not None:
                X = X[~is_synthetic]
                class_indices = class_indices[~is_synthetic]
        classes = self.classes_.tolist()
        keys = self._compute_split_keys(X)
        data = LabeledData(
            X[list(self.kinds)],
            class_indices,
            keys.groups,
            self.kinds,
            classes,
            keys.timestamps,
            self._read_row_values(X, class_indices).apply_sampling_weights(sampling_weights),
            self.constraints,
        )
        objective = Objective(
            metric=self.metric,
            positive_class=find_class_index(classes, self.positive),
            n_classes=len(classes),
            splitter=self._resolve_splitter(data),
            classes=classes,
        )
        self.fitted_steps_ = self._fit_steps(data, np.arange(len(X)), objective)
        self.validation_predictions_ = validation_predictions or self._predict_out_of_fold(data, objective)
        self.calibration_ = Calibrator.fit(self.validation_predictions_)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return the predicted label of every row of `X`."""
        check_is_fitted(self)
        _, predicted = self.fitted_steps_.predict(X)
        return self.classes_[predicted]

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Return probabilities `(row_count, n_classes)` that refer to the real class frequencies."""
        check_is_fitted(self)
        probabilities, _ = self.fitted_steps_.predict(X)
        return self.calibration_.transform(probabilities)

    def _read_row_values(self, X: pd.DataFrame, y: np.ndarray) -> RowValues:
        names = [name for name in (self.weight_column, *self.metric.column_names) if name in X]
        columns = {name: X[name].reset_index(drop=True) for name in names if name is not None}
        parsed = parse_columns(columns, {}, self.parse_options, separator=None)
        frame = pd.DataFrame({name: column.values for name, column in parsed.items()})
        return RowValues.from_frame(frame, y, self.weight_column, self.metric.column_names)

    def _compute_split_keys(self, X: pd.DataFrame) -> SplitKeys:
        rule = self.split_rule
        rule = replace(rule, group_columns=tuple(name for name in rule.group_columns if name in X))
        if rule.prefix_column not in X:
            rule = replace(rule, prefix_column=None, prefix_pattern=None)
        frame = X.reset_index(drop=True)
        raw_columns = {
            name: frame[name] for name in _list_rule_columns(rule) if name in X and name not in self.kinds
        }
        requested_kinds: dict[str, ColumnKind] = {
            name: "group" for name in raw_columns if name != rule.time_column
        }
        for name, column in parse_columns(
            raw_columns, requested_kinds, self.parse_options, separator=None
        ).items():
            frame[name] = column.values
        if rule.time_column is not None and rule.time_column not in X:
            frame[rule.time_column] = np.arange(len(frame))
        return compute_split_keys(frame, list(self.kinds), rule)

    def _adapt_params(self, data: LabeledData, training_y: np.ndarray) -> ParamValues:
        """Return `params` with class counts that suit `data`, scaled to its subset `training_y`."""
        if SAMPLING_STRATEGY not in self.params:
            return self.params
        sampling_strategy = adapt_class_counts(
            self.params[SAMPLING_STRATEGY], data.y, data.classes, adds_rows=self.method.traits.adds_rows
        )
        params = {**self.params, SAMPLING_STRATEGY: sampling_strategy}
        return scale_target_counts(params, data.classes, data.y, training_y)

    def _resolve_splitter(self, data: LabeledData) -> Splitter:
        # A user's splitter may be unable to split these rows. Its inner folds are then stratified.
        with suppress(Exception):
            return self.splitter.detect_forward_chaining(
                SplitInput(data.y, data.groups, data.X, data.timestamps), self.random_state
            )
        return self.splitter

    def _fit_steps(self, data: LabeledData, row_indices: np.ndarray, objective: Objective) -> _FittedSteps:
        fold = Fold.from_split(
            data, row_indices, row_indices[:0], self.random_state, self.top_features, objective
        )
        training_data = fold.training_data
        params = self._adapt_params(data, training_data.y)
        resampled = self.method.resample(training_data, self.method.parse_params(params))
        resampled = validate_resample_result(resampled, training_data)
        classifier = fit_classifier(
            fold,
            fold.train.apply_resampling(resampled),
            self.method,
            self.classifier,
            objective,
            resampling_params=params if changes_rows(resampled) else None,
        )
        return _FittedSteps(training_data.codec, classifier)

    def _predict_out_of_fold(self, data: LabeledData, objective: Objective) -> Predictions:
        def predict_fold(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            probabilities, _ = self._fit_steps(data, train, objective).predict(data.X.iloc[test])
            return probabilities

        split_input = SplitInput(data.y, data.groups, timestamps=data.timestamps)
        pairs = make_inner_splits(split_input, objective.splitter, self.random_state)
        probabilities, row_indices = predict_out_of_fold(predict_fold, pairs)
        values = data.row_values.select_rows(row_indices)
        return Predictions(
            data.y[row_indices],
            probabilities,
            probabilities.argmax(axis=1),
            objective.positive_class,
            data.classes,
            weights=values.weights,
            columns=values.columns,
        )


def _list_rule_columns(rule: SplitRule) -> tuple[str, ...]:
    names = (*rule.group_columns, rule.prefix_column, rule.time_column)
    return tuple(dict.fromkeys(name for name in names if name is not None))
