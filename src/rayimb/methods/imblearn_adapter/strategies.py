"""The labels that a sampler receives, and the translation of its `sampling_strategy` to them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from imblearn.utils import check_sampling_strategy

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.methods.imblearn_adapter.introspection import (
    find_params,
    get_param_owner,
    get_sampling_type,
    set_sampler_params,
)
from rayimb.methods.sampling_strategy import (
    check_synthetic_size,
    compute_retained_counts,
    compute_sample_counts,
    find_class_index,
    is_ratio,
)
from rayimb.schema.string_column import format_value


def create_step_labels(step: Any, classes: Sequence[Any]) -> np.ndarray:
    """Return, by class index, the label that the sampler `step` receives in `y`.

    These are the original labels, with one exception. Several of imbalanced-learn's own samplers fail on
    string labels (NeighbourhoodCleaningRule, InstanceHardnessThreshold), so all of them receive class
    indices, and `resolve_strategies` translates the labels in their strategies.
    """
    if type(step).__module__.startswith("imblearn.") and get_sampling_type(step) is not None:
        return np.arange(len(classes))
    labels = np.asarray(list(classes))
    is_integral_float = labels.dtype.kind == "f" and not (labels % 1).any()
    if labels.dtype.kind in "biuU" or is_integral_float:
        return labels
    # scikit-learn rejects fractional numbers and dates as class labels.
    return np.array([format_value(label) for label in classes])


def resolve_strategies(step: Any, y: np.ndarray, classes: Sequence[Any], column_count: int) -> None:
    """Replace the strategies of `step` and of its nested samplers by equivalents that are valid for `y`."""
    labels = create_step_labels(step, classes)
    for key, strategy in find_params(step, SAMPLING_STRATEGY).items():
        sampling_type = get_sampling_type(get_param_owner(step, key))
        if sampling_type is not None and callable(strategy):
            strategy = strategy(np.asarray(classes)[y])
        if sampling_type == "over-sampling":
            check_synthetic_size(int(compute_sample_counts(y, classes, strategy).sum()), column_count)

        if sampling_type in ("over-sampling", "under-sampling"):
            strategy = _resolve_class_counts(strategy, sampling_type, y, classes, labels)
        elif isinstance(strategy, Mapping):
            strategy = {labels.item(find_class_index(classes, label)): strategy[label] for label in strategy}
        elif sampling_type == "clean-sampling" and isinstance(strategy, list):
            strategy = [labels.item(find_class_index(classes, label)) for label in strategy]
        set_sampler_params(step, {key: strategy})


def _resolve_class_counts(
    strategy: Any, sampling_type: str, y: np.ndarray, classes: Sequence[Any], labels: np.ndarray
) -> Any:
    """Convert `strategy` to counts keyed by `labels`, unless imbalanced-learn accepts it unchanged."""
    if is_ratio(strategy):
        if strategy == 1:
            return "auto"
        # imbalanced-learn accepts a ratio only if there are two classes and the ratio changes their counts.
        with suppress(ValueError):
            check_sampling_strategy(strategy, y, sampling_type)
            return strategy
    elif not isinstance(strategy, Mapping):
        return strategy

    class_counts = np.bincount(y, minlength=len(classes))
    if sampling_type == "over-sampling":
        target_counts = class_counts + compute_sample_counts(y, classes, strategy)
    else:
        target_counts = compute_retained_counts(y, classes, strategy)
    changed_classes = np.flatnonzero(target_counts != class_counts)
    return {labels.item(index): int(target_counts[index]) for index in changed_classes}
