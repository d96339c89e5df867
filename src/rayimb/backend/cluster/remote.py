"""Connection to a running cluster with the user's credentials."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from rayimb.backend.cluster.local import SINGLE_THREAD_VARIABLES
from rayimb.backend.cluster.ray_private_api import (
    patch_ray_connection,
    reset_token_cache,
    resolve_auto_address,
)
from rayimb.errors import InputError, format_exception_message, format_option

CONNECT_TIMEOUT_SECONDS = 5
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HTTP2_FRAME_HEADER_BYTES = 9
_HTTP2_SETTINGS_FRAME_TYPE = b"\x04"
_ADDRESS_HINT = "Pass the head node's HOST:PORT, as `ray start` prints it (port 6379 by default)"


@contextmanager
def attach_cluster(address: str, *, verbose: bool) -> Iterator[None]:
    """Connect as a driver to the cluster at `address` inside the block, and leave the cluster running."""
    reset_token_cache()
    try:
        _connect_driver(address, verbose)
        yield
    finally:
        ray.shutdown()
        reset_token_cache()


def _connect_driver(address: str, verbose: bool) -> None:
    try:
        if address == "auto":
            address = resolve_auto_address()
        _check_reachable(address)
        runtime_env = {"env_vars": dict(SINGLE_THREAD_VARIABLES)}
        # Without the override, Ray rejects a submitted job that sets one of the same variables.
        with patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"), patch_ray_connection(address):
            ray.init(address=address, log_to_driver=verbose, runtime_env=runtime_env)
    except AuthenticationError:
        raise InputError(
            f"The Ray cluster at {address} requires a token, which is missing or wrong. Set RAY_AUTH_TOKEN "
            "to the cluster's token, or RAY_AUTH_TOKEN_PATH to its file. "
            "For a cluster without tokens, set RAY_AUTH_MODE=disabled."
        ) from None
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"Cannot attach to the Ray cluster at {address}. {format_exception_message(error)}"
        ) from error


def _check_reachable(address: str) -> None:
    """Raise an `InputError` unless a gRPC server responds at `address`. Ray would retry for minutes."""
    endpoint = _parse_address(address)
    try:
        with socket.create_connection(endpoint, timeout=CONNECT_TIMEOUT_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_PREFACE)
            frame_type = connection.recv(_HTTP2_FRAME_HEADER_BYTES)[3:4]
            if frame_type == _HTTP2_SETTINGS_FRAME_TYPE:
                return
            reason = "the server does not use gRPC"
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise InputError(
        f"No Ray cluster responds at {address} ({reason}). "
        f"{_ADDRESS_HINT}, or omit {format_option('address')} and RAY_ADDRESS to run on this machine."
    )


def _parse_address(address: str) -> tuple[str, int]:
    """Return the host and the port of `address`."""
    if "://" in address:
        raise InputError(
            f"The Ray address {address!r} is a URL, but rayimb must run on a node of the cluster. "
            f"{_ADDRESS_HINT}, or start rayimb through `ray job submit`."
        )
    with suppress(ValueError):
        components = urlsplit(f"//{address}")
        if components.hostname and components.port and components.netloc == address:
            return components.hostname, components.port
    raise InputError(f"The Ray address cannot be {address!r}. {_ADDRESS_HINT}, or 'auto'.")
