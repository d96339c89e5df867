import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.stats.summary_records import Recommendation, summary_to_json
from tests.stats.simulated_scores import create_summary, get_results, mark_failed, simulate_scores


def test_table_matches_scipy_and_statsmodels():
    scores = simulate_scores({"none": 1, "threshold": 1.5, "smote": 1.6, "ctgan": 2})
    summary = create_summary(scores)
    results = get_results(summary)
    assert summary.tables[0].baseline == "threshold"
    assert next(iter(results)) == "ctgan"

    fold_means = scores.pivot_table("f1_macro", "fold", "method")
    differences = fold_means.drop(columns="threshold").sub(fold_means["threshold"], axis=0)
    standard_errors = differences.sem() * np.sqrt(1 + 5 / 4)
    raw_p_values = 2 * stats.t.sf(differences.mean().abs() / standard_errors, 4)
    p_values = multipletests(raw_p_values, method="holm")[1]
    evaluation_scores = scores.pivot_table("f1_macro", ["fold", "classifier"], "method")
    mean_ranks = stats.rankdata(-evaluation_scores, axis=1).mean(axis=0)
    ranks = dict(zip(evaluation_scores, mean_ranks, strict=True))
    for method, p_value in zip(differences, p_values, strict=True):
        result = results[method]
        interval = stats.t.interval(0.95, 4, differences[method].mean(), standard_errors[method])
        assert result.mean == pytest.approx(fold_means[method].mean())
        assert (result.difference_low, result.difference_high) == pytest.approx(interval)
        assert result.p_value == pytest.approx(p_value)
        assert result.rank == pytest.approx(ranks[method])
        assert result.seconds == pytest.approx(3)
    assert len(summary.tables[0].classifier_results) == 8
    assert create_summary(scores.sample(frac=1, random_state=0)) == summary


@pytest.mark.parametrize("metric_name", ["f1_macro", "brier"])
def test_result_sign_follows_metric_direction(metric_name):
    summary = create_summary(simulate_scores({"none": 2, "smote": 4, "ros": 2, "ctgan": 0}), metric_name)
    results = get_results(summary)
    signs = {method: result.get_sign(as_metric(metric_name).traits) for method, result in results.items()}
    assert signs == {"smote": 1, "none": 0, "ros": 0, "ctgan": -1}
    assert {method for method, result in results.items() if result.is_significant} == {"smote", "ctgan"}


def test_undersampled_training_size_does_not_widen_intervals():
    scores = simulate_scores({"none": 1, "rus": 2})
    expected = create_summary(scores)
    scores.loc[scores["method"] == "rus", "n_train"] = 100
    assert create_summary(scores) == expected


@pytest.mark.parametrize("fold_count", [1, 5])
def test_failing_difficult_evaluations_does_not_improve_method(fold_count):
    control_scores = simulate_scores({"none": 2}, fold_count=fold_count)
    gan_scores = simulate_scores({"ctgan": 5}, fold_count=fold_count)
    scores = pd.concat([control_scores, control_scores.assign(method="ros"), gan_scores], ignore_index=True)
    summary = create_summary(
        mark_failed(scores, (scores["method"] != "none") & (scores["classifier"] == "tree"))
    )
    results = get_results(summary)
    assert results["ros"].mean == pytest.approx(results["none"].mean)
    assert results["ros"].difference == 0
    assert results["ros"].failed_count == fold_count
    assert "It diverged." in results["ros"].notes[0]
    assert summary.recommendation.method == next(iter(results)) == "none"
    assert "ros and ctgan did not finish" in summary.verdict


def test_classifier_that_fails_for_all_methods_is_excluded():
    scores = simulate_scores({"none": 1, "smote": 3})
    summary = create_summary(mark_failed(scores, scores["classifier"] == "forest"))
    assert summary.recommendation == Recommendation("smote", "tree")


@pytest.mark.parametrize("fold_count", [1, 2])
def test_summary_without_complete_evaluations_has_no_recommendation(fold_count):
    scores = simulate_scores({"none": 1, "smote": 3}, fold_count=fold_count)
    assert create_summary(scores.iloc[:0]).outcome == "none_finished"
    summary = create_summary(mark_failed(scores, scores["fold"] >= 0))
    assert summary.outcome == "none_finished"
    assert summary.recommendation is None
    assert "It diverged." in summary.verdict


@pytest.mark.parametrize("fold_count", [1, 3])
def test_leaky_table_links_leak_free_results_and_has_no_tests(fold_count):
    leak_free_scores = simulate_scores({"none": 2, "smote": 1}, fold_count=fold_count)
    options = {"fold_count": fold_count, "protocol": "paper"}
    leaky_smote_scores = simulate_scores({"smote": 5}, row_count=640, minority_count=320, **options)
    for predictions in leaky_smote_scores["predictions"]:
        predictions.row_indices[:320] = -1
    leaky_scores = pd.concat([simulate_scores({"none": 2}, **options), leaky_smote_scores])

    summary = create_summary(pd.concat([leaky_scores, leak_free_scores]))
    assert summary.recommendation.method == "none"
    table = summary.tables[1]
    assert table.is_leaky
    assert "leaky" in table.verdict
    assert table.method_results[0].leak_free == get_results(summary)["smote"]
    assert summary_to_json(summary)["tables"][1]["methods"][0]["honest"] == get_results(summary)["smote"].mean
    for result in table.method_results + table.classifier_results:
        assert result.p_value is result.difference is None
        assert result.low < result.mean < result.high
        assert result.leak_free.classifier == result.classifier
        assert result.leak_free_mean > 0
    assert create_summary(leaky_scores).recommendation is None


def test_every_ratio_has_separate_verdict():
    high_ratio_scores = simulate_scores({"none": 1, "smote": 3}, ratio=19.0)
    summary = create_summary(pd.concat([high_ratio_scores, simulate_scores({"none": 2, "smote": 1})]))
    assert summary.verdict.startswith("At imbalance ratio 4: No method beats doing nothing")
    assert summary.tables[1].verdict.startswith("smote beats doing nothing")


def test_summary_to_json_uses_stored_keys():
    stored = summary_to_json(create_summary(simulate_scores({"none": 1, "smote": 3})))
    table = stored["tables"][0]
    result_keys = [
        *("method", "mean", "low", "high", "difference", "difference_low", "difference_high", "p"),
        *("rank", "seconds", "metrics", "failed", "notes"),
    ]
    assert list(stored) == ["metric", "test", "verdict", "outcome", "recommended", "expected", "tables"]
    assert list(stored["expected"]) == ["score", "low", "high", "precision", "recall", "specificity", "brier"]
    assert stored["recommended"] == {"method": "smote", "classifier": "forest"}
    assert list(table) == ["protocol", "ratio", "leaky", "baseline", "verdict", "methods", "cells"]
    assert list(table["methods"][0]) == result_keys
    assert list(table["cells"][0]) == [*result_keys, "classifier"]
