"""Parsers for durations, hold-out splits, sampling strategies and config files."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, ValidationInfo

from rayimb.errors import InputError, format_exception_message, format_option

type StrPath = str | PathLike[str]
type ConfigSource = StrPath | Mapping[str, Any] | None

_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1}
_DURATION_COMPONENT = r"\s*(\d+(?:\.\d+)?(?:e[-+]\d\d)?)\s*(min|[dhms])\s*"
_JSON_SCALAR_PATTERNS = {
    "null": r"null|~|",
    "bool": r"[Tt]rue|[Ff]alse",
    "int": r"-?(?:0|[1-9]\d*)",
    "float": r"-?(?:0|[1-9]\d*|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?",
}


def parse_duration(value: Any, info: ValidationInfo) -> float | None:
    """Convert a duration such as 90, "90s", "10m" or "1h30m" to seconds."""
    if value is None:
        return None
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    if re.fullmatch(r"[\d.e+-]+", text):
        text += "s"
    is_duration = re.fullmatch(f"(?:{_DURATION_COMPONENT})+", text)
    components = re.findall(_DURATION_COMPONENT, text) if is_duration else []
    seconds = sum(float(count) * _SECONDS_PER_UNIT[unit] for count, unit in components)
    if not seconds:
        option = format_option(str(info.field_name))
        raise ValueError(f"{option} cannot be {value!r}. Use a duration such as 90s, 10m or 1h30m.")
    return seconds


def parse_split_fractions(value: Any) -> tuple[float, ...] | None:
    """Convert a hold-out split such as "80/20" or "8:1:1" to fractions that sum to 1."""
    if value is None:
        return None
    try:
        weights = [float(item) for item in (re.split("[/:,]", value) if isinstance(value, str) else value)]
    except TypeError, ValueError:
        weights = []
    if len(weights) not in (2, 3) or not min(weights) > 0:
        raise ValueError(
            f"{format_option('split')} cannot be {value!r}. Use two or three positive numbers, "
            "as in 80/20 or 8:1:1."
        )
    return tuple(round(weight / sum(weights), 12) for weight in weights)


def parse_sampling_strategy(value: Any) -> float | dict[str, int] | None:
    """Convert a class ratio in (0, 1], or final class counts as a mapping or as "a=800,b=900"."""
    if value is None or value == "auto":
        return None
    with suppress(ValueError):
        if isinstance(value, str) and "=" in value:
            assignments = (item.rpartition("=") for item in value.split(","))
            return {label.strip(): int(count) for label, _, count in assignments}
        if isinstance(value, Mapping) and all(isinstance(count, Integral) for count in value.values()):
            return {str(label): int(count) for label, count in value.items()}
        if isinstance(value, str | Real) and 0 < float(value) <= 1:
            return float(value)
    raise ValueError(
        f"{format_option('sampling_strategy')} cannot be {value!r}. "
        "Use a ratio in (0, 1], or class counts as in a=800,b=900."
    )


Duration = Annotated[float | None, BeforeValidator(parse_duration)]
SamplingStrategy = Annotated[float | dict[str, int] | None, BeforeValidator(parse_sampling_strategy)]


class _JsonScalarLoader(yaml.SafeLoader):
    """A YAML loader with JSON's scalars. YAML 1.1 reads `yes` as a boolean and 8:1:1 as a number."""


_JsonScalarLoader.yaml_implicit_resolvers = {}
for _tag, _pattern in _JSON_SCALAR_PATTERNS.items():
    _JsonScalarLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None
    )


def read_config(config: ConfigSource) -> dict[str, Any]:
    """Return the settings in the YAML or JSON file `config`. Hyphens in keys become underscores."""
    content: Any = config
    if isinstance(config, str | PathLike):
        try:
            content = yaml.load(Path(config).expanduser().read_text(encoding="utf-8-sig"), _JsonScalarLoader)
        except (OSError, UnicodeError, yaml.YAMLError) as error:
            message = format_exception_message(error)
            raise InputError(f"Cannot read the config file {config}. {message}") from None
    if not isinstance(content, Mapping | None):
        raise InputError(f"The config file {config} must contain lines of the form `name: value`.")
    return {str(name).replace("-", "_"): value for name, value in (content or {}).items()}
