"""The vector field of the flow, on the path `(1 - t) * noise + t * row` (Lipman et al. 2023).

For a continuous column the network predicts the velocity. For a categorical one it predicts the distribution
of the row's category, whose mean determines the velocity (variational flow matching, Eijkelboom et al. 2024).
It outputs only the difference from the exact solution for independent normal and uniform columns.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.neural.flat_parameters import initialize_weights
from rayimb.methods.neural.row_encoder import EncodedLayout
from rayimb.methods.neural.segment_softmax import Segments

# The value of the active unit of a one-hot segment, relative to noise of unit variance.
ONE_HOT_SCALE = 2.0
_TIME_FREQUENCY_COUNT = 4
# Bounds the logits as t approaches 1.
_MIN_NOISE_SCALE = 0.02


class FlowOutput(NamedTuple):
    """The prediction for a batch, and the inputs of every layer for the backward pass."""

    velocities: Tensor
    logits: Tensor
    layer_inputs: list[Tensor]


class FlowNetwork:
    """A multi-layer perceptron whose output layer also reads its input. The last axis is the batch.

    `weights` maps "layer0", "layer1", ... to tensors of shape (outputs, inputs + 1). The last column is the
    bias.
    """

    def __init__(self, layout: EncodedLayout, condition_count: int, weights: Mapping[str, Tensor]) -> None:
        self.layers = [weights[f"layer{index}"] for index in range(len(weights))]
        device = self.layers[0].device
        self.offset_count = layout.offset_count
        self.segments = Segments(layout.one_hot_sizes, device)
        self._condition_indices = torch.arange(condition_count, device=device)[:, None]
        self._frequencies = torch.arange(1, _TIME_FREQUENCY_COUNT + 1, device=device)[:, None] * (math.pi / 2)

    def forward(self, states: Tensor, times: Tensor, condition_indices: Tensor) -> FlowOutput:
        """Predict at `states` (width, batch), `times` (1, batch) and `condition_indices` (1, batch).

        The index `condition_count` stands for an unknown class.
        """
        offsets, one_hots = states.tensor_split([self.offset_count])
        variances = compute_path_variances(times)
        log_likelihoods = one_hots * (ONE_HOT_SCALE * times / (1 + _MIN_NOISE_SCALE - times) ** 2)
        angles = self._frequencies * times
        ones = torch.ones_like(times)
        inputs = torch.cat(
            [
                offsets * variances.rsqrt(),
                self.segments.softmax_(log_likelihoods.clone()) * ONE_HOT_SCALE,
                (self._condition_indices == condition_indices) * ONE_HOT_SCALE,
                angles.sin(),
                angles.cos(),
                ones,
            ]
        )
        layer_inputs = [inputs]
        for index, weights in enumerate(self.layers[:-1]):
            is_last_hidden_layer = index == len(self.layers) - 2
            activations = (weights @ layer_inputs[-1]).relu_()
            layer_inputs.append(torch.cat([activations, inputs if is_last_hidden_layer else ones]))
        velocities, logits = (self.layers[-1] @ layer_inputs[-1]).tensor_split([self.offset_count])
        velocities = velocities * variances.rsqrt() + offsets * ((2 * times - 1) / variances)
        return FlowOutput(velocities, logits + log_likelihoods, layer_inputs)

    def backward(self, output: FlowOutput, grad: Tensor, weight_grads: Mapping[str, Tensor]) -> None:
        """Write to `weight_grads` the gradients for `grad` (width, batch) at the output layer."""
        for index in reversed(range(len(self.layers))):
            layer_input = output.layer_inputs[index]
            torch.mm(grad, layer_input.T, out=weight_grads[f"layer{index}"])
            if index:
                hidden_size = len(self.layers[index - 1])
                grad = (self.layers[index][:, :hidden_size].T @ grad).mul_(layer_input[:hidden_size].sign())


def compute_path_variances(times: Tensor) -> Tensor:
    """Return the variance of a standard normal column at `times` on its path."""
    return times**2 + (1 - times) ** 2


def initialize_layers(
    width: int, condition_count: int, hidden_sizes: Sequence[int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return the initial `weights` of a `FlowNetwork`. The output layer starts at zero."""
    input_size = width + condition_count + 2 * _TIME_FREQUENCY_COUNT
    layers = [
        math.sqrt(3) * initialize_weights((outputs, inputs + 1), inputs, rng)
        for inputs, outputs in pairwise((input_size, *hidden_sizes))
    ]
    layers.append(np.zeros((width, hidden_sizes[-1] + input_size + 1), dtype=np.float32))
    return {f"layer{index}": layer for index, layer in enumerate(layers)}
