import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import make_scorer, recall_score, roc_auc_score

from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.stats.bootstrap import compute_bootstrap_scores
from tests.stats.simulated_scores import create_summary, get_results, simulate_scores


def simulate_forest_scores(separations, **options):
    return simulate_scores(separations, fold_count=1, **options).query("classifier == 'forest'")


def compute_margin(scores, metric):
    result = get_results(create_summary(scores, metric))["none"]
    return result.high - result.mean


def test_paired_bootstrap_matches_scipy():
    scores = simulate_forest_scores({"none": 1, "smote": 1.5})
    y = scores["predictions"].iloc[0].y
    control_scores, smote_scores = (predictions.probabilities[:, 1] for predictions in scores["predictions"])

    def compute_difference(*indices_by_class):
        indices = np.concatenate(indices_by_class)
        smote_auc = roc_auc_score(y[indices], smote_scores[indices])
        return smote_auc - roc_auc_score(y[indices], control_scores[indices])

    strata = [np.flatnonzero(y == class_index) for class_index in (0, 1)]
    expected = stats.bootstrap(strata, compute_difference, n_resamples=400, method="percentile", rng=0)
    result = get_results(create_summary(scores, "roc_auc"))["smote"]
    assert result.difference == pytest.approx(compute_difference(*strata))
    margin = result.difference_high - result.difference
    assert margin == pytest.approx(stats.t.ppf(0.975, 79) * expected.standard_error, rel=0.1)


def test_bootstrap_pairs_rows_regardless_of_stored_order():
    control_scores = simulate_scores({"none": 1}, fold_count=1)
    reversed_indices = np.arange(400)[::-1]
    reversed_predictions = [item.select_rows(reversed_indices) for item in control_scores["predictions"]]
    scores = pd.concat(
        [control_scores, control_scores.assign(method="ros", predictions=reversed_predictions)]
    )
    result = get_results(create_summary(scores))["ros"]
    assert result.difference_low == result.difference_high == 0
    assert result.p_value == 1


def test_block_bootstrap_matches_binomial_interval():
    scores = simulate_forest_scores({"none": 1}, row_count=30_000, minority_count=10_000)
    recall = scores["recall"].iloc[0]
    standard_error = np.sqrt(recall * (1 - recall) / 10_000)
    assert compute_margin(scores, "recall") == pytest.approx(1.96 * standard_error, rel=0.1)


def test_quantized_roc_auc_bootstrap_matches_delong_interval():
    scores = simulate_forest_scores({"none": 1}, row_count=15_000, minority_count=3000)
    minority_scores, majority_scores = np.split(scores["predictions"].iloc[0].probabilities[:, 1], [3000])
    minority_placements = np.searchsorted(np.sort(majority_scores), minority_scores) / len(majority_scores)
    majority_placements = np.searchsorted(np.sort(minority_scores), majority_scores) / len(minority_scores)
    standard_error = np.hypot(stats.sem(minority_placements), stats.sem(majority_placements))
    assert compute_margin(scores, "roc_auc") == pytest.approx(1.96 * standard_error, rel=0.1)


def test_duplicates_within_group_do_not_narrow_interval():
    def simulate_margin(**options):
        return compute_margin(simulate_scores({"none": 1}, fold_count=1, **options), "recall")

    assert simulate_margin(copy_count=9, is_grouped=True) == pytest.approx(simulate_margin(), rel=0.15)
    assert simulate_margin(copy_count=9) == pytest.approx(simulate_margin() / 3, rel=0.15)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_scorer_uses_same_resamples_as_standard_metric(is_grouped):
    metric = as_metric(make_scorer(recall_score))
    scores = simulate_forest_scores({"none": 1}, copy_count=2, is_grouped=is_grouped, custom_metric=metric)
    predictions = scores["predictions"].iloc[0]
    expected = compute_bootstrap_scores(predictions, as_metric("recall"))
    assert predictions.bootstrap_scores == pytest.approx(expected[:300])
    assert compute_margin(scores, metric) == pytest.approx(compute_margin(scores, "recall"), rel=0.1)


def test_custom_metric_without_stored_bootstrap_scores_has_no_interval():
    # A run in progress has this state while only the first of several folds is scored.
    metric = as_metric("fbeta:beta=2")
    scores = simulate_scores({"none": 1, "smote": 3}, fold_count=2, custom_metric=metric).query("fold == 0")
    summary = create_summary(scores, metric)
    assert summary.outcome != "better"
    assert get_results(summary)["smote"].low is get_results(summary)["smote"].p_value is None
