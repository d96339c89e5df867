"""The `Method` that wraps a sampler, and the conversion of a user's value to a method."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, ConfigDict

from rayimb.config.base import drop_none_values
from rayimb.config.parsers import parse_sampling_strategy
from rayimb.config.search_space import SAMPLING_STRATEGY, Domain, FloatRange, ParamValues, SearchSpace
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError
from rayimb.methods.base import (
    DataShape,
    Method,
    MethodParams,
    ResampleResult,
    make_sampling_strategy_range,
)
from rayimb.methods.imblearn_adapter.execution import apply_sampler
from rayimb.methods.imblearn_adapter.introspection import (
    can_add_rows,
    can_remove_rows,
    clone_sampler,
    find_params,
    find_strategy_key,
    get_param_owner,
    get_sampler_params,
    get_sampling_type,
    list_steps,
    seed_sampler,
    set_sampler_params,
)
from rayimb.methods.imblearn_adapter.strategies import resolve_strategies
from rayimb.methods.sampling_strategy import is_ratio
from rayimb.methods.smote.method import make_neighbor_count_range
from rayimb.methods.training_data import TrainingData
from rayimb.registry import get_part, rename_part
from rayimb.text import remove_addresses

_STRATEGY_NAMES = ("minority", "majority", "not minority", "not majority", "all")
_NEIGHBOR_COUNT_PARAMS = ("k_neighbors", "n_neighbors", "m_neighbors")
# Parameters that control execution instead of the algorithm. They are not reported as hyperparameters.
_EXECUTION_PARAMS = ("random_state", "n_jobs", "verbose", "memory", "device")


def _parse_named_strategy(value: Any) -> Any:
    return value if isinstance(value, str) and value in _STRATEGY_NAMES else parse_sampling_strategy(value)


class SamplerParams(MethodParams):
    """Overrides of a sampler's parameters, held as extra fields under the keys of its `get_params`.

    `sampling_strategy` also accepts imbalanced-learn's strategy names. None keeps the sampler's strategy.
    """

    model_config = ConfigDict(extra="allow")

    sampling_strategy: Annotated[Any, BeforeValidator(_parse_named_strategy)] = None


class ImblearnMethod(Method[SamplerParams]):
    """A method that applies a sampler with imbalanced-learn's `fit_resample(X, y)` interface.

    Every call of `resample` uses a clone of the sampler in which unset `random_state` parameters are seeded.
    Its `sampling_strategy` refers to the original labels. `X` holds the standardized, imputed and one-hot
    encoded features, except for samplers that handle categories: SMOTENC and SMOTEN receive ordinal codes,
    and rayimb's samplers a DataFrame. Synthetic rows are rounded to valid values, which clips them to the
    range of the real rows.

    Parameters
    ----------
    sampler : object
        A sampler, or an imbalanced-learn `Pipeline` of samplers.
    name : str, optional
        The default is the sampler's class name.

    Examples
    --------
    >>> from imblearn.under_sampling import NearMiss
    >>> method = ImblearnMethod(NearMiss(), "near")
    >>> method.traits.adds_rows, method.traits.removes_rows
    (False, True)
    """

    params_model = SamplerParams

    def __init__(self, sampler: Any, name: str | None = None) -> None:
        steps = [step for _, step in list_steps(sampler)]
        self.sampler = clone_sampler(sampler)
        self.name = name or type(sampler).__name__
        self.traits = MethodTraits(
            adds_rows=any(map(can_add_rows, steps)), removes_rows=any(map(can_remove_rows, steps))
        )

    def __repr__(self) -> str:
        sampler_text = " ".join(repr(self.sampler).split())
        return remove_addresses(f"{type(self).__name__}({sampler_text}, name={self.name!r})")

    def parse_params(self, values: ParamValues) -> SamplerParams:
        current_values = get_sampler_params(self.sampler)
        self._check_param_names(values, dict.fromkeys([*current_values, SAMPLING_STRATEGY]))
        overrides = {
            key: self._convert_override(key, value, current_values[key])
            for key, value in drop_none_values(dict(values)).items()
            if key != SAMPLING_STRATEGY
        }
        params = SamplerParams.parse_values(**overrides, sampling_strategy=values.get(SAMPLING_STRATEGY))
        self._configure_sampler(params)
        return params

    def normalize_params(self, values: ParamValues) -> ParamValues:
        json_values = self.parse_params(values).model_dump(mode="json")
        return drop_none_values({key: json_values.get(key) for key in values})

    def get_default_params(self, values: ParamValues, shape: DataShape) -> ParamValues:
        execution_keys = find_params(self.sampler, *_EXECUTION_PARAMS)
        defaults = {}
        for key, value in get_sampler_params(self.sampler).items():
            scalar = value.item() if isinstance(value, np.generic) else value
            if key not in execution_keys and _is_json_scalar(scalar):
                defaults[key] = scalar
        if (ratio_key := self._find_ratio_key()) is not None:
            defaults[ratio_key] = self._get_ratio(ratio_key)
        defaults |= self.normalize_params(values)
        defaults.pop(SAMPLING_STRATEGY, None)
        return defaults

    def get_default_sampling_strategy(self) -> float | None:
        return self._get_ratio(SAMPLING_STRATEGY) if self._find_ratio_key() == SAMPLING_STRATEGY else None

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        space: dict[str, Domain] = {
            key: make_neighbor_count_range(defaults[key])
            for key in find_params(self.sampler, *_NEIGHBOR_COUNT_PARAMS)
            if type(defaults.get(key)) is int
        }
        ratio_key = self._find_ratio_key()
        if ratio_key is not None and is_ratio(ratio := defaults.get(ratio_key, self._get_ratio(ratio_key))):
            space[ratio_key] = FloatRange(min(make_sampling_strategy_range(shape).low, ratio), 1.0)
        return space

    def check_compatible(
        self, params: SamplerParams, y: np.ndarray, classes: Sequence[Any], column_count: int
    ) -> None:
        # The class counts that later steps receive are unknown until the first step has run.
        for _, step in list_steps(self._configure_sampler(params))[:1]:
            resolve_strategies(step, y, classes, column_count)

    def resample(self, data: TrainingData, params: SamplerParams, device: str = "cpu") -> ResampleResult:
        sampler = self._configure_sampler(params)
        seed_sampler(sampler, data.seed % 2**32)
        return apply_sampler(sampler, data)

    def _configure_sampler(self, params: SamplerParams) -> Any:
        """Return a clone of the sampler with `params` set, or raise an `InputError` if it rejects them."""
        sampler = clone_sampler(self.sampler)
        overrides = dict(params.model_extra or {})
        if params.sampling_strategy is not None:
            # A cleaner takes a strategy name but neither a ratio nor counts.
            is_name = isinstance(params.sampling_strategy, str)
            if strategy_key := find_strategy_key(sampler, include_cleaners=is_name):
                overrides[strategy_key] = params.sampling_strategy
        try:
            set_sampler_params(sampler, overrides)
            for key in overrides:
                owner = get_param_owner(sampler, key)
                # scikit-learn has no public way to validate parameters without fitting. Where this one is
                # unavailable, `fit_resample` reports the invalid value instead.
                if hasattr(owner, "_parameter_constraints") and hasattr(owner, "_validate_params"):
                    owner._validate_params()
        except (TypeError, ValueError) as error:
            raise InputError(f"Invalid parameter of the method {self.name!r}. {error}") from None
        return sampler

    def _convert_override(self, key: str, value: Any, current_value: Any) -> Any:
        """Return `value` as a JSON value of the same type as the sampler's `current_value`."""
        is_sequence_param = isinstance(current_value, list | tuple | np.ndarray)
        if isinstance(value, list | tuple) and not is_sequence_param:
            raise InputError(
                f"The parameter {key!r} of the method {self.name!r} cannot be the list {value!r}. Use a "
                "single value, list choices in `space`, or pass the list to the sampler's constructor."
            )
        try:
            json_value = json.loads(json.dumps(value, allow_nan=False, default=_convert_numpy_value))
        except TypeError, ValueError:
            raise InputError(
                f"The parameter {key!r} of the method {self.name!r} cannot be {value!r}, which is not a JSON "
                "value. Pass it to the sampler's constructor instead."
            ) from None
        is_float_param = isinstance(current_value, float) or key.endswith(SAMPLING_STRATEGY)
        return float(json_value) if is_float_param and type(json_value) is int else json_value

    def _find_ratio_key(self) -> str | None:
        """Return the key of the strategy that a search varies: one whose value is equivalent to a ratio."""
        key = find_strategy_key(self.sampler)
        if key is None:
            return None
        strategy = get_sampler_params(self.sampler)[key]
        has_known_type = get_sampling_type(get_param_owner(self.sampler, key)) is not None
        is_balancing = has_known_type and isinstance(strategy, str) and strategy == "auto"
        return key if is_balancing or is_ratio(strategy) else None

    def _get_ratio(self, ratio_key: str) -> float:
        strategy = get_sampler_params(self.sampler)[ratio_key]
        return float(strategy) if is_ratio(strategy) else 1.0


def as_method(value: Any, name: str | None = None) -> Method[Any]:
    """Convert `value` to a method called `name`, or raise an `InputError`.

    Parameters
    ----------
    value : str, Method or sampler
        The name of a registered method, a `Method`, or an object with `fit_resample(X, y)`.
    name : str, optional
        The default is the name of the method, or the class name of the sampler.

    Examples
    --------
    >>> from imblearn.combine import SMOTEENN
    >>> as_method(SMOTEENN(), "combined")
    ImblearnMethod(SMOTEENN(), name='combined')
    """
    if isinstance(value, str):
        return rename_part(get_part("method", value), name)
    if isinstance(value, type):
        raise InputError(
            f"A method cannot be the class {value.__name__}. Pass an instance: {value.__name__}()."
        )
    if hasattr(value, "to_method"):
        return rename_part(value.to_method(), name or type(value).__name__)
    if isinstance(value, Method):
        return rename_part(value, name or getattr(value, "name", type(value).__name__))
    # For a pipeline, this raises an error that names the step that is not a sampler.
    steps = list_steps(value)
    if not steps or not all(callable(getattr(step, "fit_resample", None)) for _, step in steps):
        raise InputError(
            f"A method cannot be an object of type {type(value).__name__}. Pass the name of a method, a "
            "rayimb.Method, or a sampler that has fit_resample(X, y). imblearn.FunctionSampler wraps a "
            "function."
        )
    return ImblearnMethod(value, name)


def _is_json_scalar(value: Any) -> bool:
    return isinstance(value, bool | int | str) or (isinstance(value, float) and bool(np.isfinite(value)))


def _convert_numpy_value(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise TypeError(f"{type(value).__name__} is not JSON serializable.")
    return value.tolist()
