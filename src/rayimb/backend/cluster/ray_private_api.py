"""All uses of Ray's private API. Ray's minor version is pinned, and tests cover every use."""

import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray._common.utils import get_system_memory
from ray._private import log, node, ray_constants, services, utils, worker
from ray._private.runtime_env.context import RuntimeEnvContext, update_envs
from ray._private.workers import setup_worker
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from rayimb.errors import InputError

_NO_TELEMETRY_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
}
# Ray would start one worker per CPU in the default runtime environment, which no rayimb task uses.
_NO_PRESTART_CONFIG = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
_STDERR_DESCRIPTOR = 2


def get_cgroup_cpu_count() -> int:
    """Return the number of CPUs that this process's control group allows."""
    return int(utils.get_num_cpus(override_docker_cpu_warning=True))


def get_cgroup_memory_bytes() -> int:
    """Return the memory limit of this process's control group."""
    return int(get_system_memory())


def reset_token_cache() -> None:
    """Discard the authentication token, which Ray otherwise caches for the lifetime of the process."""
    AuthenticationTokenLoader.instance().reset_cache()


def resolve_auto_address() -> str:
    """Return the `host:port` that the address "auto" selects. Raise a `ConnectionError` if there is none."""
    return str(services.get_ray_address_from_environment("auto", None))


def get_trial_runtime_env() -> dict[str, Any]:
    """Return the runtime environment that Tune assigns to its actors.

    Ray keeps one worker pool per runtime environment. Driver tasks that request this one share their workers
    with the trials' tasks, so libraries are not imported again in every stage.
    """
    from ray.tune.execution.class_cache import DEFAULT_ENV_VARS, ENV_VARS_TO_PROPAGATE

    propagated_variables = {name: os.environ[name] for name in ENV_VARS_TO_PROPAGATE if name in os.environ}
    return {"env_vars": DEFAULT_ENV_VARS | propagated_variables}


def is_task_retry() -> bool:
    """Return whether Ray has already started the current task on another worker."""
    current_worker: Any = worker.global_worker
    return bool(current_worker.core_worker.get_current_task_attempt_number())


def get_trial_actor(tune_trial: Any) -> Any:
    """Return the handle of the actor that runs `tune_trial`."""
    return tune_trial.temporary_state.ray_actor


def get_dashboard_url() -> str | None:
    """Return the URL of Ray's dashboard, which the public API gives only to the caller of `ray.init`."""
    driver_node = worker.global_worker.node
    url = os.environ.get("RAY_OVERRIDE_DASHBOARD_URL") or (driver_node and driver_node.webui_url)
    if not url:
        return None
    return url if "://" in url else f"http://{url}"


@contextmanager
def redirect_ray_output(verbose: bool) -> Iterator[None]:
    """Discard Ray's messages or, if `verbose`, print them all to standard error."""
    print_worker_logs = worker.print_worker_logs

    def print_to_stderr(data: Any, _stream: Any, ignore_prefix: bool = False) -> None:
        if verbose:
            print_worker_logs(data, sys.stderr, ignore_prefix)

    with ExitStack() as stack:
        stack.enter_context(patch.object(worker, "print_worker_logs", print_to_stderr))
        if not verbose:
            # Every Ray library adds a handler of this class when it is imported.
            stack.enter_context(patch.object(log.PlainRayHandler, "emit", lambda *_: None))
        yield


def get_worker_script() -> str:
    """Return the path of the script with which Ray starts a worker."""
    return setup_worker.__file__


def run_worker(arguments: Sequence[str]) -> None:
    """Become the worker that the raylet requested with `arguments`, without starting a new interpreter."""
    options, worker_arguments = setup_worker.parser.parse_known_args(arguments)
    context = RuntimeEnvContext.deserialize(options.serialized_runtime_env_context or "{}")
    if context.command_prefix or context.py_executable != sys.executable:
        context.exec_worker(worker_arguments, setup_worker.Language.Value(options.language))
    update_envs(context.env_vars)
    sys.argv = worker_arguments
    runpy.run_path(sys.argv[0], run_name="__main__")


@contextmanager
def patch_local_ray_startup(
    directory: Path, *, dashboard: bool, verbose: bool, worker_script: str | None
) -> Iterator[dict[str, Any]]:
    """Make `ray.init` start a head node on loopback with only the processes that a run needs.

    Yield the private keyword arguments that the call requires. `worker_script` replaces Ray's launcher.
    """

    class MinimalNode(node.Node):
        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            self._ray_params.setup_worker_path = worker_script or self._ray_params.setup_worker_path
            super().start_raylet(*arguments, **options)

        def start_api_server(self, **options: Any) -> None:
            # Ray starts this process even without a dashboard. It reports usage, and queries cloud metadata
            # addresses unless its home directory contains this file.
            if dashboard:
                (directory / "ray_bootstrap_config.yaml").write_text("{}")
                with patch.dict(os.environ, HOME=str(directory), PYTHONPATH=os.pathsep.join(sys.path)):
                    super().start_api_server(**options)

        def start_log_monitor(self) -> None:
            if verbose:
                super().start_log_monitor()

        def start_monitor(self) -> None:
            """Skip the autoscaler, which a single node does not need."""

        def start_reaper_process(self) -> None:
            """Skip Ray's reaper, which changes the driver's process group. `process_reaper` replaces it."""

        def kill_all_processes(self, *_: Any, **__: Any) -> None:
            # The session directory is deleted, so a graceful shutdown would only add seconds.
            super().kill_all_processes(check_alive=False, allow_graceful=False)

    with (
        patch.object(node, "Node", MinimalNode),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        patch.object(utils, "set_sigterm_handler", lambda _: None),
        # A signal to the driver's process group must leave Ray running while the driver shuts down.
        patch.object(services, "ConsolePopen", partial(services.ConsolePopen, start_new_session=True)),
    ):
        system_config = _NO_PRESTART_CONFIG | ({} if dashboard else _NO_TELEMETRY_CONFIG)
        yield {"_temp_dir": str(directory), "_system_config": system_config}


@contextmanager
def patch_ray_connection(address: str) -> Iterator[None]:
    """Make `ray.init` use `address` unchanged, and raise an exception instead of aborting the process."""

    class ValidatedNode(node.Node):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            if os.name == "posix" and not Path(self.raylet_socket_name).exists():
                raise InputError(
                    f"This machine is not a node of the Ray cluster at {address}. "
                    "Run rayimb on one of its nodes, or through `ray job submit`."
                )

        def _init_gcs_client(self) -> None:
            # Ray's native code both raises and prints an authentication error.
            with _suppress_native_stderr():
                super()._init_gcs_client()

    with (
        patch.object(node, "Node", ValidatedNode),
        # Ray replaces a loopback host with the external address, where a loopback cluster does not listen.
        patch.object(services, "resolve_ip_for_localhost", lambda host: host),
        patch.object(utils, "set_sigterm_handler", lambda _: None),
    ):
        yield


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), _STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
