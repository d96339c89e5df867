"""A search on three hosts that share no files, over a network with latency and a partition."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rayimb.backend.cluster.local import SINGLE_THREAD_VARIABLES
from tests.clusters import wait_until
from tests.faults.assertions import assert_search_matches
from tests.faults.drivers import PROGRESS_TIMEOUT_SECONDS
from tests.hosts import start_network

pytestmark = pytest.mark.ray

GCS_PORT = 6379
# A round trip crosses two links twice.
LINK_DELAY_SECONDS = 0.005
# Ray then declares an unreachable node dead after about 9 seconds instead of 65.
HEALTH_CHECK_VARIABLES = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}
# `ray start`, with forked workers as in local mode. Otherwise imports would take most of the test's time.
START_WORKER_NODE_SCRIPT = """
import os
from pathlib import Path
from ray._private import ray_constants
from ray.scripts.scripts import cli
from rayimb.backend.cluster import fork_client, fork_server

socket_path = Path.home() / "fork"
os.environ[fork_client.SOCKET_VARIABLE] = str(socket_path)
ray_constants.SETUP_WORKER_FILENAME = fork_client.__file__
with fork_server.start_fork_server(socket_path, ["rayimb.backend.trainable", "rayimb.methods.gan.model"], {}):
    cli(standalone_mode=False)
    os._exit(0)  # This leaves the server running.
"""
WAIT_FOR_DEAD_NODE_SCRIPT = """
import sys, time
from ray._raylet import GcsClient

client = GcsClient(address=sys.argv[1])
while not any(node.state == node.DEAD for node in client.get_all_node_info().values()):
    time.sleep(0.2)
"""


def start_ray_nodes(hosts):
    """Start a head without resources on `hosts[0]`, and a node with a CPU and a GPU on each other host."""
    address = f"{hosts[0].address}:{GCS_PORT}"

    def start_node(host):
        if host is hosts[0]:
            program = ["ray"]
            options = (
                f"--head --port={GCS_PORT} --num-cpus=0 --num-gpus=0 --include-dashboard=false --no-monitor"
            )
        else:
            program = [sys.executable, "-c", START_WORKER_NODE_SCRIPT]
            options = f"--address={address} --num-cpus=1 --num-gpus=1"
        options += f" --object-store-memory={2**27} --include-log-monitor=false"
        variables = {"CUDA_VISIBLE_DEVICES": "0", **HEALTH_CHECK_VARIABLES}
        host.run_command(*program, "start", *options.split(), **variables, **SINGLE_THREAD_VARIABLES)

    with ThreadPoolExecutor() as executor:
        list(executor.map(start_node, hosts))
    return address


def test_search_on_separate_hosts_has_the_same_scores_after_a_partition(launcher, uninterrupted_runs):
    with start_network(3, delay_seconds=LINK_DELAY_SECONDS) as network:
        head, *workers = network.hosts
        for worker in workers:
            worker.hide_directory(launcher.directory)
        address = start_ray_nodes(network.hosts)
        driver = launcher.start_driver(
            "tune",
            f"--address {address} --gpus-per-trial 1",
            environment=head.environment,
            command_prefix=head.command_prefix,
        )
        wait_until(
            lambda: len(driver.find_rung_nodes()) == 2 or not driver.is_running,
            "trials on both workers",
            timeout=PROGRESS_TIMEOUT_SECONDS,
        )
        network.disconnect_host(workers[0])
        assert driver.is_running, driver.log_path.read_text()
        head.run_command(sys.executable, "-c", WAIT_FOR_DEAD_NODE_SCRIPT, address)
        network.connect_host(workers[0])
        assert driver.is_running, driver.log_path.read_text()
        driver.wait_for_exit(0)
        for worker in workers:
            assert worker.run_command("ls", "--almost-all", launcher.directory) == ""
        for host in network.hosts:
            logs = host.run_command(
                "sh", "-c", "cat ~/ray/session_latest/logs/*.out ~/ray/session_latest/logs/*.err"
            )
            assert "external connectivity" not in logs
    assert {name.split("/")[0] for name in driver.find_rung_nodes()} == {"host1", "host2"}
    assert all(device.startswith("gpu:") for device in driver.load_run().trials["device"])
    assert_search_matches(driver, uninterrupted_runs.search)
