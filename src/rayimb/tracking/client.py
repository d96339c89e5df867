"""Call MLflow in a subprocess.

MLflow reads its credentials, timeouts and telemetry switch from the environment, which must stay unchanged
for the caller's own use of it. A subprocess can also be killed when a server stops responding.
"""

import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any
from urllib.parse import unquote

from rayimb.errors import RunError, format_exception_message

_DEFAULT_VARIABLES = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
_FIXED_VARIABLES = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
# The user information ends at the last "@", because a password may contain that character unescaped.
_URI_PATTERN = re.compile(r"(?P<scheme>[\w+.-]+://)?(?:(?P<user_info>.*)@)?(?P<location>.*)", re.DOTALL)


class TrackingClient:
    """Calls functions against the tracking server at `uri`.

    Attributes
    ----------
    public_uri : str
        `uri` without its user name, password and query.
    """

    def __init__(self, uri: str) -> None:
        match = _URI_PATTERN.fullmatch(uri)
        assert match is not None
        scheme = match["scheme"] or ""
        location, _, query = match["location"].partition("?")
        self.public_uri = scheme + location
        user_info = match["user_info"] or ""
        user_name, _, password = user_info.partition(":")
        secrets = (user_info, password, unquote(password), query)
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._variables = {"MLFLOW_TRACKING_URI": uri}
        if scheme.lower() in ("http://", "https://") and user_info:
            self._variables = {
                "MLFLOW_TRACKING_URI": scheme + match["location"],
                "MLFLOW_TRACKING_USERNAME": unquote(user_name),
                "MLFLOW_TRACKING_PASSWORD": unquote(password),
            }

    def call_function[T](self, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
        """Return `function(*arguments)`. Raise a `RunError` if it fails or exceeds `timeout` seconds."""
        variables = _DEFAULT_VARIABLES | dict(os.environ) | _FIXED_VARIABLES | self._variables
        try:
            process = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=pickle.dumps((function, arguments)),
                env=variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
                capture_output=True,
                timeout=timeout,
                check=True,
            )
            result, error_message = pickle.loads(process.stdout)
        except subprocess.TimeoutExpired:
            error_message = f"It did not finish in {timeout:.0f} seconds."
        except subprocess.CalledProcessError as error:
            error_message = f"Its client exited with code {error.returncode}."
        if error_message is None:
            return result
        for secret in self._secrets:
            error_message = error_message.replace(secret, "***")
        message = format_exception_message(RunError(error_message))
        raise RunError(f"Logging to MLflow at {self.public_uri} failed. {message}")


def _serve_call() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    response: tuple[Any, str | None]
    # MLflow prints links to standard output, which carries the result.
    with redirect_stdout(sys.stderr):
        try:
            response = (function(*arguments), None)
        except Exception as error:
            # The caller shortens the message after it has removed the credentials.
            response = (None, f"{type(error).__name__}: {error}")
    pickle.dump(response, sys.stdout.buffer)


if __name__ == "__main__":
    _serve_call()
