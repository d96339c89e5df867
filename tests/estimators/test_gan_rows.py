"""Synthetic rows are valid even if the generator is barely trained."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayimb.estimators.factory import create_neural_sampler
from rayimb.methods.flow.method import FLOW
from rayimb.methods.gan.method import GAN_METHODS
from rayimb.methods.training_data import TrainingData

pytestmark = pytest.mark.parametrize("method", [*GAN_METHODS.values(), FLOW], ids=[*GAN_METHODS, "flow"])
TINY_PARAMS = {
    "epochs": 2,
    "batch_size": 40,
    "embedding_dim": 4,
    "generator_dim": (8,),
    "discriminator_dim": (8,),
}
COLUMN_FACTORIES = {
    "price": lambda rng, y: pd.Series(rng.lognormal(3, 2, len(y)).round(2)),
    "huge": lambda rng, y: pd.Series(rng.normal(size=len(y)) * 1e30),
    "age": lambda rng, y: pd.Series(rng.integers(18, 60, len(y)), dtype="Int16"),
    "code": lambda rng, y: pd.Series(rng.choice([1, 5, 99], len(y)), dtype="Int64"),
    "amount": lambda rng, y: pd.Series(
        rng.exponential(90, len(y)).round(1) * (rng.random(len(y)) > 0.9 - 0.1 * y)
    ),
    "ward": lambda rng, y: pd.Series(
        rng.choice(list("abc"), len(y)), dtype=pd.CategoricalDtype(list("abcz"))
    ),
    "flag": lambda rng, y: pd.Series(rng.random(len(y)) < 0.3, dtype="boolean"),
    "day": lambda rng, y: pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, len(y)), "D")
    ),
}


def select_tiny_params(method):
    return {name: value for name, value in TINY_PARAMS.items() if name in method.params_model.model_fields}


@st.composite
def generate_table(draw):
    """Generate three classes, random columns with missing values, a constant column and an identifier."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    class_counts = [draw(st.integers(60, 200)), draw(st.integers(30, 59)), draw(st.integers(0, 20))]
    y = np.repeat([0, 1, 2], class_counts)
    missing_fraction = st.sampled_from([0, 0, 0.1, 0.6])
    columns = {}
    for name in draw(st.lists(st.sampled_from(sorted(COLUMN_FACTORIES)), min_size=1, unique=True)):
        missing_fractions = np.array(draw(st.tuples(missing_fraction, missing_fraction, missing_fraction)))
        columns[name] = COLUMN_FACTORIES[name](rng, y).mask(rng.random(len(y)) < missing_fractions[y])
    patient_ids = [f"P-{index:05}" for index in range(len(y))]
    return pd.DataFrame(columns).assign(site="north", patient=patient_ids), y


def copy_with_read_only_arrays(data):
    """Copy `data` as Ray's object store does, with out-of-band buffers."""
    buffers = []
    payload = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(payload, buffers=[bytes(buffer) for buffer in buffers])


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(table=generate_table())
def test_sample_returns_valid_rows(method, table):
    X, y = table
    real = X[y == 1]
    synthetic = (
        create_neural_sampler(method, **select_tiny_params(method), random_state=0)
        .fit(X, y)
        .sample(1000, label=1)
    )
    assert len(synthetic) == 1000
    assert synthetic.dtypes.equals(X.dtypes)
    assert (synthetic["site"] == "north").all()
    assert not synthetic["patient"].isin(X["patient"]).any()
    for name in X.columns[:-2]:
        values = synthetic[name].dropna()
        assert synthetic[name].isna().mean() == pytest.approx(real[name].isna().mean(), abs=0.06)
        if name in ("code", "ward", "flag"):
            assert values.isin(X[name].dropna()).all()
        else:
            assert values.between(X[name].min(), X[name].max()).all()
        if name == "price":
            assert values.equals(values.round(2))
        if name == "amount":
            assert (synthetic[name] == 0).mean() == pytest.approx((real[name] == 0).mean(), abs=0.06)
        if name == "day":
            assert values.equals(values.dt.normalize())


def test_sample_preserves_diversity_of_20000_categories(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(np.arange(60_000) % 20_000), "x": rng.normal(size=60_000)})
    y = (np.arange(60_000) % 10 == 0).astype(int)
    sampler = create_neural_sampler(
        method, **select_tiny_params(method) | {"epochs": 0.01, "categorical_features": ["shop"]}
    )
    shops = sampler.fit(X, y).sample(2000, label=1)["shop"]
    assert shops.nunique() > 1000
    assert shops.isin(X["shop"][y == 1]).mean() > 0.9


def test_model_resumes_on_cached_read_only_data_with_an_empty_class(method):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=80), "c": list("ab") * 40})
    y = np.repeat([0, 2], [60, 20])
    data = TrainingData.from_frame(X, y, classes=[0, 1, 2], seed=0)
    method.warm_cache(data, method.parse_params({}))
    data = copy_with_read_only_arrays(data)
    cache_keys = set(data.cache)
    counts = np.array([0, 0, 40])
    params = method.parse_params(select_tiny_params(method))
    uninterrupted, paused, resumed = (method.create_model(data, params) for _ in range(3))
    uninterrupted.train()
    paused.train(0.5)
    intermediate_result = paused.sample(counts, 0)
    resumed.load_state(paused.save_state())
    resumed.train()
    expected_result = uninterrupted.sample(counts, 0)
    assert expected_result.y.tolist() == [2] * 40
    assert np.array_equal(resumed.sample(counts, 0).matrix, expected_result.matrix)
    assert not np.array_equal(intermediate_result.matrix, expected_result.matrix)
    assert set(data.cache) == cache_keys
