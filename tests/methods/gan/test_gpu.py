"""The trainer on a CUDA device. These tests need neither Ray nor data files."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from rayimb.errors import TrainingError
from rayimb.estimators.factory import create_neural_sampler
from rayimb.methods.gan.method import GAN_METHODS
from rayimb.methods.neural.trainer import train_concurrently

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]
GPU = "cuda:0"


def compute_final_state(trainer):
    train_concurrently({trainer: trainer.total_steps})
    return trainer.save_state()


def generate_logits(trainer):
    return trainer.export_generator().generate_logits(np.arange(50) % 2, np.random.default_rng(0))


def test_gpu_step_matches_cpu_and_checkpoint_loads_on_cpu(make_trainer, variant):
    cpu_trainer = make_trainer(variant)
    gpu_trainer = make_trainer(variant, device=GPU)
    cpu_trainer.run_step()
    gpu_trainer.run_step()
    for network in ("critic", "generator"):
        gpu_grads = getattr(gpu_trainer, network).parameters.grads
        for name, expected_grad in getattr(cpu_trainer, network).parameters.grads.items():
            torch.testing.assert_close(gpu_grads[name].cpu(), expected_grad, rtol=1e-2, atol=1e-4)
    cpu_trainer.load_state(compute_final_state(gpu_trainer))
    np.testing.assert_array_equal(generate_logits(cpu_trainer), generate_logits(gpu_trainer))


def test_chunked_adam_update_matches_cpu(make_trainer):
    def compute_updated_buffer(device):
        parameters = make_trainer("ctgan", device=device, discriminator_dim=(300, 301)).critic.parameters
        for name, grad in parameters.grads.items():
            grad.copy_(parameters.values[name].sign())
        parameters.apply_adam_update(parameters.buffer.new_tensor(0.01), 0.1)
        return parameters.buffer.cpu()

    torch.testing.assert_close(compute_updated_buffer(GPU), compute_updated_buffer("cpu"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_replayed_resumed_and_eager_training_reach_the_same_state(make_trainer, variant, dtype):
    settings = {"device": GPU, "dtype": dtype, "epochs": 25, "discriminator_steps": 2}
    eager, replayed, paused, resumed = (make_trainer(variant, **settings) for _ in range(4))
    for _ in range(eager.total_steps):
        eager.run_step()
    train_concurrently({paused: 77})
    resumed.load_state(paused.save_state())
    assert compute_final_state(replayed) == eager.save_state() == compute_final_state(resumed)


def test_concurrent_and_threaded_training_match_sequential_training(make_trainer, variant):
    def make_trainers():
        return [
            make_trainer(variant, device=GPU, seed=seed, epochs=200 + seed, batch_size=200)
            for seed in range(5)
        ]

    expected_states = [compute_final_state(trainer) for trainer in make_trainers()]
    concurrent_trainers = make_trainers()
    train_concurrently({trainer: trainer.total_steps for trainer in concurrent_trainers})
    assert [trainer.save_state() for trainer in concurrent_trainers] == expected_states
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(compute_final_state, make_trainers())) == expected_states


def test_run_step_does_not_synchronize(make_trainer, variant, request):
    trainer = make_trainer(variant, device=GPU)
    trainer.run_step()
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    trainer.run_step()
    with pytest.raises(RuntimeError, match="synchronizing"):
        trainer.check_divergence()


def test_divergence_leaves_gpu_usable_and_leaks_no_memory(make_trainer):
    reserved_bytes = []
    for _ in range(12):
        with pytest.raises(TrainingError, match="diverged"):
            compute_final_state(make_trainer("ctgan", device=GPU, generator_lr=1e6))
        compute_final_state(make_trainer("ctgan", device=GPU))
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert max(reserved_bytes[6:]) <= max(reserved_bytes[:6])


@pytest.mark.parametrize("column_type", ["numeric", "categorical"])
@pytest.mark.parametrize("method_name", ["ctgan", "cgan-paper"])
def test_gpu_sampler_is_reproducible_and_loads_on_cpu(column_type, method_name, tmp_path):
    y = np.arange(400) % 8 == 0
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)) + 2 * y[:, None], columns=list("abc"))
    if column_type == "categorical":
        X = X.round().astype(str) + " mg"
    method = GAN_METHODS[method_name]
    original, refitted = (
        create_neural_sampler(method, epochs=50, device="cuda", random_state=0).fit(X, y) for _ in range(2)
    )
    original.save(tmp_path / "sampler")
    loaded = type(original).load(tmp_path / "sampler")
    expected_rows = original.sample(50, label=True, random_state=1)
    assert len(expected_rows) == 50
    assert refitted.sample(50, label=True, random_state=1).equals(expected_rows)
    assert loaded.sample(50, label=True, random_state=1).equals(expected_rows)
