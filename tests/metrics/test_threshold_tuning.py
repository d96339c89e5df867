from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, fbeta_score, make_scorer

from rayimb.config.traits import MetricTraits
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.constant_decisions import compute_max_constant_rate
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.metrics.threshold_tuning import tune_class_weights
from tests.metrics.sample_predictions import apply_class_weights, make_predictions


class MisclassificationCost(Metric):
    name = "cost"
    traits = MetricTraits(greater_is_better=False)
    call_count = 0

    def compute_score(self, predictions):
        self.call_count += 1
        costs = np.where(predictions.y == predictions.positive_class, 20, 1)
        return costs[predictions.y != predictions.predicted].sum()


def compute_tuned_score(predictions, metric):
    return metric.compute_score(apply_class_weights(predictions, tune_class_weights(predictions, metric)))


@pytest.mark.parametrize("name", ["f1_macro", "f1", "mcc", "balanced_accuracy", "precision", "fbeta:beta=2"])
@pytest.mark.parametrize(("positive_class", "has_ties"), [(1, False), (0, True)])
def test_binary_threshold_is_optimal(name, positive_class, has_ties):
    metric = as_metric(name)
    predictions = make_predictions(2, row_count=80, has_ties=has_ties, positive_class=positive_class)
    scores = predictions.probabilities[:, 1]
    candidates = [replace(predictions, predicted=scores > threshold) for threshold in [0, *scores]]
    assert compute_tuned_score(predictions, metric) == pytest.approx(
        max(map(metric.compute_score, candidates))
    )


@pytest.mark.parametrize(
    ("scores", "name", "threshold"),
    [
        ([0.05, 0.1, 0.3, 0.9], "brier", 0.2),
        ([0.05, 0.1, 0.3, 0.9], "recall", 0.15),
        ([0, 0, 1, 1], "f1", 0.5),
        ([0.05, 0.1, 0.3, 0.9], "jaccard", 0.2),
        ([0, 0, 1, 1], "jaccard", 0.5),
    ],
)
def test_binary_threshold_is_midpoint_of_optimal_range(scores, name, threshold):
    probabilities = np.column_stack([1 - np.array(scores), scores])
    predictions = Predictions([0, 0, 1, 1], probabilities, [0, 0, 0, 0], positive_class=1)
    assert tune_class_weights(predictions, as_metric(name)) == pytest.approx([threshold, 1 - threshold])


def test_grid_search_approaches_exhaustive_sweep():
    predictions = make_predictions(2, row_count=5000)
    grid_score = compute_tuned_score(predictions, as_metric(make_scorer(fbeta_score, beta=2)))
    assert grid_score == pytest.approx(compute_tuned_score(predictions, as_metric("fbeta:beta=2")), abs=0.003)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_tuning_minimizes_cost_with_bounded_call_count(n_classes):
    predictions = make_predictions(n_classes, row_count=5000)
    metric = MisclassificationCost()
    assert compute_tuned_score(predictions, metric) < 0.7 * metric.compute_score(predictions)
    assert metric.call_count < 100


def test_multiclass_weights_generalize_to_new_rows():
    weights = tune_class_weights(make_predictions(4, row_count=2000), as_metric("balanced_accuracy"))
    predictions = make_predictions(4, seed=1, row_count=2000)
    tuned_score = balanced_accuracy_score(predictions.y, apply_class_weights(predictions, weights).predicted)
    assert tuned_score > balanced_accuracy_score(predictions.y, predictions.predicted) + 0.1


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["recall", "specificity", "precision", "accuracy", "recall_weighted"])
def test_tuning_never_selects_constant_decision(name, n_classes):
    rng = np.random.default_rng(0)
    y = np.maximum(rng.integers(-8, n_classes, 2000), 0)
    predictions = Predictions(y, rng.dirichlet(np.ones(n_classes), len(y)), y, positive_class=1)
    metric = as_metric(name)
    decisions = apply_class_weights(predictions, tune_class_weights(predictions, metric))
    assert compute_max_constant_rate(decisions, metric) < 0.95


def test_constant_probabilities_keep_default_decision():
    predictions = replace(make_predictions(2), probabilities=np.tile([0.9, 0.1], (300, 1)))
    assert tune_class_weights(predictions, as_metric("recall")).tolist() == [1, 1]


def test_single_class_keeps_default_decision():
    predictions = replace(make_predictions(2), y=np.zeros(300))
    assert tune_class_weights(predictions, as_metric("f1")).tolist() == [1, 1]


def test_undefined_metric_keeps_default_decision():
    metric = as_metric(make_scorer(lambda y_true, y_pred: np.nan))
    assert tune_class_weights(make_predictions(2), metric).tolist() == [0.5, 0.5]
