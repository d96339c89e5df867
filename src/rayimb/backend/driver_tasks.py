"""Concurrent runs on one cluster. The driver of each run is a Ray task on this process's node.

A run changes process-wide state (the environment, signal handlers and Ray Data's context), so it needs a
process of its own. Unlike subprocesses, tasks belong to this job, and therefore share its workers.
"""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import ray
from ray.exceptions import RayError

from rayimb.backend import tune_runner
from rayimb.backend.calls import Call, create_failure, run_call, serialize_calls
from rayimb.backend.cluster import connection
from rayimb.backend.evaluation_executor import cancel_tasks

_CANCEL_TIMEOUT_SECONDS = 10


class DriverPool:
    """A context manager that runs calls by name, and cancels those that are unfinished at its exit.

    `dashboard_url` is that of the cluster, which a task cannot look up.
    """

    def __init__(self, dashboard_url: str | None) -> None:
        self._dashboard_url = dashboard_url
        self._names: dict[ray.ObjectRef, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if refs := list(self._names):
            cancel_tasks(refs)
            # A run counts as interrupted only when its driver has released the lock.
            ray.wait(refs, num_returns=len(refs), timeout=_CANCEL_TIMEOUT_SECONDS)

    @property
    def active_names(self) -> list[str]:
        """The names of the calls whose results have not been collected."""
        return list(self._names.values())

    def submit_call(self, name: str, call: Call) -> None:
        """Start `call` in a new process that has this one's working directory and environment."""
        (serialized,) = serialize_calls([call])
        options: dict[str, Any] = {
            # A driver waits for tasks that need the CPUs.
            "num_cpus": 0,
            "max_retries": 0,
            "max_calls": 1,
            "name": name,
            "label_selector": {connection.NODE_ID_LABEL: ray.get_runtime_context().get_node_id()},
        }
        task: Any = ray.remote(**options)(_run_driver)
        variables = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
        arguments = (serialized.function, serialized.uses_cli_names, *serialized.arguments)
        self._names[task.remote(Path.cwd(), variables, self._dashboard_url, *arguments)] = name

    def collect_result(self, timeout: float) -> tuple[str, Any] | None:
        """Return the name and the result or `Failure` of a finished call, or None after `timeout` seconds."""
        ready_refs, _ = ray.wait(list(self._names), timeout=timeout)
        if not ready_refs:
            return None
        name = self._names.pop(ready_refs[0])
        try:
            return name, ray.get(ready_refs[0])
        except RayError as error:
            return name, create_failure(error)


def _run_driver(
    working_directory: Path, variables: Mapping[str, str], dashboard_url: str | None, *arguments: Any
) -> Any:
    os.chdir(working_directory)
    os.environ.update(variables)
    # Tune registers a trainable by job and function name, so concurrent searches would swap their data.
    tune_runner.run_trial.__name__ += f"_{secrets.token_hex(8)}"
    # Ray gives every worker the default dashboard address, even if the cluster has no dashboard.
    with patch.object(connection, "get_dashboard_url", return_value=dashboard_url):
        return run_call(*arguments)
