import pytest
from imblearn.over_sampling import SMOTE

from rayimb.errors import InputError
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.estimators.factory import create_sampler, load_saved_sampler
from rayimb.methods.imblearn_adapter import as_method
from tests.examples import make_numeric_frame


def test_create_sampler_passes_params_to_renamed_builtin_method():
    sampler = create_sampler(as_method("adasyn", "renamed"), {"k_neighbors": 3}, random_state=1)
    assert sampler.get_params() == ClassicSampler("adasyn", k_neighbors=3, random_state=1).get_params()


@pytest.mark.parametrize("name", ["ctgan", "cgan", "ctgan-paper", "cgan-paper"])
def test_create_sampler_selects_gan_variant(name):
    sampler = create_sampler(as_method(name), {"epochs": 2}, random_state=0)
    assert sampler.method == name
    assert sampler.epochs == 2


def test_create_sampler_wraps_imbalanced_learn_sampler():
    X = make_numeric_frame(100, 20)
    y = X.pop("y")
    sampler = create_sampler(as_method(SMOTE()), {"k_neighbors": 2}, random_state=0)
    _, y_resampled = sampler.fit_resample(X, y)
    assert y_resampled.value_counts().tolist() == [80, 80]
    assert len(sampler.sample(7)) == 7
    assert sampler.sample(7).equals(sampler.sample(7))
    assert not sampler.sample(7).equals(sampler.sample(7, random_state=1))


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("none", {}, "adds no rows"),
        ("tomek", {}, "removes real rows"),
        ("smote-enn", {}, "removes real rows"),
        ("ros", {"k_neighbors": 3}, "no parameter 'k_neighbors'"),
    ],
)
def test_create_sampler_rejects_invalid_request(name, params, message):
    with pytest.raises(InputError, match=message):
        create_sampler(as_method(name), params, random_state=0)


def test_load_saved_sampler_rejects_missing_directory(tmp_path):
    with pytest.raises(InputError, match="no saved sampler"):
        load_saved_sampler(tmp_path / "best_sampler")
