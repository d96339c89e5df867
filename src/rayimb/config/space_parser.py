"""Convert the `space` setting, which may hold Ray Tune or Optuna domains, to JSON values."""

from collections.abc import Mapping
from typing import Any


def convert_space_to_json(space: Any) -> dict[str, Any]:
    """Return `space` with every domain object replaced by a list of choices or by `{low, high, log}`."""
    if not isinstance(space, Mapping):
        raise ValueError("space must map each hyperparameter to a value, a list or {low, high, log}.")
    return {str(name): _convert_value(name, value) for name, value in space.items()}


def _convert_value(name: str, value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return convert_space_to_json(value)
    if isinstance(value, list | tuple | range):
        return [_convert_value(name, item) for item in value]
    return _convert_value(name, _convert_domain(name, value))


def _convert_domain(name: str, domain: Any) -> Any:
    """Identify a domain by its attributes, so that neither Ray nor Optuna is imported."""
    for attribute in ("categories", "choices"):
        if hasattr(domain, attribute):
            return list(getattr(domain, attribute))
    sampler_name = type(getattr(domain, "sampler", None)).__name__.strip("_")
    has_steps = getattr(domain, "step", None) not in (None, 1)
    if has_steps or sampler_name in ("Quantized", "Normal"):
        raise ValueError(
            f"The range of {name} must be uniform or log-uniform, without steps. Alternatively, list choices."
        )
    if hasattr(domain, "lower") and hasattr(domain, "sampler"):
        # Ray Tune's integer ranges exclude the upper bound.
        high = domain.upper - 1 if type(domain).__name__ == "Integer" else domain.upper
        return {"low": domain.lower, "high": high, "log": "Log" in sampler_name}
    if hasattr(domain, "low"):
        return {"low": domain.low, "high": domain.high, "log": domain.log}
    raise ValueError(
        f"The space of {name} contains {domain!r}, which a run cannot store. Use numbers, strings, booleans "
        "or lists of them."
    )
