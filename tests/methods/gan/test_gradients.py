"""One training step compared with a direct implementation of the published losses that uses autograd."""

from dataclasses import dataclass

import pytest
import torch
from torch.nn import functional as F

from rayimb.methods.gan.noise_pool import NoisePool


class NoiseRecorder:
    """Records the noise that a trainer takes, and replays it in the same order."""

    def __init__(self, monkeypatch):
        self.records = []
        take_noise = NoisePool.take_noise

        def record_noise(pool, kind, *shape):
            noise = take_noise(pool, kind, *shape)
            self.records.append((kind, noise))
            return noise.clone()

        monkeypatch.setattr(NoisePool, "take_noise", record_noise)

    def replay_noise(self, expected_kind):
        kind, noise = self.records.pop(0)
        assert kind == expected_kind
        return noise.double()


@dataclass(frozen=True)
class ReferenceStep:
    """The float64 parameters before a step, whose `grad` autograd has filled, and the adversarial losses."""

    generator_leaves: dict
    critic_leaves: dict
    generator_loss: float
    critic_loss: float

    def pair_with(self, trainer):
        """Return the reference leaves and the parameters of `trainer` for each network."""
        return [
            (self.generator_leaves, trainer.generator.parameters),
            (self.critic_leaves, trainer.critic.parameters),
        ]


def copy_as_leaves(parameters):
    return {name: value.double().requires_grad_() for name, value in parameters.values.items()}


def run_generator(trainer, leaves, conditions, recorder):
    """Return the logits and the encoded rows: (conditions, batch) -> (width, batch), (width, batch)."""

    def apply_layer(layer, inputs):
        return leaves[f"layer{layer}"][:, 1:] @ inputs + leaves[f"layer{layer}"][:, :1]

    latent = recorder.replay_noise("latent")
    if "embedding" in leaves:
        activations = leaves["embedding"] @ conditions * latent
    else:
        activations = torch.cat([latent, conditions])
    depth = len(trainer.params.generator_dim)
    for layer in range(depth):
        outputs = apply_layer(layer, activations)
        if trainer.config.residual:
            normalized = F.batch_norm(
                outputs.T, None, None, leaves[f"gain{layer}"], leaves[f"shift{layer}"], True
            )
            activations = torch.cat([activations, normalized.T.relu()])
        else:
            activations = F.leaky_relu(outputs, trainer.config.negative_slope)
    logits = apply_layer(depth, activations)
    layout = trainer.table.layout
    noisy_logits = (logits[layout.offset_count :] + recorder.replay_noise("gumbel")) / 0.2
    one_hots = [segment.softmax(0) for segment in noisy_logits.split(layout.one_hot_sizes)]
    return logits, torch.cat([logits[: layout.offset_count].tanh(), *one_hots])


def run_critic(trainer, leaves, packs, conditions, recorder):
    """Return the score of each pack: (width * pac, packs), (conditions * pac, packs) -> (packs,)."""
    outputs = leaves["layer0"] @ packs + leaves["conditions"] @ conditions + leaves["bias0"]
    for layer in range(1, len(trainer.params.discriminator_dim) + 1):
        activations = F.leaky_relu(outputs, 0.2)
        if trainer.config.dropout:
            activations = activations * recorder.replay_noise("dropout")
        outputs = leaves[f"layer{layer}"] @ activations + leaves[f"bias{layer}"]
    return outputs[0]


def compute_log_softmax(logits, segment_sizes):
    return torch.cat([segment.log_softmax(0) for segment in logits.split(segment_sizes)])


def compute_imle_loss(layout, real, logits, class_indices):
    """Return the scalar loss for `real` and `logits`, of shape (width, batch)."""
    real_offsets = real[: layout.offset_count]
    real_one_hots = real[layout.offset_count :]
    offset_logits = logits[: layout.offset_count]
    # A straight-through estimator: the offsets' gradient bypasses tanh.
    offsets = offset_logits + (offset_logits.tanh() - offset_logits).detach()
    log_probabilities = compute_log_softmax(logits[layout.offset_count :], layout.one_hot_sizes)
    distances = torch.cdist(
        torch.cat([2 * real_offsets, real_one_hots]).T, torch.cat([2 * offsets, log_probabilities.exp()]).T
    )
    nearest_indices = distances.masked_fill(class_indices[:, None] != class_indices, torch.inf).argmin(1)
    squared_error = 2 * (offsets[:, nearest_indices] - real_offsets).square().sum()
    cross_entropy = -(log_probabilities[:, nearest_indices] * real_one_hots).sum()
    return (squared_error + cross_entropy) / len(class_indices)


def make_dense_rows(table, row_indices):
    """Return the encoded rows `row_indices` of `table`, of shape (width, batch)."""
    one_hot_indices = torch.tensor(table.one_hot_indices[row_indices]).long()
    rows = torch.zeros(len(row_indices), table.layout.width).scatter(1, one_hot_indices, 1)
    rows[:, : table.layout.offset_count] = torch.tensor(table.offsets[row_indices])
    return rows.double().T


def backpropagate_critic_loss(trainer, leaves, real, fake, conditions, recorder):
    """Fill the gradients of the critic's `leaves`, and return its adversarial loss."""
    config = trainer.config
    pack_count = trainer.params.batch_size // trainer.params.pac
    groups = [real.reshape(-1, pack_count), fake.detach().reshape(-1, pack_count)]
    if config.gradient_penalty_weight:
        groups.append(torch.lerp(*groups, recorder.replay_noise("uniform")).requires_grad_())
    packed_conditions = conditions.reshape(-1, pack_count).repeat(1, len(groups))
    scores = run_critic(trainer, leaves, torch.cat(groups, 1), packed_conditions, recorder).split(pack_count)
    if config.loss == "logistic":
        adversarial_loss = -(scores[0].sigmoid().log() + (1 - scores[1].sigmoid()).log()).mean()
    else:
        adversarial_loss = (scores[1] - scores[0]).mean()
    loss = adversarial_loss
    if config.gradient_penalty_weight:
        (input_grad,) = torch.autograd.grad(scores[2].sum(), groups[2], create_graph=True)
        penalty = (input_grad.norm(dim=0) - config.target_gradient_norm).square().mean()
        loss = loss + config.gradient_penalty_weight * penalty
    loss.backward()
    return adversarial_loss.item()


def run_reference_step(trainer, monkeypatch):
    """Run one step of `trainer`, and repeat it with autograd on the same parameters, rows and noise."""
    recorder = NoiseRecorder(monkeypatch)
    config = trainer.config
    condition_sampler = trainer.condition_sampler
    generator_leaves = copy_as_leaves(trainer.generator.parameters)
    critic_leaves = copy_as_leaves(trainer.critic.parameters)
    trainer.run_step()
    packed_indices, _ = trainer.step_inputs.get_tensors(0)
    condition_indices, row_indices, _ = trainer.step_inputs.unpack_indices(packed_indices)
    condition_indices = condition_indices.squeeze(1)
    conditions = F.one_hot(condition_indices, condition_sampler.condition_count).double().mT.contiguous()

    real = make_dense_rows(trainer.table, row_indices[0].numpy())
    logits, fake = run_generator(trainer, generator_leaves, conditions[0], recorder)
    critic_loss = backpropagate_critic_loss(trainer, critic_leaves, real, fake, conditions[0], recorder)

    if config.separate_generator_batch:
        logits, fake = run_generator(trainer, generator_leaves, conditions[1], recorder)
    pack_count = trainer.params.batch_size // trainer.params.pac
    updated_critic = copy_as_leaves(trainer.critic.parameters)
    packed_conditions = conditions[-1].reshape(-1, pack_count)
    scores = run_critic(trainer, updated_critic, fake.reshape(-1, pack_count), packed_conditions, recorder)
    adversarial_loss = -(scores.sigmoid().log() if config.loss == "logistic" else scores).mean()
    loss = adversarial_loss
    if config.generates_class:
        condition_logits = logits[condition_sampler.output_units]
        log_probabilities = compute_log_softmax(condition_logits, condition_sampler.column_sizes)
        loss = loss - (log_probabilities * conditions[-1]).sum() / trainer.params.batch_size
    if config.imle_weight:
        imle_loss = compute_imle_loss(trainer.table.layout, real, logits, condition_indices[-1])
        loss = loss + config.imle_weight * imle_loss
    loss.backward()
    assert not recorder.records
    return ReferenceStep(generator_leaves, critic_leaves, adversarial_loss.item(), critic_loss)


@pytest.mark.parametrize(("generator_dim", "discriminator_dim"), [((9,), (8,)), ((9, 7, 5), (8, 6, 4))])
def test_closed_form_gradients_and_losses_match_autograd(
    make_trainer, variant, generator_dim, discriminator_dim, monkeypatch
):
    trainer = make_trainer(variant, generator_dim=generator_dim, discriminator_dim=discriminator_dim, pac=2)
    reference = run_reference_step(trainer, monkeypatch)
    for leaves, parameters in reference.pair_with(trainer):
        for name, leaf in leaves.items():
            torch.testing.assert_close(
                parameters.grads[name].double(), leaf.grad, rtol=1e-3, atol=2e-6, msg=name
            )
    assert trainer.losses["generator"] == pytest.approx([reference.generator_loss], abs=1e-5)
    assert trainer.losses["discriminator"] == pytest.approx([reference.critic_loss], abs=1e-5)


def test_bf16_gradients_approximate_autograd(make_trainer, variant, monkeypatch):
    trainer = make_trainer(variant, dtype=torch.bfloat16, batch_size=100)
    for leaves, parameters in run_reference_step(trainer, monkeypatch).pair_with(trainer):
        actual_grad = torch.cat([parameters.grads[name].flatten() for name in leaves]).double()
        expected_grad = torch.cat([leaf.grad.flatten() for leaf in leaves.values()])
        assert (actual_grad - expected_grad).norm() < 0.15 * expected_grad.norm()
        assert torch.equal(parameters.operands["layer0"], parameters.values["layer0"].bfloat16())


def test_apply_adam_update_matches_torch_adam(make_trainer):
    parameters = make_trainer("ctgan").critic.parameters
    reference = parameters.values["layer0"].clone().requires_grad_()
    optimizer = torch.optim.Adam([reference], lr=0.01, betas=(0.5, 0.9), weight_decay=0.1)
    for step_index in range(3):
        reference.grad = (reference.detach() * 50 + step_index).sin()
        parameters.grads["layer0"].copy_(reference.grad)
        optimizer.step()
        parameters.apply_adam_update(torch.tensor(0.01), 0.1)
    torch.testing.assert_close(parameters.values["layer0"], reference.detach())
