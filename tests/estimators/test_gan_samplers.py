import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from rayimb.errors import InputError, TrainingError
from rayimb.estimators.factory import create_neural_sampler
from rayimb.estimators.gan_samplers import CGANSampler, CTGANSampler
from rayimb.estimators.sdv_sampler import SDVSampler
from rayimb.methods.gan.method import CGAN, GAN_METHODS
from rayimb.methods.sdv_ctgan import SDV_CTGAN

SMALL_PARAMS = {
    "embedding_dim": 8,
    "generator_dim": (32, 32),
    "discriminator_dim": (32, 32),
    "random_state": 0,
}
TINY_PARAMS = SMALL_PARAMS | {"epochs": 1}
CHECKED_SAMPLERS = [CTGANSampler(**TINY_PARAMS, screening=False), CGANSampler(**TINY_PARAMS, screening=False)]


@pytest.fixture(params=GAN_METHODS)
def method(request):
    return GAN_METHODS[request.param]


def make_table(majority_count=90, minority_count=10):
    """Return a table in which both `x` and `ward` separate the classes."""
    rng = np.random.default_rng(0)
    y = np.repeat(["no", "yes"], [majority_count, minority_count])
    wards = np.where(y == "yes", "c", rng.choice(["a", "b"], len(y)))
    return pd.DataFrame({"x": rng.normal(10.0 * (y == "yes")), "ward": wards}), pd.Series(y, name="ill")


def make_unfiltered_sampler(method_name, step_count, row_count, **overrides):
    """Return a small sampler without screening, so that its rows reflect only the generator."""
    training_params = {
        "generator_lr": 2e-3,
        "discriminator_lr": 2e-3,
        "log_frequency": True,
        "batch_size": 100,
        "epochs": step_count / (row_count // 100),
        "screening": False,
    }
    return create_neural_sampler(GAN_METHODS[method_name], **SMALL_PARAMS | training_params | overrides)


def get_global_state():
    rng_states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002
    return pickle.dumps(rng_states), torch.get_num_threads(), torch.is_grad_enabled()


@parametrize_with_checks(CHECKED_SAMPLERS)
def test_sampler_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "check"),
    # imbalanced-learn's parametrize_with_checks passes a generator, which pytest has deprecated.
    [pair for sampler in CHECKED_SAMPLERS for pair in estimator_checks_generator(sampler)],
    ids=lambda argument: getattr(argument, "method", None) or argument.func.__name__,
)
def test_sampler_passes_imbalanced_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("sampler_class", "params_model", "extra_names"),
    [(CGANSampler, CGAN.params_model, {"paper", "verbose"}), (SDVSampler, SDV_CTGAN.params_model, set())],
)
def test_constructor_parameters_match_the_params_model(sampler_class, params_model, extra_names):
    common_names = {"categorical_features", "random_state", "device", "constraints"}
    assert set(sampler_class().get_params()) == set(params_model.model_fields) | common_names | extra_names


@pytest.mark.parametrize(
    ("method_name", "overrides"),
    [(name, {}) for name in GAN_METHODS]
    + [(name, {"conditioning": "embedding"}) for name in ("cgan", "cgan-paper")],
)
def test_sample_reproduces_class_features_at_extreme_imbalance(method_name, overrides):
    sampler = make_unfiltered_sampler(method_name, 600, 5000, **overrides).fit(*make_table(4990, 10))
    minority_rows = sampler.sample(300, label="yes")
    majority_rows = sampler.sample(300, label="no")
    assert ((minority_rows["x"] > 5) & (minority_rows["ward"] == "c")).mean() > 0.85
    assert ((majority_rows["x"] < 5) & (majority_rows["ward"] != "c")).mean() > 0.85


@pytest.mark.parametrize("method_name", ["ctgan", "ctgan-paper"])
def test_sample_conditions_on_the_class_among_many_categorical_columns(method_name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcd"), (1000, 8))).add_prefix("c")
    y = (X["c5"] == "a").map({True: "yes", False: "no"})
    sampler = make_unfiltered_sampler(method_name, 700, 1000, pac=1).fit(X, y)
    assert (sampler.sample(400, label="yes")["c5"] == "a").mean() > 0.7
    assert (sampler.sample(400, label="no")["c5"] == "a").mean() < 0.2


@pytest.mark.parametrize("minority_count", [1, 2, 3])
def test_fit_resample_balances_a_class_with_very_few_rows(method, minority_count):
    X, y = make_table(30, minority_count)
    X_resampled, y_resampled = create_neural_sampler(method, **TINY_PARAMS).fit_resample(X, y)
    assert y_resampled.value_counts().to_dict() == {"no": 30, "yes": 30}
    assert X_resampled[: len(X)].equals(X)
    assert X_resampled.notna().all(axis=None)


@pytest.mark.parametrize(("batch_size", "pac"), [(64, 10), (5000, 10), (99, 1), (99, 10), (2, 10), (2, 1)])
def test_fit_accepts_any_batch_size_and_pac(method, batch_size, pac):
    sampler = create_neural_sampler(method, **TINY_PARAMS, batch_size=batch_size, pac=pac, screening=False)
    assert sampler.fit(*make_table()).sample(20).notna().all(axis=None)


def test_sample_returns_the_requested_row_count_and_rejects_unknown_labels(method):
    sampler = create_neural_sampler(method, **TINY_PARAMS).fit(*make_table())
    for row_count in (0, 1, 501):
        assert sampler.sample(row_count, label="yes").shape == (row_count, 2)
    with pytest.raises(InputError, match="Did you mean 'yes'"):
        sampler.sample(1, label="yess")


def test_fit_resample_returns_balanced_input_unchanged_and_allows_sampling(method):
    X, y = make_table(20, 20)
    sampler = create_neural_sampler(method, **TINY_PARAMS)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert X_resampled.equals(X)
    assert y_resampled.equals(y)
    assert len(sampler.sample(3, label="no")) == 3


def test_fit_resample_raises_on_divergence(method):
    with pytest.raises(TrainingError, match="diverged"):
        create_neural_sampler(method, **TINY_PARAMS, discriminator_lr=1e12).fit_resample(*make_table())


def test_sample_raises_if_rejection_sampling_never_yields_the_class():
    sampler = CTGANSampler.from_paper(**TINY_PARAMS).fit(*make_table())
    # The bias of the output unit of the class "yes".
    sampler.synthesizer_.generator.layers[-1][-1, 0] = -100
    with pytest.raises(TrainingError, match=r"Only 0 of .* Raise epochs"):
        sampler.sample(5, label="yes")


def test_random_state_determines_rows_and_global_state_is_unchanged(method):
    def resample_features(seed):
        sampler = create_neural_sampler(method, **TINY_PARAMS | {"random_state": seed})
        return sampler.fit_resample(*make_table())[0]

    initial_state = get_global_state()
    X_resampled = resample_features(1)
    assert resample_features(1).equals(X_resampled)
    assert not resample_features(2).equals(X_resampled)
    assert get_global_state() == initial_state


def test_screening_favors_rows_typical_of_the_class():
    def compute_typical_fraction(screening):
        sampler = CTGANSampler(**TINY_PARAMS, screening=screening).fit(*make_table(60, 40))
        return (sampler.sample(500, label="yes")["x"] > 5).mean()

    assert compute_typical_fraction(screening=True) > compute_typical_fraction(screening=False) + 0.1


def test_from_paper_sets_the_published_hyperparameters():
    ctgan = CTGANSampler.from_paper(epochs=100)
    assert ctgan.method == "ctgan-paper"
    assert ctgan.epochs == 100
    assert ctgan.batch_size == 500
    assert ctgan.screening is False
    cgan = CGANSampler.from_paper()
    assert cgan.method == "cgan-paper"
    assert cgan.epochs == 1000
    assert len(cgan.generator_dim) == 3
    assert cgan.generator_lr == 2e-4


@pytest.mark.parametrize(
    ("params", "expected_message"),
    [
        ({"epochs": 0}, "epochs cannot be 0"),
        ({"generator_dim": ()}, "generator_dim cannot be"),
        ({"conditioning": "embedding"}, "no parameter 'conditioning'"),
        ({"device": "cuda:99"}, "cannot be used"),
        ({"generator_dim": (10**5, 10**5)}, "network weights"),
        ({"batch_size": 10**9}, "Lower batch_size"),
    ],
)
def test_fit_rejects_invalid_hyperparameters(params, expected_message):
    with pytest.raises(InputError, match=expected_message):
        CTGANSampler(**params).fit(*make_table())


def test_verbose_writes_progress_to_standard_error(capsys):
    CGANSampler(**TINY_PARAMS, verbose=True).fit(*make_table())
    captured = capsys.readouterr()
    assert not captured.out
    assert "Training cgan" in captured.err


def test_sampler_works_in_a_parallel_grid_search():
    X, y = make_table()
    pipeline = make_pipeline(CTGANSampler(**TINY_PARAMS), DecisionTreeClassifier(random_state=0))
    param_grid = {"ctgansampler__batch_size": np.array([16, 32])}
    search = GridSearchCV(pipeline, param_grid, cv=2, n_jobs=2, error_score="raise").fit(X[["x"]], y)
    assert search.best_score_ > 0.6
