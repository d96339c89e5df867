"""The hyperparameters that all neural generators have: the training length and the batch size."""

import math
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field

from rayimb.config.base import CommaSeparated
from rayimb.config.search_space import SAMPLING_STRATEGY, round_significant
from rayimb.methods.base import DataShape, MethodParams

PositiveInt = Annotated[int, Field(ge=1)]
Epochs = Annotated[float, Field(gt=0, le=1e9)]
BatchSize = Annotated[int, Field(ge=2)]
LayerSizes = Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=16), CommaSeparated]
LearningRate = Annotated[float, Field(gt=0)]
WeightDecay = Annotated[float, Field(ge=0)]

_STEPS_PER_SQRT_ROW = 16
_MIN_DEFAULT_STEPS = 400
_MAX_DEFAULT_STEPS = 2000
_MAX_DEFAULT_STEPS_WIDE_TABLE = 1000
WIDE_TABLE_COLUMN_COUNT = 100

_FLOAT32_BYTES = 4
# The weights, their gradients, Adam's two moments, the moving average and reduced-precision copies.
_BUFFERS_PER_WEIGHT = 7
# One graph records the losses and one does not. Each has separate activations.
_CUDA_GRAPH_COUNT = 2
# The noise pools, the cuBLAS workspace and the block rounding of torch's allocator.
_FIXED_OVERHEAD_BYTES = 128 << 20


class NeuralParams(MethodParams):
    """The base of a neural generator's hyperparameters.

    `epochs=None` stands for a training length that `resolve_epochs` derives from the data shape. If a
    subclass has the field `epochs_reference_rows`, `epochs` applies to a table of that many rows. At another
    size the training has the same length relative to the default one.
    """

    epochs: Epochs | None = None
    batch_size: BatchSize = 128

    @classmethod
    def list_hyperparameter_names(cls) -> list[str]:
        """Return the names of all fields except `sampling_strategy`, in definition order."""
        return [name for name in cls.model_fields if name != SAMPLING_STRATEGY]

    def dump_hyperparameters(self, mode: Literal["python", "json"] = "python") -> dict[str, object]:
        """Return the set values except `sampling_strategy`. `mode="json"` turns tuples into lists."""
        return self.model_dump(mode=mode, exclude={SAMPLING_STRATEGY}, exclude_none=True)

    def resolve_epochs(self, shape: DataShape) -> Self:
        """Return these parameters with the number of `epochs` for a table of `shape`."""
        reference_rows = getattr(self, "epochs_reference_rows", None)
        epochs = self.epochs or self._compute_default_epochs(shape)
        if reference_rows is None:
            return self.model_copy(update={"epochs": epochs})
        if self.epochs is not None:
            reference_epochs = self._compute_default_epochs(replace(shape, row_count=reference_rows))
            epochs = round_significant(epochs / reference_epochs * self._compute_default_epochs(shape))
        return self.model_copy(update={"epochs": epochs, "epochs_reference_rows": None})

    def _compute_default_epochs(self, shape: DataShape) -> float:
        return round_significant(
            self.count_default_steps(shape) / self.count_steps_per_epoch(shape.row_count)
        )

    def count_default_steps(self, shape: DataShape) -> float:
        """Return the default number of updates, which grows much more slowly than the row count."""
        is_wide_table = shape.column_count > WIDE_TABLE_COLUMN_COUNT
        max_steps = _MAX_DEFAULT_STEPS_WIDE_TABLE if is_wide_table else _MAX_DEFAULT_STEPS
        return min(max(_STEPS_PER_SQRT_ROW * math.sqrt(shape.row_count), _MIN_DEFAULT_STEPS), max_steps)

    def get_epochs(self) -> float:
        """Return `epochs`, which must have been set or resolved."""
        if self.epochs is None:
            raise ValueError("epochs=None depends on the data shape. Call resolve_epochs first.")
        return self.epochs

    def count_steps_per_epoch(self, row_count: int) -> int:
        """Return the number of full batches in `row_count` rows, and at least 1."""
        return max(row_count // self.batch_size, 1)

    def count_training_steps(self, row_count: int) -> int:
        """Return the number of generator updates in a complete training on `row_count` rows."""
        return max(round(self.get_epochs() * self.count_steps_per_epoch(row_count)), 1)

    def estimate_weight_count(self, encoded_width: int) -> int:
        """Return an upper bound on the weights of the networks, for rows of `encoded_width` values."""
        raise NotImplementedError

    def estimate_activation_count(self, encoded_width: int) -> int:
        """Return an upper bound on the activations and their gradients in one training step."""
        raise NotImplementedError

    def estimate_memory_bytes(self, row_count: int, encoded_width: int) -> int:
        """Return an upper bound on the device memory of one training, excluding the CUDA context."""
        element_count = (
            _BUFFERS_PER_WEIGHT * self.estimate_weight_count(encoded_width)
            + _CUDA_GRAPH_COUNT * self.estimate_activation_count(encoded_width)
            + row_count * encoded_width
        )
        return _FLOAT32_BYTES * element_count + _FIXED_OVERHEAD_BYTES
