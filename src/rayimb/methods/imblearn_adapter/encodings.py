"""The representations in which training rows are passed to a sampler and read back from its output."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTEN
from scipy import sparse

from rayimb.errors import InputError, TrainingError, format_option
from rayimb.methods.imblearn_adapter.introspection import (
    accepts_raw_table,
    find_params,
    get_sampler_params,
    set_sampler_params,
)
from rayimb.methods.training_data import TrainingData


class InputEncoding(ABC):
    """The input of one `fit_resample` call.

    Attributes
    ----------
    features : ndarray of shape (row_count, feature_count)
        The input as floats, against which the rows of the output are matched.
    notes : list of str
        Warnings for the user.
    """

    features: np.ndarray

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self.notes: list[str] = []

    def create_input(self) -> Any:
        """Return a new `X`, which the sampler is free to modify."""
        return self.features.copy()

    def parse_output(self, X: Any) -> np.ndarray:
        """Convert the sampler's output `X` to the layout of `features`, or raise a `TrainingError`."""
        try:
            features = np.asarray(X.toarray() if sparse.issparse(X) else X)
            if features.dtype != np.float32:
                features = features.astype(float, copy=False)
        except TypeError, ValueError:
            raise TrainingError("X contains values that are not numbers.") from None
        self._check_shape(features.shape, self.features.shape[1])
        if invalid_count := np.count_nonzero(~np.isfinite(features)):
            raise TrainingError(f"X contains {invalid_count:,} NaN or infinite values; the input had none.")
        return features

    @abstractmethod
    def decode(self, features: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Convert the synthetic rows `features`, with class indices `y`, to unrounded matrix rows."""

    @staticmethod
    def _check_shape(shape: tuple[int, ...], column_count: int) -> None:
        if len(shape) != 2 or shape[1] != column_count:
            raise TrainingError(f"X has shape {shape}, but the input had {column_count:,} columns.")


class FeatureEncoding(InputEncoding):
    """The features that classifiers receive: standardized numbers, one-hot columns and missing flags."""

    def __init__(self, data: TrainingData, matrix: np.ndarray) -> None:
        super().__init__(data)
        self.features = data.feature_transformer.transform(matrix)

    def decode(self, features: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        transformer = self.data.feature_transformer
        matrix = transformer.inverse_transform(features)
        # Infrequent categories have no one-hot column. Rows closer to all zeros than to any one-hot vector
        # take an infrequent category from a random real row, instead of the argmax.
        for column_index, feature_index_by_code in transformer.one_hot_columns.items():
            real_codes = self.data.matrix[:, column_index]
            is_infrequent = np.isin(real_codes, np.flatnonzero(feature_index_by_code < 0))
            if not is_infrequent.any():
                continue
            one_hot = features[:, feature_index_by_code[feature_index_by_code >= 0]]
            is_unencoded = 1 - one_hot.sum(axis=1) > one_hot.max(axis=1)
            is_unencoded &= ~np.isnan(matrix[:, column_index])
            for class_index in np.unique(y[is_unencoded]):
                is_source = is_infrequent & (self.data.y == class_index)
                if is_source.any():
                    row_indices = np.flatnonzero(is_unencoded & (y == class_index))
                    matrix[row_indices, column_index] = rng.choice(real_codes[is_source], len(row_indices))
        return matrix


class OrdinalEncoding(InputEncoding):
    """One feature per column, for SMOTENC and SMOTEN.

    Categorical columns are ordinal codes, among which a missing value is a category. Numeric columns are
    standardized and imputed, and their missing flags are appended as categorical features.
    """

    def __init__(self, data: TrainingData, matrix: np.ndarray, is_categorical: np.ndarray) -> None:
        super().__init__(data)
        transformer = data.feature_transformer
        self._mean = np.zeros(matrix.shape[1])
        self._scale = np.ones(matrix.shape[1])
        self._mean[transformer.numeric_columns] = transformer.mean
        self._scale[transformer.numeric_columns] = transformer.scale
        columns = np.nan_to_num((matrix - self._mean) / self._scale)
        self._values_by_column = {}
        for column_index in np.flatnonzero(is_categorical):
            values, codes = np.unique(matrix[:, column_index], return_inverse=True)
            self._values_by_column[column_index] = values
            columns[:, column_index] = codes
        self._flagged_columns = np.flatnonzero(np.isnan(matrix).any(axis=0) & ~is_categorical)
        self.features = np.hstack([columns, np.isnan(matrix[:, self._flagged_columns])])
        flag_indices = range(matrix.shape[1], self.features.shape[1])
        self.categorical_indices = [*np.flatnonzero(is_categorical).tolist(), *flag_indices]

    def decode(self, features: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        column_count = len(self._mean)
        matrix = features[:, :column_count] * self._scale + self._mean
        for column_index, values in self._values_by_column.items():
            codes = np.rint(features[:, column_index]).clip(0, len(values) - 1).astype(np.intp)
            matrix[:, column_index] = values[codes]
        row_indices, flag_indices = np.nonzero(features[:, column_count:] >= 0.5)
        matrix[row_indices, self._flagged_columns[flag_indices]] = np.nan
        return matrix


class FrameEncoding(InputEncoding):
    """The feature columns as a DataFrame with their original dtypes and missing values."""

    def __init__(self, data: TrainingData, matrix: np.ndarray) -> None:
        super().__init__(data)
        self._frame = data.codec.decode(matrix)[data.codec.feature_names]
        self.features = data.codec.encode(self._frame)

    def create_input(self) -> pd.DataFrame:
        return self._frame.copy()

    def parse_output(self, X: Any) -> np.ndarray:
        self._check_shape(np.shape(X), self.features.shape[1])
        frame = pd.DataFrame(X).set_axis(self._frame.columns, axis=1)
        matrix = self.data.codec.encode(frame)
        is_unknown_category = (matrix == -1) & (self.data.codec.category_counts > 0)
        is_unexpected_nan = np.isnan(matrix) & ~np.isnan(self.features).any(axis=0)
        is_invalid_column = (is_unknown_category | is_unexpected_nan | np.isinf(matrix)).any(axis=0)
        if is_invalid_column.any():
            raise TrainingError(
                f"Column {frame.columns[is_invalid_column.argmax()]!r} of X contains an unknown category, an "
                "infinite value, or a missing value although the input had none."
            )
        return matrix

    def decode(self, features: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return features


def prepare_encoding(step: Any, data: TrainingData, matrix: np.ndarray) -> InputEncoding:
    """Encode `matrix` for the sampler `step`, and point its `categorical_features` at the encoded columns."""
    if any(isinstance(estimator, SMOTEN) for estimator in (step, *get_sampler_params(step).values())):
        return OrdinalEncoding(data, matrix, np.ones(matrix.shape[1], dtype=bool))
    selections = find_params(step, "categorical_features")
    if not selections:
        return FeatureEncoding(data, matrix)

    is_categorical = data.codec.category_counts > 0
    notes = []
    for selection in selections.values():
        column_indices, selection_notes = _resolve_categorical_features(selection, data)
        is_categorical[column_indices] = True
        notes += selection_notes
    encoding: InputEncoding
    if accepts_raw_table(step):
        encoding = FrameEncoding(data, matrix)
        set_sampler_params(step, dict.fromkeys(selections, is_categorical.tolist()))
    else:
        encoding = OrdinalEncoding(data, matrix, is_categorical)
        set_sampler_params(step, dict.fromkeys(selections, encoding.categorical_indices))
    encoding.notes += notes
    return encoding


def _resolve_categorical_features(selection: Any, data: TrainingData) -> tuple[list[int], list[str]]:
    """Return the matrix columns that the `categorical_features` value `selection` selects, and notes."""
    if selection is None or (isinstance(selection, str) and selection == "auto"):
        return [], []
    items: list[Any] = [selection] if isinstance(selection, str | Integral) else list(selection)
    if all(isinstance(item, bool | np.bool_) for item in items):
        items = np.flatnonzero(items).tolist()
    feature_names = data.codec.feature_names
    if all(isinstance(item, Integral) for item in items):
        positions = [int(item) for item in items]
        generated_names = _find_generated_names(positions, feature_names)
        if generated_names is None:
            return [], _check_positions(positions, data)
        items = generated_names
    column_indices = [feature_names.index(item) for item in items if item in feature_names]
    if unknown_names := [item for item in items if item not in feature_names]:
        return column_indices, [f"categorical_features names {unknown_names}, which are not features."]
    return column_indices, []


def _find_generated_names(positions: list[int], feature_names: Sequence[Hashable]) -> list[Hashable] | None:
    """Return the names of the columns at `positions` if names encode positions, as those of an array do."""
    if min(positions, default=0) < 0:
        return None
    if all(isinstance(name, Integral) for name in feature_names):
        return list(positions)
    if all(re.fullmatch(r"column_\d+", str(name)) for name in feature_names):
        return [f"column_{position + 1}" for position in positions]
    return None


def _check_positions(positions: list[int], data: TrainingData) -> list[str]:
    """Return a note, or raise an `InputError`, if `positions` are not those of the categorical columns.

    Positions refer to the user's table, from which the target, identifiers and unselected features have
    been removed since. They are therefore never applied: the inferred categorical columns are used instead.
    """
    categorical_indices = np.flatnonzero(data.codec.category_counts).tolist()
    if set(positions) == set(categorical_indices):
        return []
    categorical_names = [data.codec.feature_names[index] for index in categorical_indices]
    if len(set(positions)) > len(categorical_indices):
        raise InputError(
            f"categorical_features selects the positions {positions}, but the categorical features are "
            f"{categorical_names}. Positions change when columns are excluded from the features. Use column "
            f"names, or categorical_features='auto' with {format_option('categorical')}."
        )
    return [
        f"The positions {positions} in categorical_features were replaced by the categorical features "
        f"{categorical_names}. Use column names to select others."
    ]
