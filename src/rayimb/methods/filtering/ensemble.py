"""The screening ensemble: the classifier that scores candidate rows for the filter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from threadpoolctl import threadpool_limits

from rayimb.classifiers.estimator_fitting import quantize_columns
from rayimb.methods.filtering.logistic_arrays import MIN_CATEGORY_ROWS, LogisticArrays
from rayimb.methods.filtering.tree_arrays import TREE_TENSORS, TreeArrays, convert_to_float32
from rayimb.methods.training_data import TrainingData
from rayimb.splitters.subsampling import cap_class_sizes

# Ensures that no leaf of a saved tree describes a single training row.
MIN_SAMPLES_LEAF = 5
_BIN_COUNT = 63
# Boosting needs a tree for each class in each iteration, so it is omitted for more classes.
_MAX_BOOSTED_CLASSES = 20
# The training set is subsampled to the element budget, within these bounds on its row count.
_TRAINING_ELEMENT_BUDGET = 1_000_000
_TRAINING_ROW_BOUNDS = (3_000, 30_000)

# Tensor names in saved samplers, mapped to attribute names. The keys are part of the stored format.
_ENSEMBLE_TENSORS = {"levels": "category_counts", "scores": "category_ranks", "counts": "class_counts"}
_LOGISTIC_TENSORS = {"mean": "mean", "scale": "scale", "weights": "weights", "bias": "bias"}


@dataclass(frozen=True, eq=False)
class ScreeningEnsemble:
    """The mean of a random forest, gradient boosting and a logistic regression with balanced class weights.

    Attributes
    ----------
    category_counts : ndarray of shape (column_count,)
        The number of categories in a column, or 0 for a numeric column.
    category_ranks : ndarray of shape (category_counts.sum(),)
        The ordinal value that represents a category in the trees, concatenated over the columns.
    class_counts : ndarray of shape (n_classes,)
        The number of training rows by class index.
    """

    category_counts: np.ndarray
    category_ranks: np.ndarray
    class_counts: np.ndarray
    forest: TreeArrays
    boosting: TreeArrays | None
    logistic: LogisticArrays

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        """Fit the three models on `data`, subsampled if it is large."""
        category_counts = data.codec.category_counts
        class_counts = np.bincount(data.y, minlength=data.n_classes)
        max_row_count = int(np.clip(_TRAINING_ELEMENT_BUDGET // len(category_counts), *_TRAINING_ROW_BOUNDS))
        row_indices = cap_class_sizes(data.y, max_row_count, np.random.default_rng(data.seed))
        ranks_by_column = [
            _rank_categories(data.matrix[:, index], category_counts[index], data.y, class_counts)
            for index in np.flatnonzero(category_counts)
        ]
        category_ranks = np.concatenate([np.empty(0), *ranks_by_column])
        matrix = data.matrix[row_indices]
        y = data.y[row_indices]
        tree_inputs = _encode_tree_inputs(matrix, category_counts, category_ranks)
        # Gradient boosting cannot bin a column in which all values are missing.
        tree_inputs[:, np.isnan(tree_inputs).all(axis=0)] = 0
        forest, boosting = fit_tree_models(tree_inputs, y, data.seed)
        return cls(
            category_counts,
            category_ranks,
            class_counts,
            TreeArrays.from_forest(forest),
            None if boosting is None else TreeArrays.from_boosting(boosting),
            LogisticArrays.fit(matrix, category_counts, y),
        )

    def predict_class_probability(self, matrix: np.ndarray, class_index: int) -> np.ndarray:
        """Predict the probability of `class_index`: `(row_count, column_count) -> (row_count,)`."""
        if not self.class_counts[class_index]:
            return np.zeros(len(matrix))
        tree_inputs = _encode_tree_inputs(matrix, self.category_counts, self.category_ranks)
        fitted_count = int(np.count_nonzero(self.class_counts))
        output = int(np.count_nonzero(self.class_counts[:class_index]))
        logits = [self.logistic.compute_logits(matrix, self.category_counts)]
        if self.boosting is not None:
            boosting_logits = self.boosting.sum_leaf_values(
                tree_inputs, fitted_count if fitted_count > 2 else 1
            )
            # A binary model predicts only the logit of the second class.
            logits.insert(0, boosting_logits * [0, 1] if fitted_count == 2 else boosting_logits)
        votes = self.forest.sum_leaf_values(tree_inputs, outputs=slice(output, output + 1))
        total = votes[:, 0] / len(self.forest.roots)
        for model_logits in logits:
            total += _compute_softmax_column(model_logits, output)
        return total / (len(logits) + 1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return copies of all arrays under their stored tensor names."""
        return (
            _export_tensors(self, "", _ENSEMBLE_TENSORS)
            | _export_tensors(self.forest, "forest.", TREE_TENSORS)
            | (_export_tensors(self.boosting, "boosting.", TREE_TENSORS) if self.boosting else {})
            | _export_tensors(self.logistic, "linear.", _LOGISTIC_TENSORS)
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore an ensemble from the result of `to_arrays`."""
        boosting = None
        if "boosting.roots" in arrays:
            boosting = TreeArrays(**_import_tensors(arrays, "boosting.", TREE_TENSORS))
        return cls(
            **_import_tensors(arrays, "", _ENSEMBLE_TENSORS),
            forest=TreeArrays(**_import_tensors(arrays, "forest.", TREE_TENSORS)),
            boosting=boosting,
            logistic=LogisticArrays(**_import_tensors(arrays, "linear.", _LOGISTIC_TENSORS)),
        )


def get_screening_ensemble(data: TrainingData) -> ScreeningEnsemble:
    """Return the screening ensemble of `data`, which is fitted on first use and then cached."""
    return data.get_or_compute("screener", lambda: ScreeningEnsemble.fit(data))


def fit_tree_models(
    inputs: np.ndarray, y: np.ndarray, seed: int
) -> tuple[RandomForestClassifier, HistGradientBoostingClassifier | None]:
    """Fit the forest and the boosting model. Both are small, because they score millions of candidates."""
    common_params = {
        "min_samples_leaf": MIN_SAMPLES_LEAF,
        "class_weight": "balanced",
        "random_state": seed % 2**32,
    }
    n_classes = len(np.unique(y))
    iteration_count = 40 if n_classes <= 2 else max(90 // n_classes, 4)
    forest = RandomForestClassifier(n_estimators=24, max_depth=10, **common_params)
    boosting = HistGradientBoostingClassifier(
        max_iter=iteration_count,
        learning_rate=min(8 / iteration_count, 0.5),
        max_depth=4,
        max_bins=_BIN_COUNT,
        max_features=min(64 / inputs.shape[1], 1.0),
        l2_regularization=1.0,
        early_stopping=False,
        **common_params,
    )
    # At this size, OpenMP's synchronization costs more than its threads save, especially under load.
    with threadpool_limits(1, user_api="openmp"):
        forest.fit(inputs, y)
        if n_classes > _MAX_BOOSTED_CLASSES:
            return forest, None
        return forest, boosting.fit(quantize_columns(inputs, _BIN_COUNT), y)


def _compute_softmax_column(logits: np.ndarray, column_index: int) -> np.ndarray:
    """Return one column of the softmax, overwriting `logits`: `(row_count, n_classes) -> (row_count,)`."""
    logits -= logits[:, [column_index]]
    with np.errstate(over="ignore"):
        return 1 / np.einsum("ij->i", np.exp(logits, out=logits))


def _export_tensors(model: object, prefix: str, tensor_names: Mapping[str, str]) -> dict[str, np.ndarray]:
    return {prefix + name: getattr(model, attribute).copy() for name, attribute in tensor_names.items()}


def _import_tensors(
    arrays: Mapping[str, np.ndarray], prefix: str, tensor_names: Mapping[str, str]
) -> dict[str, np.ndarray]:
    return {attribute: arrays[prefix + name] for name, attribute in tensor_names.items()}


def _rank_categories(
    codes: np.ndarray, category_count: int, y: np.ndarray, class_counts: np.ndarray
) -> np.ndarray:
    """Rank categories along the first principal axis of their class distributions.

    With two classes, this ranks them by their positive rate.
    """
    is_present = codes >= 0
    contingency_table = np.zeros((category_count, len(class_counts)))
    np.add.at(contingency_table, (codes[is_present].astype(np.intp), y[is_present]), 1)
    category_sizes = contingency_table.sum(axis=1, keepdims=True)
    prior = class_counts / class_counts.sum()
    smoothed_distributions = (contingency_table + prior) / (category_sizes + 1)
    distributions = np.where(category_sizes < MIN_CATEGORY_ROWS, prior, smoothed_distributions)
    lift = distributions / np.maximum(prior, 1e-12)
    lift /= lift.sum(axis=1, keepdims=True)
    lift -= lift.mean(axis=0)
    principal_axis = np.linalg.eigh(lift.T @ (lift * category_sizes)).eigenvectors[:, -1]
    # The sign of an eigenvector is arbitrary.
    axis_sign = np.sign(principal_axis[np.abs(principal_axis).argmax()])
    projections = (lift @ principal_axis * axis_sign).round(9)
    return np.unique(projections, return_inverse=True)[1]


def _encode_tree_inputs(
    matrix: np.ndarray, category_counts: np.ndarray, category_ranks: np.ndarray
) -> np.ndarray:
    """Convert `matrix` to float32 and replace category codes by ranks. Unknown categories become NaN."""
    inputs = convert_to_float32(matrix)
    offsets = np.cumsum(category_counts) - category_counts
    for column_index in np.flatnonzero(category_counts):
        offset = offsets[column_index]
        rank_by_code = np.append(category_ranks[offset : offset + category_counts[column_index]], np.nan)
        codes = np.fmax(matrix[:, column_index], -1).astype(np.intp)
        inputs[:, column_index] = rank_by_code[codes]
    return inputs
