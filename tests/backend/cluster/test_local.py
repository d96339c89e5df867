"""The guarantees of a local cluster, observed from outside a real driver process."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from rayimb.backend.cluster import local
from rayimb.backend.cluster.process_reaper import find_session_processes
from tests.clusters import make_clean_environment, make_proxy_variables, start_recording_server, wait_until

pytestmark = pytest.mark.ray

SCRIPT_HEADER = """
import json, os, signal, sys, time
import ray
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.backend.cluster.process_reaper import SESSION_VARIABLE

def send_message(**fields):
    print(json.dumps(fields), flush=True)

def get_session_directory():
    return ray.get(ray.remote(lambda: os.environ[SESSION_VARIABLE]).remote())
"""
TWO_SESSIONS_SCRIPT = """
def inspect_worker():
    import numpy, threadpoolctl
    print("worker output")
    print("worker output", file=sys.stderr)
    return os.path.expanduser("~"), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

def get_process_state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT), os.getpgrp()

def handle_sigterm(*_):
    send_message(terminated=True)
    sys.exit(0)

signal.signal(signal.SIGTERM, handle_sigterm)
original_state = get_process_state()
for dashboard in (False, True):
    with connect_cluster(None, cpus=1, dashboard=dashboard) as cluster:
        home, thread_counts = ray.get(ray.remote(inspect_worker).remote())
        # Ray reports a dead worker on the driver's standard output.
        ray.wait([ray.remote(max_retries=0)(lambda: os._exit(1)).remote()])
        send_message(
            directory=get_session_directory(),
            home=home,
            thread_counts=list(thread_counts),
            url=cluster.dashboard_url,
            token=cluster.dashboard_token,
            cluster=[cluster.is_local, cluster.has_shared_disk, cluster.nodes[0].cpu_count],
        )
        input()
    send_message(is_restored=get_process_state() == original_state, is_running=ray.is_initialized())
    input()
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(60)
"""
INTERRUPT_SCRIPT = """
with connect_cluster(None, cpus=1):
    try:
        send_message(directory=get_session_directory())
        time.sleep(120)
    except KeyboardInterrupt:
        send_message(result=ray.get(ray.remote(lambda: 42).remote()))
"""
BUSY_WORKER_SCRIPT = """
with connect_cluster(None, cpus=1):
    directory = get_session_directory()
    def run_busy_loop():
        open(directory + "/busy", "w").close()
        sum(range(10**14))
    ref = ray.remote(run_busy_loop).remote()
    send_message(directory=directory)
    time.sleep(120)
"""
NESTED_SCRIPT = """
with connect_cluster(None, cpus=1, verbose=True) as outer:
    with connect_cluster("127.0.0.1:1") as inner:
        pass
    ray.get(ray.remote(lambda: print("worker output")).remote())
    send_message(is_same=inner.nodes == outer.nodes, is_local=inner.is_local, is_running=ray.is_initialized())
    input()
"""


@contextmanager
def start_driver(script, home, **variables):
    """Run `script` in a new process group. Its standard error goes to the file "stderr" next to `home`."""
    home.mkdir()
    with (
        (home.parent / "stderr").open("w") as stderr,
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT_HEADER + script],
            env=make_clean_environment(HOME=home, **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        ) as driver,
    ):
        try:
            yield driver
        finally:
            driver.kill()


def read_message(driver):
    return json.loads(driver.stdout.readline())


def resume_driver(driver):
    print(file=driver.stdin, flush=True)


def collect_addresses(processes):
    """Return the addresses on which `processes` listen, and those to which they are connected."""
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                address = ipaddress.ip_address((connection.raddr or connection.laddr).ip)
                addresses.add(getattr(address, "ipv4_mapped", None) or address)
    return addresses


def join_command_lines(processes):
    arguments = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            arguments += process.cmdline()[:3]
    return " ".join(arguments)


def select_live_processes(processes):
    live_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                live_processes.append(process)
    return live_processes


def list_ray_jobs(dashboard_url, token):
    request = urllib.request.Request(
        f"{dashboard_url}/api/jobs/", headers={"Authorization": f"Bearer {token}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)


def test_local_cluster_stays_on_loopback_prints_nothing_and_cleans_up_in_two_sessions(tmp_path):
    home = tmp_path / "home"
    with (
        start_recording_server() as (port, requests),
        start_driver(TWO_SESSIONS_SCRIPT, home, **make_proxy_variables(port)) as driver,
    ):
        for dashboard in (False, True):
            message = read_message(driver)
            descendants = psutil.Process(driver.pid).children(recursive=True)
            addresses = collect_addresses([psutil.Process(driver.pid), *descendants])
            assert addresses
            assert all(address.is_loopback for address in addresses), addresses
            assert message["home"] == str(home)
            assert message["thread_counts"] == [1]
            assert message["cluster"] == [True, True, 1]
            command_lines = join_command_lines(descendants)
            assert "monitor.py" not in command_lines
            assert ("dashboard.py" in command_lines) == bool(message["url"]) == dashboard
            if dashboard:
                assert list_ray_jobs(message["url"], message["token"])[0]["status"] == "RUNNING"
            resume_driver(driver)
            assert read_message(driver) == {"is_restored": True, "is_running": False}
            assert select_live_processes(descendants) == []
            assert not Path(message["directory"]).exists()
            resume_driver(driver)
        assert read_message(driver) == {"terminated": True}
        assert driver.wait() == 0
        assert driver.stdout.read() == ""
    assert requests == []
    assert list(home.iterdir()) == []
    assert (tmp_path / "stderr").read_text() == ""


def test_local_cluster_survives_sigint_to_driver_process_group(tmp_path):
    # This TMPDIR is also too long for Ray's socket paths.
    with start_driver(INTERRUPT_SCRIPT, tmp_path / "home", TMPDIR=tmp_path) as driver:
        directory = read_message(driver)["directory"]
        os.killpg(driver.pid, signal.SIGINT)
        assert read_message(driver) == {"result": 42}
        assert driver.wait() == 0
    assert find_session_processes(directory) == []
    assert not Path(directory).exists()
    assert (tmp_path / "stderr").read_text() == ""


def test_local_cluster_is_cleaned_up_after_driver_is_killed(tmp_path):
    with start_driver(BUSY_WORKER_SCRIPT, tmp_path / "home") as driver:
        directory = Path(read_message(driver)["directory"])
        wait_until((directory / "busy").exists, "a busy worker")
        descendants = psutil.Process(driver.pid).children(recursive=True)
        assert len(descendants) > 4
        os.killpg(driver.pid, signal.SIGKILL)
    # Without the reaper, Ray's agents would run for another minute.
    wait_until(lambda: not select_live_processes(descendants), "Ray's processes to exit", timeout=30)
    assert not directory.exists()


def test_connect_cluster_reuses_running_ray_and_prints_verbose_output_to_stderr(tmp_path):
    with start_driver(NESTED_SCRIPT, tmp_path / "home") as driver:
        assert read_message(driver) == {"is_same": True, "is_local": False, "is_running": True}
        wait_until(lambda: "worker output" in (tmp_path / "stderr").read_text(), "the worker's output")
        resume_driver(driver)
        assert driver.wait() == 0
        assert driver.stdout.read() == ""


@pytest.mark.parametrize(("affinity", "quota", "expected"), [(2, 8, 2), (8, 3, 3), (8, 0, 1)])
def test_count_usable_cpus_respects_affinity_and_control_group(monkeypatch, affinity, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(affinity)), raising=False)
    monkeypatch.setattr(local, "get_cgroup_cpu_count", lambda: quota)
    assert local.count_usable_cpus() == expected
