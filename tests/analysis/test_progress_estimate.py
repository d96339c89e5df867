import time

import pytest

from rayimb.analysis.progress_estimate import estimate_progress
from rayimb.config.settings import REFERENCE_METHODS
from tests.runs import add_evaluations, add_trials, open_example_run, select_best_trial


@pytest.mark.parametrize(
    ("limits", "fraction", "remaining_seconds"),
    [
        ({"trials": 12}, 1 / 3, 10),
        ({"time_budget": 20}, 1 / 4, 15),
        ({"trials": 12, "time_budget": 8}, 5 / 8, 3),
        ({"trials": 8, "outer_folds": 2}, 1 / 6, 25),
    ],
)
def test_estimate_progress_follows_earliest_search_limit(tmp_path, limits, fraction, remaining_seconds):
    with open_example_run(tmp_path / "run", "tune", **limits) as writer:
        add_trials(writer, range(4))
        assert writer.state.search_seconds[0] == pytest.approx(5)
    last_record_time = writer.state.last_trial_timestamp
    progress = estimate_progress(writer, last_record_time)
    assert progress.fraction == pytest.approx(fraction)
    assert progress.remaining_seconds == pytest.approx(remaining_seconds)
    assert estimate_progress(writer, last_record_time + 2).remaining_seconds == pytest.approx(
        remaining_seconds - 2
    )
    assert estimate_progress(writer, last_record_time + 100).remaining_seconds == 0


def test_estimate_progress_counts_evaluations_of_comparison(tmp_path):
    with open_example_run(tmp_path / "run", "compare") as writer:
        writer.update_manifest(evaluation_count=24)
        add_evaluations(writer, "none", 1)
        progress = estimate_progress(writer)
    assert progress.text == "Scoring: 6 of 24 evaluations"
    assert progress.fraction == 0.25
    last_record_time = writer.state.get_evaluations()[-1].timestamp
    remaining_seconds = 3 * (last_record_time - writer.state.starts[0].timestamp)
    later_progress = estimate_progress(writer, last_record_time + remaining_seconds / 2)
    assert later_progress.remaining_seconds == pytest.approx(remaining_seconds / 2, abs=1e-5)


def test_estimate_progress_names_every_stage_of_an_extended_search(tmp_path):
    with open_example_run(tmp_path / "run", "tune", trials=4, methods="smote") as writer:
        texts = []

        def record_text():
            texts.append(estimate_progress(writer).text)

        add_evaluations(writer, "none", 1, stage="search-0")
        record_text()
        add_trials(writer, range(3))
        record_text()
        add_trials(writer, [3])
        record_text()
        best_index = select_best_trial(writer)
        add_evaluations(writer, "tuned", 1, fold_count=1, trial_index=best_index)
        record_text()
        for method in REFERENCE_METHODS:
            add_evaluations(writer, method, 1, fold_count=1)
        record_text()
        settings = writer.manifest.settings.model_copy(update={"trials": 8})
        writer.update_manifest(settings=settings, driver_started_at=time.time())
        record_text()
        writer.append_record(writer.state.starts[0])
        record_text()
        # A search whose space is exhausted ends below its trial count.
        select_best_trial(writer)
        record_text()
    assert texts == [
        "Scoring the baselines: 6 of 24 evaluations",
        "Search: 3 of 4 trials",
        "Scoring the baselines: 6 of 24 evaluations",
        "Scoring: 2 of 10 evaluations",
        "Saving the results",
        "Starting Ray",
        "Search: 4 of 8 trials",
        "Saving the results",
    ]
