from dataclasses import replace

import numpy as np
import pytest

from rayimb.evaluation.selection_score import FoldScore, SelectionScorer, compute_best_classifier_score
from rayimb.metrics.base import Predictions
from rayimb.metrics.sklearn_adapter import as_metric

RISKS = np.random.default_rng(0).beta(0.5, 3, 300)
PROBABILITIES = np.column_stack([1 - RISKS, RISKS])


def score_new_labels(seed, metric, scorer, threshold=0.3):
    y = (np.random.default_rng(seed).random(300) < RISKS).astype(int)
    predictions = Predictions(y, PROBABILITIES, (threshold < RISKS).astype(int), positive_class=1)
    return scorer.score_predictions("tree", metric.compute_score(predictions), predictions, metric)


@pytest.mark.parametrize("name", ["f1_macro", "cost:false_negative=5", "precision_at_k:k=30"])
def test_teacher_reduces_label_noise_without_bias(name):
    scorer = SelectionScorer(0, minority_count=100, teacher_probabilities=PROBABILITIES)
    entries = [score_new_labels(seed, as_metric(name), scorer) for seed in range(1, 41)]
    observed, blended = np.array([(entry.score, entry.selection_score) for entry in entries]).T
    assert blended.std() < observed.std() / 3
    assert blended.mean() == pytest.approx(observed.mean(), abs=observed.std() / 2)


def test_labels_dominate_with_many_minority_rows_or_without_a_teacher():
    scorer = SelectionScorer(0, minority_count=10**6, teacher_probabilities=PROBABILITIES)
    for variant in (scorer, replace(scorer, minority_count=1, teacher_probabilities=None)):
        entry = score_new_labels(1, as_metric("f1_macro"), variant)
        assert entry.selection_score == pytest.approx(entry.score, abs=1e-3)


def test_constant_decision_with_perfect_recall_gets_the_worst_score():
    entry = score_new_labels(1, as_metric("recall"), SelectionScorer(0, 10, PROBABILITIES), threshold=-1)
    assert (entry.selection_score, entry.is_constant) == (0, True)


@pytest.mark.parametrize(("sign", "expected"), [(1, 0.7), (-1, 0.5)])
def test_best_classifier_score_follows_the_direction(sign, expected):
    entries = [
        FoldScore(0, "a", 0.9),
        FoldScore(1, "a", 0.1),
        FoldScore(0, "b", 0.7),
        FoldScore(1, "b", None),
    ]
    assert compute_best_classifier_score(entries, sign) == expected
