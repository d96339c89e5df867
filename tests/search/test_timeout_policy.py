from dataclasses import replace

import pytest

from rayimb.config.settings import TuneSettings
from rayimb.search.timeout_policy import TimeoutPolicy
from tests.runs import open_example_run


def test_timeout_follows_longest_duration_of_the_same_kind():
    policy = TimeoutPolicy()
    for kind, seconds in [("tree", 0.1), ("svm", 100), ("svm", 20)]:
        policy.record_duration(kind, seconds)
    assert [policy.get_timeout_seconds(kind) for kind in ("tree", "svm", "mlp")] == [300, 5000, 1800]


@pytest.mark.parametrize(
    ("settings", "element_count", "expected_seconds"),
    [
        ({}, 1000, 1800),
        ({}, 10**6, 18_000),
        ({"time_budget": "5s"}, 1000, 300),
        ({"time_budget": "1m"}, 10**6, 6000),
        ({"time_budget": "1h"}, 1000, 1800),
        ({"trial_timeout": "20s"}, 10**6, 20),
    ],
)
def test_initial_timeout_depends_on_table_and_budget(tmp_path, settings, element_count, expected_seconds):
    with open_example_run(tmp_path / "run", "tune") as writer:
        dataset = writer.manifest.dataset
        manifest = replace(
            writer.manifest,
            settings=TuneSettings.parse_values(**settings),
            dataset=replace(dataset, row_count=element_count, columns=dataset.columns[:1]),
        )
    assert TimeoutPolicy.from_manifest(manifest).get_timeout_seconds("ctgan") == expected_seconds
