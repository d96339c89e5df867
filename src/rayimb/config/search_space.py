"""Search domains: the values that a hyperparameter may take in a search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

SAMPLING_STRATEGY = "sampling_strategy"

# JSON values by hyperparameter name, as stored in a run. A method validates them into its own model.
type ParamValues = Mapping[str, Any]


@dataclass(frozen=True)
class Categorical:
    """A finite set of JSON values."""

    choices: Sequence[Any]

    def __contains__(self, value: object) -> bool:
        return value in self.choices

    def find_nearest(self, value: Any) -> Any:
        """Return `value` if it is a choice, else the nearest numeric choice, else the first choice."""
        if value in self.choices:
            return value
        if all(isinstance(candidate, int | float) for candidate in (value, *self.choices)):
            return min(self.choices, key=lambda choice: abs(choice - value))
        return self.choices[0]


@dataclass(frozen=True)
class NumericRange[T: (int, float)]:
    """The closed interval from `low` to `high`, sampled on a logarithmic scale if `log` is true."""

    low: T
    high: T
    log: bool = False

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def find_nearest(self, value: Any) -> Any:
        """Clip `value` to the range. Return `high` if `value` is not a number."""
        return min(max(value, self.low), self.high) if isinstance(value, int | float) else self.high

    def get_midpoint(self) -> Any:
        """Return the rounded center of the range on its scale."""
        midpoint = math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2
        return self.find_nearest(
            round(midpoint) if isinstance(self, IntRange) else round_significant(midpoint)
        )


class IntRange(NumericRange[int]):
    """The integers from `low` to `high`, both included."""


class FloatRange(NumericRange[float]):
    """The real numbers from `low` to `high`. Sampled values are rounded to three significant digits."""


type Domain = Categorical | IntRange | FloatRange
type SearchSpace = Mapping[str, Domain]


def round_significant(value: float) -> float:
    """Round `value` to three significant digits."""
    return float(f"{value:.3g}")


def make_log_range(value: float, low_factor: float, high_factor: float) -> FloatRange:
    """Return the logarithmic range from `value * low_factor` to `value * high_factor`."""
    return FloatRange(round_significant(value * low_factor), round_significant(value * high_factor), log=True)


def qualify_classifier_param(classifier: str, name: str) -> str:
    """Return the key of the hyperparameter `name` of `classifier` among the parameters of a trial."""
    return f"{classifier}.{name}"


def get_method_values(trial_params: ParamValues) -> ParamValues:
    """Return the `trial_params` that belong to the method."""
    return {key: value for key, value in trial_params.items() if "." not in key}


def get_classifier_values(trial_params: ParamValues, classifier: str) -> ParamValues:
    """Return the `trial_params` that belong to `classifier`, under their own names."""
    return {
        key.rpartition(".")[2]: value
        for key, value in trial_params.items()
        if key.rpartition(".")[0] == classifier
    }
