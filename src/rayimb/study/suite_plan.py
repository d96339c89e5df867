"""Resolve and validate the data sets and the settings of a suite, without reading any table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pydantic import Field

from rayimb.config.base import CommandOptions, drop_none_values
from rayimb.config.parsers import StrPath, read_config
from rayimb.config.settings import (
    IN_MEMORY_SOURCE,
    SETTINGS_CLASSES,
    CompareSettings,
    RunKind,
    Settings,
    TuneSettings,
)
from rayimb.errors import InputError
from rayimb.io.sources import resolve_local_path
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.suite import DATASET_NAME_PATTERN
from rayimb.study.parts import Parts, parse_settings, resolve_parts
from rayimb.study.run_data import describe_source
from rayimb.text import remove_addresses

# The settings that `resume` can change.
CLUSTER_SETTINGS = ("gpus_per_trial", "address", "storage", "cpus", "trial_timeout")
BUDGET_SETTINGS = ("trials", "time_budget")

_SUITE_WIDE_SETTINGS = ("methods", "classifiers", "metric", "address", "cpus")
_SEARCH_SETTINGS = TuneSettings.model_fields.keys() - CompareSettings.model_fields.keys()
_MAX_DEFAULT_NAME_LENGTH = 60


class SuiteOptions(CommandOptions):
    """The settings that only a suite has."""

    command: RunKind | None = None
    concurrency: int | None = Field(None, ge=1, le=256)


@dataclass(frozen=True, eq=False)
class SuiteEntry:
    """One data set. `values` are the arguments of `compare` or `tune`, from which the rest is derived."""

    name: str
    data: Any
    values: Mapping[str, Any]
    settings: Settings
    parts: Parts

    def describe_settings(self) -> dict[str, Any]:
        """Return the settings that must not change once the run has started, as JSON values."""
        values = encode_settings(self.settings)
        for name in (*CLUSTER_SETTINGS, *BUDGET_SETTINGS):
            values.pop(name, None)
        # A table may move. Its fingerprint identifies it.
        values["test_data"] = values["test_data"] is not None
        objects = self.parts.objects.items()
        values["objects"] = {f"{kind} {name}": remove_addresses(repr(part)) for (kind, name), part in objects}
        return values


def read_suite_file(path: StrPath) -> dict[str, Any]:
    """Return the content of the suite file `path`, with its tables' paths relative to its directory."""
    values = read_config(path)
    directory = Path(path).expanduser().absolute().parent
    entries = _list_entries(values.get("datasets"))
    for entry in (values, *entries):
        for key in ("data", "test_data"):
            location = entry.get(key)
            if isinstance(location, str) and "://" not in location and resolve_local_path(location):
                entry[key] = fspath(directory / Path(location).expanduser())
    return values | {"datasets": entries}


def plan_suite(datasets: Any, shared_values: Mapping[str, Any], command: RunKind | None) -> list[SuiteEntry]:
    """Validate `datasets`, each with `shared_values`. Without a `command`, a search setting selects tune."""
    entries = _list_entries(datasets)
    is_search = any(_SEARCH_SETTINGS & values.keys() for values in (shared_values, *entries))
    settings_class = SETTINGS_CLASSES[command or ("tune" if is_search else "compare")]
    planned_entries: list[SuiteEntry] = []
    for name, entry in zip(_assign_names(entries), entries, strict=True):
        data = entry.pop("data")
        try:
            if suite_wide_names := [key for key in _SUITE_WIDE_SETTINGS if key in entry]:
                raise InputError(f"{suite_wide_names[0]} applies to the whole suite. Set it beside datasets.")
            planned_entry = _plan_entry(name, data, {**shared_values, **entry}, settings_class)
        except InputError as error:
            raise InputError(f"In the data set {name!r}: {error}") from None
        _check_distinct(planned_entry, planned_entries)
        planned_entries.append(planned_entry)
    return planned_entries


def _list_entries(datasets: Any) -> list[dict[str, Any]]:
    if isinstance(datasets, str) or not isinstance(datasets, Sequence) or not datasets:
        raise InputError("datasets must be a non-empty list of entries such as {data: bank.csv, target: y}.")
    entries = []
    for index, entry in enumerate(datasets):
        if not isinstance(entry, Mapping) or entry.get("data") is None:
            raise InputError(f"datasets[{index}] has no key data. Write it as {{data: bank.csv, target: y}}.")
        entries.append(drop_none_values(read_config(entry)))
    return entries


def _assign_names(entries: Sequence[dict[str, Any]]) -> list[str]:
    """Remove and return the key "name" of each of `entries`. The default is derived from its file name."""
    names = [None if "name" not in entry else str(entry.pop("name")) for entry in entries]
    # Some file systems ignore case.
    used_names: set[str] = set()
    for name in (name for name in names if name is not None):
        if not DATASET_NAME_PATTERN.fullmatch(name) or name.casefold() in used_names:
            raise InputError(
                f"A data set cannot have the name {name!r}. Use a distinct name of at most 80 letters, "
                "digits, underscores and hyphens."
            )
        used_names.add(name.casefold())

    def create_name(data: Any) -> str:
        stem = Path(describe_source(data) or "").name.split(".")[0]
        stem = re.sub(r"[^\w-]+", "-", stem).strip("-")[:_MAX_DEFAULT_NAME_LENGTH] or "table"
        candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(candidate for candidate in candidates if candidate.casefold() not in used_names)
        used_names.add(name.casefold())
        return name

    return [name or create_name(entry["data"]) for name, entry in zip(names, entries, strict=True)]


def _plan_entry(name: str, data: Any, values: dict[str, Any], settings_class: type[Settings]) -> SuiteEntry:
    test_data = values.get("test_data")
    test_source = None if test_data is None else describe_source(test_data) or IN_MEMORY_SOURCE
    settings, objects = parse_settings(settings_class, values | {"test_data": test_source})
    return SuiteEntry(name, data, values, settings, resolve_parts(settings, objects))


def _check_distinct(entry: SuiteEntry, other_entries: Sequence[SuiteEntry]) -> None:
    """Raise an `InputError` for a repeated entry, which the tests would count as independent evidence."""
    for other in other_entries:
        is_file = isinstance(entry.data, str | PathLike) and isinstance(other.data, str | PathLike)
        has_same_data = fspath(entry.data) == fspath(other.data) if is_file else entry.data is other.data
        if has_same_data and entry.settings == other.settings:
            raise InputError(f"The data sets {other.name!r} and {entry.name!r} are identical. Remove one.")
