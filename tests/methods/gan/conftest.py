import numpy as np
import pytest
import torch

from rayimb.methods.gan.method import CGAN, CGAN_PAPER, CTGAN, CTGAN_PAPER
from rayimb.methods.gan.model import TrainingInputs
from rayimb.methods.gan.trainer import Trainer

TINY_PARAMS = {
    "epochs": 4,
    "batch_size": 20,
    "embedding_dim": 5,
    "generator_dim": (9, 7),
    "discriminator_dim": (8, 6),
}
VARIANTS = {
    "ctgan": (CTGAN, {}),
    "cgan": (CGAN, {}),
    "cgan-embedding": (CGAN, {"conditioning": "embedding"}),
    "ctgan-paper": (CTGAN_PAPER, {"pac": 4}),
    "cgan-paper": (CGAN_PAPER, {}),
    "cgan-paper-embedding": (CGAN_PAPER, {"conditioning": "embedding"}),
}


@pytest.fixture(scope="session")
def training_arrays():
    """The matrix, category counts and classes of a bimodal, a zero-inflated and a categorical column."""
    rng = np.random.default_rng(0)
    y = (np.arange(200) % 5 == 0).astype(np.int64)
    amounts = np.where(rng.random(200) < 0.6, 0, rng.exponential(5, 200))
    amounts[rng.random(200) < 0.1] = np.nan
    matrix = np.column_stack([rng.normal(10 * y, 1), amounts, rng.choice(3, 200, p=[0.7, 0.2, 0.1])])
    return matrix, np.array([0, 0, 3]), y


@pytest.fixture
def make_inputs(training_arrays):
    def make_inputs(config):
        return TrainingInputs.fit(*training_arrays, n_classes=2, config=config, seed=0)

    return make_inputs


@pytest.fixture
def make_trainer(make_inputs):
    def make_trainer(variant, *, device="cpu", dtype=torch.float32, seed=0, **overrides):
        method, variant_params = VARIANTS[variant]
        params = method.parse_params(TINY_PARAMS | variant_params | overrides)
        config = method.config.apply_params(params)
        inputs = make_inputs(config)
        trainer = Trainer(
            inputs.table,
            inputs.condition_sampler,
            config,
            params,
            seed=seed,
            device=torch.device(device),
            dtype=dtype,
        )
        # For the reference implementation in test_gradients.py.
        trainer.table = inputs.table
        return trainer

    return make_trainer


@pytest.fixture(params=VARIANTS)
def variant(request):
    return request.param
