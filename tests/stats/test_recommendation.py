import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, recall_score

from rayimb.config.split_rule import TargetLeak
from rayimb.config.traits import MethodTraits, MetricTraits, SplitterTraits
from rayimb.metrics.base import Metric
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.report.tables import build_methods_table
from rayimb.stats.summary_records import Recommendation
from tests.stats.simulated_scores import METHOD_TRAITS, create_summary, get_results, simulate_scores


class ScaledErrorRate(Metric):
    name = "error_cost"

    def __init__(self, scale, bounds=(None, None)):
        self.scale = scale
        self.traits = MetricTraits(greater_is_better=False, bounds=bounds)

    def compute_score(self, predictions):
        return self.scale * np.mean(predictions.y != predictions.predicted)


@pytest.mark.parametrize("metric_name", ["f1_macro", "brier", "average_precision"])
@pytest.mark.parametrize("fold_count", [1, 5])
def test_verdict_recommends_cheapest_method_with_gain(metric_name, fold_count):
    scores = simulate_scores({"none": 1, "smote": 3, "ctgan": 3.02}, fold_count=fold_count)
    summary = create_summary(scores, metric_name)
    assert summary.outcome == "better"
    assert "beats doing nothing by 0." in summary.verdict
    assert summary.recommendation == Recommendation("smote", "forest")


@pytest.mark.parametrize(
    ("separations", "outcome", "expected_text", "method"),
    [
        ({"none": 2, "smote": 2, "ctgan": 1}, "no_gain", "No method beats doing nothing", "none"),
        ({"none": 1, "threshold": 3, "smote": 3}, "better", "no other method clearly beats it", "threshold"),
        (
            {"none": 1, "threshold": 2, "cgan": 4},
            "better",
            "cgan beats the best baseline (threshold)",
            "cgan",
        ),
        (
            {"threshold": 2, "smote": 2},
            "no_gain",
            "No method beats the best baseline (threshold)",
            "threshold",
        ),
        ({"smote": 1, "ctgan": 3}, "no_gain", "No baseline was run", "ctgan"),
        ({"none": 1}, "no_gain", "nothing to compare", "none"),
    ],
)
def test_verdict_applies_first_matching_rule(separations, outcome, expected_text, method):
    summary = create_summary(simulate_scores(separations))
    assert expected_text in summary.verdict
    assert summary.outcome == outcome
    assert summary.recommendation.method == method


def test_verdict_reads_traits_instead_of_names():
    method_traits = {
        "raw": METHOD_TRAITS["none"],
        "none": MethodTraits(cost_rank=9),
        "ctgan": MethodTraits(cost_rank=5),
    }
    summary = create_summary(simulate_scores({"raw": 1, "none": 2, "ctgan": 3}), method_traits=method_traits)
    assert summary.tables[0].baseline == "raw"
    assert "beats doing nothing" in summary.verdict
    assert summary.recommendation.method == "ctgan"


@pytest.mark.parametrize("minority_count", [0, 1, 3, 12])
def test_verdict_is_inconclusive_with_few_minority_rows(minority_count):
    options = {"fold_count": 1, "minority_count": minority_count}
    if minority_count < 12:
        # In every resample, one method detects all minority rows and the other detects none.
        scores = simulate_scores({"none": 0, "smote": 20}, thresholds={"none": 9}, **options)
    else:
        scores = simulate_scores({"none": 2, "smote": 2}, **options)
    summary = create_summary(scores, "recall")
    assert summary.outcome == "too_few"
    assert summary.verdict.startswith(f"Too few minority rows to tell: {minority_count} row")


def test_verdict_claims_no_gain_at_chance_level():
    summary = create_summary(simulate_scores({"none": 0, "smote": 0}, thresholds={"none": 9}), "f1")
    assert get_results(summary)["smote"].p_value < 0.01
    assert summary.verdict.startswith("No method beats doing nothing: smote scores better, but")
    assert summary.outcome == "no_gain"
    assert "never a gain, which rules out none. Use smote" in summary.verdict


@pytest.mark.parametrize("fold_count", [1, 5])
def test_verdict_false_positive_rate_is_at_most_alpha(fold_count):
    separations = dict.fromkeys(["none", "class-weight", "threshold", "ros", "smote", "ctgan"], 1.5)
    outcomes = []
    for seed in range(60):
        scores = simulate_scores(
            separations, fold_count=fold_count, row_count=120, minority_count=30, seed=seed
        )
        outcomes.append(create_summary(scores).outcome)
    assert outcomes.count("better") / len(outcomes) <= 0.05


def test_recommendation_is_never_worse_than_doing_nothing_with_its_classifier():
    scores = simulate_scores({"none": 3, "threshold": 2.5})
    weak_scores = simulate_scores({"none": 0, "threshold": 2.5})
    summary = create_summary(scores.where(scores["classifier"] == "forest", weak_scores))
    assert summary.verdict.startswith("threshold beats doing nothing")
    assert (summary.recommendation.method, summary.recommendation.classifier) == ("none", "forest")


def test_expected_score_of_a_comparison_is_corrected_for_selection():
    separations = dict.fromkeys(["none", "class-weight", "threshold"], 2)
    optimisms = []
    for seed in range(8):
        summary = create_summary(simulate_scores(separations, seed=seed))
        pair = summary.tables[0].find_result(summary.recommendation.method, summary.recommendation.classifier)
        optimisms.append(pair.mean - summary.estimate.score)
    assert min(optimisms) >= 0
    assert sum(optimisms) / len(optimisms) > 0.002


@pytest.mark.parametrize(("fold_count", "valid_tests"), [(5, ()), (5, ("bootstrap",)), (1, ("corrected_t",))])
def test_verdict_claims_no_gain_without_valid_test(fold_count, valid_tests):
    scores = simulate_scores({"none": 1, "smote": 4, "tuned": 5}, fold_count=fold_count)
    splitter_traits = SplitterTraits("overlapping windows", valid_tests)
    summary = create_summary(scores, splitter_traits=splitter_traits)
    assert summary.outcome == "no_gain"
    assert summary.test_description == "none"
    assert summary.verdict.startswith("No significance test is valid for overlapping windows, so no gain")
    assert summary.recommendation.method == "none"
    assert get_results(summary)["smote"].difference > 0
    for result in summary.tables[0].method_results + summary.tables[0].classifier_results:
        assert result.mean > 0
        assert result.low is result.high is result.difference_low is result.p_value is None


@pytest.mark.parametrize("fold_count", [1, 5])
@pytest.mark.parametrize("scale", [1000, 1e-6])
def test_verdict_supports_unbounded_loss(scale, fold_count):
    metric = ScaledErrorRate(scale)
    scores = simulate_scores({"none": 1, "smote": 3}, fold_count=fold_count, custom_metric=metric)
    summary = create_summary(scores, metric)
    result = get_results(summary)["smote"]
    assert summary.recommendation == Recommendation("smote", "forest")
    assert result.difference_high < 0
    assert result.low < result.mean < result.high
    assert result.metric_means["error_cost"] == result.mean
    assert result.mean == pytest.approx(scale * (1 - result.metric_means["accuracy"]))
    reported_gain = float(summary.verdict.removeprefix("smote beats doing nothing by ").split()[0])
    assert reported_gain == pytest.approx(-result.difference, rel=0.01)


@pytest.mark.parametrize(
    ("scale", "bounds", "outcome"),
    [(1, (0, 1), "no_gain"), (100, (0, 100), "no_gain"), (0.001, (0, None), "too_few")],
)
def test_narrow_interval_threshold_scales_with_metric_bounds(scale, bounds, outcome):
    metric = ScaledErrorRate(scale, bounds)
    scores = simulate_scores({"none": 2, "smote": 2}, row_count=1000, minority_count=10, custom_metric=metric)
    assert create_summary(scores, metric).outcome == outcome


def test_verdict_reports_metric_that_is_always_undefined():
    metric = ScaledErrorRate(np.nan)
    summary = create_summary(simulate_scores({"none": 1, "smote": 3}, custom_metric=metric), metric)
    assert summary.verdict == "error_cost is undefined in every evaluation."
    assert summary.recommendation is None


@pytest.mark.parametrize("fold_count", [1, 5])
@pytest.mark.parametrize("threshold", [-9, -2.8])
def test_constant_decision_is_not_gain(fold_count, threshold):
    scores = simulate_scores({"none": 1, "smote": 1}, thresholds={"smote": threshold}, fold_count=fold_count)
    summary = create_summary(scores, "recall")
    assert get_results(summary)["smote"].mean > 0.99
    assert get_results(summary)["smote"].difference == 0
    assert summary.outcome != "better"
    assert summary.recommendation.method == "none"
    assert "which rules out smote." in summary.verdict


def replace_tree_with_constant(scores, method):
    constant_scores = simulate_scores({method: 1}, thresholds={method: -9}).query("classifier == 'tree'")
    return pd.concat(
        [scores[(scores["method"] != method) | (scores["classifier"] != "tree")], constant_scores]
    )


def test_constant_pair_does_not_raise_mean_into_gain():
    scores = replace_tree_with_constant(simulate_scores({"none": 1, "smote": 1}), "smote")
    summary = create_summary(scores, "recall")
    assert summary.outcome != "better"
    assert "which rules out smote with tree." in summary.verdict


def test_recommendation_skips_constant_classifier():
    scores = replace_tree_with_constant(simulate_scores({"none": 0.5, "smote": 3}), "smote")
    summary = create_summary(scores, "recall")
    assert summary.outcome == "better"
    assert summary.recommendation == Recommendation("smote", "forest")


@pytest.mark.parametrize("baseline", ["none", "class-weight"])
def test_constant_baseline_does_not_hide_gain(baseline):
    scores = simulate_scores({baseline: 1, "threshold": 1, "smote": 3}, thresholds={"threshold": -9})
    summary = create_summary(scores, "recall")
    assert summary.tables[0].baseline == baseline
    assert summary.outcome == "better"
    assert summary.recommendation.method == "smote"


def test_verdict_recommends_nothing_if_every_pair_is_constant():
    summary = create_summary(simulate_scores({"none": 0, "smote": 0}, thresholds={"none": 9, "smote": -9}))
    assert summary.recommendation is None
    assert "Nothing is recommended, because every method predicts one class" in summary.verdict


def test_accurate_classifier_of_small_class_is_not_constant():
    scores = simulate_scores({"none": 6}, thresholds={"none": 3}, row_count=5000, minority_count=10)
    summary = create_summary(scores)
    assert summary.recommendation == Recommendation("none", "forest")
    assert get_results(summary)["none"].notes == []


def test_probability_metric_prefers_equal_baseline_that_is_not_constant():
    control_scores = simulate_scores({"none": 2}, thresholds={"none": 9})
    summary = create_summary(control_scores, "roc_auc")
    assert summary.recommendation.method == "none"
    assert "only for its probabilities" in summary.verdict
    scores = pd.concat([control_scores, simulate_scores({"threshold": 2})])
    assert create_summary(scores, "roc_auc").recommendation.method == "threshold"


@pytest.mark.parametrize("metric", ["recall", make_scorer(recall_score)])
def test_intervals_stay_within_metric_bounds(metric):
    metric = as_metric(metric)
    scores = simulate_scores(
        {"none": 0, "smote": 3}, thresholds={"none": 9}, fold_count=2, minority_count=8, custom_metric=metric
    )
    summary = create_summary(scores, metric)
    result = get_results(summary)["smote"]
    assert result.high == result.difference_high == 1
    assert " to 1.000" in build_methods_table(summary.tables[0]).rows[0][3]


def test_summary_ignores_stored_score_of_single_class_test_set():
    scores = simulate_scores({"none": 0})
    expected = scores.query("fold > 0")["balanced_accuracy"].mean()
    single_class_scores = simulate_scores({"none": 0}, fold_count=1, minority_count=0, balanced_accuracy=1.0)
    records = single_class_scores.to_dict("records") + scores.query("fold > 0").to_dict("records")
    summary = create_summary(pd.DataFrame(records), "balanced_accuracy")
    assert get_results(summary)["none"].mean == pytest.approx(expected)


def test_verdict_names_target_leaks_first():
    leaks = [TargetLeak("refund", 1.0), TargetLeak("closed", 0.99)]
    summary = create_summary(simulate_scores({"none": 1, "smote": 3}), target_leaks=leaks)
    assert summary.verdict.startswith("Likely target leak: 'refund' (balanced accuracy 1.000) and 'closed'")
    assert "drop='refund,closed'" in summary.verdict
    assert "Use " not in summary.verdict
    assert summary.outcome == "target_leak"
    assert summary.recommendation == Recommendation("smote", "forest")
