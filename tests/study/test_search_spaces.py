import optuna
import pytest
from ray import tune

from rayimb.config.search_space import Categorical, FloatRange, IntRange
from rayimb.config.settings import TuneSettings
from rayimb.errors import InputError
from rayimb.methods.base import DataShape
from rayimb.registry import get_part
from rayimb.storage.manifest_format import encode_settings
from tests.examples import make_clinic_frame
from tests.study.plans import make_plan

# The hyperparameters in Table 3 of the CTGAN tuning paper that docs/reproductions.md cites.
TABLE_3_PARAMS = [
    *("epochs", "batch_size", "log_frequency", "embedding_dim", "discriminator_steps"),
    *(f"{network}_{name}" for network in ("generator", "discriminator") for name in ("dim", "lr", "decay")),
]


def make_spaces(frame=None, **values):
    return make_plan(TuneSettings, frame, **values).search.spaces


@pytest.mark.parametrize("method", ["ctgan", "cgan", "ctgan-paper"])
def test_default_space_covers_table_3_and_starts_at_the_defaults(method):
    plan = make_plan(TuneSettings, methods=method)
    space = plan.search.spaces[method]
    for name in [*TABLE_3_PARAMS, "sampling_strategy", "screening"]:
        domain = space.domains[name]
        assert isinstance(domain, FloatRange) or len(domain.choices) > 1
    shape = DataShape(len(plan.search.folds[0].splits[0].train), plan.data.dataset.X.shape[1])
    defaults = get_part("method", method).get_default_params({}, shape)
    scaling_params = {} if method == "ctgan-paper" else {"epochs_reference_rows": shape.row_count}
    assert space.initial_params == {**defaults, "sampling_strategy": 1.0, **scaling_params}


@pytest.mark.parametrize("row_count", [100, 500, 3000, 50_000])
def test_default_trial_trains_like_the_untuned_method_at_every_table_size(row_count):
    method = get_part("method", "ctgan")
    shape = DataShape(row_count, 5)
    trial_params = method.parse_params(make_spaces()["ctgan"].initial_params).resolve_epochs(shape)
    untuned_params = method.parse_params({"sampling_strategy": 1.0}).resolve_epochs(shape)
    assert trial_params.model_dump() == untuned_params.model_dump()


@pytest.mark.parametrize("values", [{"space": {"epochs": 7}}, {"params": {"ctgan": {"epochs": 7}}}])
def test_configured_epochs_apply_literally_at_every_table_size(values):
    params = get_part("method", "ctgan").parse_params(make_spaces(**values)["ctgan"].initial_params)
    assert params.resolve_epochs(DataShape(50_000, 5)).epochs == 7


def test_epochs_range_follows_the_row_count():
    small, large = (make_spaces(make_clinic_frame(count, count // 8))["ctgan"] for count in (400, 20_000))
    assert large.domains["epochs"].high < small.domains["epochs"].low


def test_first_trial_stays_inside_the_configured_space():
    spaces = make_spaces(space={"epochs": [1, 2], "cgan": {"conditioning": "embedding"}})
    assert [spaces[method].initial_params["epochs"] for method in ("ctgan", "cgan")] == [2, 2]
    assert spaces["cgan"].initial_params["conditioning"] == "embedding"


def test_top_level_domain_applies_only_to_methods_with_that_parameter():
    spaces = make_spaces(methods="smote,ctgan", space={"k_neighbors": [3, 9], "epochs": 5})
    assert spaces["smote"].domains.keys() == {"k_neighbors", "sampling_strategy"}
    assert spaces["smote"].domains["k_neighbors"] == Categorical([3, 9])
    assert "k_neighbors" not in spaces["ctgan"].domains


def test_fixed_params_are_not_searched():
    domains = make_spaces(methods="smote", params={"smote": {"k_neighbors": 4}}, sampling_strategy=0.5)
    assert domains["smote"].domains == {
        "k_neighbors": Categorical([4]),
        "sampling_strategy": Categorical([0.5]),
    }


def test_space_accepts_values_lists_ranges_and_library_domains():
    space = {
        "epochs": 5,
        "generator_dim": [64, 64],
        "discriminator_dim": [[64], [64, 64]],
        "generator_lr": tune.loguniform(1e-4, 1e-2),
        "batch_size": tune.choice([32, 64]),
        "embedding_dim": tune.randint(8, 17),
        "cgan": {"discriminator_lr": optuna.distributions.FloatDistribution(0.1, 0.2)},
    }
    expected = {
        "epochs": Categorical([5]),
        "generator_dim": Categorical([[64, 64]]),
        "discriminator_dim": Categorical([[64], [64, 64]]),
        "generator_lr": FloatRange(1e-4, 1e-2, log=True),
        "batch_size": Categorical([32, 64]),
        "embedding_dim": IntRange(8, 16),
        "discriminator_lr": FloatRange(0.1, 0.2),
    }
    plan = make_plan(TuneSettings, space=space)
    assert {name: plan.search.spaces["cgan"].domains[name] for name in expected} == expected
    assert TuneSettings.parse_values(**encode_settings(plan.settings)) == plan.settings


@pytest.mark.parametrize(
    ("space", "pattern"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": {"low": 5, "high": 1}}, "cannot range"),
        ({"generator_decay": {"low": 0, "high": 1, "log": True}}, "log scale"),
        ({"batch_size": []}, "no choices"),
        ({"smote": {"k_neighbors": 3}}, "not searched"),
        ({"ctgan": {"conditioning": "concat"}}, "conditioning"),
        ({"epochs": [object()]}, "cannot store"),
        ({"generator_lr": tune.qloguniform(1e-4, 1e-2, 1e-4)}, "generator_lr must be uniform"),
        ({"generator_lr": tune.randn(0.1, 0.01)}, "generator_lr must be uniform"),
        ({"generator_lr": optuna.distributions.FloatDistribution(0.1, 0.5, step=0.1)}, "must be uniform"),
    ],
)
def test_invalid_space_is_rejected(space, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        make_spaces(space=space)
    assert "\n" not in str(error.value)
