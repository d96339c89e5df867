import numpy as np
import pytest

from rayimb.methods.neural.gaussian_mixtures import compute_quantiles, fit_mixtures


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_fit_mixtures_recovers_the_modes_of_each_column(scale):
    rng = np.random.default_rng(0)
    bimodal_values = np.concatenate([rng.normal(-20, 1, 750), rng.normal(20, 1, 250)])
    unimodal_values = rng.normal(5, 2, 1000)
    quantiles = np.array([compute_quantiles(bimodal_values), compute_quantiles(unimodal_values)]) * scale
    bimodal, unimodal = fit_mixtures(quantiles, np.array([1000, 1000]), 10)
    assert bimodal.weights[bimodal.means < 0].sum() == pytest.approx(0.75, abs=0.02)
    assert (np.abs(np.abs(bimodal.means / scale) - 20) < 3).all()
    assert (bimodal.stds / scale < 3).all()
    assert np.average(unimodal.means / scale, weights=unimodal.weights) == pytest.approx(5, abs=0.2)
