import subprocess
import sys

import pytest

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.errors import InputError
from rayimb.methods.base import DataShape
from rayimb.methods.gan.method import CGAN, CTGAN, GAN_METHODS
from rayimb.methods.sdv_ctgan import SDV_CTGAN

SHAPE = DataShape(3000, 10, minority_ratio=0.1)


@pytest.fixture(params=[*GAN_METHODS.values(), SDV_CTGAN], ids=lambda method: method.name)
def method(request):
    return request.param


@pytest.mark.parametrize(
    ("row_count", "column_count", "expected_steps"),
    [(20, 10, 400), (3000, 10, 876), (10**6, 10, 2000), (10**6, 101, 1000)],
)
def test_default_epochs_depend_on_data_shape(row_count, column_count, expected_steps):
    epochs = CTGAN.get_default_params({}, DataShape(row_count, column_count))["epochs"]
    assert epochs * max(row_count // 128, 1) == pytest.approx(expected_steps, rel=0.01)


def test_search_space_contains_defaults_in_order(method):
    defaults = method.get_default_params({}, SHAPE)
    space = method.get_search_space(defaults, SHAPE)
    assert list(space) == [*defaults, SAMPLING_STRATEGY]
    assert all(value in space[name] for name, value in defaults.items())


def test_none_selects_the_default(method):
    values = dict.fromkeys(CGAN.params_model.list_hyperparameter_names())
    assert method.get_default_params(values, SHAPE) == method.get_default_params({}, SHAPE)
    assert method.normalize_params(values | {"generator_dim": "8,4"}) == {"generator_dim": [8, 4]}


def test_estimate_memory_bytes_grows_with_layer_sizes_up_to_the_limit(method):
    def estimate_bytes(layer_size):
        return method.estimate_memory_bytes(method.parse_params({"generator_dim": [layer_size] * 2}), SHAPE)

    assert 0 < estimate_bytes(64) < estimate_bytes(1024)
    with pytest.raises(InputError, match=r"network weights.*generator_dim"):
        estimate_bytes(10**5)


def test_method_modules_do_not_import_torch():
    script = (
        "import sys, rayimb.methods.gan.method, rayimb.methods.sdv_ctgan; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
