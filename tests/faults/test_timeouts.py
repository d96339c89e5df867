"""Work that hangs in native code, and a cluster that never adds a node."""

import pytest
import ray

import rayimb
from rayimb.backend import trial_resources
from rayimb.backend.cluster.connection import connect_cluster
from tests.clusters import wait_until
from tests.faults.faulty_parts import (
    WORKER_MODULES,
    Duplicate,
    HangingClassifier,
    HangingMethod,
    read_notes,
    start_run,
)

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("kuberay_cluster")]

TIMEOUT_MESSAGE = "It timed out after 2 s. If it needs longer, raise trial_timeout."


@pytest.fixture(scope="module")
def kuberay_cluster():
    """A node with two CPUs and no GPU, which has the label of a KubeRay pod. It has no autoscaler."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("RAY_NODE_TYPE_NAME", "headgroup")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        with connect_cluster("local", cpus=2, worker_modules=WORKER_MODULES):
            yield


def test_comparison_fails_only_the_method_and_the_classifier_that_hang(tmp_path):
    # A training set has 150 rows, to which `Duplicate` adds 22.
    classifiers = {"logistic": "logistic", "slow": HangingClassifier(row_count=172)}
    methods = ["none", Duplicate(), HangingMethod()]
    run = start_run(rayimb.compare, tmp_path, methods, classifiers, trial_timeout="2s")
    evaluations = run.reader.state.get_evaluations()
    assert len(evaluations) == 12
    for evaluation in evaluations:
        key = evaluation.key
        hangs = key.method == "hanging" or (key.method, key.classifier) == ("duplicate", "slow")
        assert evaluation.error == (TIMEOUT_MESSAGE if hangs else None)


def test_search_fails_only_the_trials_that_hang(tmp_path):
    classifiers = {"slow": HangingClassifier(row_count=150 + 2 * 22)}
    space = {"duplicate": {"copy_count": [1, 2]}}
    methods = [Duplicate(), HangingMethod()]
    run = start_run(rayimb.tune, tmp_path, methods, classifiers, space=space, holdout=False, trial_timeout=2)
    assert [(trial.status, trial.reason) for trial in run.reader.state.trials.values()] == [
        ("complete", None),
        ("failed", TIMEOUT_MESSAGE),
        ("failed", f"The classifier slow failed on fold 0. {TIMEOUT_MESSAGE}"),
    ]


def test_time_budget_stops_a_hanging_trial_and_frees_its_worker(tmp_path):
    run = start_run(rayimb.tune, tmp_path, [Duplicate(), HangingMethod()], time_budget=0.1, holdout=False)
    assert run.trials.set_index("method").loc["hanging", "reason"] == "The time budget ran out."
    memory_bytes = ray.cluster_resources()["memory"]
    wait_until(lambda: ray.available_resources().get("memory") == memory_bytes, "the slots to be released")


def test_wait_for_gpu_node_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(trial_resources, "NODE_TIMEOUT_SECONDS", 0.5)
    with pytest.raises(rayimb.RunError, match=r"added no node with a GPU in 0\.5 s"):
        start_run(rayimb.compare, tmp_path, ["none", "ctgan"], gpus_per_trial=0.25)
    assert read_notes(tmp_path) == ["Waiting up to 0.5 s for the cluster to add a GPU."]
