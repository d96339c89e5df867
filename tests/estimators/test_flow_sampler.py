import pandas as pd
import pytest

from rayimb import CTGANSampler, FlowSampler, InputError
from tests.examples import make_clinic_frame


@pytest.mark.parametrize("screening", [None, True])
def test_sampler_balances_and_loads_with_the_same_rows(screening, tmp_path):
    frame = make_clinic_frame().drop(columns="patient")
    X, y = frame.drop(columns="outcome"), frame["outcome"]
    sampler = FlowSampler(
        epochs=10, generator_dim=(16, 16), sampling_steps=4, screening=screening, random_state=0
    )
    X_balanced, y_balanced = sampler.fit_resample(X, y)
    pd.testing.assert_frame_equal(X_balanced[:400], X)
    assert y_balanced.value_counts().tolist() == [340, 340]
    sampler.save(tmp_path)
    loaded = FlowSampler.load(tmp_path)
    assert loaded.get_params() == sampler.get_params()
    assert loaded.params_ == sampler.params_
    pd.testing.assert_frame_equal(loaded.sample(40), sampler.sample(40))
    with pytest.raises(InputError, match=r"Use FlowSampler\.load"):
        CTGANSampler.load(tmp_path)
