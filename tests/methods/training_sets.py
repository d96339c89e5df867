"""Training sets and assertions shared by the tests of the methods."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from rayimb.methods.training_data import TrainingData


def make_training_data(X, labels, seed=0):
    """Encode `X` and `labels` as training data whose arrays are read-only."""
    classes, y = np.unique(labels, return_inverse=True)
    data = TrainingData.from_frame(pd.DataFrame(X), y, classes=classes.tolist(), seed=seed)
    data.matrix.flags.writeable = False
    data.y.flags.writeable = False
    return data


def make_mixed_data(class_counts=(130, 25, 45), seed=0):
    """Return overlapping classes with an identifier, categories, numbers, dates and missing values."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_counts)), class_counts))
    row_count = len(y)
    X = pd.DataFrame(
        {
            "visit": [f"V{index:05d}" for index in range(row_count)],
            "age": rng.normal(50 + 15 * y, 8).round().astype(int),
            "ward": pd.Series(rng.choice(["east", "west", "north"], row_count)),
            "marker": rng.normal(2 * y).round(3),
            "weight": rng.normal(75, 12, row_count).round(1),
            "code": rng.choice([1, 50, 404], row_count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 90, row_count), unit="D"),
        }
    )
    for name in ("ward", "weight"):
        X[name] = X[name].mask(rng.random(row_count) < 0.15)
    return make_training_data(X, np.array(["healthy", "ill", "recovering"])[y], seed)


def make_continuous_table(weights=(0.85,)):
    """Return `X` and `y` of a complete continuous table with `len(weights) + 1` classes."""
    X, y = make_classification(
        300, 6, n_informative=4, n_classes=len(weights) + 1, weights=list(weights), random_state=0
    )
    return X * [1, 10, 100, 1, 0.01, 5], y


def run_method(method, data, /, **values):
    """Resample `data` with `method` and the parameters `values`."""
    return method.resample(data, method.parse_params(values))


def get_resampled_rows(data, result):
    """Return the matrix and the class indices of the retained rows followed by the synthetic rows."""
    indices = slice(None) if result.retained_indices is None else result.retained_indices
    return np.concatenate([data.matrix[indices], result.matrix]), np.concatenate([data.y[indices], result.y])


def count_resampled_classes(data, result):
    """Return the row count by class index after resampling."""
    return np.bincount(get_resampled_rows(data, result)[1], minlength=data.n_classes).tolist()


def assert_valid_result(data, result):
    """Assert that `result` has valid synthetic rows and leaves no class of `data` empty."""
    assert result.matrix.shape == (len(result.y), data.matrix.shape[1])
    assert result.y.dtype.kind == "i"
    rounded = data.codec.round_to_valid_values(result.matrix, np.random.default_rng(1))
    np.testing.assert_array_equal(rounded, result.matrix)
    is_complete_column = ~np.isnan(data.matrix).any(axis=0)
    assert not np.isnan(result.matrix[:, is_complete_column]).any()
    if result.retained_indices is not None:
        assert len(set(result.retained_indices)) == len(result.retained_indices)
    assert set(get_resampled_rows(data, result)[1]) == set(data.y)


def assert_equal_results(actual, expected):
    """Assert that two results are identical."""
    np.testing.assert_array_equal(actual.matrix, expected.matrix)
    np.testing.assert_array_equal(actual.y, expected.y)
    np.testing.assert_array_equal(actual.retained_indices, expected.retained_indices)
