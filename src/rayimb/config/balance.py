"""The settings of `balance`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from rayimb.config.defaults import DEFAULT_DEVICE, DEFAULT_SEED
from rayimb.config.parsers import SamplingStrategy
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues
from rayimb.errors import format_option
from rayimb.registry import list_part_names


class BalanceSettings(ReadOptions):
    """The settings of `balance`. `method` is a name; a method object is passed separately."""

    method: str | None = None
    from_run: Path | None = None
    metric: str | None = None
    sampling_strategy: SamplingStrategy = None
    params: dict[str, Any] = Field(default_factory=dict)
    seed: int = Field(DEFAULT_SEED, ge=0, lt=2**32)
    device: str = DEFAULT_DEVICE
    overwrite: bool = False

    @model_validator(mode="after")
    def _validate_method_source(self) -> Self:
        if self.method is not None and self.from_run is not None:
            raise ValueError(describe_method_conflict())
        return self

    def merge_read_options(self, defaults: ReadOptions) -> ReadOptions:
        """Return `defaults`, overridden by the read options that are explicitly set."""
        overrides = self.model_dump(include=set(ReadOptions.model_fields), exclude_unset=True)
        return ReadOptions.parse_values(**defaults.model_dump() | overrides)

    def get_param_overrides(self, method_name: str) -> ParamValues:
        """Return the explicitly set hyperparameters and `sampling_strategy` for the method `method_name`."""
        params = self.params.get(method_name, {}) if self._has_params_by_part(method_name) else self.params
        overrides = {name: value for name, value in params.items() if value is not None}
        if SAMPLING_STRATEGY in self.model_fields_set:
            # "auto" is parsed to None, which would select the ratio of a run or of a user's sampler.
            overrides[SAMPLING_STRATEGY] = self.sampling_strategy or 1.0
        return overrides

    def _has_params_by_part(self, method_name: str) -> bool:
        """Return whether `params` is keyed by method and classifier names, as in `compare`."""
        if not self.params or not all(isinstance(value, Mapping) for value in self.params.values()):
            return False
        if method_name in self.params:
            return True
        return self.params.keys() <= {*list_part_names("method"), *list_part_names("classifier")}


def describe_method_conflict() -> str:
    """Return the error message for settings that have both `method` and `from_run`."""
    return (
        f"{format_option('method')} and {format_option('from_run')} both select the method. Use one of them."
    )
