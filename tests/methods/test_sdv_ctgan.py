import os
import random
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch

from rayimb.errors import InputError, TrainingError
from rayimb.estimators.factory import create_sampler
from rayimb.methods import sdv_ctgan
from rayimb.methods.sdv_ctgan import SDV_CTGAN
from rayimb.methods.training_data import TrainingData

requires_sdv = pytest.mark.skipif(find_spec("sdv") is None, reason="requires rayimb[sdv]")
TINY_PARAMS = {
    "epochs": 2,
    "batch_size": 64,
    "embedding_dim": 4,
    "generator_dim": (8,),
    "discriminator_dim": (8,),
}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 60, 80), "email": rng.choice(["a", "b", None], 80)})
    X["dose"] = pd.Series(rng.normal(size=80).round(1)).mask(rng.random(80) < 0.2)
    X["flag"] = np.where(rng.random(80) < 0.5, 1, np.nan)
    return X, (np.arange(80) < 15).astype(int)


def get_global_state():
    numpy_state = np.random.get_state()[1:3]  # noqa: NPY002
    return random.getstate(), numpy_state, torch.get_rng_state().numpy(), dict(os.environ)


@requires_sdv
def test_sdv_sampler_returns_exact_valid_and_reproducible_rows(table):
    X, y = table
    sampler, refitted = (create_sampler(SDV_CTGAN, TINY_PARAMS, random_state=0) for _ in range(2))
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert np.bincount(y_resampled).tolist() == [65, 65]
    assert X_resampled.dtypes.equals(X.dtypes)
    assert set(X_resampled["email"].dropna()) == {"a", "b"}
    initial_state = get_global_state()
    rows = refitted.fit(X, y).sample(501)
    np.testing.assert_equal(get_global_state(), initial_state)
    assert len(rows) == 501
    assert rows.equals(sampler.sample(501))
    assert not rows["email"].equals(sampler.sample(501, random_state=1)["email"])


@requires_sdv
def test_sample_raises_for_a_class_that_is_never_generated(table, monkeypatch):
    monkeypatch.setattr(sdv_ctgan, "MIN_REJECTION_ATTEMPTS", 1000)
    data = TrainingData.from_frame(*table, classes=[0, 1, 2], seed=0)
    model = SDV_CTGAN.create_model(data, SDV_CTGAN.parse_params(TINY_PARAMS))
    SDV_CTGAN.train_models([model], 0.1)
    assert model.losses["epoch"] == [1, 2]
    with pytest.raises(TrainingError, match="generated 0 rows of class '2'"):
        model.sample(np.array([0, 1, 1]), 0)


@requires_sdv
def test_sdv_sampler_leaves_no_files_and_opens_no_connections(tmp_path):
    script = f"""
import sys
network_events = []

def record_network_event(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        network_events.append(event)

sys.addaudithook(record_network_event)
from rayimb.estimators.sdv_sampler import SDVSampler
SDVSampler(**{TINY_PARAMS}).fit_resample([[index / 7] for index in range(40)], [0] * 30 + [1] * 10)
assert not network_events, network_events
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    environment["HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


def test_create_sampler_names_the_extra_if_sdv_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sdv", None)
    with pytest.raises(InputError, match=r"pip install 'rayimb\[sdv\]'"):
        create_sampler(SDV_CTGAN, {}, random_state=0)
