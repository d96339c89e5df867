"""Describe a plan as the manifest of its run."""

import math
import platform
import time
from dataclasses import replace
from importlib.metadata import version
from itertools import chain

from rayimb.config.split_rule import SplitRule
from rayimb.config.traits import TUNED_METHOD, MethodTraits, SplitterTraits
from rayimb.dataset import Dataset
from rayimb.leakage import apply_split_rule, find_target_leaks
from rayimb.preprocessing.rules.inspection import list_table_rules
from rayimb.splitters.base import Splitter
from rayimb.storage.manifest import ColumnInfo, ColumnRule, DatasetInfo, PartInfo, RunManifest
from rayimb.study.parts import describe_part
from rayimb.study.plan import Plan
from rayimb.study.split_generation import compute_splits_fingerprint
from rayimb.study.splits import SplitSet
from rayimb.text import format_count

_LIBRARIES = ("rayimb", "ray", "torch", "scikit-learn", "imbalanced-learn", "optuna", "pandas", "numpy")
# A search costs more than any single method.
_TUNED_COST_RANK = 1_000_000
_MIN_STATED_MARGIN = 0.04


def create_manifest(plan: Plan, source: str | None) -> RunManifest:
    """Return the manifest of a new run of `plan`. `source` is the location of its table."""
    parts = plan.parts
    methods = {
        name: describe_part("method", name, method.traits, parts.objects)
        for name, method in parts.methods.items()
    }
    if plan.search:
        methods = {TUNED_METHOD: _describe_tuned_method(plan), **methods}
    metric_traits = replace(
        parts.metric.traits, bounds=parts.metric.get_bounds(len(plan.data.dataset.classes))
    )
    libraries = chain(_LIBRARIES, *(method.libraries for method in parts.methods.values()))
    test_set_count = sum(1 if split.protocol == "honest" else plan.fold_count for split in plan.final.splits)
    split_sets = _list_split_sets(plan)
    split_dataset = apply_split_rule(plan.data.main_dataset, plan.data.split_rule or SplitRule())
    adds_rows = any(method.traits.adds_rows for method in methods.values())
    return RunManifest(
        created_at=time.time(),
        settings=plan.settings,
        versions={"python": platform.python_version()} | {name: version(name) for name in libraries},
        dataset=_describe_dataset(plan, source),
        methods=methods,
        classifiers={
            name: describe_part("classifier", name, None, parts.objects) for name in parts.classifiers
        },
        metric=describe_part("metric", plan.settings.metric, metric_traits, parts.objects),
        splitter=_describe_splitter(plan, plan.final.splitter),
        search_splitter=_describe_splitter(plan, plan.search.folds[0].splitter) if plan.search else None,
        split_rule=plan.data.split_rule,
        split_notes=[
            *dict.fromkeys(note for split_set in split_sets for note in split_set.notes),
            *_describe_resolution(plan),
        ],
        target_leaks=find_target_leaks(split_dataset),
        column_rules=_list_column_rules(split_dataset) if adds_rows else None,
        splits_fingerprint=compute_plan_fingerprint(plan),
        evaluation_count=test_set_count * len(plan.final_methods) * len(parts.classifiers),
        search_fold_count=len(plan.search.folds[0].splits) if plan.search else 0,
    )


def compute_plan_fingerprint(plan: Plan) -> str:
    """Return a SHA-256 of the row indices of every split in `plan`."""
    splits = (split for split_set in _list_split_sets(plan) for split in split_set.splits)
    return compute_splits_fingerprint((split.train, split.test) for split in splits)


def _list_column_rules(dataset: Dataset) -> list[ColumnRule]:
    rules = list_table_rules(dataset.X, dataset.y, dataset.kinds, dataset.constraints)
    return [ColumnRule(rule["rule"], rule["violation_share"]) for rule in rules]


def _list_split_sets(plan: Plan) -> list[SplitSet]:
    return [plan.final, *(plan.search.folds if plan.search else ())]


def _describe_resolution(plan: Plan) -> list[str]:
    """State how precise the test of a search can be, if it has few minority rows."""
    dataset = plan.data.dataset
    row_count = sum(int((dataset.y[split.test] == plan.minority_class).sum()) for split in plan.final.splits)
    # The widest 95% interval of a proportion.
    margin = 0.98 / math.sqrt(max(row_count, 1))
    if plan.search is None or margin < _MIN_STATED_MARGIN:
        return []
    tested_rows = f"{format_count(row_count, 'row')} of class {dataset.labels[plan.minority_class]!r}"
    if plan.search.settings.holdout is False:
        tested_rows = f"all {tested_rows}, each fold against a choice made on the other folds"
    return [
        f"The test has {tested_rows}. That measures recall to about ±{margin:.2f}, and a smaller gain may "
        "not be significant."
    ]


def _describe_tuned_method(plan: Plan) -> PartInfo[MethodTraits]:
    searched_traits = [plan.parts.methods[name].traits for name in plan.settings.methods]
    traits = MethodTraits(
        adds_rows=any(traits.adds_rows for traits in searched_traits),
        removes_rows=any(traits.removes_rows for traits in searched_traits),
        uses_gpu=any(traits.uses_gpu for traits in searched_traits),
        cost_rank=_TUNED_COST_RANK,
    )
    return PartInfo(TUNED_METHOD, traits)


def _describe_splitter(plan: Plan, splitter: Splitter) -> PartInfo[SplitterTraits]:
    """Describe `splitter`, which is derived from the setting `cv` if that is set."""
    if plan.settings.cv is None:
        return PartInfo(splitter.name, splitter.traits)
    return describe_part("splitter", plan.settings.cv, splitter.traits, plan.parts.objects)


def _describe_dataset(plan: Plan, source: str | None) -> DatasetInfo:
    dataset = plan.data.main_dataset
    test_dataset = plan.data.test_dataset
    assert dataset.target is not None
    return DatasetInfo(
        source=source,
        fingerprint=dataset.fingerprint,
        row_count=dataset.labeled_row_count,
        target=dataset.target,
        labels=dataset.labels,
        class_counts=dataset.class_counts,
        positive_class=plan.objective.positive_class,
        columns=[
            ColumnInfo(column.name, column.kind, column.missing_count)
            for column in dataset.compute_summary().columns
        ],
        notes=dataset.notes,
        parse_options=dataset.parse_options,
        test_fingerprint=None if test_dataset is None else test_dataset.fingerprint,
        sample_row_count=len(dataset.y) if dataset.population else None,
    )
