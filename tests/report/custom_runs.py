"""Example runs with user-defined methods and splitter, and an unbounded, lower-is-better metric."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from rayimb import registry
from rayimb.config.settings import REFERENCE_METHODS
from rayimb.config.traits import MetricTraits, SplitterTraits
from rayimb.metrics.base import Metric
from rayimb.storage.manifest import PartInfo
from rayimb.storage.records import RungRecord, TrialRecord
from rayimb.storage.run_reader import RunReader
from tests.runs import (
    IMAGE_TAG,
    SCRIPT_TAG,
    add_evaluations,
    append_records,
    complete_run,
    make_trial_records,
    open_example_run,
)

COST_METRIC = "<i>cost</i> in $"
BEST_METHOD = IMAGE_TAG
# Names that collide after sanitizing, or that would leave a directory.
PATH_LIKE_METHODS = ("a/b", "a b", "..")
CUSTOM_METHODS = (BEST_METHOD, *PATH_LIKE_METHODS, *(f"sampler-{index}" for index in range(16)))
SPLITTER_DESCRIPTION = "3 splits of TimeSeriesSplit"
SPLITTER_REPR = f"TimeSeriesSplit(gap=0,\n\tnote={SCRIPT_TAG}\x1b)"
PARAMETERLESS_METHOD = "cleaner"


class MisclassificationCost(Metric):
    name = COST_METRIC
    traits = MetricTraits(greater_is_better=False)

    def compute_score(self, predictions):
        return 250.0 * np.count_nonzero(predictions.y != predictions.predicted)


@contextmanager
def _open_custom_run(path, kind, **options):
    """Yield the writer of an example run. Its metric is registered only inside the block."""
    with (
        patch.dict(registry._registered_parts["metric"], {COST_METRIC: MisclassificationCost()}),
        open_example_run(path, kind, metric=COST_METRIC, cv="time", **options) as writer,
    ):
        splitter = PartInfo(
            "time", SplitterTraits(SPLITTER_DESCRIPTION), is_custom=True, description=SPLITTER_REPR
        )
        metric = replace(writer.manifest.metric, is_custom=True, description="MisclassificationCost()")
        writer.update_manifest(splitter=splitter, metric=metric)
        yield writer


def create_custom_comparison_run(path):
    """Write a complete comparison under both protocols in which `BEST_METHOD` has the lowest cost."""
    methods = ["none", *CUSTOM_METHODS]
    with _open_custom_run(path, "compare", methods=methods, protocol="paper") as writer:
        for method in methods:
            add_evaluations(writer, method, 4 if method == BEST_METHOD else 1.5)
        add_evaluations(writer, BEST_METHOD, 5, protocol="paper")
        complete_run(writer)
    return RunReader(path)


def create_custom_search_run(path):
    """Write an interrupted search whose trials have no epochs, losses or synthetic rows.

    The best trial has no hyperparameters either.
    """
    with _open_custom_run(path, "tune", methods=[BEST_METHOD, PARAMETERLESS_METHOD]) as writer:
        for method in REFERENCE_METHODS:
            add_evaluations(writer, method, 1.8, stage="search-0")
        started_at = writer.state.starts[0].timestamp
        for index in range(14):
            for record in make_trial_records(index, started_at + index):
                append_records(writer, [_convert_to_custom_trial(record)])
    return RunReader(path)


def _convert_to_custom_trial(record):
    index = record.trial_index
    match record:
        case TrialRecord() if index == 0:
            return replace(record, method=PARAMETERLESS_METHOD, params={})
        case TrialRecord():
            params = {
                "k_neighbors": index,
                "method": ("exact", SCRIPT_TAG, None)[index % 3],
                "steps": ["a|b", index % 2],
            }
            return replace(record, method=BEST_METHOD, params=params)
        case RungRecord():
            return replace(record, epochs=None, score=4000.0 + 100 * index, device="cpu")
    return record
