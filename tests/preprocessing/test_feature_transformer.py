import numpy as np
from sklearn.preprocessing import StandardScaler

from rayimb.preprocessing.feature_transformer import FeatureTransformer

MIXED_MATRIX = np.array([[0, 1], [1, 3], [np.nan, np.nan]])
MIXED_CATEGORY_COUNTS = np.array([2, 0])


def test_transform_matches_standard_scaler_on_complete_numeric_columns():
    matrix = np.random.default_rng(0).normal(5, 30, size=(50, 4))
    matrix[:, 2] = 0.1
    transformer = FeatureTransformer.fit(matrix, np.zeros(4, dtype=int))
    expected = StandardScaler().fit_transform(matrix)
    np.testing.assert_allclose(transformer.transform(matrix), expected, atol=1e-12)


def test_transform_handles_missing_values_and_unseen_categories():
    transformer = FeatureTransformer.fit(MIXED_MATRIX, MIXED_CATEGORY_COUNTS)
    assert transformer.source_columns.tolist() == [1, 0, 0, 0, 1]
    features = transformer.transform(np.array([[1, 3], [-1, np.nan], [np.nan, 1]]))
    assert features.tolist() == [[1, 0, 1, 0, 0], [0, 0, 0, 0, 1], [-1, 0, 0, 1, 0]]


def test_transform_keeps_only_frequent_categories_of_high_cardinality_column():
    matrix = np.r_[np.arange(20_000), [19_999] * 5][:, None].astype(float)
    transformer = FeatureTransformer.fit(matrix, np.array([20_000]))
    features = transformer.transform(matrix)
    assert features.shape[1] == 64
    assert features[-1].sum() == 1
    assert transformer.inverse_transform(features[-1:]).item() == 19_999


def test_inverse_transform_recovers_matrix():
    transformer = FeatureTransformer.fit(MIXED_MATRIX, MIXED_CATEGORY_COUNTS)
    recovered = transformer.inverse_transform(transformer.transform(MIXED_MATRIX))
    np.testing.assert_array_equal(recovered, MIXED_MATRIX)


def test_inverse_transform_thresholds_interpolated_features():
    transformer = FeatureTransformer.fit(MIXED_MATRIX, MIXED_CATEGORY_COUNTS)
    features = np.array([[0.5, 0.3, 0.7, 0.49, 0.0], [0.0, 0.6, 0.4, 0.0, 0.5]])
    np.testing.assert_array_equal(transformer.inverse_transform(features), [[1, 2.5], [0, np.nan]])
    assert transformer.inverse_transform(features[:0]).shape == (0, 2)
