"""The mapping of a hyperparameter's values to positions on an axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayimb.report.formatting import format_parameter

# A numeric hyperparameter is categorical if it has very few distinct values, or a few that repeat.
# Early in a search a continuous range also has few values, but they do not repeat.
_MAX_DISTINCT_VALUES = 4
_MAX_REPEATED_VALUES = 6
_MIN_MEAN_REPEAT_COUNT = 3
_MIN_LOG_SCALE_RATIO = 8


@dataclass(frozen=True)
class ParameterAxis:
    """The values of one hyperparameter.

    Attributes
    ----------
    name : str
    values : mapping of int to float
        By trial index: an index into `categories` if there are any, and otherwise the numeric value.
    categories : list of str or None
    is_log_scale : bool
    """

    name: str
    values: Mapping[int, float]
    categories: list[str] | None = None
    is_log_scale: bool = False

    @classmethod
    def from_values(cls, name: str, values: Mapping[int, Any]) -> ParameterAxis:
        """Create a numeric or a categorical axis for the JSON `values`, which are keyed by trial index."""
        if _is_continuous(list(values.values())):
            is_log_scale = 0 < _MIN_LOG_SCALE_RATIO * min(values.values()) < max(values.values())
            return cls(name, values, is_log_scale=is_log_scale)
        sorted_values = sorted(values.values(), key=_get_sort_key)
        categories = list(dict.fromkeys(map(_format_category, sorted_values)))
        indices = {trial: categories.index(_format_category(value)) for trial, value in values.items()}
        return cls(name, indices, categories)

    @property
    def is_constant(self) -> bool:
        return len(set(self.values.values())) < 2

    def normalize_values(self) -> dict[int, float]:
        """Return `values` scaled to [0, 1]."""
        if self.is_constant:
            return dict.fromkeys(self.values, 0.5)
        values = self.values
        if self.is_log_scale:
            values = {trial: math.log(value) for trial, value in values.items()}
        low = min(values.values())
        span = max(values.values()) - low
        return {trial: round((value - low) / span, 3) for trial, value in values.items()}

    def compute_ticks(self) -> list[tuple[float, str]]:
        """Return the position in [0, 1] and the label of every tick."""
        if self.categories:
            labels = self.categories
        else:
            low = min(self.values.values())
            high = max(self.values.values())
            tick_values = np.geomspace(low, high, 3) if self.is_log_scale else np.linspace(low, high, 3)
            labels = [format_parameter(float(value)) for value in tick_values]
        if len(labels) == 1:
            return [(0.5, labels[0])]
        return [(index / (len(labels) - 1), label) for index, label in enumerate(labels)]


def _is_continuous(values: list[Any]) -> bool:
    if any(type(value) not in (int, float) for value in values):
        return False
    repeated_value_limit = min(_MAX_REPEATED_VALUES, len(values) / _MIN_MEAN_REPEAT_COUNT)
    return len(set(values)) > max(_MAX_DISTINCT_VALUES, repeated_value_limit)


def _format_category(value: object) -> str:
    return format_parameter(value).replace(", ", ",")


def _get_sort_key(value: object) -> tuple[float, str]:
    """Order numbers by value, lists by the sum of their numbers, and everything else alphabetically."""
    items = value if isinstance(value, list) else [value]
    magnitude = sum(item for item in items if isinstance(item, int | float))
    return magnitude, format_parameter(value)
