"""A process that imports the libraries once and forks every worker of a local Ray.

A new interpreter would spend seconds on imports in each worker, each trial actor and each GPU task.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from rayimb.backend.cluster.fork_client import STANDARD_DESCRIPTORS

# On macOS, system libraries are unsafe to use after a fork.
IS_SUPPORTED = sys.platform == "linux"


@contextmanager
def start_fork_server(
    socket_path: Path, module_names: Sequence[str], variables: dict[str, str]
) -> Iterator[None]:
    """Run a server with the environment `variables` inside the block. It first imports `module_names`."""
    # Clients can connect at once, and wait in the backlog until the imports are finished.
    with socket.create_server(str(socket_path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *module_names],
            env=os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    with server:
        try:
            yield
        finally:
            server.kill()


def _import_modules(module_names: Sequence[str]) -> None:
    gc.disable()
    for name in module_names:
        # A worker repeats a failed import, and reports its error.
        with suppress(Exception):
            import_module(name)
    # A collection in a worker would write to every imported object, and thereby copy its page.
    gc.freeze()
    gc.enable()


def _fork_on_request(listener: socket.socket) -> socket.socket:
    """Serve `listener` forever. Return only in a forked process, with the connection to its client."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()


def _adopt_client_state(connection: socket.socket) -> list[str]:
    """Take over the streams and the environment of the client, and return its arguments."""
    import numpy as np

    # Ray ends the whole process group of a worker.
    os.setsid()
    _, descriptors, _, _ = socket.recv_fds(connection, 1, len(STANDARD_DESCRIPTORS))
    for descriptor, standard_descriptor in zip(descriptors, STANDARD_DESCRIPTORS, strict=True):
        os.dup2(descriptor, standard_descriptor)
        os.close(descriptor)
    arguments, variables = json.load(connection.makefile())
    os.environ.clear()
    os.environ.update(variables)
    np.random.seed()  # noqa: NPY002 - otherwise all workers share the state of the global generator
    return arguments


if __name__ == "__main__":
    _import_modules(sys.argv[2:])
    from rayimb.backend.cluster.ray_private_api import run_worker

    client_connection = _fork_on_request(socket.socket(fileno=int(sys.argv[1])))
    run_worker(_adopt_client_state(client_connection))
