"""The hyperparameters of `flow`. The field names are stored in runs and in saved samplers."""

from itertools import pairwise
from typing import Annotated

from pydantic import Field

from rayimb.methods.base import DataShape
from rayimb.methods.neural.hyperparameters import (
    WIDE_TABLE_COLUMN_COUNT,
    BatchSize,
    LayerSizes,
    LearningRate,
    NeuralParams,
    PositiveInt,
    WeightDecay,
)

# With more passes over a row, the network begins to reproduce it.
_DEFAULT_EPOCHS = 840
_MIN_DEFAULT_STEPS = 200
_MAX_DEFAULT_STEPS = 3000
_MAX_DEFAULT_STEPS_WIDE_TABLE = 1500
# The activations and their gradients, and the noise of one block of steps.
_BUFFERS_PER_ACTIVATION = 24


class FlowParams(NeuralParams):
    """The hyperparameters of `flow`. `FlowSampler` describes them."""

    batch_size: BatchSize = 192
    generator_dim: LayerSizes = (192, 192)
    generator_lr: LearningRate = 8e-3
    generator_decay: WeightDecay = 0.0
    sampling_steps: Annotated[int, Field(ge=2, le=1000)] = 12
    guidance: Annotated[float, Field(ge=0, le=10)] = 0.4
    screening: bool = False
    epochs_reference_rows: PositiveInt | None = None

    def count_default_steps(self, shape: DataShape) -> float:
        is_wide_table = shape.column_count > WIDE_TABLE_COLUMN_COUNT
        max_steps = _MAX_DEFAULT_STEPS_WIDE_TABLE if is_wide_table else _MAX_DEFAULT_STEPS
        return min(max(_DEFAULT_EPOCHS * shape.row_count / self.batch_size, _MIN_DEFAULT_STEPS), max_steps)

    def estimate_weight_count(self, encoded_width: int) -> int:
        hidden_count = sum(
            inputs * outputs for inputs, outputs in pairwise((encoded_width, *self.generator_dim))
        )
        return hidden_count + (self.generator_dim[-1] + encoded_width) * encoded_width

    def estimate_activation_count(self, encoded_width: int) -> int:
        return self.batch_size * _BUFFERS_PER_ACTIVATION * (encoded_width + sum(self.generator_dim))
