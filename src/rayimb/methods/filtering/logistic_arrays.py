"""A logistic regression on an encoded table, stored as arrays so that it can be saved without pickle."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rayimb.preprocessing.feature_transformer import FeatureTransformer

# A parameter fitted to a smaller category would disclose the labels of its rows.
MIN_CATEGORY_ROWS = 10
_MAX_Z_SCORE = 10
# Up to this width, a dense product is faster than a sparse one.
_MAX_DENSE_TERMS_PER_COLUMN = 3


@dataclass(frozen=True, eq=False)
class LogisticArrays:
    """A fitted logistic regression.

    A numeric column has one term and a categorical column has one per category. Both have an additional
    term for missing values.

    Attributes
    ----------
    mean, scale : ndarray of shape (numeric_column_count,)
    weights : ndarray of shape (term_count, n_classes)
    bias : ndarray of shape (n_classes,)
    """

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, matrix: np.ndarray, category_counts: np.ndarray, y: np.ndarray) -> Self:
        """Fit the regression of `y` on `matrix` with balanced class weights."""
        scaler = FeatureTransformer.fit(matrix, category_counts)
        terms = _build_design_matrix(matrix, category_counts, scaler.mean, scaler.scale)
        if len(np.unique(y)) < 2:
            return cls(scaler.mean, scaler.scale, np.zeros((terms.shape[1], 1)), np.zeros(1))
        row_count_by_term = np.bincount(terms.indices)
        terms.data *= row_count_by_term[terms.indices] >= MIN_CATEGORY_ROWS
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = LogisticRegression(C=0.3, class_weight="balanced", max_iter=40).fit(terms, y)
        # A binary model has coefficients only for the second class.
        class_factors = [0, 1] if len(model.classes_) == 2 else 1
        return cls(scaler.mean, scaler.scale, model.coef_.T * class_factors, model.intercept_ * class_factors)

    def compute_logits(self, matrix: np.ndarray, category_counts: np.ndarray) -> np.ndarray:
        """Compute the logits of `matrix`: `(row_count, column_count) -> (row_count, n_classes)`."""
        terms = _build_design_matrix(matrix, category_counts, self.mean, self.scale)
        terms = terms.astype(np.float32)
        is_dense = terms.shape[1] <= _MAX_DENSE_TERMS_PER_COLUMN * len(category_counts)
        logits = (terms.toarray() if is_dense else terms) @ self.weights.astype(np.float32)
        logits += self.bias.astype(np.float32)
        return logits


def _build_design_matrix(
    matrix: np.ndarray, category_counts: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> csr_array:
    """Return the sparse terms of `matrix`, with one stored entry per element."""
    is_numeric = category_counts == 0
    term_counts = np.maximum(category_counts, 1) + 1
    is_missing = np.isnan(matrix) | (~is_numeric & (matrix < 0))
    values = np.ones(matrix.shape)
    values[:, is_numeric] = ((matrix[:, is_numeric] - mean) / scale).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    values[is_missing] = 1
    term_indices = np.where(is_missing, term_counts - 1, np.where(is_numeric, 0, matrix))
    term_indices += term_counts.cumsum() - term_counts
    row_offsets = np.arange(len(matrix) + 1, dtype=np.int32) * len(category_counts)
    return csr_array(
        (values.ravel(), term_indices.ravel().astype(np.int32), row_offsets),
        shape=(len(matrix), term_counts.sum()),
    )
