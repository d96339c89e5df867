"""Detection of columns that alone predict the target almost perfectly."""

import numpy as np
import pandas as pd

from rayimb.config.split_rule import TargetLeak
from rayimb.dataset import Dataset
from rayimb.leakage.columns import convert_to_floats, encode_column, hash_feature_rows, is_ordered
from rayimb.leakage.sampling import RowSample, sample_indices

MIN_BALANCED_ACCURACY = 0.95
_MAX_ROW_COUNT = 4000
_MIN_CLASS_ROW_COUNT = 5
_MAX_CLASS_COUNT = 200
_FOLD_COUNT = 4
_BINS_PER_CLASS = 16
_MIN_DISTINCT_ROW_COUNT = 100


def find_target_leaks(dataset: Dataset) -> list[TargetLeak]:
    """Return the features of `dataset` that alone reach `MIN_BALANCED_ACCURACY`, the best first.

    The classifier is a look-up table of the categories or the quantile bins of one column. It is
    cross-validated, so a column gains nothing from having many distinct values.
    """
    class_indices = np.flatnonzero(np.bincount(dataset.y) >= _MIN_CLASS_ROW_COUNT)
    if not 2 <= len(class_indices) <= _MAX_CLASS_COUNT:
        return []
    sample = RowSample.from_dataset(dataset).select_rows(_sample_classes(dataset.y, class_indices))
    y = np.searchsorted(class_indices, sample.y)
    folds = _assign_folds(sample)
    leaks = []
    for name in sample.feature_names:
        score = _cross_validate_column(sample.frame[name], y, folds)
        if score >= MIN_BALANCED_ACCURACY:
            leaks.append(TargetLeak(name, round(score, 4)))
    return sorted(leaks, key=lambda leak: -leak.score)


def _sample_classes(y: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return the ascending indices of a bounded number of rows of each of `class_indices`."""
    max_class_size = max(_MAX_ROW_COUNT // len(class_indices), 100)
    samples = []
    for class_index in class_indices:
        row_indices = np.flatnonzero(y == class_index)
        samples.append(row_indices[sample_indices(len(row_indices), max_class_size)])
    return np.sort(np.concatenate(samples))


def _assign_folds(sample: RowSample) -> np.ndarray:
    """Return a stratified fold index for every row. Duplicates share a fold unless few rows are distinct."""
    codes, distinct_hashes = pd.factorize(hash_feature_rows(sample.frame, sample.feature_names))
    if len(distinct_hashes) < min(_MIN_DISTINCT_ROW_COUNT, len(sample) / 4) or len(sample.feature_names) == 1:
        codes = np.arange(len(sample))
    cluster_classes = np.empty(codes.max() + 1, dtype=np.int64)
    cluster_classes[codes] = sample.y
    cluster_order = np.lexsort((np.random.default_rng(0).random(len(cluster_classes)), cluster_classes))
    return (np.argsort(cluster_order) % _FOLD_COUNT)[codes]


def _cross_validate_column(column: pd.Series, y: np.ndarray, folds: np.ndarray) -> float:
    """Return the balanced accuracy of `column` for `y`, or 0 as soon as it cannot reach the threshold."""
    class_counts = np.bincount(y)
    weights = 1 / (class_counts[y] * len(class_counts))
    values = convert_to_floats(column) if is_ordered(column) else encode_column(column)
    score = 1.0
    for fold in range(_FOLD_COUNT):
        is_train = folds != fold
        if is_ordered(column):
            bins = _bin_numbers(values, is_train, weights, _BINS_PER_CLASS * len(class_counts))
        else:
            bins = values + 1
        votes = np.bincount(
            bins[is_train] * len(class_counts) + y[is_train],
            weights[is_train],
            minlength=(bins.max() + 1) * len(class_counts),
        ).reshape(-1, len(class_counts))
        # Bin 0 has the missing values. A category without training rows is known only to be present.
        votes[1:] += 1e-9 * votes[1:].sum(axis=0)
        score -= float(weights[~is_train & (votes.argmax(axis=1)[bins] != y)].sum())
        if score < MIN_BALANCED_ACCURACY:
            return 0.0
    return score


def _bin_numbers(values: np.ndarray, is_train: np.ndarray, weights: np.ndarray, bin_count: int) -> np.ndarray:
    """Assign `values` to weighted quantile bins of the training rows, and missing values to bin 0."""
    is_missing = np.isnan(values)
    is_used = is_train & ~is_missing
    distinct_values, codes = np.unique(values[is_used], return_inverse=True)
    # Edges lie midway between training values, so that a margin between two classes is divided evenly.
    edges = distinct_values[:-1] / 2 + distinct_values[1:] / 2
    if len(edges) >= bin_count:
        cumulative_weights = np.cumsum(np.bincount(codes, weights[is_used]))
        quantiles = np.arange(1, bin_count) / bin_count * cumulative_weights[-1]
        value_indices = np.searchsorted(cumulative_weights, quantiles)
        # An edge on both sides of a value isolates a frequent one, such as 0.
        edges = edges[np.unique(np.clip([value_indices - 1, value_indices], 0, len(edges) - 1))]
    return np.where(is_missing, 0, np.searchsorted(edges, values) + 1)
