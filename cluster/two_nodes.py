"""A two-node Ray cluster on this machine that uses loopback and a token, and sends no outbound requests.

python cluster/two_nodes.py                   runs until Ctrl-C, and prints the variables for connecting
python cluster/two_nodes.py COMMAND [ARG...]  runs COMMAND on the cluster, then stops it
"""

import argparse
import json
import os
import secrets
import shlex
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rayimb.backend.cluster import process_reaper

# `ray start` cannot add a second node to a loopback cluster, but Ray's cluster_utils can.
START_SCRIPT = f"""
import json, os, sys
from ray.cluster_utils import Cluster

cluster = Cluster(shutdown_at_exit=False)
for session, options in json.loads(sys.argv[1]):
    os.environ["{process_reaper.SESSION_VARIABLE}"] = session
    cluster.add_node(**options)
"""
INTERRUPTED_EXIT_CODE = 130


@dataclass
class LoopbackCluster:
    """A running cluster. Node 0 is the head node, and `reapers` has one process per node."""

    directory: Path
    address: str
    dashboard_url: str | None
    reapers: list = field(default_factory=list)

    @property
    def variables(self):
        """The environment variables that a driver or `ray job submit` needs."""
        proxy_exclusions = os.getenv("no_proxy", os.getenv("NO_PROXY"))
        variables = {
            "RAY_ADDRESS": self.address,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.directory / "token"),
            "no_proxy": f"127.0.0.1,{proxy_exclusions}" if proxy_exclusions else "127.0.0.1",
        }
        if self.dashboard_url:
            variables["RAY_API_SERVER_ADDRESS"] = self.dashboard_url
        return variables

    @property
    def environment(self):
        """The complete environment of a subprocess that connects through RAY_ADDRESS."""
        environment = os.environ | self.variables
        environment.pop("RAY_AUTH_TOKEN", None)
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
        return environment

    def get_session(self, node_index):
        """Return the value of the session variable in the processes of the node `node_index`."""
        return str(self.directory / str(node_index) if node_index else self.directory)

    def find_processes(self, node_index):
        """Return the live processes of the node `node_index`, including its workers."""
        return process_reaper.find_session_processes(self.get_session(node_index))

    def kill_node(self, node_index):
        """Send SIGKILL to every process of the node `node_index`."""
        reaper = self.reapers[node_index]
        if reaper.poll() is None:
            reaper.communicate(b".")


@contextmanager
def start_cluster(node_resources, *, accept_jobs=False, variables=None):
    """Run one node per entry of `node_resources`, such as ``{"num_cpus": 1}``, and yield the cluster.

    `accept_jobs` starts the dashboard, which serves `ray job submit`. `variables` are set on every node.
    """
    gcs_port, dashboard_port = _find_free_ports()
    # Socket paths are limited to about 100 bytes, so TMPDIR is ignored.
    directory = Path(tempfile.mkdtemp(prefix="rayimb-", dir="/tmp"))
    dashboard_url = f"http://127.0.0.1:{dashboard_port}" if accept_jobs else None
    cluster = LoopbackCluster(directory, f"127.0.0.1:{gcs_port}", dashboard_url)
    common_options = {"dashboard_agent_listen_port": 0, "include_log_monitor": accept_jobs}
    node_options = [common_options | resources for resources in node_resources]
    node_options[0] |= {
        "gcs_server_port": gcs_port,
        "include_dashboard": accept_jobs,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": dashboard_port,
        "no_monitor": not accept_jobs,
    }
    try:
        _start_nodes(cluster, node_options, variables or {})
        yield cluster
    finally:
        for node_index in reversed(range(len(cluster.reapers))):
            cluster.kill_node(node_index)
        shutil.rmtree(directory, ignore_errors=True)


def _find_free_ports():
    """Return two different unused loopback ports."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def _start_nodes(cluster, node_options, variables):
    sessions = [cluster.get_session(node_index) for node_index in range(len(node_options))]
    for session in sessions:
        # A reaper also cleans up its node if this process is killed.
        command = [sys.executable, "-P", process_reaper.__file__, session]
        cluster.reapers.append(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
    environment = cluster.environment | prepare_home_directory(cluster.directory) | variables
    # This selects loopback on every operating system.
    environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    del environment["RAY_ADDRESS"]
    log_path = cluster.directory / "start.log"
    command = [sys.executable, "-c", START_SCRIPT, json.dumps(list(zip(sessions, node_options, strict=True)))]
    with log_path.open("w") as log:
        exit_code = subprocess.call(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    if exit_code:
        raise RuntimeError(f"Ray did not start:\n{log_path.read_text()}")


def prepare_home_directory(directory):
    """Set up `directory` as the nodes' home, and return the variables that prevent outbound requests."""
    (directory / "token").write_text(secrets.token_hex(32))
    # A head node does not query cloud metadata addresses if its home directory contains this file.
    (directory / "ray_bootstrap_config.yaml").write_text("{}")
    if (credentials := Path.home() / ".aws").is_dir():
        (directory / ".aws").symlink_to(credentials)
    return {
        "HOME": str(directory),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": str(directory),
        "RAY_USAGE_STATS_ENABLED": "0",
        # A head node posts a short report even if usage statistics are disabled.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
        # Otherwise a worker's process title overwrites the session variable.
        "SPT_NOENV": "1",
        process_reaper.SESSION_VARIABLE: str(directory),
    }


def _run_command(command, environment):
    """Run `command` and return its exit code. After a signal, the cluster runs until the command exits."""
    with subprocess.Popen(command, env=environment) as process:
        # The terminal also sends SIGINT to the command.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        return process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cpus", type=int, default=1, help="CPUs per node (default 1)")
    parser.add_argument("--gpus", type=int, default=0, help="GPUs of the second node (default 0)")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.cpus < 1 or options.gpus < 0:
        parser.error("--cpus must be 1 or more, and --gpus 0 or more")
    head_resources = {"num_cpus": options.cpus, "object_store_memory": 2**30}
    worker_resources = head_resources | {"num_gpus": options.gpus}
    with (
        suppress(KeyboardInterrupt),
        start_cluster([head_resources, worker_resources], accept_jobs=True) as cluster,
    ):
        if options.command:
            try:
                return _run_command(options.command, cluster.environment)
            except OSError as error:
                parser.error(f"cannot run {options.command[0]}: {error.strerror}")
        print("unset RAY_AUTH_TOKEN")
        for name, value in cluster.variables.items():
            print(f"export {name}={shlex.quote(value)}", flush=True)
        print("Paste these lines into another shell. Ctrl-C stops the cluster.", file=sys.stderr)
        signal.pause()
    return INTERRUPTED_EXIT_CODE


if __name__ == "__main__":
    sys.exit(main())
