import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from rayimb.atomic_write import write_atomically
from rayimb.errors import InputError
from rayimb.estimators import serialization
from rayimb.estimators.factory import create_neural_sampler, load_sampler
from rayimb.estimators.gan_samplers import CGANSampler, CTGANSampler
from rayimb.methods.gan.method import GAN_METHODS

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "sampler-format-1"
TINY_PARAMS = {
    "epochs": 2,
    "embedding_dim": 4,
    "generator_dim": (8,),
    "discriminator_dim": (8,),
    "random_state": 0,
}


def make_table(row_count=120):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(row_count) % 4, "no", "yes")
    columns = {
        "x": np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(5.0 * (y == "yes"))),
        "ward": pd.Categorical(rng.choice(list("abc"), row_count)),
        "patient": [f"P-{index:05}" for index in range(row_count)],
    }
    return pd.DataFrame(columns), y


def read_saved_files(directory):
    """Return the JSON document with its key order, and the bytes of the weights file."""
    document_path, weights_path = sorted(directory.iterdir())
    return json.loads(document_path.read_text(), object_pairs_hook=list), weights_path.read_bytes()


@pytest.fixture
def saved_sampler(tmp_path):
    sampler = CTGANSampler(**TINY_PARAMS, screening=False).fit(*make_table())
    sampler.save(tmp_path)
    return sampler


@pytest.mark.parametrize(
    ("method_name", "overrides"),
    [*((name, {}) for name in GAN_METHODS), ("cgan", {"conditioning": "embedding"})],
)
def test_loaded_sampler_matches_the_original(method_name, overrides, tmp_path):
    settings = {"sampling_strategy": {"yes": 50}, "categorical_features": ["ward"]} | overrides
    sampler = create_neural_sampler(GAN_METHODS[method_name], **TINY_PARAMS, **settings).fit(*make_table())
    output_directory = tmp_path / "new" / "model"
    sampler.save(output_directory)
    loaded = type(sampler).load(str(output_directory))
    assert loaded.sample(300, label="yes").equals(sampler.sample(300, label="yes"))
    assert loaded.get_params() == sampler.get_params()
    assert loaded.params_ == sampler.params_


def test_save_stores_a_callable_sampling_strategy_as_counts(tmp_path):
    CGANSampler(**TINY_PARAMS, sampling_strategy=lambda y: {"yes": 40}).fit(*make_table()).save(tmp_path)
    assert load_sampler(tmp_path).sampling_strategy == {"no": 90, "yes": 40}


def test_saved_files_contain_no_training_rows(tmp_path):
    X, y = make_table(2000)
    CTGANSampler(**TINY_PARAMS).fit(X, y).save(tmp_path)
    document_path, weights_path = sorted(tmp_path.iterdir())
    document_text = document_path.read_text()
    real_values = X["x"].dropna().to_numpy()
    assert not any(patient_id in document_text for patient_id in X["patient"])
    # The column's minimum and maximum.
    assert sum(repr(value) in document_text for value in real_values.tolist()) == 2
    for array in safetensors.numpy.load_file(weights_path).values():
        assert len(X) not in array.shape
        assert not np.isin(real_values, array).any()


def test_save_replaces_the_previous_sampler_atomically(saved_sampler, tmp_path, monkeypatch):
    def write_unless_json(path, content):
        if path.suffix == ".json":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_atomically(path, content)

    replacement = CTGANSampler(**TINY_PARAMS | {"random_state": 1}).fit(*make_table())
    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(serialization, "write_atomically", write_unless_json)
        replacement.save(tmp_path)
    assert load_sampler(tmp_path).sample(5).equals(saved_sampler.sample(5))
    replacement.save(tmp_path)
    assert load_sampler(tmp_path).sample(5).equals(replacement.sample(5))
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_load_sampler_rejects_a_truncated_file(saved_sampler, tmp_path, pattern):
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="corrupt"):
        load_sampler(tmp_path)


def test_load_rejects_another_sampler_class(saved_sampler, tmp_path):
    with pytest.raises(InputError, match=r"Use CTGANSampler\.load"):
        CGANSampler.load(tmp_path)


def test_load_sampler_rejects_a_newer_format(tmp_path):
    (tmp_path / "sampler.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format 3"):
        load_sampler(tmp_path)


def test_load_sampler_rejects_a_missing_or_unreadable_directory(tmp_path):
    with pytest.raises(InputError, match=r"contains no sampler\.json"):
        load_sampler(tmp_path / "absent")
    with pytest.raises(InputError, match=r"Cannot read .*too long"):
        load_sampler(tmp_path / ("o" * 300))


def test_load_reads_the_format_1_fixture():
    """The fixture is `CTGANSampler(**TINY_PARAMS | {"epochs": 400}).fit(*make_table(60))`. It is frozen."""
    sampler = CTGANSampler.load(FORMAT_1_DIRECTORY)
    minority_rows = sampler.sample(400, label="yes")
    majority_rows = sampler.sample(400, label="no")
    assert list(minority_rows) == ["x", "ward", "patient"]
    assert minority_rows["ward"].dtype == "category"
    assert 4 < minority_rows["x"].mean() < 6
    assert -1.5 < majority_rows["x"].mean() < 0.5


def test_format_1_fixture_keeps_its_weights_and_rows_when_saved_again(tmp_path):
    sampler = load_sampler(FORMAT_1_DIRECTORY)
    sampler.save(tmp_path)
    assert read_saved_files(tmp_path)[1] == read_saved_files(FORMAT_1_DIRECTORY)[1]
    assert load_sampler(tmp_path).sample(20).equals(sampler.sample(20))


def test_load_uses_defaults_for_absent_config_keys():
    directory = FORMAT_1_DIRECTORY.parent / "run-format-1" / "best_sampler"
    assert "matching" not in json.loads((directory / "sampler.json").read_text())["recipe"]
    sampler = load_sampler(directory)
    assert sampler.synthesizer_.generator.config.imle_weight == 0
    assert len(sampler.sample(5)) == 5
