"""The rows of one split, encoded by a codec that is fitted on its training rows only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from rayimb.evaluation.selection_score import SelectionScorer
from rayimb.methods.base import ResampleResult, ThresholdRows
from rayimb.methods.objective import Objective
from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.row_values import RowValues
from rayimb.splitters.base import IndexPair, SplitInput, Splitter
from rayimb.splitters.inner_splits import make_inner_splits

SYNTHETIC_ROW_INDEX = -1
SYNTHETIC_TIMESTAMP = -1
MAX_FEATURE_SELECTION_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class LabeledData:
    """The part of a dataset that workers need.

    Attributes
    ----------
    X : DataFrame
        The feature columns.
    y, groups : ndarray of shape (row_count,)
        Class indices and group indices. `groups` is None for independent rows.
    kinds : mapping
        The column kind of every column of `X`.
    classes : sequence
        The original label values, indexed by `y`.
    timestamps : ndarray of shape (row_count,) or None
        Time ranks, if the rows are split by time.
    row_values : RowValues
    constraints : sequence of str
    """

    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None
    kinds: Mapping[Any, Any]
    classes: Sequence[Any]
    timestamps: np.ndarray | None = None
    row_values: RowValues = field(default_factory=RowValues)
    constraints: Sequence[str] = ()

    def create_training_data(
        self, row_indices: np.ndarray, seed: int, top_features: int | None = None
    ) -> TrainingData:
        """Fit the encoding on `row_indices`, restricted to the `top_features` most important columns."""
        X = self.X.iloc[row_indices]
        y = self.y[row_indices]
        encode_rows = partial(
            TrainingData.from_frame,
            classes=self.classes,
            seed=seed,
            kinds=self.kinds,
            constraints=self.constraints,
        )
        data = encode_rows(X, y)
        if top_features is None or top_features >= X.shape[1]:
            return data
        return encode_rows(X[_select_top_features(data, top_features)], y)


def _select_top_features(data: TrainingData, feature_count: int) -> list[Any]:
    """Return the names of the `feature_count` columns of highest random forest importance, in table order."""
    max_samples = min(len(data.y), MAX_FEATURE_SELECTION_ROWS)
    forest = RandomForestClassifier(class_weight="balanced", max_samples=max_samples, random_state=data.seed)
    forest.fit(data.feature_transformer.transform(data.matrix), data.y)
    feature_names = data.codec.feature_names
    importances = np.bincount(
        data.feature_transformer.source_columns, forest.feature_importances_, minlength=len(feature_names)
    )
    top_indices = np.argsort(-importances, kind="stable")[:feature_count]
    return [feature_names[index] for index in np.sort(top_indices)]


@dataclass(frozen=True, eq=False)
class EncodedPartition:
    """Encoded rows, whose `row_indices` refer to the dataset.

    Synthetic rows have `SYNTHETIC_ROW_INDEX` and `SYNTHETIC_TIMESTAMP`. Only the result of
    `apply_resampling` has `soft_labels`, which belong to its last rows, and `threshold_rows`.
    """

    matrix: np.ndarray
    y: np.ndarray
    row_indices: np.ndarray
    groups: np.ndarray | None
    timestamps: np.ndarray | None = None
    row_values: RowValues = field(default_factory=RowValues)
    soft_labels: np.ndarray | None = None
    threshold_rows: ThresholdRows | None = None

    def append_rows(self, matrix: np.ndarray, y: np.ndarray) -> EncodedPartition:
        """Return a partition that also has the synthetic rows `matrix`, each in a new group."""
        groups = self.groups
        if groups is not None:
            groups = np.append(groups, groups.max(initial=-1) + 1 + np.arange(len(y)))
        timestamps = self.timestamps
        if timestamps is not None:
            timestamps = np.append(timestamps, np.full(len(y), SYNTHETIC_TIMESTAMP))
        row_indices = np.append(self.row_indices, np.full(len(y), SYNTHETIC_ROW_INDEX))
        return EncodedPartition(
            np.vstack([self.matrix, matrix]),
            np.append(self.y, y),
            row_indices,
            groups,
            timestamps,
            self.row_values.append_class_means(self.y, y),
        )

    def select_rows(self, indices: np.ndarray) -> EncodedPartition:
        """Return the rows at `indices`, which refer to this partition."""
        groups = None if self.groups is None else self.groups[indices]
        timestamps = None if self.timestamps is None else self.timestamps[indices]
        return EncodedPartition(
            self.matrix[indices],
            self.y[indices],
            self.row_indices[indices],
            groups,
            timestamps,
            self.row_values.select_rows(indices),
        )

    def get_time_order(self, splitter: Splitter) -> np.ndarray | None:
        """Return the timestamps, or else the row indices if `splitter` is forward-chaining."""
        if self.timestamps is None and splitter.is_forward_chaining:
            return self.row_indices
        return self.timestamps

    def make_inner_splits(self, splitter: Splitter, seed: int) -> list[IndexPair]:
        """Return the inner splits of these rows. A split by time omits synthetic rows, which have no time."""
        timestamps = self.get_time_order(splitter)
        if timestamps is None:
            return make_inner_splits(SplitInput(self.y, self.groups), splitter, seed)
        indices = np.flatnonzero(self.row_indices != SYNTHETIC_ROW_INDEX)
        groups = None if self.groups is None else self.groups[indices]
        data = SplitInput(self.y[indices], groups, timestamps=timestamps[indices])
        return [(indices[train], indices[test]) for train, test in make_inner_splits(data, splitter, seed)]

    def apply_resampling(self, resampled: ResampleResult) -> EncodedPartition:
        """Return the rows that `resampled` retains, followed by its synthetic rows."""
        retained = (
            self if resampled.retained_indices is None else self.select_rows(resampled.retained_indices)
        )
        rows = retained.append_rows(resampled.matrix, resampled.y)
        if resampled.soft_labels is not None and rows.row_values.weights is not None:
            # Soft labels already reflect the sample weights.
            rows.row_values.weights[len(retained.y) :] = rows.row_values.weights[: len(retained.y)].mean()
        return replace(rows, soft_labels=resampled.soft_labels, threshold_rows=resampled.threshold_rows)


@dataclass(frozen=True, eq=False)
class Fold:
    """One encoded split. `training_data` holds the same rows as `train`, in the form that methods take."""

    training_data: TrainingData
    train: EncodedPartition
    test: EncodedPartition
    # Set in the folds of a search.
    selection_scorer: SelectionScorer | None = None

    @classmethod
    def from_split(
        cls,
        data: LabeledData,
        train: np.ndarray,
        test: np.ndarray,
        seed: int,
        top_features: int | None = None,
        objective: Objective | None = None,
    ) -> Self:
        """Encode the rows of `data` at the indices `train` and `test`. Methods receive `objective`."""
        training_data = replace(data.create_training_data(train, seed, top_features), objective=objective)
        training_data.feature_transformer  # noqa: B018 - cached here, once for all evaluations of the fold

        def create_partition(matrix: np.ndarray, row_indices: np.ndarray) -> EncodedPartition:
            groups = None if data.groups is None else data.groups[row_indices]
            timestamps = None if data.timestamps is None else data.timestamps[row_indices]
            return EncodedPartition(
                matrix,
                data.y[row_indices],
                row_indices,
                groups,
                timestamps,
                data.row_values.select_rows(row_indices),
            )

        codec = training_data.codec
        test_matrix = codec.encode(data.X.iloc[test][list(codec.feature_names)])
        partition = create_partition(training_data.matrix, train)
        return cls(_replace_rows(training_data, partition), partition, create_partition(test_matrix, test))

    def append_rows(self, matrix: np.ndarray, y: np.ndarray) -> Self:
        """Return a fold in which methods treat the synthetic rows `matrix` as training rows."""
        return self.replace_training_rows(self.train.append_rows(matrix, y))

    def replace_training_rows(self, train: EncodedPartition) -> Self:
        """Return a fold with the same codec, the training rows `train` and an empty cache."""
        training_data = replace(_replace_rows(self.training_data, train), cache={})
        return replace(self, train=train, training_data=training_data)


def _replace_rows(data: TrainingData, rows: EncodedPartition) -> TrainingData:
    timestamps = rows.get_time_order(data.objective.splitter) if data.objective else rows.timestamps
    return replace(
        data,
        matrix=rows.matrix,
        y=rows.y,
        groups=rows.groups,
        timestamps=timestamps,
        row_values=rows.row_values,
    )
