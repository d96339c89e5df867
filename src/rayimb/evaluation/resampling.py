"""Validation of what a method returns, and resampling of the inner folds of a training set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.errors import InputError
from rayimb.evaluation.fold_data import EncodedPartition, Fold
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.sampling_strategy import find_class_index
from rayimb.methods.training_data import TrainingData


def validate_resample_result(result: object, data: TrainingData) -> ResampleResult:
    """Check that `result` is a valid resampling of `data`, and return it with array fields.

    Rows that break a rule of the table are repaired, so that the rules hold for every method.

    Raises
    ------
    InputError
        If a field has an invalid shape or dtype, or an index that is out of range.
    """
    if not isinstance(result, ResampleResult):
        raise InputError(f"Method.resample returned a {type(result).__name__}. Return a ResampleResult.")
    matrix = data.enforce_rules(_validate_matrix(result.matrix, data))
    y = _validate_indices(result.y, "y", data.n_classes, "indices into data.classes")
    if len(y) != len(matrix):
        raise InputError(
            f"ResampleResult.matrix has {len(matrix):,} rows, but ResampleResult.y has {len(y):,} entries. "
            "Return one class index for each synthetic row."
        )
    retained_indices = result.retained_indices
    if retained_indices is not None:
        retained_indices = _validate_indices(
            retained_indices, "retained_indices", len(data.y), "indices into data.matrix"
        )
        if np.bincount(retained_indices).max(initial=0) > 1:
            raise InputError(
                "ResampleResult.retained_indices has duplicates. Return copied rows as synthetic rows."
            )
        if not len(retained_indices) and not len(y):
            raise InputError("ResampleResult has no retained and no synthetic rows. Return at least one row.")
    soft_labels = result.soft_labels
    if soft_labels is not None:
        soft_labels = np.asarray(soft_labels)
        has_valid_shape = soft_labels.shape == (len(y), data.n_classes) and soft_labels.dtype.kind == "f"
        if not has_valid_shape or (soft_labels < 0).any() or not np.allclose(soft_labels.sum(axis=1), 1):
            raise InputError(
                f"ResampleResult.soft_labels must be a float array of shape ({len(y)}, {data.n_classes}) "
                "whose rows are probabilities that sum to 1."
            )
    notes = (result.notes,) if isinstance(result.notes, str) else tuple(result.notes)
    return replace(
        result, matrix=matrix, y=y, notes=notes, retained_indices=retained_indices, soft_labels=soft_labels
    )


def _validate_matrix(values: object, data: TrainingData) -> np.ndarray:
    column_count = data.matrix.shape[1]
    try:
        matrix = np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError("ResampleResult.matrix is not numeric. Encode the rows like data.matrix.") from None
    if matrix.shape == (0,):
        return data.matrix[:0]
    if matrix.ndim != 2 or matrix.shape[1] != column_count:
        raise InputError(
            f"ResampleResult.matrix has the shape {matrix.shape}. Return an array of shape "
            f"(synthetic_row_count, {column_count}), encoded like data.matrix."
        )
    category_counts = data.codec.category_counts
    for column_index in np.flatnonzero(category_counts):
        codes = matrix[:, column_index]
        # NaN is a missing value and -1 an unknown category.
        invalid_codes = codes[(codes < -1) | (codes >= category_counts[column_index])]
        if len(invalid_codes):
            raise InputError(
                f"ResampleResult.matrix has the category code {invalid_codes[0]:g} in the column "
                f"{data.codec.feature_names[column_index]!r}. Return codes from 0 to "
                f"{category_counts[column_index] - 1}; data.codec.round_to_valid_values produces them."
            )
    return matrix


def _validate_indices(values: object, field_name: str, count: int, description: str) -> np.ndarray:
    indices = np.asarray(values)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise InputError(
            f"ResampleResult.{field_name} has the dtype {indices.dtype} and the shape {indices.shape}. "
            f"Return a one-dimensional array of integer {description}."
        )
    indices = indices.astype(np.int64, copy=False)
    invalid_indices = indices[(indices < 0) | (indices >= count)]
    if len(invalid_indices):
        raise InputError(
            f"ResampleResult.{field_name} contains {invalid_indices[0]}. "
            f"Return {description}, from 0 to {count - 1}."
        )
    return indices


def changes_rows(resampled: ResampleResult) -> bool:
    """Return whether `resampled` adds synthetic rows or selects among the real rows."""
    return len(resampled.y) > 0 or resampled.retained_indices is not None


def resample_inner_fold(
    fold: Fold, train_indices: np.ndarray, method: Method, params: ParamValues
) -> EncodedPartition:
    """Apply `method` to the rows of `fold.train` at `train_indices` only, and return the resampled rows."""
    inner_fold = fold.replace_training_rows(fold.train.select_rows(train_indices))
    inner_data = inner_fold.training_data
    inner_params = method.parse_params(
        scale_target_counts(params, inner_data.classes, fold.train.y, inner_data.y)
    )
    resampled = validate_resample_result(method.resample(inner_data, inner_params), inner_data)
    return inner_fold.train.apply_resampling(resampled)


def scale_target_counts(
    params: ParamValues, classes: Sequence[Any], y: np.ndarray, subset_y: np.ndarray
) -> ParamValues:
    """Scale the class counts of the sampling strategy in `params` from the rows `y` to `subset_y`."""
    target_counts = params.get(SAMPLING_STRATEGY)
    if not isinstance(target_counts, Mapping):
        return params
    class_counts = np.bincount(y, minlength=len(classes))
    subset_class_counts = np.bincount(subset_y, minlength=len(classes))
    scaled_counts = {}
    for label, target_count in target_counts.items():
        index = find_class_index(classes, label)
        scaled_counts[label] = math.ceil(
            target_count * subset_class_counts[index] / max(class_counts[index], 1)
        )
    return {**params, SAMPLING_STRATEGY: scaled_counts}
