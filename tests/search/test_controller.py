import json
import math
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from rayimb.config.search_space import Categorical, FloatRange, IntRange
from rayimb.errors import RunError
from rayimb.search.controller import MAX_FAILED_TRIALS, SearchController
from rayimb.search.messages import RungResult, TrialFailure
from rayimb.search.parameter_sampler import ParameterSampler
from rayimb.search.pruning import RUNG_COUNT
from rayimb.storage.records import RungRecord
from tests.runs import open_example_run

SPACE = {"rate": FloatRange(1e-4, 1.0, log=True), "widths": Categorical([[8], [8, 8]])}
INITIAL_PARAMS = {"rate": 1e-4, "widths": [8]}
# The spaces, proposals, rung scores and statuses of a one-CPU search that rayimb 0.1.0 ran with Ray's ASHA.
RECORDED_SEARCH_PATH = Path(__file__).with_name("recorded_search.json")


def create_controller(writer, algorithm="tpe", max_trials=30, time_budget_seconds=None):
    sampler = ParameterSampler({"ctgan": SPACE}, {"ctgan": INITIAL_PARAMS}, algorithm, 0)
    return SearchController(
        writer, 0, sampler, max_trials=max_trials, time_budget_seconds=time_budget_seconds
    )


def make_rung_result(trial_index, rung_index, score):
    record = RungRecord(
        trial_index=trial_index,
        rung_index=rung_index,
        epochs=None,
        fold_count=1,
        score=score,
        fold_scores=[],
        started_at=0.0,
        seconds=0.0,
        train_seconds=0.0,
        score_seconds=0.0,
        score_nodes=[],
        node="a",
        device="cpu",
        peak_memory_bytes=0,
        peak_gpu_memory_bytes=None,
    )
    return RungResult(record)


def compute_rate_score(spec, rung_index):
    """Return a score that has its maximum at a rate of 0.01."""
    return -abs(math.log10(spec.params["rate"]) + 2)


def run_trials(controller, compute_score=compute_rate_score, max_results=math.inf):
    """Run trials sequentially, and stop after `max_results` rungs."""
    result_count = 0
    while spec := controller.start_next_trial():
        for rung_index in range(spec.rung_count, RUNG_COUNT):
            result = make_rung_result(spec.trial_index, rung_index, compute_score(spec, rung_index))
            should_continue = controller.record_result(result)
            result_count += 1
            if result_count == max_results:
                return
            if not should_continue:
                break


def list_outcomes(writer):
    return [(trial.params, trial.status, len(trial.rungs)) for trial in writer.state.trials.values()]


def decode_domain(stored_domain):
    if isinstance(stored_domain, list):
        return Categorical(stored_domain)
    range_class = IntRange if isinstance(stored_domain["low"], int) else FloatRange
    return range_class(**stored_domain)


@pytest.fixture
def writer(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        yield writer


@pytest.mark.parametrize("results_per_driver", [math.inf, 4])
def test_controller_reproduces_recorded_search(writer, results_per_driver, monkeypatch):
    monkeypatch.setattr("rayimb.search.pruning.REDUCTION_FACTOR", 3)
    recorded = json.loads(RECORDED_SEARCH_PATH.read_text())
    spaces = {
        method: {name: decode_domain(domain) for name, domain in space.items()}
        for method, space in recorded["spaces"].items()
    }

    def create_recorded_controller():
        sampler = ParameterSampler(spaces, recorded["initial_params"], "tpe", recorded["seed"])
        return SearchController(
            writer, 0, sampler, max_trials=len(recorded["trials"]), time_budget_seconds=None
        )

    def get_recorded_score(spec, rung_index):
        return recorded["trials"][spec.trial_index]["scores"][rung_index]

    while (controller := create_recorded_controller()).has_work():
        run_trials(controller, get_recorded_score, results_per_driver)
    trials = [
        {
            "method": trial.method,
            "params": trial.params,
            "scores": [rung.score for rung in trial.rungs],
            "status": trial.status,
        }
        for trial in writer.state.trials.values()
    ]
    assert trials == recorded["trials"]
    assert writer.find_best_trial().index == recorded["best_trial_index"]


@pytest.mark.parametrize(("metric", "sign"), [("f1", 1), ("brier", -1)])
def test_search_prunes_low_scores_and_converges(tmp_path, metric, sign):
    with open_example_run(tmp_path / "run", "tune", metric=metric) as writer:
        controller = create_controller(writer)
        run_trials(controller, lambda spec, rung_index: sign * compute_rate_score(spec, rung_index))
        assert list_outcomes(writer)[0] == (INITIAL_PARAMS, "complete", 3)
        assert Counter(trial.status for trial in writer.state.trials.values())["pruned"] >= 10
        assert writer.find_best_trial().params["rate"] == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("algorithm", ["tpe", "random"])
def test_repeatedly_resumed_search_equals_uninterrupted_search(writer, tmp_path, algorithm):
    run_trials(create_controller(writer, algorithm, 14))
    with open_example_run(tmp_path / "resumed", "tune") as resumed_writer:
        while (controller := create_controller(resumed_writer, algorithm, 14)).has_work():
            run_trials(controller, max_results=2)
        assert list_outcomes(resumed_writer) == list_outcomes(writer)


def test_grid_search_ends_after_trying_every_point_once(writer):
    controller = create_controller(writer, "grid")
    run_trials(controller)
    points = sorted((params["rate"], params["widths"]) for params, _, _ in list_outcomes(writer))
    assert points == [(rate, widths) for rate in (1e-4, 0.01, 1.0) for widths in SPACE["widths"].choices]
    assert not controller.has_work()


@pytest.mark.parametrize("algorithm", ["tpe", "random", "grid"])
def test_search_supports_empty_spaces_and_different_parameters_per_method(writer, algorithm):
    spaces = {"tomek": {}, "smote": {"k_neighbors": Categorical([3, 5])}, "custom": {"depth": IntRange(1, 3)}}
    initial_params = {
        "tomek": {},
        "smote": {"k_neighbors": 5, "sampling_strategy": 0.5},
        "custom": {"depth": 2},
    }
    sampler = ParameterSampler(spaces, initial_params, algorithm, 0)
    run_trials(SearchController(writer, 0, sampler, max_trials=30, time_budget_seconds=None), lambda *_: 0.5)
    trials = writer.state.trials.values()
    assert Counter(trial.method for trial in trials) == {"tomek": 1, "smote": 2, "custom": 3}
    for trial in trials:
        assert trial.params.keys() == initial_params[trial.method].keys()


@pytest.mark.parametrize("algorithm", ["tpe", "random"])
def test_search_tries_every_value_of_a_small_integer_range(writer, algorithm):
    sampler = ParameterSampler({"smote": {"k": IntRange(1, 8)}}, {"smote": {"k": 1}}, algorithm, 0)
    run_trials(SearchController(writer, 0, sampler, max_trials=30, time_budget_seconds=None), lambda *_: 0.5)
    assert sorted(params["k"] for params, _, _ in list_outcomes(writer)) == list(range(1, 9))


def test_trial_that_ties_with_the_cutoff_is_pruned(writer):
    run_trials(create_controller(writer, max_trials=3), lambda *_: 0.5)
    assert [status for _, status, _ in list_outcomes(writer)] == ["complete", "pruned", "pruned"]


def test_spent_time_budget_still_lets_one_trial_complete(writer):
    run_trials(create_controller(writer, max_trials=None, time_budget_seconds=1e-9))
    assert list_outcomes(writer) == [(INITIAL_PARAMS, "complete", 3)]


def test_spent_time_budget_allows_one_timeout_per_method(tmp_path):
    with open_example_run(tmp_path / "run", "tune") as writer:
        settings = writer.manifest.settings.model_copy(update={"trial_timeout": 1e-9})
        writer.update_manifest(settings=settings)
        controller = create_controller(writer, time_budget_seconds=1e-9)
        while spec := controller.start_next_trial():
            controller.record_result(TrialFailure(spec.trial_index, "It timed out."))
        assert len(writer.state.trials) == len(settings.methods)


def test_trial_timeout_follows_complete_trials_also_after_resume(writer):
    controller = create_controller(writer)
    assert controller.start_next_trial().timeout_seconds == 1800
    for rung_index in range(RUNG_COUNT):
        controller.record_result(RungResult(replace(make_rung_result(0, rung_index, 1.0).record, seconds=4)))
    assert controller.start_next_trial().timeout_seconds == 600
    assert create_controller(writer).start_next_trial().timeout_seconds == 600


def test_repeated_rung_is_stored_once(writer):
    controller = create_controller(writer)
    run_trials(controller, max_results=1)
    assert controller.record_result(make_rung_result(0, 0, 1.0))
    assert list_outcomes(writer) == [(INITIAL_PARAMS, "running", 1)]


def test_lost_trial_is_retried_once(writer):
    controller = create_controller(writer, max_trials=1)
    for _ in range(2):
        assert controller.start_next_trial().trial_index == 0
        controller.handle_lost_trial(0, "The node died.")
    assert list_outcomes(writer) == [(INITIAL_PARAMS, "failed", 0)]
    assert not controller.has_work()


def test_search_without_trial_limit_stops_if_every_trial_fails(writer):
    controller = create_controller(writer, max_trials=None)
    while spec := controller.start_next_trial():
        assert not controller.record_result(TrialFailure(spec.trial_index, f"Error {spec.trial_index}."))
    assert len(writer.state.trials) == MAX_FAILED_TRIALS
    with pytest.raises(RunError, match=r"No trial finished\. Trial 0 failed: Error 0\."):
        controller.finish_search()


def test_finish_prunes_running_trials_once(writer):
    controller = create_controller(writer)
    run_trials(controller, max_results=RUNG_COUNT)
    controller.start_next_trial()
    controller.finish_search()
    assert writer.state.trials[1].status == "pruned"
    record_count = writer.state.record_count
    controller.finish_search()
    assert writer.state.record_count == record_count


def test_search_package_imports_neither_ray_nor_torch():
    script = "import sys, rayimb.search.controller; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
