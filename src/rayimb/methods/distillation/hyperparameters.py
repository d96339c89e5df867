"""The hyperparameters of distillation. The field names are stored in runs and in saved samplers."""

from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, Field

from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues, round_significant
from rayimb.methods.base import DataShape
from rayimb.methods.gan.hyperparameters import BaseGanParams, ClassConditioning
from rayimb.methods.neural.hyperparameters import Epochs, PositiveInt

MUNGE = "munge"
GENERATOR_NAMES = ("ctgan", "cgan", "flow", MUNGE)
GENERATOR_SEPARATOR = "+"
# The hyperparameters that no generator receives.
DISTILLATION_PARAM_NAMES = (
    "generator",
    "munge_fraction",
    "synthetic_ratio",
    "class_balance",
    "temperature",
    "ratio_reference_rows",
)

_PREFERRED_ROW_COUNT = 20_000
_RATIO_BOUNDS = (4, 40)
_MAX_ROW_COUNT = 100_000
_MAX_ELEMENTS = 10_000_000

Fraction = Annotated[float, Field(ge=0, le=1)]


def _normalize_generator(value: str) -> str:
    names = dict.fromkeys(name.strip() for name in value.split(GENERATOR_SEPARATOR))
    if not names.keys() <= set(GENERATOR_NAMES):
        raise ValueError(
            f"generator cannot be {value!r}. Choose from {', '.join(GENERATOR_NAMES)}, "
            "or mix several as in 'ctgan+flow'."
        )
    return GENERATOR_SEPARATOR.join(names)


class DistillationParams(BaseGanParams):
    """The hyperparameters of `distill`. `DistillationSampler` describes them.

    The inherited defaults never apply: a generator receives only the hyperparameters that are set.
    """

    epochs: Epochs | None = None
    conditioning: ClassConditioning = "concat"
    epochs_reference_rows: PositiveInt | None = None
    generator: Annotated[str, AfterValidator(_normalize_generator)] = "ctgan"
    munge_fraction: Fraction = 0.5
    synthetic_ratio: Annotated[float, Field(gt=0, le=1e6)] | None = None
    ratio_reference_rows: PositiveInt | None = None
    class_balance: Fraction = 0.7
    temperature: Annotated[float, Field(ge=0, le=10)] = 0.6

    @property
    def neural_generator_names(self) -> list[str]:
        """The generators in `generator` that train a network."""
        return [name for name in self.generator.split(GENERATOR_SEPARATOR) if name != MUNGE]

    def dump_generator_values(self) -> ParamValues:
        """Return the hyperparameters of the generators that were set explicitly."""
        return self.model_dump(exclude={SAMPLING_STRATEGY, *DISTILLATION_PARAM_NAMES}, exclude_unset=True)

    def get_synthetic_ratio(self, shape: DataShape) -> float:
        """Return the ratio for `shape`. With `ratio_reference_rows`, it scales like its default."""
        if self.synthetic_ratio is None:
            return _compute_default_ratio(shape)
        if self.ratio_reference_rows is None:
            return self.synthetic_ratio
        reference_ratio = _compute_default_ratio(replace(shape, row_count=self.ratio_reference_rows))
        return round_significant(self.synthetic_ratio / reference_ratio * _compute_default_ratio(shape))

    def count_generated_rows(self, shape: DataShape) -> int:
        """Return the number of rows to generate for a table of `shape`, without a `sampling_strategy`."""
        return max(round(self.get_synthetic_ratio(shape) * shape.row_count), 1)


def _compute_default_ratio(shape: DataShape) -> float:
    min_ratio, max_ratio = _RATIO_BOUNDS
    ratio = min(max(_PREFERRED_ROW_COUNT / shape.row_count, min_ratio), max_ratio)
    max_row_count = min(_MAX_ROW_COUNT, _MAX_ELEMENTS / max(shape.column_count, 1))
    return round_significant(min(ratio, max_row_count / shape.row_count))
