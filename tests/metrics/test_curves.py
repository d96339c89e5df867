from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rayimb.metrics.base import Predictions
from rayimb.metrics.curves import Curve, compute_curves


def make_calibrated_predictions(row_count):
    rng = np.random.default_rng(0)
    scores = rng.beta(1, 4, row_count).round(3)
    y = rng.random(row_count) < scores
    return Predictions(y, np.column_stack([1 - scores, scores]), scores > 0.5, positive_class=1)


def test_compute_curves_matches_sklearn_on_few_rows():
    predictions = make_calibrated_predictions(80)
    y = predictions.y
    scores = predictions.probabilities[:, 1]
    curves = compute_curves(predictions)

    false_positive_rate, true_positive_rate, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_allclose([curves.roc.x, curves.roc.y], [false_positive_rate, true_positive_rate])
    precision, recall, _ = metrics.precision_recall_curve(y, scores)
    np.testing.assert_allclose(curves.precision_recall.x, recall[::-1])
    np.testing.assert_allclose(curves.precision_recall.y, precision[::-1])
    positive_fractions, mean_scores = calibration_curve(y, scores, n_bins=10)
    np.testing.assert_allclose(
        [curves.calibration.x, curves.calibration.y], [mean_scores, positive_fractions]
    )
    assert sum(curves.calibration.row_counts) == 80


def test_compute_curves_downsamples_and_preserves_area():
    predictions = make_calibrated_predictions(20_000)
    curves = compute_curves(predictions)
    assert all(len(curve.x) <= 100 for curve in (curves.roc, curves.precision_recall, curves.calibration))
    expected_area = metrics.roc_auc_score(predictions.y, predictions.probabilities[:, 1])
    assert metrics.auc(curves.roc.x, curves.roc.y) == pytest.approx(expected_area, abs=0.002)


def test_compute_curves_returns_empty_roc_curve_for_single_class():
    predictions = replace(make_calibrated_predictions(20), y=np.zeros(20))
    assert compute_curves(predictions).roc == Curve(x=[], y=[])
