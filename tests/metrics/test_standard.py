from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from rayimb.errors import InputError
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.decision import FBetaScore
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.metrics.standard import STANDARD_METRICS, compute_confusion_matrix, compute_scores
from tests.metrics.sample_predictions import make_predictions


class ConstantMetric(Metric):
    name = "constant"

    def __init__(self, value):
        self.value = value

    def compute_score(self, predictions):
        return self.value


def test_compute_scores_returns_standard_metrics_then_objective():
    predictions = make_predictions(2)
    assert len(STANDARD_METRICS) == 13
    assert list(compute_scores(predictions, as_metric("f1"))) == list(STANDARD_METRICS)
    assert list(compute_scores(predictions, FBetaScore(2))) == [*STANDARD_METRICS, "fbeta:beta=2"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_compute_confusion_matrix_matches_sklearn(n_classes):
    predictions = make_predictions(n_classes)
    expected = confusion_matrix(predictions.y, predictions.predicted).tolist()
    assert compute_confusion_matrix(predictions) == expected


def test_macro_average_excludes_predicted_class_without_test_rows():
    scores = compute_scores(Predictions([0, 0, 1, 1], np.full((4, 3), 1 / 3), [0, 2, 1, 1], positive_class=2))
    assert scores["f1_macro"] == pytest.approx((2 / 3 + 1) / 2)
    assert {name for name, score in scores.items() if score is None} == {"f1", "precision", "recall"}


def test_compute_scores_is_undefined_only_because_of_true_classes():
    predictions = make_predictions(2)
    zeros = np.zeros_like(predictions.y)
    scores = compute_scores(replace(predictions, predicted=zeros))
    assert scores["precision"] == scores["f1"] == scores["mcc"] == 0
    scores = compute_scores(replace(predictions, y=zeros, predicted=predictions.y))
    assert scores["roc_auc"] is scores["average_precision"] is scores["mcc"] is None
    assert set(compute_scores(predictions.select_rows(np.arange(0))).values()) == {None}


@pytest.mark.parametrize("true_class", [0, 1])
def test_every_score_is_undefined_for_single_true_class(true_class):
    y = np.full(10, true_class)
    predictions = Predictions(y, np.eye(2)[y], y, positive_class=1)
    assert set(compute_scores(predictions, ConstantMetric(1.0)).values()) == {None}
    assert {metric.compute_score(predictions) for metric in STANDARD_METRICS.values()} == {None}


@pytest.mark.parametrize(("value", "expected"), [(np.int64(3), 3.0), (np.nan, None), (None, None)])
def test_compute_scores_converts_objective_to_optional_float(value, expected):
    score = compute_scores(make_predictions(2), ConstantMetric(value))["constant"]
    assert score == expected
    assert type(score) is type(expected)


@pytest.mark.parametrize("value", [-np.inf, "0.5", np.array([0.5, 0.7]), {"f1": 0.5}])
def test_compute_scores_rejects_objective_that_is_not_finite_number(value):
    with pytest.raises(InputError, match="'constant' returned"):
        compute_scores(make_predictions(2), ConstantMetric(value))


@pytest.mark.parametrize("beta", ["0", "-1", "high", "true", "NaN", "Infinity", "1e200"])
def test_fbeta_rejects_invalid_beta(beta):
    with pytest.raises(InputError, match="is not a positive finite number"):
        as_metric(f"fbeta:beta={beta}")
