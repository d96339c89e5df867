"""Conversion of an encoded matrix to dense, imputed and standardised features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Limits on one-hot columns. A category beyond them is encoded as all zeros.
_MIN_CATEGORIES_PER_COLUMN = 4
_MAX_CATEGORIES_PER_COLUMN = 64
_MAX_ONE_HOT_COLUMNS = 2048


@dataclass(frozen=True, eq=False)
class FeatureTransformer:
    """Produce standardised numeric columns, then one-hot columns, then missing-value flags.

    A missing number is imputed with the mean.

    Attributes
    ----------
    numeric_columns : ndarray
        Indices of the numeric matrix columns.
    mean, scale : ndarray
        Mean and standard deviation of every numeric column.
    one_hot_columns : dict
        For the index of a categorical matrix column, the feature index of every category code, or -1 for a
        category that has no feature. An extra last element serves the code -1.
    missing_flag_columns : ndarray
        Indices of the matrix columns that had missing values when fitted.
    source_columns : ndarray
        For every feature, the index of the matrix column that it derives from.
    """

    numeric_columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    one_hot_columns: dict[int, np.ndarray]
    missing_flag_columns: np.ndarray
    source_columns: np.ndarray

    @classmethod
    def fit(cls, matrix: np.ndarray, category_counts: np.ndarray) -> Self:
        """Fit on `matrix`, whose column `i` has `category_counts[i]` categories, or 0 if it is numeric."""
        category_counts = np.asarray(category_counts)
        numeric_columns = np.flatnonzero(category_counts == 0)
        categorical_columns = np.flatnonzero(category_counts)
        moments = [_compute_mean_and_scale(matrix[:, column_index]) for column_index in numeric_columns]
        mean, scale = np.array(moments).reshape(-1, 2).T

        column_budget = _MAX_ONE_HOT_COLUMNS // max(len(categorical_columns), 1)
        max_categories = int(np.clip(column_budget, _MIN_CATEGORIES_PER_COLUMN, _MAX_CATEGORIES_PER_COLUMN))
        source_columns = numeric_columns.tolist()
        one_hot_columns = {}
        for column_index in categorical_columns.tolist():
            category_count = category_counts[column_index]
            frequent_codes = _find_frequent_codes(matrix[:, column_index], category_count, max_categories)
            feature_indices = np.full(category_count + 1, -1)
            feature_indices[frequent_codes] = len(source_columns) + np.arange(len(frequent_codes))
            one_hot_columns[column_index] = feature_indices
            source_columns += [column_index] * len(frequent_codes)

        missing_flag_columns = np.flatnonzero(np.isnan(matrix).any(axis=0))
        source_columns += missing_flag_columns.tolist()
        return cls(
            numeric_columns,
            mean,
            scale,
            one_hot_columns,
            missing_flag_columns,
            np.array(source_columns, dtype=int),
        )

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Convert `matrix` to features: `(row_count, column_count) -> (row_count, feature_count)`."""
        features = np.zeros((len(matrix), len(self.source_columns)))
        standardized = features[:, : len(self.numeric_columns)]
        np.subtract(matrix[:, self.numeric_columns], self.mean, out=standardized)
        standardized /= self.scale
        standardized[np.isnan(standardized)] = 0
        for column_index, feature_index_by_code in self.one_hot_columns.items():
            codes = np.nan_to_num(matrix[:, column_index], nan=-1).astype(np.intp)
            feature_indices = feature_index_by_code[codes]
            row_indices = np.flatnonzero(feature_indices >= 0)
            features[row_indices, feature_indices[row_indices]] = 1
        features[:, self._missing_flag_start :] = np.isnan(matrix[:, self.missing_flag_columns])
        return features

    def inverse_transform(self, features: np.ndarray) -> np.ndarray:
        """Convert `features` to a matrix: `(row_count, feature_count) -> (row_count, column_count)`.

        A categorical column takes the category with the greatest one-hot value, so a category that has no
        feature is not recovered. A value is missing where its flag is at least 0.5.
        """
        matrix = np.empty((len(features), len(self.numeric_columns) + len(self.one_hot_columns)))
        matrix[:, self.numeric_columns] = features[:, : len(self.numeric_columns)] * self.scale + self.mean
        for column_index, feature_index_by_code in self.one_hot_columns.items():
            codes = np.flatnonzero(feature_index_by_code >= 0)
            matrix[:, column_index] = codes[features[:, feature_index_by_code[codes]].argmax(axis=1)]
        row_indices, flag_indices = np.nonzero(features[:, self._missing_flag_start :] >= 0.5)
        matrix[row_indices, self.missing_flag_columns[flag_indices]] = np.nan
        return matrix

    @property
    def _missing_flag_start(self) -> int:
        return len(self.source_columns) - len(self.missing_flag_columns)


def _find_frequent_codes(codes: np.ndarray, category_count: int, max_categories: int) -> np.ndarray:
    """Return the `max_categories` most frequent of `codes`, in ascending order."""
    frequencies = np.bincount(codes[codes >= 0].astype(np.intp), minlength=category_count)
    return np.sort(np.argsort(-frequencies, kind="stable")[:max_categories])


def _compute_mean_and_scale(column: np.ndarray) -> tuple[float, float]:
    non_missing = column[~np.isnan(column)]
    if not len(non_missing):
        return 0.0, 1.0
    if non_missing.min() == non_missing.max():
        return non_missing[0], 1.0
    # Dividing by a power of two is exact, and keeps the squares from overflowing or underflowing.
    _, exponent = np.frexp(np.abs(non_missing).max())
    magnitude = 2.0 ** (exponent - 1)
    non_missing /= magnitude
    return non_missing.mean() * magnitude, non_missing.std() * magnitude or 1.0
