import sys
import threading

import pytest
from ray.exceptions import RaySystemError, WorkerCrashedError

from rayimb.backend.calls import Call, Failure, run_call, serialize_calls
from rayimb.errors import format_option, use_cli_option_names


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


def raise_error(error):
    raise error


def run_locally(function, *arguments):
    (call,) = serialize_calls([Call(function, arguments)])
    return run_call(call.function, call.uses_cli_names, *call.arguments)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (ValueError("bad value"), "ValueError: bad value"),
        (SystemExit(3), "SystemExit: 3"),
        (UnprintableError(), "UnprintableError"),
        (WorkerCrashedError(), "WorkerCrashedError"),
    ],
)
def test_run_call_converts_exception_to_failure(error, reason):
    assert run_call(raise_error, False, error).reason.startswith(reason)


@pytest.mark.parametrize("error", [RaySystemError("lost"), KeyboardInterrupt()])
def test_run_call_propagates_cluster_fault_and_interrupt(error):
    with pytest.raises(type(error)):
        run_call(raise_error, False, error)


def test_run_call_propagates_exit_that_ray_requests():
    exit_from_ray = eval("lambda: sys.exit(1)", {"__name__": "ray._private.worker", "sys": sys})
    with pytest.raises(SystemExit):
        run_call(exit_from_ray, False)


def test_run_call_returns_failed_argument():
    assert run_locally(len, Failure("Resampling failed.")) == Failure("Resampling failed.")


def test_run_call_fails_for_unpicklable_argument():
    assert "The list cannot be pickled" in run_locally(len, [threading.Lock()]).reason


def test_run_call_names_options_in_style_of_driver():
    with use_cli_option_names():
        (call,) = serialize_calls([Call(format_option, ["folds"])])
    assert run_call(call.function, call.uses_cli_names, *call.arguments) == "--folds"
    assert run_locally(format_option, "folds") == "folds"
