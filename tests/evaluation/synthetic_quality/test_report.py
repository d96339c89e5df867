import json
from dataclasses import asdict

import numpy as np
import pytest

from rayimb.evaluation.synthetic_quality.report import assess_quality
from rayimb.preprocessing.feature_transformer import FeatureTransformer

CATEGORY_COUNTS = np.array([0, 0, 0, 3])


def sample_class_rows(label, row_count, seed):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([rng.normal(1.5 * label, size=(row_count, 3)), rng.integers(3, size=row_count)])
    matrix[rng.random(row_count) < 0.1, 0] = np.nan
    return matrix


def make_labeled_matrix(minority_count, seed):
    matrix = np.vstack([sample_class_rows(1, minority_count, seed), sample_class_rows(0, 600, seed + 1)])
    return matrix, np.repeat([1, 0], [minority_count, 600])


def assess_minority_rows(synthetic, train=None, test=None):
    train = train or make_labeled_matrix(200, 0)
    test = test or make_labeled_matrix(200, 2)
    qualities = assess_quality(
        *train,
        synthetic,
        np.ones(len(synthetic), dtype=int),
        *test,
        category_counts=CATEGORY_COUNTS,
        feature_transformer=FeatureTransformer.fit(train[0], CATEGORY_COUNTS),
        seed=0,
    )
    documents = [asdict(quality) for quality in qualities]
    assert json.loads(json.dumps(documents, allow_nan=False)) == documents
    return qualities[0] if qualities else None


def test_assess_quality_separates_true_distribution_from_other_class():
    quality = assess_minority_rows(sample_class_rows(1, 400, 9))
    matching = quality.measures
    mismatched = assess_minority_rows(sample_class_rows(0, 400, 9)).measures
    assert quality.label == 1
    assert quality.row_count == 400
    assert matching["copy_share"] == 0
    assert matching["column_similarity"] > 0.9
    assert mismatched["column_similarity"] < 0.7
    assert matching["detection_auc"] == pytest.approx(0.5, abs=0.08)
    assert mismatched["detection_auc"] > 0.9
    assert matching["synthetic_only_ap"] == pytest.approx(matching["real_only_ap"], abs=0.05)
    assert mismatched["synthetic_only_ap"] < 0.5
    assert matching["nearest_synthetic"] == pytest.approx(matching["nearest_held_out"], rel=0.2)
    assert matching["real_only_ap"] == mismatched["real_only_ap"]
    assert assess_minority_rows(sample_class_rows(1, 400, 9)) == quality


def test_assess_quality_counts_copies_without_inflating_detection_auc():
    measures = assess_minority_rows(np.tile(sample_class_rows(1, 200, 0)[:100], (6, 1))).measures
    assert measures["copy_share"] == 1
    assert measures["nearest_synthetic"] == 0
    assert measures["held_out_copy_share"] == 0
    assert measures["detection_auc"] == pytest.approx(0.5, abs=0.1)


def test_assess_quality_counts_copies_over_all_rows():
    train = make_labeled_matrix(30_000, 0)
    synthetic = np.vstack([sample_class_rows(1, 19_993, 9), train[0][:7]])
    assert assess_minority_rows(synthetic, train).measures["copy_share"] == 7 / 20_000


def test_assess_quality_returns_none_for_too_few_rows():
    measures = assess_minority_rows(sample_class_rows(1, 3, 9), test=make_labeled_matrix(0, 2)).measures
    defined_names = {name for name, value in measures.items() if value is not None}
    assert defined_names == {"copy_share", "nearest_synthetic", "violation_share"}
    assert assess_minority_rows(sample_class_rows(1, 0, 9)) is None
    assert assess_minority_rows(np.ones((50, 4))).measures["detection_auc"] is None
