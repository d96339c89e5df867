"""The critic (discriminator), with closed-form gradients.

Activations have shape (units, packs) or (units, groups * packs). A pack is `pac` rows that are scored
together, and the groups are the real, the fake and, with a gradient penalty, the interpolated packs.

The network is piecewise linear, which makes the gradient penalty cheap. Let d_l be the gradient of the score
at the output of layer l, and g the gradient at the input. Propagating the penalty's gradient at g forward
through the same weights and slopes gives a tangent t_l at the output of layer l. The penalty's gradient at
the weights of layer l is then d_l t_(l-1)', which has the form of an ordinary weight gradient. So after the
tangents overwrite the activations of the interpolated packs, one product per layer covers all three groups.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.noise_pool import NoisePool
from rayimb.methods.neural.flat_parameters import FlatParameters, initialize_weights

NEGATIVE_SLOPE = 0.2


class Critic:
    """Scores packs of `pac` rows with their conditions. Reshaping (units, batch) forms the packs.

    Attributes
    ----------
    parameters : FlatParameters
        For layer `i`, "layer{i}" has shape (outputs, inputs) and "bias{i}" has shape (outputs, 1).
        "conditions" holds the first layer's weights for the conditions.
    real_batch : Tensor of shape (width, pac, packs)
        The rows of the latest `set_real_batch` call.
    """

    def __init__(
        self,
        config: GanConfig,
        *,
        width: int,
        condition_count: int,
        hidden_sizes: Sequence[int],
        batch_size: int,
        pac: int,
        rng: np.random.Generator,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._config = config
        self._depth = len(hidden_sizes)
        self._pack_count = pack_count = batch_size // pac
        initial_values = _initialize_parameters(width * pac, condition_count * pac, hidden_sizes, rng)
        self.parameters = FlatParameters(initial_values, device, dtype)

        group_count = 3 if config.gradient_penalty_weight else 2
        self._input = torch.zeros(width * pac, group_count * pack_count, device=device, dtype=dtype)
        self.real_batch, self._fake_batch, *_ = self._input.view(width, pac, group_count, pack_count).unbind(
            2
        )
        # For each real row, the index of its first unit in the flattened input.
        real_row_starts = np.arange(pac)[:, None] * group_count * pack_count + np.arange(pack_count)
        self._real_row_starts = torch.tensor(real_row_starts.ravel()).to(device)
        self._ones = torch.ones(max(hidden_sizes) * group_count * pack_count, device=device, dtype=dtype)
        # The Wasserstein loss's gradient at the real and the fake scores, and 1 at the interpolated scores.
        score_grads = np.repeat([-1 / pack_count, 1 / pack_count, 1][:group_count], pack_count)
        self._score_grads = torch.tensor(score_grads[None], dtype=dtype).to(device)

    def set_real_batch(self, offsets: Tensor, one_hot_indices: Tensor) -> None:
        """Fill `real_batch` from `offsets` (offset_count, batch) and `one_hot_indices` (segments, batch)."""
        self.real_batch[: len(offsets)].copy_(offsets.unflatten(1, self.real_batch.shape[1:]))
        self.real_batch[len(offsets) :].zero_()
        unit_stride = self._input.numel() // len(self.real_batch)
        flat_indices = self._real_row_starts.add(one_hot_indices, alpha=unit_stride)
        self._input.view(-1).scatter_(0, flat_indices.flatten(), 1.0)

    def compute_gradients(self, fake: Tensor, conditions: Tensor, noise: NoisePool) -> None:
        """Write `parameters.grads` for the critic's loss on `real_batch` and `fake`.

        `fake` has shape (width, batch). `conditions`, of shape (conditions, batch), applies to both.
        """
        parameters = self.parameters
        pack_count = self._pack_count
        fake_stop = 2 * pack_count
        self._fake_batch.copy_(fake.view(self._fake_batch.shape))
        conditions = conditions.view(-1, pack_count)
        # Shape (units, groups, packs).
        preactivations = parameters.operands["layer0"].mm(self._input[:, :fake_stop]).view(-1, 2, pack_count)
        preactivations += self._project_conditions(conditions).unsqueeze(1)
        if self._config.gradient_penalty_weight:
            # The first layer is linear, so interpolating its outputs equals interpolating the rows.
            fake_fractions = noise.take_noise("uniform", 1, pack_count)
            interpolated = torch.lerp(preactivations[:, :1], preactivations[:, 1:], fake_fractions)
            preactivations = torch.cat([preactivations, interpolated], dim=1)
        slopes, activations = self._forward(preactivations.flatten(1), noise)
        self._critic_step_features = activations[-1][:, :fake_stop]
        layer_inputs = [self._input, *activations]

        if self._config.loss == "logistic":
            residuals = self._compute_scores(self._critic_step_features).sigmoid_()
            residuals[:, :pack_count].sub_(1)
            self._score_grads[:, :fake_stop].copy_(residuals.div_(pack_count))
        layer_grads = self._backward(self._score_grads, slopes)
        if self._config.gradient_penalty_weight:
            self._write_penalty_tangents(layer_grads[0][:, fake_stop:], slopes, layer_inputs)
        for layer, (grad, layer_input) in enumerate(zip(layer_grads, layer_inputs, strict=True)):
            torch.mm(grad, layer_input.T, out=parameters.grads[f"layer{layer}"])
            torch.sum(grad[:, :fake_stop], 1, keepdim=True, out=parameters.grads[f"bias{layer}"])
        projection_grad = layer_grads[0][:, :pack_count] + layer_grads[0][:, pack_count:fake_stop]
        torch.mm(projection_grad, conditions.T, out=parameters.grads["conditions"])

    def compute_generator_gradient(self, fake: Tensor, conditions: Tensor, noise: NoisePool) -> Tensor:
        """Return the gradient of the generator's adversarial loss at `fake`, of shape (width, batch)."""
        first_layer = self.parameters.operands["layer0"]
        pack_count = self._pack_count
        preactivations = first_layer.mm(fake.view(-1, pack_count))
        preactivations.add_(self._project_conditions(conditions.view(-1, pack_count)))
        slopes, activations = self._forward(preactivations, noise)
        self._generator_step_features = activations[-1]
        if self._config.loss == "logistic":
            residuals = self._compute_scores(self._generator_step_features).sigmoid_().sub_(1)
            score_grads = residuals.div_(pack_count).to(preactivations.dtype)
        else:
            score_grads = self._score_grads[:, :pack_count]
        return first_layer.T.mm(self._backward(score_grads, slopes)[0]).view_as(fake)

    def compute_critic_loss(self) -> Tensor:
        """Return the scalar adversarial loss of the latest `compute_gradients`. Call it before the update."""
        real_scores, fake_scores = self._compute_scores(self._critic_step_features).chunk(2, dim=1)
        if self._config.loss == "logistic":
            return (softplus(-real_scores) + softplus(fake_scores)).mean()
        return (fake_scores - real_scores).mean()

    def compute_generator_loss(self) -> Tensor:
        """Return the scalar adversarial loss of the latest `compute_generator_gradient`."""
        negated_scores = -self._compute_scores(self._generator_step_features)
        if self._config.loss == "logistic":
            return softplus(negated_scores).mean()
        return negated_scores.mean()

    def _project_conditions(self, conditions: Tensor) -> Tensor:
        """Apply the condition weights and bias: (conditions * pac, packs) -> (units, packs)."""
        operands = self.parameters.operands
        return operands["conditions"].mm(conditions).add_(operands["bias0"])

    def _forward(self, preactivations: Tensor, noise: NoisePool) -> tuple[list[Tensor], list[Tensor]]:
        """Return the slopes and activations of every hidden layer, from the first layer's `preactivations`.

        A slope is the derivative of the leaky ReLU times the dropout mask. `preactivations` is overwritten.
        """
        operands = self.parameters.operands
        slopes = []
        activations: list[Tensor] = []
        for layer in range(self._depth):
            if layer:
                preactivations = operands[f"layer{layer}"].mm(activations[-1]).add_(operands[f"bias{layer}"])
            if self._config.dropout:
                mask = noise.take_noise("dropout", *preactivations.shape)
            else:
                mask = self._ones[: preactivations.numel()].view_as(preactivations)
            slope = torch.ops.aten.leaky_relu_backward.default(mask, preactivations, NEGATIVE_SLOPE, False)
            slopes.append(slope)
            activations.append(preactivations.mul_(slope))
        return slopes, activations

    def _compute_scores(self, features: Tensor) -> Tensor:
        """Apply the output layer in fp32: (units, packs) -> (1, packs). Wasserstein gradients skip it."""
        values = self.parameters.values
        return torch.addmm(values[f"bias{self._depth}"], values[f"layer{self._depth}"], features.float())

    def _backward(self, score_grads: Tensor, slopes: list[Tensor]) -> list[Tensor]:
        """Return the gradient at each layer's preactivations. The last is `score_grads`: (1, packs)."""
        operands = self.parameters.operands
        grads = [(operands[f"layer{self._depth}"].T * slopes[-1]).mul_(score_grads), score_grads]
        for layer in range(self._depth - 1, 0, -1):
            grads.insert(0, operands[f"layer{layer}"].T.mm(grads[0]).mul_(slopes[layer - 1]))
        return grads

    def _write_penalty_tangents(
        self, first_layer_grad: Tensor, slopes: list[Tensor], layer_inputs: list[Tensor]
    ) -> None:
        """Overwrite the interpolated packs of `layer_inputs` with the tangents t of the module docstring."""
        config = self._config
        operands = self.parameters.operands
        interpolated = slice(2 * self._pack_count, None)
        input_grad = operands["layer0"].T.mm(first_layer_grad)
        inverse_norms = input_grad.square().sum(0).float().add_(1e-12).rsqrt_()
        # The derivative of (|g| - target)^2 is 2 (1 - target / |g|) g.
        coefficients = inverse_norms.mul_(-config.target_gradient_norm).add_(1)
        coefficients.mul_(2 * config.gradient_penalty_weight / self._pack_count)
        tangent = torch.mul(
            input_grad, coefficients.to(input_grad.dtype), out=layer_inputs[0][:, interpolated]
        )
        for layer, slope in enumerate(slopes):
            tangent = torch.mul(
                operands[f"layer{layer}"].mm(tangent),
                slope[:, interpolated],
                out=layer_inputs[layer + 1][:, interpolated],
            )


def _initialize_parameters(
    row_input_size: int, condition_input_size: int, hidden_sizes: Sequence[int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    # The first layer is stored as two matrices, but initialized as one layer over both inputs.
    first_fan_in = row_input_size + condition_input_size
    values = {"conditions": initialize_weights((hidden_sizes[0], condition_input_size), first_fan_in, rng)}
    for layer, (input_size, output_size) in enumerate(pairwise((row_input_size, *hidden_sizes, 1))):
        fan_in = input_size if layer else first_fan_in
        values[f"layer{layer}"] = initialize_weights((output_size, input_size), fan_in, rng)
        values[f"bias{layer}"] = initialize_weights((output_size, 1), fan_in, rng)
    return values
