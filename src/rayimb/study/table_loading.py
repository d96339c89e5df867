"""Load the table of a run: as a sample if it is large and the settings allow one, or else into memory."""

from collections.abc import Iterable, Mapping
from typing import Any

from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.config.settings import Settings, TuneSettings
from rayimb.dataset import Dataset
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError, format_option
from rayimb.io.partitions import find_large_source
from rayimb.methods.base import Method
from rayimb.schema.column_kinds import ColumnKind
from rayimb.storage.manifest import DatasetInfo


def load_run_table(
    data: Any,
    settings: Settings,
    methods: Iterable[Method[Any]],
    stored_kinds: Mapping[str, ColumnKind] | None = None,
) -> Dataset:
    """Load `data` for a run with `settings` and `methods`. `stored_kinds` is described in `load_dataset`."""
    options = settings.read_options
    source = find_large_source(data, options)
    conflict = source and _find_sampling_conflict(settings, methods)
    if source is None or (conflict and source.fits_memory):
        return load_dataset(data, options, stored_kinds)
    if conflict:
        raise InputError(
            f"{conflict} needs all rows in memory, and the table is too large for that. "
            "Omit it, or use fewer rows."
        )
    # Importing Ray takes seconds.
    from rayimb.large_tables.loading import load_large_dataset

    return load_large_dataset(
        source,
        options,
        stored_kinds,
        max_class_ratio=min(_list_sampling_strategies(settings), default=1.0),
        address=settings.address,
        cpus=settings.cpus,
    )


def reload_run_table(
    data: Any, settings: Settings, methods: Iterable[Method[Any]], stored: DatasetInfo
) -> Dataset:
    """Load `data` in the way in which a run loaded its table `stored`."""
    if stored.sample_row_count is None:
        return load_dataset(data, settings.read_options, stored.kinds)
    return load_run_table(data, settings, methods, stored.kinds)


def _find_sampling_conflict(settings: Settings, methods: Iterable[Method[Any]]) -> str | None:
    """Name a setting or a method that would mean something else on a weighted sample, or return None."""
    for name in ("cv", "ratios", "search_all_rows"):
        if getattr(settings, name, None):
            return format_option(name)
    if settings.protocol == "paper":
        return format_option("protocol", "paper")
    if any(isinstance(strategy, Mapping) for strategy in _list_sampling_strategies(settings)):
        return f"{format_option(SAMPLING_STRATEGY)} with row counts"
    if isinstance(settings, TuneSettings):
        spaces = [settings.space, *(value for value in settings.space.values() if isinstance(value, Mapping))]
        if any(SAMPLING_STRATEGY in space for space in spaces):
            return f"{SAMPLING_STRATEGY} in the search space"
    undersamplers = (
        method for method in methods if method.traits.removes_rows and not method.traits.adds_rows
    )
    return next((f"The method {method.name!r}" for method in undersamplers), None)


def _list_sampling_strategies(settings: Settings) -> list[Any]:
    strategies = [
        settings.sampling_strategy,
        *(values.get(SAMPLING_STRATEGY) for values in settings.params.values()),
    ]
    return [strategy for strategy in strategies if strategy is not None]
