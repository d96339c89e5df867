"""The script that a local Ray runs in place of a worker. It asks `fork_server` to fork one.

It imports only the standard library, and ends when the forked worker does.
"""

import json
import os
import socket
import sys

SOCKET_VARIABLE = "RAYIMB_FORK_SOCKET"
# The launcher that Ray would have used.
FALLBACK_VARIABLE = "RAYIMB_WORKER_SCRIPT"
STANDARD_DESCRIPTORS = (0, 1, 2)


def request_worker() -> None:
    """Send this process's standard streams, arguments and environment, and wait for the worker to exit."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[SOCKET_VARIABLE])
        except ConnectionRefusedError:
            # The server was killed, for example because memory ran out.
            os.execv(sys.executable, [sys.executable, os.environ[FALLBACK_VARIABLE], *sys.argv[1:]])
        socket.send_fds(connection, [b"."], STANDARD_DESCRIPTORS)
        connection.sendall(json.dumps([sys.argv[1:], dict(os.environ)]).encode())
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)


if __name__ == "__main__":
    request_worker()
