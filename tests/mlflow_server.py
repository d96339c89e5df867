"""A real MLflow tracking server on loopback, with its telemetry off."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.clusters import wait_until

NO_TELEMETRY_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


@contextmanager
def start_mlflow_server(directory):
    """Yield the `host:port` of a server that stores its database and artifacts in `directory`."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        host, port = placeholder.getsockname()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        host,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    variables = os.environ | NO_TELEMETRY_VARIABLES | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=directory, env=variables, start_new_session=True) as server:

        def is_listening():
            assert server.poll() is None, "The MLflow server exited."
            with socket.socket() as client:
                return client.connect_ex((host, port)) == 0

        try:
            wait_until(is_listening, "the MLflow server")
            yield f"{host}:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)
