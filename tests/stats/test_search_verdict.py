import pytest

from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.stats.summary_context import SearchChoice
from rayimb.stats.summary_records import Recommendation
from tests.stats.simulated_scores import create_summary, mark_failed, simulate_scores

SEARCHED = Recommendation("tuned", "forest", {"max_depth": 3})
BASELINE = Recommendation("threshold", "forest")


def summarize_search(scores, *, prefers_baseline=False, fold_choices=None, **context):
    choice = SearchChoice(SEARCHED, BASELINE, prefers_baseline)
    choices = dict.fromkeys(scores["fold"], choice) | (fold_choices or {})
    return create_summary(scores, choice=choice, fold_choices=choices, **context)


def get_mean(scores, method, classifier, metric="f1_macro"):
    return scores[(scores["method"] == method) & (scores["classifier"] == classifier)][metric].mean()


@pytest.mark.parametrize("fold_count", [1, 5])
def test_verdict_tests_only_the_two_chosen_pipelines(fold_count):
    scores = simulate_scores({"none": 6, "threshold": 1.5, "tuned": 3}, fold_count=fold_count)
    summary = summarize_search(scores)
    test, estimate = summary.pipeline_test, summary.estimate
    assert (summary.outcome, summary.recommendation) == ("better", SEARCHED)
    assert "beats the best baseline (threshold with forest)" in summary.verdict
    assert estimate.score == pytest.approx(get_mean(scores, "tuned", "forest"))
    assert estimate.recall == pytest.approx(get_mean(scores, "tuned", "forest", "recall"))
    assert estimate.low < estimate.score < estimate.high
    assert test.difference == pytest.approx(estimate.score - get_mean(scores, "threshold", "forest"))
    assert 0 < test.low < test.difference < test.high


@pytest.mark.parametrize(("prefers_baseline", "expected"), [(False, SEARCHED), (True, BASELINE)])
def test_search_folds_decide_without_a_significant_difference(prefers_baseline, expected):
    summary = summarize_search(
        simulate_scores({"threshold": 2, "tuned": 2}), prefers_baseline=prefers_baseline
    )
    assert (summary.outcome, summary.recommendation) == ("no_gain", expected)


@pytest.mark.parametrize(
    ("separations", "text"),
    [({"threshold": 3, "tuned": 1}, "significantly worse"), ({"threshold": -0.1, "tuned": -0.1}, "guessing")],
)
def test_refuted_pipeline_is_not_recommended(separations, text):
    summary = summarize_search(simulate_scores(separations))
    assert (summary.outcome, summary.recommendation) == ("no_gain", BASELINE)
    assert text in summary.verdict


def test_each_fold_scores_its_own_choice():
    scores = simulate_scores({"threshold": 1, "tuned": 3}, fold_count=2)
    fold_choice = SearchChoice(Recommendation("tuned", "tree"), BASELINE, False)
    by_key = scores.set_index(["method", "classifier", "fold"])["f1_macro"]
    expected = (by_key["tuned", "forest", 0] + by_key["tuned", "tree", 1]) / 2
    assert summarize_search(scores, fold_choices={1: fold_choice}).estimate.score == pytest.approx(expected)


def test_failed_pipeline_is_not_tested_or_recommended():
    scores = simulate_scores({"threshold": 1, "tuned": 3})
    summary = summarize_search(mark_failed(scores, (scores["method"] == "tuned") & (scores["fold"] == 0)))
    assert (summary.pipeline_test, summary.recommendation.method) == (None, "threshold")


def test_brier_score_is_that_of_calibrated_probabilities():
    scores = simulate_scores({"threshold": 2, "tuned": 2}, thresholds={"tuned": -2, "threshold": -2})
    summary = summarize_search(scores, metric="brier")
    assert summary.estimate.score == summary.estimate.brier < get_mean(scores, "tuned", "forest", "brier") / 3


def test_rates_under_a_metric_of_probabilities_are_those_of_the_exported_threshold():
    metric = as_metric("recall_at_fpr:max_fpr=0.02")
    scores = simulate_scores({"threshold": 2, "tuned": 2}, custom_metric=metric)
    estimate = summarize_search(scores, metric=metric, decision_metric=metric).estimate
    assert get_mean(scores, "tuned", "forest", "specificity") < 0.9
    assert estimate.specificity == pytest.approx(0.98, abs=0.005)
    assert estimate.recall == pytest.approx(estimate.score, abs=0.08)
