import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from rayimb.config.traits import MethodTraits, MetricTraits
from rayimb.stats.rank_tests import (
    compute_friedman_test,
    compute_spearman_correlation,
    compute_wilcoxon_p_value,
    count_required_datasets,
)
from rayimb.stats.suite_comparison import SuiteComparison

METHODS = ["none", "threshold", "smote", "ctgan"]


def make_scores(dataset_count, effects=(0, 0.03, 0.03, 0.08), decimals=6):
    rng = np.random.default_rng(0)
    scores = rng.uniform(0.4, 0.8, (dataset_count, 1)) + effects + rng.normal(0, 0.02, (dataset_count, 4))
    return pd.DataFrame(scores.round(decimals), columns=METHODS)


def make_comparison(scores, *, greater_is_better=True):
    traits = {name: MethodTraits(is_baseline=name in ("none", "threshold")) for name in scores}
    return SuiteComparison(scores, "f1", MetricTraits(greater_is_better=greater_is_better), traits)


@pytest.mark.parametrize("decimals", [6, 2])
def test_ranks_and_friedman_test_match_scipy_with_and_without_ties(decimals):
    scores = make_scores(20, decimals=decimals)
    comparison = make_comparison(scores)
    expected = stats.friedmanchisquare(*scores.to_numpy().T)
    assert comparison.friedman_test == pytest.approx((expected.statistic, 3, expected.pvalue))
    expected_ranks = stats.rankdata(-scores, axis=1).mean(axis=0)
    assert comparison.mean_ranks[METHODS].tolist() == pytest.approx(expected_ranks)


def test_friedman_test_of_two_methods_is_the_chi_squared_sign_test():
    ranks = np.array([[1, 2]] * 9 + [[2, 1]] * 3)
    assert compute_friedman_test(ranks).p_value == pytest.approx(stats.chisquare([9, 3]).pvalue)


@pytest.mark.parametrize(
    "differences", [[3, -1, 4, 9, -2, 6, 5, 8], [3, -1, 0, 3, 1, 6, 0, 3, -6], [2], [0, 0]]
)
def test_wilcoxon_p_value_matches_enumeration_of_signs(differences):
    values = np.array([value for value in differences if value], dtype=float)
    ranks = stats.rankdata(np.abs(values))
    sums = np.array(list(itertools.product((-1, 1), repeat=len(values)))) @ ranks
    expected = np.mean(np.abs(sums) >= abs(np.sign(values) @ ranks))
    assert compute_wilcoxon_p_value(np.array(differences, dtype=float)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("dataset_count", "decimals", "expected"),
    [
        (20, 6, [0.0002098083, 0.0001430511, 1.144409e-05, 0.9563293, 1.907349e-05, 2.288818e-05]),
        (24, 2, [0.0002939721, 0.0002939721, 0.0001053713, 0.9477066, 0.0001296691, 0.0001296691]),
    ],
)
def test_corrected_p_values_match_r(dataset_count, decimals, expected):
    # From R 4.2.2: p.adjust(p, "holm"), where p is that of wilcox.test(d[d != 0], correct = FALSE).
    pairs = make_comparison(make_scores(dataset_count, decimals=decimals)).pairs
    p_values = [pairs[pair].holm_p_value for pair in itertools.combinations(METHODS, 2)]
    assert p_values == pytest.approx(expected, rel=1e-6)


def test_holm_correction_matches_statsmodels_over_unordered_pairs():
    pairs = make_comparison(make_scores(20)).pairs
    results = [pairs[pair] for pair in itertools.combinations(METHODS, 2)]
    is_rejected, expected, *_ = multipletests([result.p_value for result in results], method="holm")
    assert [result.holm_p_value for result in results] == pytest.approx(expected)
    assert [bool(result.sign) for result in results] == is_rejected.tolist()


def test_spearman_correlation_matches_scipy_on_shared_labels():
    scores = make_scores(15, decimals=2)
    expected = stats.spearmanr(scores["none"][2:], scores["ctgan"][2:]).statistic
    assert compute_spearman_correlation(scores["none"], scores["ctgan"][2:]) == pytest.approx(expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_comparison_finds_planted_order_for_scores_and_losses(sign):
    comparison = make_comparison(sign * make_scores(20), greater_is_better=sign > 0)
    assert (comparison.methods[0], comparison.methods[-1], comparison.baseline) == (
        "ctgan",
        "none",
        "threshold",
    )
    assert [set(clique) for clique in comparison.cliques] == [{"smote", "threshold"}]
    pair = comparison.pairs["ctgan", "none"]
    assert (pair.win_count, pair.tie_count, pair.loss_count, pair.sign) == (20, 0, 0, 1)
    assert pair.gain == pytest.approx(0.08, abs=0.02)
    assert comparison.pairs["none", "ctgan"].sign == -1
    assert "ctgan beats the best baseline, threshold" in comparison.format_verdict()


def test_significance_follows_signed_ranks_and_not_an_outlier():
    scores = pd.DataFrame({"none": 0.5, "smote": [0.0, *np.linspace(0.501, 0.51, 19)]})
    pair = make_comparison(scores).pairs["smote", "none"]
    assert pair.gain < 0 < pair.sign


def test_rounding_errors_are_ties():
    comparison = make_comparison(pd.DataFrame({"none": [0.1 + 0.2] * 8, "smote": [0.3] * 8}))
    assert comparison.mean_ranks.tolist() == [1.5, 1.5]
    assert comparison.pairs["smote", "none"].tie_count == 8
    assert comparison.friedman_test.p_value == 1
    assert "No two methods differ significantly" in comparison.format_verdict()


def test_missing_score_ranks_last_and_is_excluded_from_pairs():
    scores = make_scores(20)
    scores.loc[0, "ctgan"] = np.nan
    comparison = make_comparison(scores)
    assert comparison.ranks.loc[0, "ctgan"] == 4
    assert comparison.pairs["ctgan", "none"].win_count == 19


def test_verdict_states_the_smallest_number_of_datasets_that_can_be_significant():
    required_count = count_required_datasets(6)
    effects = (0, 0.2, 0.4, 0.6)
    assert make_comparison(make_scores(required_count, effects)).cliques == []
    verdict = make_comparison(make_scores(required_count - 1, effects)).format_verdict()
    assert (
        f"too few to tell: with 4 methods, a significant difference needs at least {required_count}"
        in verdict
    )
