from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rayimb.evaluation.synthetic_quality.similarity import (
    compute_column_similarity,
    compute_pair_similarity,
)
from rayimb.preprocessing.row_hashing import hash_rows

CATEGORY_COUNTS = np.array([0, 0, 0, 4, 4, 4])


def make_matrices():
    rng = np.random.default_rng(0)
    real = rng.normal(size=(200, 6)).cumsum(axis=1)
    synthetic = rng.normal(0.3, size=(300, 6))
    for matrix in (real, synthetic):
        matrix[:, 3:] = np.digitize(matrix[:, 3:], [-1, 0, 1])
    return real, synthetic


def test_column_similarity_matches_sdmetrics():
    column_metrics = pytest.importorskip("sdmetrics.single_column")
    real, synthetic = make_matrices()
    expected_scores = []
    for index, category_count in enumerate(CATEGORY_COUNTS):
        metric = column_metrics.TVComplement if category_count else column_metrics.KSComplement
        expected_scores.append(metric.compute(pd.Series(real[:, index]), pd.Series(synthetic[:, index])))
    assert compute_column_similarity(real, synthetic, CATEGORY_COUNTS) == pytest.approx(
        np.mean(expected_scores)
    )


@pytest.mark.parametrize(
    ("columns", "metric_name"), [(slice(3), "CorrelationSimilarity"), (slice(3, 6), "ContingencySimilarity")]
)
def test_pair_similarity_matches_sdmetrics(columns, metric_name):
    metric = getattr(pytest.importorskip("sdmetrics.column_pairs"), metric_name)
    real, synthetic = (matrix[:, columns] for matrix in make_matrices())
    real_frame = pd.DataFrame(real, columns=list("abc"))
    synthetic_frame = pd.DataFrame(synthetic, columns=list("abc"))
    expected_scores = [
        metric.compute(real_frame[list(names)], synthetic_frame[list(names)])
        for names in combinations("abc", 2)
    ]
    similarity = compute_pair_similarity(real, synthetic, CATEGORY_COUNTS[columns], np.random.default_rng(0))
    assert similarity == pytest.approx(np.mean(expected_scores), abs=1e-5)


def test_column_similarity_matches_scipy_and_counts_missing_values():
    real, synthetic = (matrix[:, :1] for matrix in make_matrices())
    category_counts = np.array([0])
    distance = stats.ks_2samp(real[:, 0], synthetic[:, 0]).statistic
    assert compute_column_similarity(real, synthetic, category_counts) == pytest.approx(1 - distance)
    half_missing = np.vstack([real, real * np.nan])
    assert compute_column_similarity(half_missing, real, category_counts) == pytest.approx(0.5)


def test_pair_similarity_detects_lost_dependence_between_numeric_and_categorical_column():
    rng = np.random.default_rng(0)
    category_counts = np.array([0, 4])
    real = make_matrices()[0][:, 2:4]
    shuffled = rng.permuted(real, axis=0)
    assert compute_column_similarity(real, shuffled, category_counts) == 1
    assert compute_pair_similarity(real, real, category_counts, rng) == 1
    assert compute_pair_similarity(real, shuffled, category_counts, rng) < 0.7
    assert compute_pair_similarity(real[:, :1], real[:, :1], category_counts[:1], rng) is None


def test_hash_rows_ignores_sign_of_zero_and_nan():
    hashes = hash_rows(np.array([[0.0, np.nan], [-0.0, -np.nan], [np.nan, 0.0]]))
    assert hashes[0] == hashes[1] != hashes[2]
