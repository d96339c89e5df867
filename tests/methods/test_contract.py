"""The contract that every registered method satisfies."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rayimb.config.search_space import SAMPLING_STRATEGY, Categorical
from rayimb.errors import InputError
from rayimb.methods.base import DataShape, IterativeMethod, Method
from rayimb.methods.imblearn_adapter import as_method
from rayimb.registry import get_part, list_builtin_names, list_part_names
from tests.methods.training_sets import (
    assert_equal_results,
    assert_valid_result,
    count_resampled_classes,
    make_mixed_data,
    run_method,
)


@pytest.fixture(scope="module", params=list_part_names("method"))
def method_name(request):
    return request.param


@pytest.fixture(scope="module")
def method(method_name):
    return get_part("method", method_name)


@pytest.fixture(scope="module")
def data():
    return make_mixed_data()


@pytest.fixture(scope="module")
def shape(data):
    return DataShape.from_training_data(data)


@pytest.fixture(scope="module")
def fast_values(method, shape):
    """Parameters with which `method` runs quickly. Skips a method whose libraries are not installed."""
    for library in method.libraries:
        pytest.importorskip(library)
    defaults = method.get_default_params({}, shape)
    values = {
        "epochs": 2,
        "batch_size": 50,
        "generator_dim": [16],
        "discriminator_dim": [16],
        "synthetic_ratio": 5,
    }
    return {name: value for name, value in values.items() if name in defaults}


@pytest.fixture(scope="module")
def result(method, data, fast_values):
    return run_method(method, data, **fast_values)


def test_method_is_registered_under_its_name(method, method_name):
    assert isinstance(method, Method)
    assert method.kind == "method"
    assert method.name == method_name


def test_method_pickles_with_a_stable_repr(method):
    restored = pickle.loads(pickle.dumps(method))
    assert restored.name == method.name
    assert restored.traits == method.traits
    assert repr(restored) == repr(method)
    assert " at 0x" not in repr(method)


def test_loading_methods_imports_neither_torch_nor_ray():
    script = (
        "import pickle, sys\n"
        "from rayimb.methods.base import DataShape\n"
        "from rayimb.methods.imblearn_adapter import as_method\n"
        "from rayimb.registry import list_builtin_names\n"
        "shape = DataShape(100, 3, 0.2)\n"
        "for name in list_builtin_names('method'):\n"
        "    method = pickle.loads(pickle.dumps(as_method(name)))\n"
        "    method.get_search_space(method.get_default_params({}, shape), shape)\n"
        "    method.estimate_memory_bytes(method.parse_params({}), shape)\n"
        "    assert not {'torch', 'ray'} & sys.modules.keys(), name\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_builtin_methods_have_distinct_cost_ranks():
    cost_ranks = [get_part("method", name).traits.cost_rank for name in list_builtin_names("method")]
    assert len(set(cost_ranks)) == len(cost_ranks)


def test_resample_returns_valid_rows(data, result):
    assert_valid_result(data, result)


def test_resample_is_deterministic_after_renaming_and_warming_the_cache(method, data, fast_values, result):
    renamed_method = pickle.loads(pickle.dumps(as_method(method, "renamed")))
    uncached_data = replace(data, cache={})
    renamed_method.load_libraries()
    renamed_method.warm_cache(uncached_data, method.parse_params(fast_values))
    assert_equal_results(run_method(renamed_method, uncached_data, **fast_values), result)


def test_resample_does_not_modify_its_input(data, result):
    expected = make_mixed_data()
    np.testing.assert_array_equal(data.matrix, expected.matrix)
    np.testing.assert_array_equal(data.y, expected.y)
    assert data.codec.to_json() == expected.codec.to_json()


def test_traits_match_the_result(method, data, result):
    retained_count = len(data.y if result.retained_indices is None else result.retained_indices)
    assert method.traits.adds_rows == (len(result.y) > 0)
    assert method.traits.removes_rows == (retained_count < len(data.y))
    assert method.traits.is_baseline == (not method.traits.adds_rows and not method.traits.removes_rows)


def test_oversampler_balances_the_classes_by_default(method, data, result):
    is_oversampler = method.traits.adds_rows and not method.traits.removes_rows
    if is_oversampler and method.get_default_sampling_strategy() is not None:
        assert count_resampled_classes(data, result) == [130, 130, 130]


@pytest.mark.parametrize("strategy", [0.5, {"ill": 60}])
def test_method_accepts_a_run_level_sampling_strategy(method, data, fast_values, strategy):
    params = method.parse_params(fast_values | {SAMPLING_STRATEGY: strategy})
    method.check_compatible(params, data.y, data.classes, data.matrix.shape[1])
    # Training is covered by the tests above.
    if not fast_values:
        assert_valid_result(data, method.resample(data, params))


def test_default_params_are_valid_json_and_lie_in_the_search_space(method, shape):
    defaults = method.get_default_params({}, shape)
    assert SAMPLING_STRATEGY not in defaults
    assert json.loads(json.dumps(defaults)) == defaults
    assert method.normalize_params(defaults) == defaults
    assert method.estimate_memory_bytes(method.parse_params(defaults), shape) >= 0
    first_trial = {**defaults, SAMPLING_STRATEGY: method.get_default_sampling_strategy()}
    for name, domain in method.get_search_space(defaults, shape).items():
        assert first_trial[name] in domain


def test_search_space_contains_only_valid_values(method, shape):
    defaults = method.get_default_params({}, shape)
    space = method.get_search_space(defaults, shape)
    assert bool(space) != method.traits.is_baseline
    for name, domain in space.items():
        for value in domain.choices if isinstance(domain, Categorical) else (domain.low, domain.high):
            method.parse_params({**defaults, name: value})


def test_parse_params_rejects_unknown_parameters_and_invalid_values(method):
    with pytest.raises(InputError, match="no_such_parameter"):
        method.parse_params({"no_such_parameter": 1})
    with pytest.raises(InputError, match="sampling_strategy"):
        method.parse_params({SAMPLING_STRATEGY: 1.5})


def test_iterative_method_reports_its_epochs(method, fast_values):
    if isinstance(method, IterativeMethod):
        assert method.get_epochs(method.parse_params(fast_values)) == fast_values["epochs"]
