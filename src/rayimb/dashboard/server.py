"""The HTTP server of the dashboard, which runs in a background thread."""

import errno
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from rayimb.config.parsers import StrPath
from rayimb.dashboard.app import create_application
from rayimb.dashboard.auth_middleware import LOOPBACK_ADDRESS, TokenAuthenticator
from rayimb.dashboard.run_repository import RunRepository
from rayimb.errors import InputError, format_option

_MAX_PORT = 65535
_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS = 2
_THREAD_JOIN_TIMEOUT_SECONDS = 10


@contextmanager
def serve_dashboard(path: StrPath, port: int = 0) -> Iterator[str]:
    """Serve the dashboard on loopback for the duration of the `with` block.

    Parameters
    ----------
    path : str or path-like
        A run, a suite, or a directory of runs.
    port : int
        0 selects any free port.

    Yields
    ------
    str
        The URL, including the access token.
    """
    repository = RunRepository(path)
    token = secrets.token_urlsafe(24)
    with _create_listening_socket(port) as listener:
        bound_port = listener.getsockname()[1]
        config = uvicorn.Config(
            create_application(repository, TokenAuthenticator(token, bound_port)),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACEFUL_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        thread.start()
        try:
            # The socket is already listening, so connections are queued until the thread accepts them.
            yield f"http://{LOOPBACK_ADDRESS}:{bound_port}/?token={token}"
        finally:
            server.should_exit = True
            thread.join(timeout=_THREAD_JOIN_TIMEOUT_SECONDS)


def _create_listening_socket(port: int) -> socket.socket:
    option = format_option("port")
    if not 0 <= port <= _MAX_PORT:
        raise InputError(f"{option} cannot be {port}. Use a port from 1 to {_MAX_PORT}, or omit it.")
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use."
        else:
            message = f"Port {port} cannot be used: {os.strerror(error.errno or 0)}."
        raise InputError(f"{message} Choose another {option}, or omit it to use a free port.") from None
