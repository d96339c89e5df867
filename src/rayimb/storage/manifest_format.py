"""The stored keys of the manifest. docs/run-format.md describes them."""

from collections.abc import Mapping
from typing import Any

from rayimb.config.read_options import ReadOptions
from rayimb.config.settings import SETTINGS_CLASSES, Settings, redact_credentials
from rayimb.config.split_rule import SplitRule, TargetLeak
from rayimb.config.traits import MethodTraits, MetricTraits, SplitterTraits
from rayimb.storage.key_map import JsonObject, KeyMap
from rayimb.storage.manifest import ColumnInfo, ColumnRule, DatasetInfo, PartInfo, RunManifest

FORMAT_VERSION = 2

_SHARED_SETTINGS_KEYS = (
    *("target", "group", "time_column", "weight_column", "random_split", "drop", "categorical", "numeric"),
    *("constraints", "no_header", "sep", "decimal", "date_order", "encoding", "sheet"),
    *("methods", "classifiers", "metric", "positive", "test_data", "cv", "folds", "repeats"),
    *("ratios", "top_up", "top_features", "protocol", "sampling_strategy", "params", "seed"),
    *("gpus_per_trial", "address", "storage", "cpus", "trial_timeout"),
)
_SETTINGS_KEYS = {
    "compare": (*_SHARED_SETTINGS_KEYS, "split", "quality"),
    "tune": (
        *_SHARED_SETTINGS_KEYS,
        "trials",
        "time_budget",
        "search",
        "outer_folds",
        "holdout",
        "space",
        "tune_classifiers",
        "search_all_rows",
    ),
}
_MANIFEST = KeyMap(
    RunManifest,
    {
        "status": "status",
        "error": "error",
        "created": "created_at",
        "driver_started": "driver_started_at",
        "versions": "versions",
        "split_notes": "split_notes",
        "splits_fingerprint": "splits_fingerprint",
        "cells": "evaluation_count",
        "search_folds": "search_fold_count",
        "sampler_trial": "sampler_trial_index",
    },
)
_DATASET = KeyMap(
    DatasetInfo,
    {
        "source": "source",
        "fingerprint": "fingerprint",
        "rows": "row_count",
        "target": "target",
        "labels": "labels",
        "counts": "class_counts",
        "positive": "positive_class",
        "notes": "notes",
        "test_fingerprint": "test_fingerprint",
        "sample_rows": "sample_row_count",
    },
)
_COLUMN = KeyMap(ColumnInfo, {"name": "name", "kind": "kind", "missing": "missing_count"})
_PARSE_OPTIONS = KeyMap(ReadOptions.parse_values, {"decimal": "decimal", "date_order": "date_order"})
_SPLIT_RULE = KeyMap(
    SplitRule,
    {
        "group_columns": "group_columns",
        "prefix_column": "prefix_column",
        "prefix_pattern": "prefix_pattern",
        "duplicates": "groups_duplicates",
        "time_column": "time_column",
        "reasons": "reasons",
    },
)
_TARGET_LEAK = KeyMap(TargetLeak, {"column": "column", "score": "score"})
_COLUMN_RULE = KeyMap(ColumnRule, {"rule": "statement", "violation_share": "violation_fraction"})
_PART: KeyMap[PartInfo[Any]] = KeyMap(
    PartInfo, {"name": "name", "custom": "is_custom", "description": "description"}
)
_METHOD_TRAITS = KeyMap(
    MethodTraits,
    {
        "baseline": "is_baseline",
        "control": "is_control",
        "adds_rows": "adds_rows",
        "removes_rows": "removes_rows",
        "uses_gpu": "uses_gpu",
        "serializable": "is_serializable",
        "cost_rank": "cost_rank",
    },
)
_METRIC_TRAITS = KeyMap(
    MetricTraits,
    {
        "greater_is_better": "greater_is_better",
        "bounds": "bounds",
        "response_method": "response_method",
        "class_scope": "class_scope",
    },
)
_SPLITTER_TRAITS = KeyMap(
    SplitterTraits, {"description": "description", "significance_tests": "significance_tests"}
)


def encode_settings(settings: Settings) -> JsonObject:
    """Return `settings` under the keys of a config file, without the credentials in any URI."""
    values = settings.model_dump(mode="json")
    for key in ("address", "storage", "test_data"):
        if values[key]:
            values[key] = redact_credentials(values[key])
    return {key: values[key] for key in _SETTINGS_KEYS[settings.kind]}


def encode_manifest(manifest: RunManifest) -> JsonObject:
    """Return the content of `run.json`."""
    dataset = manifest.dataset
    search_splitter = manifest.search_splitter
    column_rules = manifest.column_rules
    return {
        "format": FORMAT_VERSION,
        "kind": manifest.kind,
        **_MANIFEST.encode(manifest),
        "settings": encode_settings(manifest.settings),
        "data": {
            **_DATASET.encode(dataset),
            "columns": [_COLUMN.encode(column) for column in dataset.columns],
            "habits": _PARSE_OPTIONS.encode(dataset.parse_options),
        },
        "split_rule": manifest.split_rule and _SPLIT_RULE.encode(manifest.split_rule),
        "target_leaks": [_TARGET_LEAK.encode(leak) for leak in manifest.target_leaks],
        "rules": column_rules and [_COLUMN_RULE.encode(rule) for rule in column_rules],
        "parts": {
            "methods": [_encode_part(part, _METHOD_TRAITS) for part in manifest.methods.values()],
            "classifiers": [_PART.encode(part) for part in manifest.classifiers.values()],
            "metric": _encode_part(manifest.metric, _METRIC_TRAITS),
            "splitter": _encode_part(manifest.splitter, _SPLITTER_TRAITS),
            "search_splitter": search_splitter and _encode_part(search_splitter, _SPLITTER_TRAITS),
        },
    }


def decode_manifest(document: Mapping[str, Any]) -> RunManifest:
    """Return the manifest that `encode_manifest` stored as `document`."""
    data = document["data"]
    parts = document["parts"]
    search_splitter = parts["search_splitter"]
    column_rules = document.get("rules")
    return _MANIFEST.decode(
        document,
        settings=SETTINGS_CLASSES[document["kind"]].parse_values(**document["settings"]),
        dataset=_DATASET.decode(
            data,
            columns=[_COLUMN.decode(column) for column in data["columns"]],
            parse_options=_PARSE_OPTIONS.decode(data["habits"]),
        ),
        split_rule=document["split_rule"] and _SPLIT_RULE.decode(_convert_lists(document["split_rule"])),
        target_leaks=[_TARGET_LEAK.decode(leak) for leak in document["target_leaks"]],
        column_rules=column_rules and [_COLUMN_RULE.decode(rule) for rule in column_rules],
        methods={part["name"]: _decode_part(part, _METHOD_TRAITS) for part in parts["methods"]},
        classifiers={part["name"]: _PART.decode(part, traits=None) for part in parts["classifiers"]},
        metric=_decode_part(parts["metric"], _METRIC_TRAITS),
        splitter=_decode_part(parts["splitter"], _SPLITTER_TRAITS),
        search_splitter=search_splitter and _decode_part(search_splitter, _SPLITTER_TRAITS),
    )


def _encode_part[T](part: PartInfo[T], traits_map: KeyMap[T]) -> JsonObject:
    return _PART.encode(part) | {"traits": traits_map.encode(part.traits)}


def _decode_part[T](document: Mapping[str, Any], traits_map: KeyMap[T]) -> PartInfo[T]:
    return _PART.decode(document, traits=traits_map.decode(_convert_lists(document["traits"])))


def _convert_lists(document: Mapping[str, Any]) -> JsonObject:
    """Return `document` with tuples in place of lists, as in the records that it is compared with."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in document.items()}
