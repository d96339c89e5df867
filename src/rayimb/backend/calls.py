"""Function calls on workers. A call returns a `Failure` instead of raising, unless the cluster has failed.

Exceptions are formatted on the worker that raised them, because a user's exception may not be picklable.
"""

import secrets
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

from rayimb.backend.code_shipping import SerializedObject, serialize_object
from rayimb.backend.watchdog import call_with_timeout
from rayimb.backend.worker_device import Device, get_device, is_device_error
from rayimb.errors import format_exception_message, format_option, use_cli_option_names


@dataclass(frozen=True)
class Failure:
    """The result of a call that raised an exception, or that received a `Failure` as an argument.

    `device` is set if the exception indicates a fault of that device, so that a retry may succeed.
    """

    reason: str
    device: Device | None = None


class FailureError(Exception):
    """Propagates the `Failure` of another call, with `context` before its reason."""

    def __init__(self, context: str, failure: Failure) -> None:
        self.failure = Failure(f"{context} {failure.reason}", failure.device)


@dataclass(frozen=True, eq=False)
class Call:
    """A function of rayimb and its positional arguments. Object references are resolved on the worker.

    `timeout_seconds` counts from when a worker has the arguments.
    """

    function: Callable[..., Any]
    arguments: Sequence[Any]
    timeout_seconds: float | None = None


@dataclass(frozen=True, eq=False)
class SerializedCall:
    """A call whose arguments are object references or `SerializedObject`s."""

    function: Callable[..., Any]
    arguments: Sequence[ray.ObjectRef | SerializedObject[Any]]
    uses_cli_names: bool


def serialize_calls(calls: Sequence[Call]) -> list[SerializedCall]:
    """Serialize `calls`. An argument that several calls have in common is pickled once."""
    serialized_by_id: dict[int, SerializedObject[Any]] = {}

    def serialize_argument(argument: Any) -> ray.ObjectRef | SerializedObject[Any]:
        if isinstance(argument, ray.ObjectRef):
            return argument
        if id(argument) not in serialized_by_id:
            serialized_by_id[id(argument)] = serialize_object(argument)
        return serialized_by_id[id(argument)]

    uses_cli_names = is_cli_caller()
    return [
        SerializedCall(_bind_timeout(call), list(map(serialize_argument, call.arguments)), uses_cli_names)
        for call in calls
    ]


def _bind_timeout(call: Call) -> Callable[..., Any]:
    if call.timeout_seconds is None:
        return call.function
    return partial(call_with_timeout, secrets.token_hex(8), call.timeout_seconds, call.function)


def run_call(function: Callable[..., Any], uses_cli_names: bool, *arguments: Any) -> Any:
    """Call `function` with the arguments of a `SerializedCall`. Return its result or a `Failure`."""
    try:
        values = []
        for argument in arguments:
            value = _resolve_argument(argument)
            if isinstance(value, Failure):
                return value
            values.append(value)
        with apply_option_style(uses_cli_names):
            return function(*values)
    except BaseException as error:
        return create_failure(error)


def _resolve_argument(argument: Any) -> Any:
    if isinstance(argument, ray.ObjectRef):
        return ray.get(argument)
    return argument.load() if isinstance(argument, SerializedObject) else argument


def create_failure(error: BaseException) -> Failure:
    """Convert `error` to a `Failure`. Re-raise a cluster fault, so that the work is retried."""
    if isinstance(error, FailureError):
        return error.failure
    cause = error
    while isinstance(cause, RayTaskError):
        cause = cause.cause
    is_worker_crash = isinstance(cause, WorkerCrashedError | OutOfMemoryError)
    if (isinstance(cause, RayError) and not is_worker_crash) or _is_worker_shutdown(error):
        raise error
    try:
        return Failure(format_exception_message(cause), get_device() if is_device_error(cause) else None)
    except Exception:
        # The `__str__` of a user's exception raised.
        return Failure(type(cause).__name__)


def _is_worker_shutdown(error: BaseException) -> bool:
    """Return whether `error` comes from a signal or from Ray, as opposed to a part that calls `sys.exit`."""
    if not isinstance(error, SystemExit):
        return isinstance(error, KeyboardInterrupt)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__", "").startswith("ray.")


def is_cli_caller() -> bool:
    """Return whether messages currently name command-line flags instead of Python parameters."""
    return format_option("seed") != "seed"


@contextmanager
def apply_option_style(uses_cli_names: bool) -> Iterator[None]:
    """Make a worker's messages name options in the style of the driver inside the block."""
    with ExitStack() as stack:
        if uses_cli_names:
            stack.enter_context(use_cli_option_names())
        yield
