import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from rayimb.stats.significance_tests import apply_holm_correction, estimate_corrected_mean

DIFFERENCES = np.random.default_rng(0).normal(0.02, 0.03, 10)


def test_corrected_mean_without_overlap_matches_students_t_test():
    estimate = estimate_corrected_mean(DIFFERENCES, 0)
    expected = stats.ttest_1samp(DIFFERENCES, 0)
    assert estimate.p_value == pytest.approx(expected.pvalue)
    assert estimate.mean + estimate.margin == pytest.approx(expected.confidence_interval().high)


def test_corrected_mean_matches_published_sklearn_example():
    # The example "Statistical comparison of models using grid search" has 10 x 10 folds, and reports
    # t = 2.611 uncorrected, and t = 0.750 with a one-sided p-value of 0.227 corrected.
    differences = stats.zscore(np.arange(100.0), ddof=1) + 2.611 / 10
    estimate = estimate_corrected_mean(differences, 10 / 90)
    assert estimate.mean / estimate.standard_error == pytest.approx(0.750, abs=5e-4)
    assert estimate.p_value / 2 == pytest.approx(0.227, abs=1e-3)


def test_corrected_mean_handles_degenerate_samples():
    assert estimate_corrected_mean(np.zeros(5), 0.25).p_value == 1
    assert math.isnan(estimate_corrected_mean(DIFFERENCES[:1], 0.25).p_value)
    assert math.isnan(estimate_corrected_mean(DIFFERENCES[:0], 0.25).mean)


def test_holm_correction_matches_statsmodels_and_skips_nan():
    p_values = [0.04, 0.001, 0.03, 0.03, 0.6, 0.9]
    *adjusted_values, untested_value = apply_holm_correction(dict(enumerate([*p_values, math.nan]))).values()
    assert adjusted_values == pytest.approx(multipletests(p_values, method="holm")[1])
    assert math.isnan(untested_value)
    assert apply_holm_correction({}) == {}
