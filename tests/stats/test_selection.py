import numpy as np
import pytest

from rayimb.stats.selection import PairedScores, estimate_selected_score, select_candidate

FOLD_EFFECTS = np.array([0.6, 0.7, 0.65, 0.8])


def select_from_gains(gains, briers, default_indices=(0,)):
    scores = PairedScores.from_folds(FOLD_EFFECTS + np.array([[0] * 4, *gains]))
    return select_candidate(scores, default_indices, briers.__getitem__)


def test_small_consistent_gain_beats_larger_noisy_gain():
    assert select_from_gains([[0.2, -0.1, 0.1, -0.1], [0.02, 0.021, 0.019, 0.02]], [0.1] * 3) == 2


def test_gain_below_its_standard_error_retains_the_default():
    assert select_from_gains([[0.05, -0.04, 0.03, -0.03]], [0.1, 0.1]) == 0


def test_brier_score_breaks_only_a_tie():
    assert select_from_gains([[0.05, -0.04, 0.03, -0.03]], [0.2, 0.1]) == 1
    assert select_from_gains([[-0.05, -0.04, -0.06, -0.05]], [0.2, 0.1]) == 0


def test_brier_score_prefers_a_slightly_lower_mean_to_the_default():
    assert select_from_gains([[0.03, -0.04, 0.03, -0.05]], [0.2, 0.1]) == 1


def test_identical_candidates_select_the_earliest():
    assert select_from_gains([[0] * 4], [0.1, 0.1], default_indices=()) == 0


def test_selected_score_of_equal_candidates_is_unbiased():
    tables = np.random.default_rng(0).normal(size=(400, 20, 5))
    assert tables.mean(axis=2).max(axis=1).mean() > 0.7
    estimates = [estimate_selected_score(PairedScores.from_folds(table)) for table in tables]
    assert np.mean(estimates) == pytest.approx(0, abs=0.08)


def test_selected_score_ignores_other_repeats_of_the_same_rows():
    table = np.random.default_rng(0).normal(size=(20, 5))
    repeated = PairedScores.from_folds(np.tile(table, 2), np.repeat([0, 1], 5))
    assert estimate_selected_score(repeated) == pytest.approx(
        estimate_selected_score(PairedScores.from_folds(table))
    )


def test_bootstrap_corrects_a_close_race_and_not_a_clear_leader():
    noise = np.random.default_rng(0).normal(size=(10, 1000))
    assert estimate_selected_score(PairedScores(np.zeros(10), noise)) < -1
    means = np.arange(10) * 100.0
    assert estimate_selected_score(PairedScores(means, means[:, None] + noise)) == pytest.approx(900)
