"""The contract of `Metric`, checked for every registered metric against scikit-learn."""

import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from rayimb.metrics.base import Metric
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.metrics.standard import compute_scores
from rayimb.metrics.threshold_tuning import tune_class_weights
from rayimb.registry import list_builtin_names
from rayimb.stats.bootstrap import compute_bootstrap_scores
from tests.metrics.sample_predictions import apply_class_weights, make_predictions


def score_positive_class(function, predictions, weights):
    options = {"labels": [predictions.positive_class], "average": "macro", "zero_division": 0}
    return function(predictions.y, predictions.predicted, sample_weight=weights, **options)


def score_macro_average(function, predictions, weights):
    options = {"labels": np.unique(predictions.y), "average": "macro", "zero_division": 0}
    return function(predictions.y, predictions.predicted, sample_weight=weights, **options)


def score_decisions(function, predictions, weights):
    return function(predictions.y, predictions.predicted, sample_weight=weights)


def score_probabilities(function, predictions, weights):
    labels = np.arange(predictions.n_classes)
    return function(predictions.y, predictions.probabilities, labels=labels, sample_weight=weights)


def score_one_vs_rest(function, predictions, weights):
    class_indices = [predictions.positive_class] if predictions.n_classes == 2 else np.unique(predictions.y)
    class_scores = [
        function(predictions.y == index, predictions.probabilities[:, index], sample_weight=weights)
        for index in class_indices
    ]
    return np.mean(class_scores)


def score_specificity(predictions, weights):
    is_negative = predictions.y != predictions.positive_class
    is_predicted_negative = predictions.predicted != predictions.positive_class
    return metrics.recall_score(is_negative, is_predicted_negative, sample_weight=weights)


def score_negative_log_loss(predictions, weights):
    return -score_probabilities(metrics.log_loss, predictions, weights)


def score_cost(predictions, weights, false_negative=1):
    labels = (predictions.y, predictions.predicted)
    matrix = metrics.confusion_matrix(
        *(y == predictions.positive_class for y in labels), sample_weight=weights
    )
    return (matrix[0, 1] + false_negative * matrix[1, 0]) / matrix.sum()


def score_recall_at_fpr(predictions, weights, max_fpr):
    scores = predictions.probabilities[:, predictions.positive_class]
    is_positive = predictions.y == predictions.positive_class
    rates, recalls, _ = metrics.roc_curve(is_positive, scores, sample_weight=weights, drop_intermediate=False)
    return recalls[rates <= max_fpr + 1e-12].max()


def score_precision_at_100(predictions, weights):
    """Average over the orders of tied rows, which gives each of them the mean of their labels."""
    repeat_counts = 1 if weights is None else weights.astype(int)
    rows = pd.DataFrame(
        {
            "score": predictions.probabilities[:, predictions.positive_class].repeat(repeat_counts),
            "label": (predictions.y == predictions.positive_class).repeat(repeat_counts),
        }
    ).sort_values("score", ascending=False)
    return rows.groupby("score")["label"].transform("mean")[:100].mean()


REFERENCE_IMPLEMENTATIONS = {
    "log_loss": partial(score_probabilities, metrics.log_loss),
    "cost": score_cost,
    "cost:false_positive=1,false_negative=20": partial(score_cost, false_negative=20),
    "recall_at_fpr": partial(score_recall_at_fpr, max_fpr=0.01),
    "recall_at_fpr:max_fpr=0.2": partial(score_recall_at_fpr, max_fpr=0.2),
    "precision_at_k": score_precision_at_100,
    "f1": partial(score_positive_class, metrics.f1_score),
    "precision": partial(score_positive_class, metrics.precision_score),
    "recall": partial(score_positive_class, metrics.recall_score),
    "fbeta": partial(score_positive_class, metrics.f1_score),
    "fbeta:beta=2": partial(score_positive_class, partial(metrics.fbeta_score, beta=2)),
    "fbeta:beta=0.5": partial(score_positive_class, partial(metrics.fbeta_score, beta=0.5)),
    "f1_macro": partial(score_macro_average, metrics.f1_score),
    "precision_macro": partial(score_macro_average, metrics.precision_score),
    "recall_macro": partial(score_macro_average, metrics.recall_score),
    "balanced_accuracy": partial(score_decisions, metrics.balanced_accuracy_score),
    "accuracy": partial(score_decisions, metrics.accuracy_score),
    "mcc": partial(score_decisions, metrics.matthews_corrcoef),
    "specificity": score_specificity,
    "roc_auc": partial(score_one_vs_rest, metrics.roc_auc_score),
    "average_precision": partial(score_one_vs_rest, metrics.average_precision_score),
    "brier": partial(score_probabilities, metrics.brier_score_loss),
    "f1_weighted": partial(score_decisions, partial(metrics.f1_score, average="weighted")),
    "neg_log_loss": score_negative_log_loss,
}


# A built-in metric without a reference implementation fails the comparisons below.
@pytest.fixture(params=list(dict.fromkeys([*list_builtin_names("metric"), *REFERENCE_IMPLEMENTATIONS])))
def metric(request):
    return as_metric(request.param)


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize(("n_classes", "positive_class"), [(2, 1), (2, 0), (4, 3)])
def test_compute_score_matches_sklearn(metric, n_classes, positive_class, has_ties):
    predictions = make_predictions(n_classes, has_ties=has_ties, positive_class=positive_class)
    metric.check_compatible(list(range(n_classes)), positive_class)
    score = metric.compute_score(predictions)
    assert score == pytest.approx(REFERENCE_IMPLEMENTATIONS[metric.name](predictions, None))
    assert compute_scores(predictions, metric)[metric.name] == score
    low, high = metric.get_bounds(n_classes)
    assert np.clip(score, low, high) == score


@pytest.mark.parametrize("n_classes", [2, 3])
def test_compute_weighted_scores_matches_sklearn(metric, n_classes):
    predictions = make_predictions(n_classes, has_ties=True)
    units = np.arange(300) % 100
    weights = np.random.default_rng(0).poisson(1, (100, 2)).astype(float)
    expected = [REFERENCE_IMPLEMENTATIONS[metric.name](predictions, column) for column in weights[units].T]
    assert metric.compute_weighted_scores(predictions, weights, units) == pytest.approx(expected)
    assert metric.compute_weighted_scores(predictions, weights[units], np.arange(300)) == pytest.approx(
        expected
    )
    assert Metric.compute_weighted_scores(metric, predictions, weights, units) == pytest.approx(expected)


def test_sample_weights_match_sklearn(metric):
    if metric.name.startswith("precision_at_k"):
        pytest.skip("k counts rows, whatever their weights")
    weights = np.random.default_rng(0).exponential(size=300)
    predictions = replace(make_predictions(2), weights=weights)
    expected = REFERENCE_IMPLEMENTATIONS[metric.name](predictions, weights)
    assert metric.compute_score(predictions) == pytest.approx(expected)


def test_compute_score_is_undefined_without_rows(metric):
    assert metric.compute_score(make_predictions(2).select_rows(np.arange(0))) is None


def test_traits_state_direction(metric):
    predictions = make_predictions(2)
    perfect_predictions = replace(
        predictions, predicted=predictions.y, probabilities=np.eye(2)[predictions.y]
    )
    improvement = metric.compute_score(perfect_predictions) - metric.compute_score(predictions)
    assert metric.traits.sign * improvement > 0


def test_traits_state_response_method(metric):
    predictions = make_predictions(2)
    inverted_predictions = replace(predictions, predicted=1 - predictions.predicted)
    depends_on_decisions = metric.compute_score(inverted_predictions) != metric.compute_score(predictions)
    assert depends_on_decisions == (metric.traits.response_method == "predict")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tuned_class_weights_do_not_degrade_score(metric, n_classes):
    predictions = make_predictions(n_classes)
    tuned_predictions = apply_class_weights(predictions, tune_class_weights(predictions, metric))
    improvement = metric.compute_score(tuned_predictions) - metric.compute_score(predictions)
    assert metric.traits.sign * improvement >= 0


def test_bootstrap_scores_vary_around_score(metric):
    predictions = make_predictions(2)
    bootstrap_scores = compute_bootstrap_scores(predictions, metric)
    assert len(bootstrap_scores) >= 200
    assert abs(bootstrap_scores.mean() - metric.compute_score(predictions)) < bootstrap_scores.std() / 2


def test_metric_survives_pickling_with_stable_repr(metric):
    restored_metric = as_metric(pickle.loads(pickle.dumps(metric)))
    predictions = make_predictions(2)
    assert restored_metric.kind == "metric"
    assert restored_metric.name == metric.name
    assert restored_metric.compute_score(predictions) == metric.compute_score(predictions)
    assert repr(restored_metric) == repr(metric)
    assert "0x" not in repr(metric)
