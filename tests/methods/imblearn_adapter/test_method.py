import pickle

import numpy as np
import pytest
from imblearn import FunctionSampler
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import EditedNearestNeighbours, NearMiss, RandomUnderSampler, TomekLinks
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.errors import InputError
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.methods.base import DataShape, Method, ResampleResult
from rayimb.methods.imblearn_adapter import as_method
from rayimb.registry import get_part
from tests.methods.training_sets import assert_equal_results, make_mixed_data, run_method


class UnnamedMethod(Method):
    def resample(self, data, params, device="cpu"):
        return ResampleResult.create_empty(data)


def test_as_method_names_its_result():
    assert as_method("smote") is get_part("method", "smote")
    assert as_method("smote", "renamed").name == "renamed"
    assert get_part("method", "smote").name == "smote"
    assert as_method(UnnamedMethod()).name == "UnnamedMethod"
    assert as_method(NearMiss()).name == "NearMiss"
    assert as_method(NearMiss(), "near").name == "near"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (SMOTE, r"Pass an instance: SMOTE\(\)"),
        (UnnamedMethod, "Pass an instance"),
        (LogisticRegression(), "type LogisticRegression.*fit_resample"),
        (lambda X, y: (X, y), "FunctionSampler wraps a function"),
        (None, "type NoneType"),
        (make_pipeline(StandardScaler(), SMOTE()), "step 'standardscaler'.*is not a sampler"),
        (make_pipeline(SMOTE(), LogisticRegression()), "step 'logisticregression'.*is not a sampler"),
        ("smoet", "Did you mean 'smote'"),
    ],
)
def test_as_method_rejects_invalid_value(value, message):
    with pytest.raises(InputError, match=message):
        as_method(value)


def test_adapter_pickles_and_has_no_address_in_its_repr():
    method = as_method(SMOTEENN(smote=SMOTE(k_neighbors=3)))
    assert repr(pickle.loads(pickle.dumps(method))) == repr(method)
    assert "0x" not in repr(as_method(FunctionSampler(func=lambda X, y: (X, y))))


def test_params_override_nested_parameters():
    data = make_mixed_data()
    result = run_method(as_method(SMOTEENN(smote=SMOTE())), data, smote__k_neighbors=2)
    assert_equal_results(result, run_method(as_method(SMOTEENN(smote=SMOTE(k_neighbors=2))), data))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"k_neighbours": 3}, "no parameter 'k_neighbours'. Did you mean 'k_neighbors'"),
        ({"k_neighbors": 0}, "'k_neighbors' parameter of SMOTE must be"),
        ({"k_neighbors": [3, 5]}, "cannot be the list"),
        ({"k_neighbors": NearestNeighbors()}, "not a JSON value"),
        ({"sampling_strategy": 2}, "sampling_strategy cannot be 2"),
        ({"sampling_strategy": "majority"}, "'sampling_strategy' parameter of SMOTE must be"),
    ],
)
def test_parse_params_rejects_invalid_values(values, message):
    with pytest.raises(InputError, match=message):
        as_method(SMOTE()).parse_params(values)


def test_normalize_params_returns_json_of_the_parameter_type():
    method = as_method(RandomOverSampler(shrinkage=0.5))
    values = method.normalize_params({"shrinkage": 1, "random_state": np.int64(3), "sampling_strategy": None})
    assert values == {"shrinkage": 1.0, "random_state": 3}
    assert [type(value) for value in values.values()] == [float, int]


@pytest.mark.parametrize(
    ("sampler", "searched_keys"),
    [
        (SMOTE(k_neighbors=2, sampling_strategy=0.25), {"k_neighbors", "sampling_strategy"}),
        (SMOTE(sampling_strategy={"ill": 60}), {"k_neighbors"}),
        (SMOTE(k_neighbors=NearestNeighbors()), {"k_neighbors__n_neighbors", "sampling_strategy"}),
        (NearMiss(version=2), {"n_neighbors", "sampling_strategy"}),
        (EditedNearestNeighbours(), {"n_neighbors"}),
        (TomekLinks(), set()),
        (FunctionSampler(), set()),
        (ClassicSampler(), {"k_neighbors", "sampling_strategy"}),
        (SMOTEENN(), {"sampling_strategy"}),
        (SMOTEENN(smote=SMOTE()), {"smote__k_neighbors", "smote__sampling_strategy"}),
        (
            make_pipeline(SMOTE(sampling_strategy=0.4), RandomUnderSampler(sampling_strategy=0.8)),
            {"smote__k_neighbors", "randomundersampler__sampling_strategy"},
        ),
    ],
)
def test_first_trial_lies_in_search_space_and_reproduces_the_sampler(sampler, searched_keys):
    data = make_mixed_data()
    shape = DataShape.from_training_data(data)
    method = as_method(sampler)
    defaults = method.get_default_params({}, shape)
    assert SAMPLING_STRATEGY not in defaults
    assert method.normalize_params(defaults) == defaults
    space = method.get_search_space(defaults, shape)
    assert space.keys() == searched_keys
    first_trial = {**defaults, SAMPLING_STRATEGY: method.get_default_sampling_strategy()}
    assert_equal_results(run_method(method, data, **first_trial), run_method(method, data))
    for key, domain in space.items():
        assert first_trial[key] in domain

        method.parse_params({key: domain.low})
        method.parse_params({key: domain.high})


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (SMOTE(sampling_strategy={"il": 60}), "Did you mean 'ill'"),
        (SMOTE(sampling_strategy={"ill": 10**12}), "limit"),
        (NearMiss(sampling_strategy={"healthy": 0}), "at least 1 row"),
    ],
)
def test_check_compatible_rejects_invalid_counts(sampler, message):
    data = make_mixed_data()
    method = as_method(sampler)
    with pytest.raises(InputError, match=message):
        method.check_compatible(method.parse_params({}), data.y, data.classes, data.matrix.shape[1])
