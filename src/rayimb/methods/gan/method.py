"""The GANs as methods. torch is imported on first use, not with this module."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.config.traits import MethodTraits
from rayimb.methods.gan import architectures
from rayimb.methods.gan.hyperparameters import (
    CganPaperParams,
    CganParams,
    CtganParams,
    GanParams,
)
from rayimb.methods.neural.method import GeneratorMethod
from rayimb.methods.training_data import TrainingData

if TYPE_CHECKING:
    from rayimb.methods.neural.model import NeuralModel


class GanMethod(GeneratorMethod[GanParams]):
    """One of the GANs that rayimb implements.

    Parameters
    ----------
    family : {"ctgan", "cgan"}
    config : GanConfig
    params_model : type
    cost_rank : float
    paper : bool
        Whether `config` and the defaults of `params_model` are the published ones.
    """

    def __init__(
        self,
        family: Literal["ctgan", "cgan"],
        config: architectures.GanConfig,
        params_model: type[GanParams],
        *,
        cost_rank: float,
        paper: bool = False,
    ) -> None:
        self.name = f"{family}-paper" if paper else family
        self.traits = MethodTraits(uses_gpu=True, is_serializable=True, cost_rank=cost_rank)
        self.params_model = params_model
        self.family = family
        self.config = config
        self.paper = paper

    def __repr__(self) -> str:
        return f"GanMethod(name={self.name!r}, family={self.family!r}, paper={self.paper})"

    def list_portfolio(self, defaults: ParamValues) -> list[ParamValues]:
        # Screening is most of what the default GANs gain over the published ones.
        if defaults["screening"]:
            return []
        return [
            {"screening": True},
            {"screening": True, SAMPLING_STRATEGY: 0.6, "epochs": defaults["epochs"] / 2},
        ]

    def load_libraries(self) -> None:
        import_module("rayimb.methods.gan.model")

    def warm_cache(self, data: TrainingData, params: GanParams, device: str = "cpu") -> None:
        from rayimb.methods.gan.model import get_training_inputs

        get_training_inputs(data, self.config)
        super().warm_cache(data, params, device)

    def create_model(self, data: TrainingData, params: GanParams, device: str = "cpu") -> NeuralModel:
        from rayimb.methods.gan.model import create_gan_model

        return create_gan_model(data, self.config, params, device)


CTGAN = GanMethod("ctgan", architectures.CTGAN_CONFIG, CtganParams, cost_rank=30)
CGAN = GanMethod("cgan", architectures.CGAN_CONFIG, CganParams, cost_rank=31)
CTGAN_PAPER = GanMethod("ctgan", architectures.CTGAN_PAPER_CONFIG, GanParams, cost_rank=32, paper=True)
CGAN_PAPER = GanMethod("cgan", architectures.CGAN_PAPER_CONFIG, CganPaperParams, cost_rank=33, paper=True)
GAN_METHODS = {method.name: method for method in (CTGAN, CGAN, CTGAN_PAPER, CGAN_PAPER)}
