import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rayimb.methods.gan.method import GAN_METHODS
from rayimb.methods.neural.threads import run_in_threads
from tests.methods.training_sets import make_mixed_data


def create_synthesizer(method_name, **values):
    method = GAN_METHODS[method_name]
    model = method.create_model(make_mixed_data(), method.parse_params({"epochs": 1, **values}))
    model.train()
    return model.create_synthesizer()


def test_sample_does_not_depend_on_the_thread_count():
    synthesizer = create_synthesizer("ctgan")
    counts = np.full(len(synthesizer.trained_classes), 40)
    matrices = []
    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            matrices.append(synthesizer.sample(counts, 0).matrix)
    np.testing.assert_array_equal(*matrices)


@pytest.mark.parametrize(
    ("method_name", "values"),
    [("ctgan", {}), ("ctgan-paper", {}), ("cgan", {}), ("cgan", {"conditioning": "embedding"})],
)
def test_logits_of_a_row_do_not_depend_on_the_other_conditions(method_name, values):
    generator = create_synthesizer(method_name, **values).generator
    mixed_conditions = np.arange(generator.condition_count)
    single_condition = np.full_like(mixed_conditions, mixed_conditions[-1])
    mixed_logits, single_logits = (
        generator.generate_logits(conditions, np.random.default_rng(0))
        for conditions in (mixed_conditions, single_condition)
    )
    np.testing.assert_allclose(single_logits[:, -1], mixed_logits[:, -1], atol=1e-5)
    assert not np.allclose(single_logits[:, 0], mixed_logits[:, 0], atol=1e-5)


def test_run_in_threads_raises_the_error_of_an_item_and_restores_the_limits():
    with threadpool_limits(2):
        expected_info = threadpool_info()
        with pytest.raises(ZeroDivisionError):
            run_in_threads(lambda item: 1 / item, [1, 0, 2])
        assert threadpool_info() == expected_info
