"""The plan of a run: everything that is decided and validated before Ray starts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rayimb.backend.checkpoint_storage import validate_checkpoint_storage
from rayimb.backend.cluster.gpu_detection import check_gpus
from rayimb.config.search_space import SAMPLING_STRATEGY, Categorical, ParamValues, get_method_values
from rayimb.config.settings import PADDING_METHOD, REFERENCE_METHODS, Settings, TuneSettings
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import InputError, format_option
from rayimb.methods.base import DataShape, Method
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import find_class_index
from rayimb.preprocessing.row_values import RowValues
from rayimb.preprocessing.rules.inspection import validate_constraints
from rayimb.schema.class_labels import find_minority_class
from rayimb.splitters.base import Split, Splitter
from rayimb.study.classifier_spaces import add_classifier_spaces
from rayimb.study.parts import Parts
from rayimb.study.run_data import RunData
from rayimb.study.search_budget import resolve_fold_count, subsample_folds
from rayimb.study.search_spaces import MethodSpace, create_method_spaces, get_largest_params
from rayimb.study.splits import (
    SplitSet,
    create_final_splits,
    create_search_splits,
    merge_outer_splits,
    select_minority_class,
)
from rayimb.study.splitter_selection import (
    prepare_custom_splitter,
    resolve_holdout,
    select_final_splitter,
    select_search_splitter,
)


@dataclass(frozen=True, eq=False)
class SearchPlan:
    """The searches of a run. `folds[i]` splits the training rows of `outer_splits[i]`."""

    settings: TuneSettings
    outer_splits: Sequence[Split]
    folds: Sequence[SplitSet]
    spaces: Mapping[str, MethodSpace]
    checkpoint_storage: str | None


@dataclass(frozen=True, eq=False)
class Plan:
    """Data, settings and parts that are compatible.

    Attributes
    ----------
    row_values : RowValues
        The sample weights and the metric's columns, for the labeled rows.
    minority_class : int
        The class that `ratios` subsamples and whose test rows the pruning rungs count.
    final : SplitSet
        The splits whose scores the run reports.
    search : SearchPlan or None
        None for a comparison.
    model_bytes : int
        The GPU memory of the largest model that the run may train, or 0 if no method uses a GPU.
    """

    data: RunData
    settings: Settings
    parts: Parts
    objective: Objective
    row_values: RowValues
    minority_class: int
    final: SplitSet
    search: SearchPlan | None
    model_bytes: int

    @property
    def final_methods(self) -> Sequence[str]:
        """The names of the methods that are evaluated on the final splits."""
        if self.search is None:
            return self.settings.methods
        return tuple(dict.fromkeys((TUNED_METHOD, self.settings.methods[0], *REFERENCE_METHODS)))

    @property
    def tests_on_search_folds(self) -> bool:
        """Whether the final splits are folds of the search, because no rows are held out."""
        return self.search is not None and self.search.settings.holdout is False

    @cached_property
    def has_single_test_set(self) -> bool:
        """Whether each ratio has one test set, so that intervals come from the bootstrap."""
        return all(split.fold == split.repeat == 0 for split in self.final.splits)

    @cached_property
    def fold_count(self) -> int:
        """The number of folds in one repeat of the final splits."""
        return max(split.fold for split in self.final.splits) + 1


def create_plan(data: RunData, settings: Settings, parts: Parts) -> Plan:
    """Plan a run, or raise an `InputError` if `data`, `settings` and `parts` are incompatible."""
    dataset = data.dataset
    validate_constraints(settings.constraints, data.main_dataset.X, data.main_dataset.kinds)
    if settings.positive is None:
        positive_class = find_minority_class(np.bincount(data.main_dataset.y), prefer_last=True)
    else:
        positive_class = find_class_index(dataset.classes, settings.positive)
    parts.metric.check_compatible(dataset.classes, positive_class)
    row_values = RowValues.from_dataset(dataset, parts.metric.column_names)
    minority_class = select_minority_class(data, positive_class)
    parts = replace(parts, splitter=prepare_custom_splitter(data, settings, parts.splitter))
    if isinstance(settings, TuneSettings):
        settings = settings.model_copy(update={"holdout": resolve_holdout(data, settings, minority_class)})
        settings = settings.model_copy(update={"folds": resolve_fold_count(data, settings)})
    splitter = select_final_splitter(data, settings, parts.splitter)
    final = create_final_splits(data, settings, splitter, minority_class)
    search = None
    if isinstance(settings, TuneSettings):
        if settings.outer_folds:
            if len(final.splits) < 2:
                raise InputError(
                    f"The rows allow only one split by time. Omit {format_option('outer_folds')}."
                )
            # Readers derive the number of searches from this setting.
            settings = settings.model_copy(update={"outer_folds": len(final.splits)})
        search = _plan_search(data, settings, parts, final.splits)
        if settings.holdout is False:
            folds = search.folds[0]
            final = replace(folds, splits=folds.splits[: len(folds.splits) // settings.repeats])
    inner_source = parts.splitter if settings.test_data and parts.splitter else final.splitter
    objective = Objective(parts.metric, positive_class, len(dataset.classes), inner_source, dataset.classes)

    row_count, column_count = dataset.X.shape
    model_bytes = 0
    for method, values in _list_extreme_params(settings, parts, search):
        params = method.parse_params(values)
        for split in final.splits:
            method.check_compatible(params, dataset.y[split.train], dataset.classes, column_count)
        estimated_bytes = method.estimate_memory_bytes(params, DataShape(row_count, column_count))
        if method.traits.uses_gpu:
            model_bytes = max(model_bytes, estimated_bytes, 1)
    check_gpus(settings.gpus_per_trial, settings.address)
    return Plan(data, settings, parts, objective, row_values, minority_class, final, search, model_bytes)


def _plan_search(
    data: RunData, settings: TuneSettings, parts: Parts, final_splits: Sequence[Split]
) -> SearchPlan:
    outer_splits = list(final_splits)
    if settings.outer_folds:
        outer_splits.append(merge_outer_splits(final_splits, settings.seed))
    elif settings.holdout is False:
        outer_splits = [replace(merge_outer_splits(final_splits, settings.seed), fold=0)]
    splitter = select_search_splitter(data, settings, parts.splitter)
    folds = [_create_search_folds(data, settings, splitter, outer) for outer in outer_splits]
    train = folds[0].splits[0].train
    class_counts = np.bincount(data.dataset.y[train])
    shape = DataShape(len(train), data.dataset.X.shape[1], float(class_counts.min() / class_counts.max()))
    spaces = create_method_spaces(settings, parts.methods, shape, scales_trials=data.split_rule is not None)
    spaces = add_classifier_spaces(spaces, settings, parts.classifiers)
    storage = validate_checkpoint_storage(settings.storage) if settings.storage else None
    return SearchPlan(settings, outer_splits, folds, spaces, storage)


def _create_search_folds(data: RunData, settings: TuneSettings, splitter: Splitter, outer: Split) -> SplitSet:
    folds = create_search_splits(data, settings, splitter, outer)
    subsampled = subsample_folds(data, settings, folds)
    if data.main_dataset.population is None or subsampled is folds:
        return subsampled
    # A false positive in the sample represents many, so a second sampling would leave too few of them.
    splits = [replace(new, test=old.test) for new, old in zip(subsampled.splits, folds.splits, strict=True)]
    note = (
        f"Each trial trains on up to {max(len(split.train) for split in splits):,} rows of the sample. "
        "The final models train on the sample, and are tested on all held-out rows."
    )
    return replace(subsampled, splits=splits, notes=[*folds.notes, note])


def _list_extreme_params(
    settings: Settings, parts: Parts, search: SearchPlan | None
) -> Iterator[tuple[Method, ParamValues]]:
    """Yield the parameters that bound the sizes in a run: the fixed ones, and the limits of each space."""
    for name, method in parts.methods.items():
        yield method, settings.get_method_params(name)
    if settings.top_up:
        yield parts.padding_method, settings.params.get(PADDING_METHOD, {})
    for name, space in search.spaces.items() if search else ():
        method = parts.methods[name]
        if method.traits.uses_gpu:
            yield method, get_method_values(get_largest_params(space.domains))
        strategies = space.domains.get(SAMPLING_STRATEGY)
        for strategy in strategies.choices if isinstance(strategies, Categorical) else ():
            yield method, {**get_method_values(space.initial_params), SAMPLING_STRATEGY: strategy}
