import numpy as np
import pytest

from rayimb.metrics.base import Predictions
from rayimb.metrics.constant_decisions import penalize_constant_decision
from rayimb.registry import get_part

Y = np.repeat([0, 1], [80, 20])


@pytest.mark.parametrize(
    ("metric_name", "predicted", "expected"),
    [
        ("recall", np.ones(100, int), 0),
        ("specificity", np.zeros(100, int), 0),
        ("recall", Y, 1),
        ("f1_macro", np.zeros(100, int), 4 / 9),
    ],
)
def test_penalize_constant_decision_changes_only_a_degenerate_optimum(metric_name, predicted, expected):
    metric = get_part("metric", metric_name)
    predictions = Predictions(Y, np.eye(2)[predicted], predicted, positive_class=1)
    score = penalize_constant_decision(metric.compute_score(predictions), predictions, metric)
    assert score == pytest.approx(expected)
