import time
from collections import Counter
from dataclasses import asdict, replace

import pytest
import ray
from ray import tune
from ray.exceptions import WorkerCrashedError

from rayimb.backend.cluster.connection import NODE_ID_LABEL, Cluster, Node, connect_cluster
from rayimb.backend.device_quarantine import DeviceQuarantine
from rayimb.backend.trial_resources import compute_trial_resources, reserve_surplus_memory
from rayimb.backend.watchdog import enforce_timeout
from rayimb.backend.worker_device import Device, get_device
from rayimb.errors import InputError, TrainingError
from tests.clusters import set_cluster_variables, start_loopback_cluster

GIB = 2**30


def make_cluster(*node_sizes, is_autoscaling=False):
    """Return a cluster. A node size is (CPU count, GPU count, memory in GiB, GPU memory in GiB)."""
    nodes = [
        Node(str(index), f"node-{index}", cpu_count, gpu_count, memory_gib * GIB, gpu_gib * GIB or None)
        for index, (cpu_count, gpu_count, memory_gib, gpu_gib) in enumerate(node_sizes)
    ]
    return Cluster(is_local=False, nodes=nodes, is_autoscaling=is_autoscaling)


@pytest.mark.parametrize(
    "node_sizes",
    [
        [(1, 0, 4, 0)],
        [(2, 0, 4, 0)],
        [(0, 0, 64, 0), (4, 0, 8, 0)],
        [(4, 0, 256, 0), (16, 0, 16, 0), (3, 1, 7, 16)],
    ],
)
def test_cpu_resources_have_one_slot_per_cpu_on_every_node(node_sizes):
    cluster = make_cluster(*node_sizes)
    resources = compute_trial_resources(cluster, gpus_per_trial=0, model_bytes=GIB)
    slot_counts = [
        (node.memory_bytes - resources.surplus_memory_bytes.get(node.id, 0)) // resources.request["memory"]
        for node in cluster.nodes
    ]
    assert slot_counts == [node.cpu_count for node in cluster.nodes]
    assert resources.concurrency == resources.cpu_count == sum(slot_counts)
    assert (resources.gpu_fraction, resources.request["cpu"]) == (0, 0)
    assert resources.get_task_options(uses_gpu=True) == {"num_cpus": 1}


@pytest.mark.parametrize(
    ("node_sizes", "model_gib", "gpu_fraction", "concurrency"),
    [
        ([(2, 0, 8, 0)], 1, 0, 2),
        ([(64, 1, 64, 80)], 1, 0.125, 8),
        ([(64, 1, 64, 80)], 0, 0, 64),
        ([(8, 2, 64, 80)], 1, 0.25, 8),
        ([(64, 1, 64, 16)], 4, 0.3333, 3),
        ([(64, 1, 64, 16)], 40, 1, 1),
        ([(64, 2, 64, 0)], 1, 1, 2),
        ([(0, 1, 64, 80), (8, 0, 8, 0)], 1, 1, 1),
        ([(64, 1, 64, 80), (64, 1, 64, 8), (1, 0, 8, 0)], 3, 0.5, 4),
    ],
)
def test_automatic_gpu_fraction_depends_on_model_gpu_and_cpus(
    node_sizes, model_gib, gpu_fraction, concurrency
):
    cluster = make_cluster(*node_sizes)
    resources = compute_trial_resources(cluster, gpus_per_trial=None, model_bytes=model_gib * GIB)
    assert (resources.gpu_fraction, resources.concurrency) == (gpu_fraction, concurrency)


@pytest.mark.parametrize(
    ("gpu_fraction", "concurrency"), [(0.25, 8), (0.3, 6), (1 / 3, 6), (0.6, 2), (0.1, 20)]
)
def test_gpu_fraction_never_spans_two_gpus(gpu_fraction, concurrency):
    cluster = make_cluster((1, 2, 8, 16))
    resources = compute_trial_resources(cluster, gpus_per_trial=gpu_fraction, model_bytes=GIB)
    assert resources.concurrency == concurrency
    assert resources.request == {"cpu": 0, "gpu": gpu_fraction}
    assert resources.get_task_options(uses_gpu=True) == {"num_cpus": 0, "num_gpus": gpu_fraction}
    assert resources.get_task_options(uses_gpu=False) == {"num_cpus": 1}


@pytest.mark.parametrize(
    ("node_size", "gpus_per_trial", "message"),
    [
        ((2, 0, 8, 0), 0.5, "has no GPU"),
        ((2, 2, 8, 16), 1.5, "cannot be 1.5"),
        ((2, 2, 8, 16), -1, "cannot be -1"),
        ((2, 2, 8, 16), float("nan"), "cannot be nan"),
        ((2, 1, 8, 8), 0.05, "gpus_per_trial=0.19 or more"),
        ((0, 1, 8, 16), None, "no CPUs"),
        ((2, 0, 0, 0), None, "no memory"),
    ],
)
def test_compute_trial_resources_rejects_unsatisfiable_request(node_size, gpus_per_trial, message):
    with pytest.raises(InputError, match=message):
        compute_trial_resources(make_cluster(node_size), gpus_per_trial=gpus_per_trial, model_bytes=GIB)


def test_exclusive_gpu_runs_one_trial_and_rejects_smaller_fraction():
    (node,) = make_cluster((8, 2, 64, 80)).nodes
    cluster = Cluster(is_local=True, nodes=[replace(node, has_exclusive_gpu=True)])
    resources = compute_trial_resources(cluster, gpus_per_trial=None, model_bytes=GIB)
    assert (resources.gpu_fraction, resources.concurrency) == (1, 2)
    assert compute_trial_resources(cluster, gpus_per_trial=0.6, model_bytes=GIB).concurrency == 2
    with pytest.raises(InputError, match="exclusive-process mode"):
        compute_trial_resources(cluster, gpus_per_trial=0.5, model_bytes=GIB)


@pytest.mark.parametrize("gpus_per_trial", [0.25, None])
def test_autoscaling_cluster_may_start_with_only_head_node(gpus_per_trial):
    cluster = make_cluster((0, 0, 8, 0), is_autoscaling=True)
    resources = compute_trial_resources(cluster, gpus_per_trial=gpus_per_trial, model_bytes=GIB)
    assert resources.missing_resources == (["CPU", "GPU"] if gpus_per_trial else ["CPU"])
    assert resources.concurrency > 1
    assert resources.gpu_fraction == (gpus_per_trial or 0)


@pytest.fixture(scope="module")
def cluster():
    """A head node with much memory and no CPU, a GPU node and a CPU node."""
    nodes = [{"cpus": 0, "memory": 64 * GIB}, {"cpus": 1, "gpus": 2}, {"cpus": 1, "memory": 16 * GIB}]
    with start_loopback_cluster(*nodes) as loopback_cluster, pytest.MonkeyPatch.context() as monkeypatch:
        set_cluster_variables(monkeypatch, loopback_cluster)
        monkeypatch.setenv("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
        with connect_cluster(loopback_cluster.address) as cluster:
            yield cluster


def run_concurrent_trials(resources, directory, *, use_ray_data):
    """Run `resources.concurrency` trials. A barrier proves that they all run at the same time."""
    barrier_directory = directory / "started"
    barrier_directory.mkdir()

    def run_trial(config):
        from rayimb.backend.worker_device import claim_device, get_worker_stats

        (barrier_directory / str(config["index"])).touch()
        deadline = time.monotonic() + 180
        while len(list(barrier_directory.iterdir())) < resources.concurrency:
            assert time.monotonic() < deadline, "The other trials did not start."
            time.sleep(0.2)
        rows = ray.data.range(2).map(lambda row: row).take_all() if use_ray_data else []
        claimed_device = claim_device(resources.gpu_fraction)
        tune.report({**asdict(get_worker_stats()), "claimed_device": claimed_device, "row_count": len(rows)})

    with reserve_surplus_memory(resources):
        results = tune.Tuner(
            tune.with_resources(run_trial, resources.request),
            param_space={"index": tune.grid_search(list(range(resources.concurrency)))},
            tune_config=tune.TuneConfig(max_concurrent_trials=resources.concurrency),
            run_config=tune.RunConfig(storage_path=str(directory), verbose=0),
        ).fit()
    assert results.errors == []
    return [result.metrics for result in results]


@pytest.mark.ray
def test_eight_quarter_gpu_trials_run_concurrently_on_two_gpus(cluster, tmp_path):
    resources = compute_trial_resources(cluster, gpus_per_trial=0.25, model_bytes=GIB)
    trials = run_concurrent_trials(resources, tmp_path, use_ray_data=False)
    assert Counter(trial["device"] for trial in trials) == {"gpu:0": 4, "gpu:1": 4}
    assert {trial["claimed_device"] for trial in trials} == {"cpu"}


@pytest.mark.ray
def test_cpu_trials_are_distributed_by_cpu_count_and_can_use_ray_data(cluster, tmp_path):
    resources = compute_trial_resources(cluster, gpus_per_trial=0, model_bytes=GIB)
    trials = run_concurrent_trials(resources, tmp_path, use_ray_data=True)
    expected_nodes = sorted(node.name for node in cluster.nodes if node.cpu_count)
    assert sorted(trial["node"] for trial in trials) == expected_nodes
    assert [(trial["device"], trial["row_count"]) for trial in trials] == [("cpu", 2)] * 2


@pytest.mark.ray
def test_quarantine_reserves_node_that_fails_in_two_rounds_but_not_the_last(cluster):
    devices = [Device(node.id, node.name, None) for node in cluster.nodes if node.cpu_count]
    quarantine = DeviceQuarantine()
    notes = []
    quarantine.store_note = notes.append
    for round_index in range(2):
        assert notes == []
        for device in devices:
            assert quarantine.record_fault((round_index, device), device, "Input/output error")
        quarantine.exclude_devices()
    try:
        assert notes == [f"Node {devices[0].node_name} is excluded from the run. Input/output error"]
        task = ray.remote(scheduling_strategy="SPREAD")(get_device)
        assert set(ray.get([task.remote() for _ in range(4)])) == {devices[1]}
    finally:
        quarantine.release_devices()


@pytest.mark.ray
def test_retry_finds_timeout_of_another_node(cluster):
    def sleep_with_timeout(is_retry):
        with enforce_timeout("work", 0.1, is_retry=is_retry):
            time.sleep(600)

    first_task, second_task = (
        ray.remote(max_retries=0, label_selector={NODE_ID_LABEL: node.id})(sleep_with_timeout)
        for node in cluster.nodes
        if node.cpu_count
    )
    with pytest.raises(WorkerCrashedError):
        ray.get(first_task.remote(is_retry=False))
    with pytest.raises(TrainingError, match=r"timed out after 0\.1 s"):
        ray.get(second_task.remote(is_retry=True))
