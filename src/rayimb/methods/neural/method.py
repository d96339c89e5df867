"""The base of the methods that train a neural generator. torch is imported on first use."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from rayimb.config.base import drop_none_values
from rayimb.config.limits import check_limit
from rayimb.config.search_space import (
    SAMPLING_STRATEGY,
    Categorical,
    Domain,
    ParamValues,
    SearchSpace,
    make_log_range,
)
from rayimb.methods.base import DataShape, IterativeMethod, make_sampling_strategy_range
from rayimb.methods.copy_filter import get_copy_filter
from rayimb.methods.neural.hyperparameters import NeuralParams
from rayimb.methods.training_data import TrainingData

if TYPE_CHECKING:
    from rayimb.methods.neural.model import NeuralModel

# A generous estimate of the mean number of values that encode one column.
_ENCODED_WIDTH_PER_COLUMN = 12


class NeuralMethod[P: NeuralParams](IterativeMethod[P]):
    """The defaults, search space and memory estimate of a method with `NeuralParams`."""

    size_hint: ClassVar[str] = "Lower generator_dim or discriminator_dim."

    def parse_params(self, values: ParamValues) -> P:
        """Validate `values`, in which None selects the method's default."""
        return super().parse_params(drop_none_values(dict(values)))

    def normalize_params(self, values: ParamValues) -> ParamValues:
        return super().normalize_params(drop_none_values(dict(values)))

    def get_default_params(self, values: ParamValues, shape: DataShape) -> ParamValues:
        return self.parse_params(values).resolve_epochs(shape).dump_hyperparameters("json")

    def get_scaling_params(self, configured_names: Collection[str], shape: DataShape) -> ParamValues:
        has_fixed_epochs = "epochs" in configured_names or self.params_model().epochs is not None
        if has_fixed_epochs or "epochs_reference_rows" in configured_names:
            return {}
        return {"epochs_reference_rows": shape.row_count}

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        # A seeded search depends on the order of the keys and of the choices.
        space = {name: make_default_domain(name, value) for name, value in defaults.items()}
        return space | {SAMPLING_STRATEGY: make_sampling_strategy_range(shape)}

    def estimate_memory_bytes(self, params: P, shape: DataShape) -> int:
        # The limit uses the smallest possible encoded width. The model checks it again with the actual width.
        check_limit("network weights", params.estimate_weight_count(shape.column_count), self.size_hint)
        return params.estimate_memory_bytes(shape.row_count, shape.column_count * _ENCODED_WIDTH_PER_COLUMN)

    def get_epochs(self, params: P) -> float:
        return params.get_epochs()


class GeneratorMethod[P: NeuralParams](NeuralMethod[P]):
    """A neural generator that rayimb implements. Its `family` is stored in a saved sampler."""

    family: str

    @abstractmethod
    def create_model(self, data: TrainingData, params: P, device: str = "cpu") -> NeuralModel: ...

    def warm_cache(self, data: TrainingData, params: Any, device: str = "cpu") -> None:
        from rayimb.methods.filtering.ensemble import get_screening_ensemble

        get_copy_filter(data)
        if params.screening:
            get_screening_ensemble(data)

    def train_models(self, models: Sequence[NeuralModel], fraction: float) -> None:
        from rayimb.methods.neural.model import train_neural_models

        train_neural_models(models, fraction)


def make_default_domain(name: str, default: Any) -> Domain:
    """Return the search domain around `default` of the neural hyperparameter `name`."""
    match name:
        case "epochs":
            return make_log_range(default, 0.3, 2)
        case "batch_size" | "embedding_dim":
            return Categorical([default // 2, default, 2 * default])
        case "log_frequency" | "screening":
            return Categorical([True, False])
        case "discriminator_steps":
            return Categorical([1, 2])
        case "conditioning":
            return Categorical(["concat", "embedding"])
        case "generator_dim" | "discriminator_dim":
            narrower = [size // 2 for size in default]
            wider = [2 * size for size in default]
            return Categorical([narrower, list(default), [*default, default[-1]], wider])
        case "generator_lr" | "discriminator_lr":
            return make_log_range(default, 0.2, 2)
        case "generator_decay" | "discriminator_decay":
            return Categorical([0.0, 1e-6, 1e-5, 1e-4])
    return Categorical([default])
