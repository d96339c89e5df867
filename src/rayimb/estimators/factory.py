"""Creation and loading of the sampler of a method. torch and SDV are imported only for a network."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rayimb.config.parsers import StrPath
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.estimators.base import TableSampler
from rayimb.estimators.classic_sampler import ClassicSampler
from rayimb.estimators.method_sampler import MethodSampler
from rayimb.methods.base import Method
from rayimb.methods.distillation.method import DistillationMethod
from rayimb.methods.gan.method import GanMethod
from rayimb.methods.neural.method import GeneratorMethod
from rayimb.methods.sdv_ctgan import SdvCtganMethod
from rayimb.methods.smote.method import SmoteMethod
from rayimb.registry import get_part, list_builtin_names

# The keys are stored as "family" in a saved sampler.
_SAMPLER_CLASSES = {
    "ctgan": "rayimb:CTGANSampler",
    "cgan": "rayimb:CGANSampler",
    "flow": "rayimb:FlowSampler",
    "distill": "rayimb:DistillationSampler",
}


def create_sampler(
    method: Method[Any], params: ParamValues, *, random_state: Any, device: str = "cpu", verbose: bool = False
) -> TableSampler:
    """Create the unfitted sampler of `method`, which must add rows and remove none.

    `params` are its hyperparameters and `sampling_strategy`. `device` and `verbose` are passed to the
    samplers that accept them.

    Examples
    --------
    >>> create_sampler(get_part("method", "adasyn"), {"sampling_strategy": 0.5}, random_state=0)
    ClassicSampler(method='adasyn', random_state=0, sampling_strategy=0.5)
    """
    if limitation := describe_oversampling_limitation(method.traits):
        raise InputError(
            f"The method {method.name!r} {limitation}. Use a method that only adds rows. "
            f"{format_suggestion(None, _list_oversampler_names())}"
        )
    method.check_available()
    hyperparameters = dict(method.normalize_params(params))
    if isinstance(method, DistillationMethod):
        hyperparameters = method.default_values | hyperparameters
    sampling_strategy = hyperparameters.pop(SAMPLING_STRATEGY, None) or "auto"
    common_arguments = {SAMPLING_STRATEGY: sampling_strategy, "random_state": random_state}
    if isinstance(method, SmoteMethod):
        return ClassicSampler(method.variant, **common_arguments, **hyperparameters)
    if isinstance(method, GeneratorMethod | DistillationMethod):
        return create_neural_sampler(
            method, device=device, verbose=verbose, **common_arguments, **hyperparameters
        )
    if isinstance(method, SdvCtganMethod):
        from rayimb.estimators.sdv_sampler import SDVSampler

        return SDVSampler(device=device, **common_arguments, **hyperparameters)
    return MethodSampler(method, hyperparameters, device=device, **common_arguments)


def create_neural_sampler(method: GeneratorMethod[Any] | DistillationMethod, **params: Any) -> Any:
    """Create the unfitted sampler of `method`, with the constructor arguments `params`."""
    sampler_class = resolve_name(_SAMPLER_CLASSES[method.family])
    if isinstance(method, DistillationMethod):
        return sampler_class(teacher=method.teacher, metric=method.metric, **params)
    is_paper_method = isinstance(method, GanMethod) and method.paper
    return sampler_class.from_paper(**params) if is_paper_method else sampler_class(**params)


def load_sampler(path: StrPath) -> Any:
    """Load the sampler, of any class, that is saved in the directory `path`."""
    from rayimb.estimators.serialization import open_saved_sampler

    with open_saved_sampler(Path(path)) as saved:
        return resolve_name(_SAMPLER_CLASSES[saved.family]).from_saved(saved)


def describe_oversampling_limitation(traits: MethodTraits) -> str | None:
    """Return why a method with `traits` is not an oversampler, as a verb phrase, or None if it is one."""
    if traits.removes_rows:
        return "removes real rows"
    return None if traits.adds_rows else "adds no rows"


def load_saved_sampler(path: StrPath) -> TableSampler:
    """Load the sampler that a search saved in the directory `path`."""
    if not Path(path).is_dir():
        raise InputError(
            f"There is no saved sampler at {path}. A search saves one only if its best trial trains one of "
            "rayimb's networks. Refit the best trial with best_pipeline(), or with balance and "
            f"{format_option('from_run')}."
        )
    return load_sampler(path)


def _list_oversampler_names() -> list[str]:
    methods = (get_part("method", name) for name in list_builtin_names("method"))
    return [method.name for method in methods if not describe_oversampling_limitation(method.traits)]
