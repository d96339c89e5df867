"""Ray clusters of real processes on loopback, and utilities that observe them."""

import os
import socketserver
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from cluster.two_nodes import start_cluster

# As `sitecustomize` on a node, this executes `statement` after the module `module_name` is imported.
IMPORT_HOOK_TEMPLATE = """
import sys
from importlib.machinery import PathFinder


class PatchFinder:
    def find_spec(self, name, path=None, target=None):
        if name != "{module_name}":
            return None
        spec = PathFinder.find_spec(name, path)
        execute_module = spec.loader.exec_module

        def execute_and_patch(module):
            execute_module(module)
            {statement}

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, PatchFinder())
"""
# Tasks that were assigned a logical GPU run on the CPU.
FAKE_GPU_HOOK = IMPORT_HOOK_TEMPLATE.format(
    module_name="rayimb.backend.worker_device", statement="module.claim_device = lambda gpu_fraction: 'cpu'"
)


def wait_until(condition, description, timeout=120):
    """Poll `condition` and return its first true value. `timeout` only stops a failing test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Timed out waiting for {description}."
        time.sleep(0.1)
    return value


def make_clean_environment(**variables):
    """Return this process's environment without Ray, proxy and thread settings, and with `variables`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") and not name.upper().endswith(("_PROXY", "_NUM_THREADS"))
    }
    return environment | {name: str(value) for name, value in variables.items()}


@contextmanager
def start_recording_server():
    """Yield the port of a loopback server, and a list of the first bytes of every request to it."""
    requests = []

    class RecordingHandler(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(self.request.recv(200))
            self.request.sendall(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1], requests
        finally:
            server.shutdown()


def make_proxy_variables(port):
    """Return the variables that direct every HTTP client to the loopback server on `port`."""
    names = ("http_proxy", "https_proxy", "all_proxy")
    return dict.fromkeys([*names, *map(str.upper, names)], f"http://127.0.0.1:{port}")


@contextmanager
def start_loopback_cluster(*nodes, fake_gpus=True, variables=None):
    """Start one node per dict, such as ``{"cpus": 1, "gpus": 2, "memory": 2**32}``; only "cpus" is required.

    Yield a `LoopbackCluster`. Its GPUs are logical. With `fake_gpus`, `claim_device` returns "cpu" in the
    workers, while `get_worker_stats` still reports the assigned GPU. `variables` are set on every node.
    """
    node_resources = [
        {"num_cpus": node["cpus"], "num_gpus": node.get("gpus", 0), "memory": node.get("memory", 2**32)}
        for node in nodes
    ]
    # Ray limits a node's GPU count to the number of visible devices.
    max_gpu_count = max(resources["num_gpus"] for resources in node_resources)
    variables = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(max_gpu_count))), **(variables or {})}
    with tempfile.TemporaryDirectory() as hook_directory:
        if fake_gpus:
            Path(hook_directory, "sitecustomize.py").write_text(FAKE_GPU_HOOK)
            paths = [hook_directory, variables.get("PYTHONPATH", os.environ.get("PYTHONPATH"))]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        with start_cluster(node_resources, variables=variables) as cluster:
            yield cluster


def set_cluster_variables(monkeypatch, cluster):
    """Set the variables with which this process connects to the `LoopbackCluster` `cluster`."""
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    for name, value in cluster.variables.items():
        monkeypatch.setenv(name, value)
