"""Flow matching as a method. torch is imported on first use, not with this module."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from rayimb.config.search_space import FloatRange, ParamValues, SearchSpace
from rayimb.config.traits import MethodTraits
from rayimb.methods.base import DataShape
from rayimb.methods.flow.hyperparameters import FlowParams
from rayimb.methods.neural.method import GeneratorMethod
from rayimb.methods.training_data import TrainingData

if TYPE_CHECKING:
    from rayimb.methods.neural.model import NeuralModel


class FlowMethod(GeneratorMethod[FlowParams]):
    """Oversamples with class-conditional flow matching."""

    name = "flow"
    family = "flow"
    traits = MethodTraits(uses_gpu=True, is_serializable=True, cost_rank=35)
    params_model = FlowParams
    size_hint = "Lower batch_size or generator_dim."

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        guidance_range = FloatRange(0.0, max(defaults["guidance"], 1.5))
        return {**super().get_search_space(defaults, shape), "guidance": guidance_range}

    def load_libraries(self) -> None:
        import_module("rayimb.methods.flow.trainer")

    def warm_cache(self, data: TrainingData, params: FlowParams, device: str = "cpu") -> None:
        from rayimb.methods.flow.encoding import get_flow_table

        get_flow_table(data)
        super().warm_cache(data, params, device)

    def create_model(self, data: TrainingData, params: FlowParams, device: str = "cpu") -> NeuralModel:
        from rayimb.methods.flow.encoding import get_flow_table
        from rayimb.methods.flow.trainer import FlowTrainer
        from rayimb.methods.neural.devices import resolve_device, wrap_out_of_memory_errors
        from rayimb.methods.neural.model import NeuralModel, check_network_size

        params = params.resolve_epochs(DataShape.from_training_data(data))
        torch_device = resolve_device(device)
        table = get_flow_table(data)
        check_network_size(params, table.layout.width, self.size_hint)
        with wrap_out_of_memory_errors():
            trainer = FlowTrainer(table, data.y, params, seed=data.seed, device=torch_device)
        return NeuralModel(data, params, trainer, table.decoder, screening=params.screening)


FLOW = FlowMethod()
