"""The hyperparameters of the GANs: one model for each method, whose field defaults are the method's defaults.

The field names are stored in runs and in saved samplers.
"""

import math
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field

from rayimb.methods.neural.hyperparameters import (
    BatchSize,
    Epochs,
    LayerSizes,
    LearningRate,
    NeuralParams,
    PositiveInt,
    WeightDecay,
)

ClassConditioning = Literal["concat", "embedding"]

# Conditions are inputs of the output layer, so without a bound its size would be quadratic in the width.
MAX_CONDITIONS = 1024

_BUFFERS_PER_ACTIVATION = 12


class BaseGanParams(NeuralParams):
    """CTGAN's hyperparameters, with SDV's names and the published defaults (Xu et al. 2019)."""

    epochs: Epochs | None = 300.0
    batch_size: BatchSize = 500
    log_frequency: bool = True
    embedding_dim: PositiveInt = 128
    generator_dim: LayerSizes = (256, 256)
    discriminator_dim: LayerSizes = (256, 256)
    generator_lr: LearningRate = 2e-4
    generator_decay: WeightDecay = 1e-6
    discriminator_lr: LearningRate = 2e-4
    discriminator_decay: WeightDecay = 1e-6
    discriminator_steps: Annotated[int, Field(ge=1, le=100)] = 1
    pac: PositiveInt = 10

    def estimate_weight_count(self, encoded_width: int) -> int:
        """Return an upper bound on the weights of both networks, for rows of `encoded_width` values."""
        generator_weight_count = 0
        input_size = self.embedding_dim + min(encoded_width, MAX_CONDITIONS)
        for layer_size in (*self.generator_dim, encoded_width):
            generator_weight_count += input_size * layer_size
            input_size += layer_size
        critic_sizes = (
            (encoded_width + min(encoded_width, MAX_CONDITIONS)) * self.pac,
            *self.discriminator_dim,
            1,
        )
        return generator_weight_count + sum(map(math.prod, pairwise(critic_sizes)))

    def estimate_activation_count(self, encoded_width: int) -> int:
        """Return an upper bound on the activations and their gradients in one training step."""
        hidden_size = self.embedding_dim + sum(self.generator_dim) + sum(self.discriminator_dim)
        return max(self.batch_size, self.pac) * _BUFFERS_PER_ACTIVATION * (encoded_width + hidden_size)


class GanParams(BaseGanParams):
    """The hyperparameters that all of rayimb's GANs have, with the defaults of `ctgan-paper`."""

    screening: bool = False


class CtganParams(GanParams):
    """The hyperparameters of `ctgan`: smaller networks, higher learning rates and candidate filtering."""

    epochs: Epochs | None = None
    batch_size: BatchSize = 128
    embedding_dim: PositiveInt = 32
    generator_dim: LayerSizes = (128, 128)
    discriminator_dim: LayerSizes = (128, 128)
    generator_lr: LearningRate = 5e-3
    discriminator_lr: LearningRate = 4e-3
    pac: PositiveInt = 1
    screening: bool = True
    epochs_reference_rows: PositiveInt | None = None


class CganParams(CtganParams):
    """The hyperparameters of `cgan`. No method has a hyperparameter that this model lacks."""

    conditioning: ClassConditioning = "concat"


class CganPaperParams(CganParams):
    """The hyperparameters of `cgan-paper`.

    The depth, the optimizer and the epochs are published. The layer sizes and the batch size are not.
    """

    epochs: Epochs | None = 1000.0
    log_frequency: bool = False
    generator_dim: LayerSizes = (128, 128, 128)
    discriminator_dim: LayerSizes = (128, 128, 128)
    generator_lr: LearningRate = 2e-4
    generator_decay: WeightDecay = 0.0
    discriminator_lr: LearningRate = 2e-4
    discriminator_decay: WeightDecay = 0.0
    screening: bool = False
