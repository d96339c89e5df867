"""rayimb finds the best way to handle class imbalance in a table, without data leakage."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rayimb.errors import InputError, RayimbError, RunError, TrainingError

if TYPE_CHECKING:
    from rayimb.api.balance import balance
    from rayimb.api.benchmark import benchmark
    from rayimb.api.resumption import resume
    from rayimb.api.run import Run, load_run
    from rayimb.api.studies import compare, tune
    from rayimb.api.suite import Suite, load_suite
    from rayimb.classifiers.base import ClassifierSpec
    from rayimb.estimators.classic_sampler import ClassicSampler
    from rayimb.estimators.distillation_sampler import DistillationSampler
    from rayimb.estimators.flow_sampler import FlowSampler
    from rayimb.estimators.gan_samplers import CGANSampler, CTGANSampler
    from rayimb.export.model import Model, load_model
    from rayimb.methods.base import Method
    from rayimb.metrics.base import Metric
    from rayimb.registry import register
    from rayimb.splitters.base import Splitter

# These names are imported on first use, so that `import rayimb` loads no numerical library.
_LAZY_EXPORTS = {
    "tune": "rayimb.api.studies",
    "compare": "rayimb.api.studies",
    "benchmark": "rayimb.api.benchmark",
    "resume": "rayimb.api.resumption",
    "balance": "rayimb.api.balance",
    "load_run": "rayimb.api.run",
    "load_suite": "rayimb.api.suite",
    "load_model": "rayimb.export.model",
    "Model": "rayimb.export.model",
    "Run": "rayimb.api.run",
    "Suite": "rayimb.api.suite",
    "CTGANSampler": "rayimb.estimators.gan_samplers",
    "CGANSampler": "rayimb.estimators.gan_samplers",
    "FlowSampler": "rayimb.estimators.flow_sampler",
    "DistillationSampler": "rayimb.estimators.distillation_sampler",
    "ClassicSampler": "rayimb.estimators.classic_sampler",
    "Method": "rayimb.methods.base",
    "ClassifierSpec": "rayimb.classifiers.base",
    "Splitter": "rayimb.splitters.base",
    "Metric": "rayimb.metrics.base",
    "register": "rayimb.registry",
}
__all__ = [
    "CGANSampler",
    "CTGANSampler",
    "ClassicSampler",
    "ClassifierSpec",
    "DistillationSampler",
    "FlowSampler",
    "InputError",
    "Method",
    "Metric",
    "Model",
    "RayimbError",
    "Run",
    "RunError",
    "Splitter",
    "Suite",
    "TrainingError",
    "balance",
    "benchmark",
    "compare",
    "load_model",
    "load_run",
    "load_suite",
    "register",
    "resume",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("rayimb")
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'rayimb' has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
