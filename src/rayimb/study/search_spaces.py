"""The search space of each method: its default space, overridden by the settings `params` and `space`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rayimb.config.search_space import (
    SAMPLING_STRATEGY,
    Categorical,
    Domain,
    FloatRange,
    IntRange,
    ParamValues,
    SearchSpace,
)
from rayimb.config.settings import TuneSettings
from rayimb.errors import InputError, format_option
from rayimb.methods.base import DataShape, Method
from rayimb.registry import list_builtin_names

# Validates and normalizes the value of the named hyperparameter.
type ValueParser = Callable[[str, Any], Any]


@dataclass(frozen=True)
class MethodSpace:
    """The domains of one method, the parameters of its first trial, and the changes that follow it.

    `starts_untuned` is whether the first trial has the method's defaults at every table size.
    """

    domains: SearchSpace
    initial_params: ParamValues
    portfolio: Sequence[ParamValues] = ()
    starts_untuned: bool = False


def create_method_spaces(
    settings: TuneSettings, methods: Mapping[str, Method], shape: DataShape, *, scales_trials: bool
) -> dict[str, MethodSpace]:
    """Return the space of each method in `settings.methods` for training sets of `shape`.

    `scales_trials` is false for a run of format 1, whose stored trials have no scaling parameters.
    """
    searched_methods = {name: methods[name] for name in settings.methods}
    fixed_params = {
        name: {key: value for key, value in settings.get_method_params(name).items() if value is not None}
        for name in searched_methods
    }
    defaults = {
        name: _get_defaults(method, fixed_params[name], shape) for name, method in searched_methods.items()
    }
    classifier_names = {*settings.classifiers, *list_builtin_names("classifier")} - searched_methods.keys()
    space = {key: value for key, value in settings.space.items() if key not in classifier_names}
    overrides = _parse_overrides(space, searched_methods, defaults)
    spaces = {}
    for name, method in searched_methods.items():
        domains: dict[str, Domain] = {key: Categorical([value]) for key, value in defaults[name].items()}
        default_space = method.get_search_space(defaults[name], shape)
        domains |= {key: domain for key, domain in default_space.items() if key not in fixed_params[name]}
        domains |= overrides[name]
        initial_params = {
            key: domain.find_nearest(defaults[name].get(key)) for key, domain in domains.items()
        }
        starts_untuned = scales_trials and initial_params == defaults[name]
        if scales_trials:
            scaling_params = method.get_scaling_params(
                fixed_params[name].keys() | overrides[name].keys(), shape
            )
            domains |= {key: Categorical([value]) for key, value in scaling_params.items()}
            initial_params |= scaling_params
        portfolio = [
            changes
            for changes in method.list_portfolio(defaults[name])
            if all(key in domains and value in domains[key] for key, value in changes.items())
        ]
        spaces[name] = MethodSpace(domains, initial_params, portfolio, starts_untuned)
    return spaces


def get_largest_params(space: SearchSpace) -> ParamValues:
    """Return the largest value of every domain, which bounds the memory of a trial."""

    def measure_size(value: Any) -> float:
        if isinstance(value, list):
            return sum(map(measure_size, value))
        return value if isinstance(value, int | float) else 0

    return {
        name: max(domain.choices, key=measure_size) if isinstance(domain, Categorical) else domain.high
        for name, domain in space.items()
    }


def _get_defaults(method: Method, fixed_params: ParamValues, shape: DataShape) -> ParamValues:
    defaults = dict(method.get_default_params(fixed_params, shape))
    if sampling_strategy := fixed_params.get(SAMPLING_STRATEGY) or method.get_default_sampling_strategy():
        defaults[SAMPLING_STRATEGY] = sampling_strategy
    return defaults


def _parse_overrides(
    space: Mapping[str, Any], methods: Mapping[str, Method], defaults: Mapping[str, ParamValues]
) -> dict[str, dict[str, Domain]]:
    """Apply each top-level domain to the methods that have its parameter, then each method's section."""
    overrides: dict[str, dict[str, Domain]] = {name: {} for name in methods}
    for key, value in space.items():
        if key in methods:
            continue
        if key in list_builtin_names("method"):
            raise InputError(
                f"space has a section for {key!r}, which is not searched. "
                f"Add it to {format_option('methods')}."
            )
        errors = []
        for name, method in methods.items():
            try:
                overrides[name][key] = parse_domain(partial(_parse_value, method), key, value)
            except InputError as error:
                if key in defaults[name]:
                    raise
                errors.append(error)
        if len(errors) == len(methods):
            raise errors[0]
    for name, method in methods.items():
        section = space.get(name, {})
        if not isinstance(section, Mapping):
            raise InputError(f"The section {name!r} of space must map hyperparameters to their domains.")
        overrides[name] |= {
            key: parse_domain(partial(_parse_value, method), key, value) for key, value in section.items()
        }
    return overrides


def parse_domain(parse_value: ValueParser, name: str, value: Any) -> Domain:
    """Convert `value`, the entry `name` of the setting `space`, to a domain."""
    if isinstance(value, Mapping) and (name != SAMPLING_STRATEGY or "low" in value):
        return _parse_range(parse_value, name, value)
    if value == []:
        raise InputError(f"space has no choices for {name}. List at least one.")
    try:
        # A list is one value if the parameter takes a list, such as the widths of a network's layers.
        return Categorical([parse_value(name, value)])
    except InputError:
        if not isinstance(value, list):
            raise
    choices = [parse_value(name, choice) for choice in value]
    return Categorical([choice for index, choice in enumerate(choices) if choice not in choices[:index]])


def _parse_range(parse_value: ValueParser, name: str, bounds: Mapping[str, Any]) -> Domain:
    if not {"low", "high"} <= bounds.keys() <= {"low", "high", "log"}:
        raise InputError(f"The range of {name} in space must have low and high, and may have log.")
    low = parse_value(name, bounds["low"])
    high = parse_value(name, bounds["high"])
    is_log = bool(bounds.get("log"))
    bound_types = {type(low), type(high)}
    if not bound_types <= {int, float} or low > high or (is_log and low <= 0):
        scale = " on a log scale" if is_log else ""
        raise InputError(f"{name} cannot range from {low} to {high}{scale}. Fix the bounds or list choices.")
    if low == high:
        return Categorical([low])
    return (
        IntRange(low, high, is_log) if bound_types == {int} else FloatRange(float(low), float(high), is_log)
    )


def _parse_value(method: Method, name: str, value: Any) -> Any:
    normalized_value = method.normalize_params({name: value}).get(name)
    if normalized_value is not None:
        return normalized_value
    if name == SAMPLING_STRATEGY:
        return 1.0
    raise InputError(f"{name} cannot be null in space. Set a value or remove it.")
