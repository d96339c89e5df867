"""A trained generator as NumPy arrays. It runs on the CPU in fp32, whichever device trained it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.generator import BATCH_NORM_EPSILON, ActivationLayout
from rayimb.methods.gan.noise_pool import sample_latent


@dataclass(frozen=True)
class InferenceGenerator:
    """The layers of a `Generator` with batch norm folded in, so that a row does not depend on its batch.

    Attributes
    ----------
    config : GanConfig
    latent_size, condition_count : int
    layers : list of ndarray of shape (outputs, 1 + inputs)
        The first column is the bias.
    embedding : ndarray of shape (latent_size, condition_count), or None
        The class embedding, if `config.conditioning` is "embedding".
    """

    config: GanConfig
    latent_size: int
    condition_count: int
    layers: list[np.ndarray]
    embedding: np.ndarray | None

    @classmethod
    def from_parameters(
        cls,
        config: GanConfig,
        latent_size: int,
        condition_count: int,
        parameters: Mapping[str, np.ndarray],
        condition_indices: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Copy the `parameters` of a `Generator`, and fold its batch norms into the layers.

        The batch statistics are measured on rows generated for `condition_indices`, of shape (batch,).
        Running statistics would describe the training weights, not their moving average.
        """
        layer_count = sum(name.startswith("layer") for name in parameters)
        layers = [parameters[f"layer{layer}"].copy() for layer in range(layer_count)]
        embedding = parameters["embedding"].copy() if config.conditioning == "embedding" else None
        generator = cls(config, latent_size, condition_count, layers, embedding)

        def fold_batch_norm(layer: int, layer_input: np.ndarray) -> None:
            weights = layers[layer]
            preactivations = weights @ layer_input
            scales = parameters[f"gain{layer}"] / np.sqrt(preactivations.var(axis=1) + BATCH_NORM_EPSILON)
            weights *= scales[:, None]
            weights[:, 0] += parameters[f"shift{layer}"] - scales * preactivations.mean(axis=1)

        if config.residual:
            generator._forward(condition_indices, rng, fold_batch_norm)
        return generator

    @property
    def generates_class(self) -> bool:
        """Whether the class is the last column of the output."""
        return self.config.generates_class

    def generate_logits(self, condition_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the outputs for `condition_indices`, before tanh and softmax: (batch,) -> (width, batch)."""
        conditions, positions = np.unique(condition_indices, return_inverse=True)
        return self._select_conditions(conditions)._forward(positions, rng)

    def _select_conditions(self, conditions: np.ndarray) -> Self:
        """Return the generator of only `conditions`, without the weights that would multiply zeros."""
        if self.embedding is not None:
            return replace(self, condition_count=len(conditions), embedding=self.embedding[:, conditions])
        unused_inputs = 1 + self.latent_size + np.delete(np.arange(self.condition_count), conditions)
        layers = [
            np.delete(weights, unused_inputs, axis=1) if self.config.residual or index == 0 else weights
            for index, weights in enumerate(self.layers)
        ]
        return replace(self, condition_count=len(conditions), layers=layers)

    def _forward(
        self,
        condition_indices: np.ndarray,
        rng: np.random.Generator,
        pre_layer_hook: Callable[[int, np.ndarray], None] | None = None,
    ) -> np.ndarray:
        """Compute the logits, calling `pre_layer_hook(layer, layer_input)` before each hidden layer."""
        *hidden_layers, output_layer = self.layers
        hidden_sizes = [len(weights) for weights in hidden_layers]
        layout = ActivationLayout.from_sizes(
            self.config, self.latent_size, self.condition_count, hidden_sizes
        )
        batch_size = len(condition_indices)
        activations = np.empty((layout.unit_count, batch_size), dtype=np.float32)
        bias_rows = [units.start for units in layout.layer_inputs]
        activations[bias_rows] = 1
        inputs = activations[layout.blocks[0]]
        inputs[: self.latent_size] = sample_latent(self.config, (self.latent_size, batch_size), rng)
        if self.embedding is not None:
            inputs *= self.embedding[:, condition_indices]
        else:
            inputs[self.latent_size :] = np.arange(self.condition_count)[:, None] == condition_indices
        for layer, weights in enumerate(hidden_layers):
            layer_input = activations[layout.layer_inputs[layer]]
            if pre_layer_hook:
                pre_layer_hook(layer, layer_input)
            outputs = np.matmul(weights, layer_input, out=activations[layout.blocks[layer + 1]])
            slope = self.config.negative_slope
            np.maximum(outputs, slope * outputs if slope else 0, out=outputs)
        return output_layer @ activations[layout.layer_inputs[-1]]
