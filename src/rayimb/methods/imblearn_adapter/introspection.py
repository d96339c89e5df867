"""Access to the parameters and the properties of a sampler, which need not be a scikit-learn estimator."""

import copy
from collections.abc import Mapping
from typing import Any, Literal

from imblearn.over_sampling.base import BaseOverSampler
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.errors import InputError

type SamplingType = Literal["over-sampling", "under-sampling", "clean-sampling"]


def clone_sampler(sampler: Any) -> Any:
    """Return an unfitted copy of `sampler`, or a deep copy if it does not support `sklearn.base.clone`."""
    try:
        return clone(sampler, safe=False)
    except TypeError, RuntimeError, AttributeError:
        return copy.deepcopy(sampler)


def get_sampler_params(sampler: Any) -> dict[str, Any]:
    """Return the parameters of `sampler`, nested ones included. It has none without `get_params`."""
    return sampler.get_params() if hasattr(sampler, "get_params") else {}


def set_sampler_params(sampler: Any, values: Mapping[str, Any]) -> None:
    """Set the parameters in `values` on `sampler`."""
    if hasattr(sampler, "set_params"):
        sampler.set_params(**values)
        return
    for key, value in values.items():
        setattr(sampler, key, value)


def find_params(sampler: Any, *names: str) -> dict[str, Any]:
    """Return, by full key, the parameters of `sampler` and of nested estimators called one of `names`."""
    params = get_sampler_params(sampler)
    return {key: value for key, value in params.items() if key.rpartition("__")[2] in names}


def get_param_owner(sampler: Any, key: str) -> Any:
    """Return the estimator that the parameter `key` belongs to: `sampler` or one nested in it."""
    owner_key = key.rpartition("__")[0]
    return get_sampler_params(sampler)[owner_key] if owner_key else sampler


def seed_sampler(sampler: Any, seed: int) -> None:
    """Set every `random_state` of `sampler` that is None to `seed`."""
    random_states = find_params(sampler, "random_state")
    if not random_states and hasattr(sampler, "random_state"):
        if sampler.random_state is None:
            sampler.random_state = seed
        return
    set_sampler_params(sampler, {key: seed for key, value in random_states.items() if value is None})


def list_steps(sampler: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Return the samplers that `sampler` applies in sequence, paired with their parameter key prefixes."""
    if not isinstance(sampler, Pipeline):
        return [(prefix, sampler)]
    steps = []
    for name, step in sampler.steps:
        if step is None or step == "passthrough":
            continue
        if not isinstance(step, Pipeline) and not hasattr(step, "fit_resample"):
            raise InputError(
                f"The pipeline step {name!r} ({type(step).__name__}) is not a sampler. A pipeline used as a "
                "method can contain only samplers: rayimb already imputes, encodes and standardizes the "
                "features, and classifiers are a separate setting."
            )
        steps += list_steps(step, f"{prefix}{name}__")
    return steps


def get_sampling_type(sampler: Any) -> SamplingType | None:
    """Return how imbalanced-learn interprets the `sampling_strategy` of `sampler`, or None if unknown."""
    # A subclass of imbalanced-learn's `BaseSampler` declares its type in this attribute.
    sampling_type = getattr(sampler, "_sampling_type", None)
    return sampling_type if sampling_type in ("over-sampling", "under-sampling", "clean-sampling") else None


def find_strategy_key(sampler: Any, *, include_cleaners: bool = False) -> str | None:
    """Return the key of the `sampling_strategy` that determines the final class counts, if there is one."""
    for prefix, step in reversed(list_steps(sampler)):
        if get_sampling_type(step) == "clean-sampling" and not include_cleaners:
            continue
        params = get_sampler_params(step)
        # SMOTEENN and SMOTETomek ignore their own strategy if they have a nested SMOTE instance.
        for key in (f"smote__{SAMPLING_STRATEGY}", SAMPLING_STRATEGY):
            if key in params:
                return prefix + key
    return None


def can_add_rows(step: Any) -> bool:
    """Return whether the sampler `step` may generate rows or duplicate rows of its input."""
    if get_sampling_type(step) not in ("under-sampling", "clean-sampling"):
        return True
    if getattr(step, "replacement", False):
        return True
    # An undersampler without this tag, such as ClusterCentroids, generates prototypes.
    sampler_tags = getattr(_get_tags(step), "sampler_tags", None)
    return not getattr(sampler_tags, "sample_indices", False)


def can_remove_rows(step: Any) -> bool:
    """Return whether the sampler `step` may omit rows of its input."""
    return not isinstance(step, BaseOverSampler)


def accepts_raw_table(step: Any) -> bool:
    """Return whether the sampler `step` handles categories and missing values, as rayimb's samplers do."""
    tags = _get_tags(step)
    if tags is None or "categorical_features" not in get_sampler_params(step):
        return False
    return tags.input_tags.string and tags.input_tags.allow_nan


def _get_tags(step: Any) -> Any:
    return get_tags(step) if isinstance(step, BaseEstimator) else None
