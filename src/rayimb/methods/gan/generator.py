"""The generator during training, with closed-form gradients. Activations have shape (units, batch)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.noise_pool import NoisePool
from rayimb.methods.neural.flat_parameters import FlatParameters, initialize_weights
from rayimb.methods.neural.row_encoder import EncodedLayout
from rayimb.methods.neural.segment_softmax import Segments

GUMBEL_TEMPERATURE = 0.2
BATCH_NORM_EPSILON = 1e-5

aten = torch.ops.aten


@dataclass(frozen=True)
class ActivationLayout:
    """The generator's input and hidden activations as row ranges of one matrix, which avoids concatenation.

    Attributes
    ----------
    blocks : list of slice
        `blocks[0]` is the generator's input, and `blocks[i + 1]` is the output of hidden layer `i`.
    layer_inputs : list of slice
        The input of each layer. Its first row is all ones, so the first weight column is the bias.
    """

    blocks: list[slice]
    layer_inputs: list[slice]

    @classmethod
    def from_sizes(
        cls, config: GanConfig, latent_size: int, condition_count: int, hidden_sizes: Sequence[int]
    ) -> Self:
        """Return the layout of a generator with these input and hidden layer sizes."""
        input_size = latent_size if config.conditioning == "embedding" else latent_size + condition_count
        blocks: list[slice] = []
        layer_inputs = []
        stop = 0
        for size in (input_size, *hidden_sizes):
            # Residual layers read all earlier blocks, so they need only the first bias row.
            start = stop if config.residual and blocks else stop + 1
            stop = start + size
            blocks.append(slice(start, stop))
            layer_inputs.append(slice(0 if config.residual else start - 1, stop))
        return cls(blocks, layer_inputs)

    @property
    def unit_count(self) -> int:
        """The number of rows of the activation matrix."""
        return self.blocks[-1].stop


class Generator:
    """Maps noise and conditions to encoded rows: tanh offsets, then Gumbel-softmax modes.

    Attributes
    ----------
    parameters : FlatParameters
        For layer `i`, "layer{i}" has shape (outputs, 1 + inputs), and batch norm's "gain{i}" and "shift{i}"
        have shape (outputs,). "embedding" has shape (latent_size, conditions).
    logits : Tensor of shape (width, batch)
        The output of the last layer in the latest `forward` call.
    """

    def __init__(
        self,
        config: GanConfig,
        layout: EncodedLayout,
        *,
        latent_size: int,
        condition_count: int,
        hidden_sizes: Sequence[int],
        batch_size: int,
        rng: np.random.Generator,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._config = config
        self._offset_count = layout.offset_count
        self._latent_size = latent_size
        self._depth = len(hidden_sizes)
        self._segments = Segments(layout.one_hot_sizes, device)

        activation_layout = ActivationLayout.from_sizes(config, latent_size, condition_count, hidden_sizes)
        activations = torch.ones(activation_layout.unit_count, batch_size, device=device, dtype=dtype)
        self._blocks = [activations[units] for units in activation_layout.blocks]
        self._block_sizes = [units.stop - units.start for units in activation_layout.blocks]
        self._layer_inputs = [activations[units] for units in activation_layout.layer_inputs]

        initial_values = {}
        for layer, output_size in enumerate((*hidden_sizes, layout.width)):
            input_size = len(self._layer_inputs[layer])
            initial_values[f"layer{layer}"] = initialize_weights((output_size, input_size), input_size, rng)
            if config.residual and layer < self._depth:
                initial_values[f"gain{layer}"] = np.ones(output_size)
                initial_values[f"shift{layer}"] = np.zeros(output_size)
        if config.conditioning == "embedding":
            initial_values["embedding"] = rng.standard_normal((latent_size, condition_count))
        self.parameters = FlatParameters(initial_values, device, dtype)

    def forward(self, conditions: Tensor, noise: NoisePool) -> Tensor:
        """Generate encoded rows for the one-hot `conditions`: (conditions, batch) -> (width, batch)."""
        operands = self.parameters.operands
        batch_size = conditions.shape[1]
        self._conditions = conditions
        self._latent = noise.take_noise("latent", self._latent_size, batch_size)
        if self._config.conditioning == "embedding":
            torch.mul(operands["embedding"] @ conditions, self._latent, out=self._blocks[0])
        else:
            self._blocks[0][: self._latent_size].copy_(self._latent)
            self._blocks[0][self._latent_size :].copy_(conditions)
        self._batch_norm_states: list[tuple[Tensor, Tensor, Tensor]] = []
        for layer in range(self._depth):
            preactivations = operands[f"layer{layer}"].mm(self._layer_inputs[layer])
            if self._config.residual:
                preactivations = self._apply_batch_norm(layer, preactivations)
            aten.leaky_relu.out(preactivations, self._config.negative_slope, out=self._blocks[layer + 1])
        self.logits = operands[f"layer{self._depth}"].mm(self._layer_inputs[-1])
        # The low softmax temperature would amplify bf16's rounding errors.
        self._outputs = self.logits.to(torch.float32, copy=True)
        self._outputs[: self._offset_count].tanh_()
        mode_logits = self._outputs[self._offset_count :]
        mode_logits.add_(noise.take_noise("gumbel", len(mode_logits), batch_size))
        self._segments.softmax_(mode_logits, GUMBEL_TEMPERATURE)
        return self._outputs.to(self.parameters.dtype)

    def compute_expected_outputs(self, max_rows: int) -> Tensor:
        """Return the latest batch's offsets and mode probabilities in fp32: (width, up to max_rows)."""
        outputs = self.logits[:, :max_rows].to(torch.float32, copy=True)
        outputs[: self._offset_count].tanh_()
        self._segments.softmax_(outputs[self._offset_count :])
        return outputs

    def compute_logit_gradient(self, output_grad: Tensor) -> Tensor:
        """Backpropagate `output_grad` to the latest logits, in fp32: (width, batch) -> (width, batch).

        An fp32 `output_grad` is overwritten.
        """
        grad = output_grad.float()
        offset_count = self._offset_count
        offset_grad = grad[:offset_count]
        offset_grad.addcmul_(offset_grad, self._outputs[:offset_count].square(), value=-1)
        self._segments.softmax_backward_(
            grad[offset_count:], self._outputs[offset_count:], GUMBEL_TEMPERATURE
        )
        return grad

    def backward(self, logit_grad: Tensor) -> None:
        """Write `parameters.grads` from `logit_grad`, the gradient at the latest logits: (width, batch)."""
        parameters = self.parameters
        has_embedding = self._config.conditioning == "embedding"
        # The gradient at the input block is needed only for the embedding.
        lowest_block = 0 if has_embedding else 1
        block_grads: dict[int, Tensor] = {}
        grad = logit_grad.to(parameters.dtype)
        for layer in range(self._depth, -1, -1):
            if layer < self._depth:
                grad = self._backpropagate_activation(layer, block_grads[layer + 1])
            torch.mm(grad, self._layer_inputs[layer].T, out=parameters.grads[f"layer{layer}"])
            first_block = lowest_block if self._config.residual else max(layer, lowest_block)
            if block_sizes := self._block_sizes[first_block : layer + 1]:
                input_grad = parameters.operands[f"layer{layer}"][:, -sum(block_sizes) :].T.mm(grad)
                for block, block_grad in enumerate(input_grad.split(block_sizes), first_block):
                    if block in block_grads:
                        block_grads[block].add_(block_grad)
                    else:
                        block_grads[block] = block_grad
        if has_embedding:
            torch.mm(block_grads[0].mul_(self._latent), self._conditions.T, out=parameters.grads["embedding"])

    def _apply_batch_norm(self, layer: int, preactivations: Tensor) -> Tensor:
        """Normalize each unit of `preactivations` over the batch: (units, batch) -> (units, batch)."""
        operands = self.parameters.operands
        unit_count, batch_size = preactivations.shape
        norm_input = preactivations.unsqueeze(0)
        # In this layout batch norm equals a group norm with one group per unit, whose kernel is faster.
        normalized, means, inverse_stds = torch.native_group_norm(
            norm_input,
            operands[f"gain{layer}"],
            operands[f"shift{layer}"],
            1,
            unit_count,
            batch_size,
            unit_count,
            BATCH_NORM_EPSILON,
        )
        self._batch_norm_states.append((norm_input, means, inverse_stds))
        return normalized.squeeze(0)

    def _backpropagate_activation(self, layer: int, grad: Tensor) -> Tensor:
        """Backpropagate `grad`, of shape (units, batch), through the ReLU and batch norm of `layer`."""
        activations = self._blocks[layer + 1]
        grad = aten.leaky_relu_backward.default(grad, activations, self._config.negative_slope, True)
        if not self._config.residual:
            return grad
        parameters = self.parameters
        unit_count, batch_size = grad.shape
        grad, gain_grad, shift_grad = aten.native_group_norm_backward.default(
            grad.unsqueeze(0),
            *self._batch_norm_states[layer],
            parameters.operands[f"gain{layer}"],
            1,
            unit_count,
            batch_size,
            unit_count,
            [True] * 3,
        )
        parameters.grads[f"gain{layer}"].copy_(gain_grad)
        parameters.grads[f"shift{layer}"].copy_(shift_grad)
        return grad.squeeze(0)
