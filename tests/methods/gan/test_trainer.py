import numpy as np
import pytest
import safetensors.torch
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode

from rayimb.errors import TrainingError
from rayimb.methods.neural.trainer import train_concurrently
from tests.methods.fake_cuda import DeviceGuardBypass


def complete_training(trainer):
    train_concurrently({trainer: trainer.total_steps})
    return trainer


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_paused_and_resumed_training_match_uninterrupted_training(make_trainer, variant, dtype):
    uninterrupted, paused, resumed = (make_trainer(variant, epochs=7, dtype=dtype) for _ in range(3))
    train_concurrently({paused: 13})
    paused.export_generator()
    resumed.load_state(paused.save_state())
    expected_state = complete_training(uninterrupted).save_state()
    assert complete_training(resumed).save_state() == expected_state
    assert complete_training(paused).save_state() == expected_state
    assert resumed.losses == uninterrupted.losses


def test_train_concurrently_matches_sequential_training(make_trainer):
    all_overrides = [{"epochs": 7}, {"epochs": 15, "seed": 1}, {"discriminator_steps": 2}]
    trainers = [make_trainer("ctgan", **overrides) for overrides in all_overrides]
    progress_reports = []
    target_steps = {trainer: trainer.total_steps for trainer in trainers}
    train_concurrently(target_steps, lambda *step_counts: progress_reports.append(step_counts))
    for trainer, overrides in zip(trainers, all_overrides, strict=True):
        assert trainer.save_state() == complete_training(make_trainer("ctgan", **overrides)).save_state()
    assert progress_reports[-1] == (260, 260)


def test_load_state_rejects_mismatched_and_truncated_checkpoints(make_trainer):
    state = make_trainer("ctgan").save_state()
    with pytest.raises(TrainingError, match="different data or hyperparameters"):
        make_trainer("ctgan", generator_dim=(4,)).load_state(state)
    with pytest.raises(TrainingError, match="corrupt"):
        make_trainer("ctgan").load_state(state[:-9])


def test_save_state_uses_the_stored_tensor_names(make_trainer):
    network_keys = {
        f"{network}.{name}"
        for network in ("generator", "critic")
        for name in ("weights", "mean", "square", "updates")
    }
    tensors = safetensors.torch.load(make_trainer("ctgan").save_state())
    assert set(tensors) == {"average", "losses", "steps"} | network_keys


@pytest.mark.parametrize(
    "override",
    [
        {"epochs": 2},
        {"batch_size": 40},
        {"log_frequency": False},
        {"embedding_dim": 6},
        {"generator_dim": (9, 8)},
        {"discriminator_dim": (8, 7)},
        {"generator_lr": 1e-3},
        {"generator_decay": 0.1},
        {"discriminator_lr": 1e-3},
        {"discriminator_decay": 0.1},
        {"discriminator_steps": 3},
        {"pac": 2},
        {"seed": 1},
    ],
    ids=lambda override: next(iter(override)),
)
def test_every_hyperparameter_changes_the_generator(make_trainer, variant, override):
    def generate_logits(params):
        generator = complete_training(make_trainer(variant, **params)).export_generator()
        return generator.generate_logits(np.arange(50) % 2, np.random.default_rng(0))

    base_params = {"epochs": 1, "log_frequency": True}
    assert not np.array_equal(generate_logits(base_params), generate_logits(base_params | override))


def test_losses_have_at_most_100_points_and_end_at_the_last_epoch(make_trainer):
    trainer = make_trainer("ctgan", epochs=15)
    train_concurrently({trainer: 75})
    assert len(trainer.losses["epoch"]) == 50
    progress_reports = []
    train_concurrently({trainer: 150}, lambda *step_counts: progress_reports.append(step_counts))
    assert {len(values) for values in trainer.losses.values()} == {100}
    assert trainer.losses["epoch"][-1] == 15
    assert progress_reports[-1] == (150, 150)


@pytest.mark.parametrize("learning_rate", [1e6, 1e38])
def test_divergence_raises_training_error(make_trainer, variant, learning_rate):
    with pytest.raises(TrainingError, match=r"diverged.*generator_lr"):
        complete_training(make_trainer(variant, generator_lr=learning_rate))


def test_exported_generator_matches_the_training_generator(make_trainer, variant):
    trainer = complete_training(make_trainer(variant, batch_size=4096, epochs=3, generator_lr=0.02))
    trainer.generator.parameters.buffer.copy_(trainer._ema_buffer)
    step_inputs = trainer.step_inputs
    packed_indices, _ = step_inputs.get_tensors(0)
    condition_indices, _, window_starts = step_inputs.unpack_indices(packed_indices)
    step_inputs.noise.set_window_starts(window_starts)
    conditions = torch.zeros(trainer.condition_sampler.condition_count, 4096)
    trainer.generator.forward(conditions.scatter(0, condition_indices[0], 1.0), step_inputs.noise)
    expected = trainer.generator.logits.numpy()
    actual = trainer.export_generator().generate_logits(
        condition_indices[0, 0].numpy(), np.random.default_rng(0)
    )
    assert (np.abs(actual.mean(1) - expected.mean(1)) < 0.15 * expected.std(1)).all()
    np.testing.assert_allclose(actual.std(1), expected.std(1), rtol=0.2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_run_step_uses_one_device_and_reads_no_values(make_trainer, variant, dtype):
    with FakeTensorMode(), DeviceGuardBypass():
        trainer = make_trainer(variant, device="cuda:0", dtype=dtype)
        trainer.run_step()
        assert trainer.generator.parameters.grads["layer0"].device.type == "cuda"
        # Fake tensors do detect both faults: reading a value, and mixing devices.
        with pytest.raises(DataDependentOutputException):
            trainer.critic.compute_generator_loss().item()
        with pytest.raises(RuntimeError, match="device"):
            trainer.critic.real_batch * torch.ones(trainer.critic.real_batch.shape)
