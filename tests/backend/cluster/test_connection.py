import json
import os
import socket

import pytest
import ray

from rayimb.backend.cluster.connection import _has_autoscaler, connect_cluster
from rayimb.backend.worker_device import get_worker_stats
from rayimb.errors import InputError
from tests.clusters import (
    make_proxy_variables,
    set_cluster_variables,
    start_loopback_cluster,
    start_recording_server,
    wait_until,
)
from tests.nvidia_smi import write_nvidia_smi


@pytest.fixture(scope="module")
def loopback_cluster(tmp_path_factory):
    """A head node with one CPU, and a node with two logical GPUs that a fake nvidia-smi lists."""
    nvidia_smi = write_nvidia_smi(tmp_path_factory.mktemp("bin"), {}, {"memory.total": 8192})
    with start_recording_server() as (port, requests):
        variables = {
            "PATH": f"{nvidia_smi.parent}{os.pathsep}{os.environ['PATH']}",
            **make_proxy_variables(port),
        }
        with start_loopback_cluster({"cpus": 1}, {"cpus": 2, "gpus": 2}, variables=variables) as cluster:
            yield cluster
            head_processes = cluster.find_processes(0)
    assert requests == []
    assert head_processes
    assert cluster.find_processes(0) == []
    assert not cluster.directory.exists()


@pytest.fixture
def remote(loopback_cluster, monkeypatch):
    """The loopback cluster, with its address and its token in this process's environment."""
    set_cluster_variables(monkeypatch, loopback_cluster)
    return loopback_cluster


@pytest.mark.ray
def test_connect_cluster_reports_wrong_or_missing_token_once(remote, monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH", raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "not-the-token")
    with pytest.raises(InputError, match="missing or wrong"), connect_cluster(remote.address):
        pass
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    with pytest.raises(InputError, match="missing or wrong"), connect_cluster(remote.address):
        pass
    assert not ray.is_initialized()
    assert list(tmp_path.iterdir()) == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.ray
def test_connect_cluster_rejects_driver_outside_cluster(remote):
    socket_directory = remote.directory / "ray" / "session_latest" / "sockets"
    renamed_directory = socket_directory.rename(socket_directory.with_name("renamed"))
    try:
        with pytest.raises(InputError, match=r"^This machine is not a node"), connect_cluster(remote.address):
            pass
    finally:
        renamed_directory.rename(socket_directory)


@pytest.mark.ray
def test_connect_cluster_describes_nodes_and_leaves_them_running(remote):
    original_environment = dict(os.environ)
    with connect_cluster(remote.address) as cluster:
        node_names = {node.name for node in cluster.nodes}
        assert ray.get(ray.remote(get_worker_stats).remote()).node in node_names
    node_sizes = sorted((node.cpu_count, node.gpu_count, node.gpu_memory_bytes) for node in cluster.nodes)
    assert node_sizes == [(1, 0, None), (2, 2, 2**33)]
    assert len(node_names) == 2
    assert not (cluster.is_local or cluster.is_autoscaling or cluster.has_shared_disk)
    assert not ray.is_initialized()
    assert dict(os.environ) == original_environment
    for node_index in (0, 1):
        assert "raylet" in {process.name() for process in remote.find_processes(node_index)}


@pytest.mark.ray
def test_submitted_job_keeps_its_variables_except_thread_counts(remote, monkeypatch):
    job_config = {"runtime_env": {"env_vars": {"OMP_NUM_THREADS": "4", "COLOR": "green"}}, "metadata": {}}
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job_config))
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "COLOR")
    with connect_cluster(None):
        values = ray.get(ray.remote(lambda: [os.environ[name] for name in names]).remote())
    assert values == ["1", "1", "1", "green"]


@pytest.mark.ray
def test_connect_cluster_omits_dead_node(remote):
    with connect_cluster(remote.address):
        remote.kill_node(1)
        assert remote.find_processes(1) == []
        wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1, "Ray to detect the dead node")
        with connect_cluster(None) as cluster:
            assert [node.cpu_count for node in cluster.nodes] == [1]


def test_connect_cluster_rejects_address_without_ray():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=f"No Ray cluster responds at {address}"),
            connect_cluster(address),
        ):
            pass
    with (
        start_recording_server() as (port, _),
        pytest.raises(InputError, match="does not use gRPC"),
        connect_cluster(f"127.0.0.1:{port}"),
    ):
        pass


@pytest.mark.parametrize(
    ("address", "hint"),
    [
        ("ray://127.0.0.1:1", "ray job submit"),
        ("http://127.0.0.1:1", "ray job submit"),
        ("127.0.0.1", "HOST:PORT"),
        ("127.0.0.1:port", "HOST:PORT"),
        ("127.0.0.1:99999", "HOST:PORT"),
        (":6379", "HOST:PORT"),
    ],
)
def test_connect_cluster_rejects_malformed_address(address, hint):
    with pytest.raises(InputError, match=hint), connect_cluster(address):
        pass


def test_connect_cluster_rejects_zero_cpus():
    with pytest.raises(InputError, match="cpus cannot be 0"), connect_cluster(None, cpus=0):
        pass


def test_has_autoscaler_detects_kuberay_and_launcher(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert _has_autoscaler([{"Labels": {"ray.io/node-group": "gpu"}}])
    assert not _has_autoscaler([{"Labels": {}}])
    (tmp_path / "ray_bootstrap_config.yaml").write_text("available_node_types: {}")
    assert _has_autoscaler([{"Labels": {}}])
