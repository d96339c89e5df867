"""A local Ray cluster that listens on loopback only, sends no outbound requests and leaves no files."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import ray

from rayimb.backend.cluster import fork_client, fork_server, process_reaper
from rayimb.backend.cluster.gpu_detection import count_local_gpus
from rayimb.backend.cluster.ray_private_api import (
    get_cgroup_cpu_count,
    get_cgroup_memory_bytes,
    get_worker_script,
    patch_local_ray_startup,
    reset_token_cache,
)
from rayimb.errors import RunError, format_exception_message

# A run uses one process per CPU, so thread pools would oversubscribe the CPUs.
SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# A socket path has at most 103 bytes, of which Ray uses up to 67 and the session directory's name 16.
MAX_TEMP_PATH_BYTES = 20
_FORK_SOCKET_NAME = "fork"
MIN_OBJECT_STORE_BYTES = 2**27
MAX_OBJECT_STORE_BYTES = 2**33


def count_usable_cpus() -> int:
    """Return the number of CPUs that this process's affinity mask and control group allow."""
    return max(1, min(os.process_cpu_count() or 1, get_cgroup_cpu_count()))


@contextmanager
def start_local_cluster(
    *, cpu_count: int | None, dashboard: bool, verbose: bool, worker_modules: Sequence[str] = ()
) -> Iterator[str]:
    """Run a single-node cluster inside the block, and yield its authentication token.

    `worker_modules` are imported once for all workers, where the system allows it.
    """
    token = secrets.token_hex(32)
    driver_variables = {
        "RAY_AUTH_TOKEN": token,
        # Ray's metrics exporter would send even its loopback traffic to the user's proxy.
        "no_grpc_proxy": "127.0.0.1,::1,localhost",
        # Ray Data's driver would collect a usage report, and query a Prometheus server for it.
        "RAY_DATA_USAGE_DISABLED": "1",
    }
    with ExitStack() as stack:
        directory = stack.enter_context(_create_session_directory())
        stack.enter_context(patch.dict(os.environ, driver_variables))
        for name in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR"):
            os.environ.pop(name, None)
        if fork_server.IS_SUPPORTED:
            stack.enter_context(
                fork_server.start_fork_server(
                    directory / _FORK_SOCKET_NAME, worker_modules, _make_node_variables(directory)
                )
            )
        reset_token_cache()
        try:
            _start_head_node(
                directory, cpu_count or count_usable_cpus(), dashboard=dashboard, verbose=verbose
            )
            yield token
        finally:
            ray.shutdown()
            reset_token_cache()


@contextmanager
def _create_session_directory() -> Iterator[Path]:
    """Yield a private directory. It and its processes are removed when the block ends or the driver dies."""
    is_too_long = os.name == "posix" and len(os.fsencode(tempfile.gettempdir())) > MAX_TEMP_PATH_BYTES
    directory = tempfile.mkdtemp(prefix="rayimb-", dir="/tmp" if is_too_long else None)
    with subprocess.Popen(
        [sys.executable, "-P", process_reaper.__file__, directory],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as reaper:
        try:
            yield Path(directory)
        finally:
            # Closing the pipe is not sufficient, because a fork of the driver may hold it open.
            reaper.communicate(b".")


def _make_node_variables(directory: Path) -> dict[str, str]:
    """Return the variables that Ray's processes inherit and that the driver does not keep."""
    return {
        **SINGLE_THREAD_VARIABLES,
        process_reaper.SESSION_VARIABLE: str(directory),
        fork_client.SOCKET_VARIABLE: str(directory / _FORK_SOCKET_NAME),
        fork_client.FALLBACK_VARIABLE: get_worker_script(),
        # Otherwise a worker's process title overwrites its environment, including the session variable.
        "SPT_NOENV": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "CUDA_CACHE_PATH": os.environ.get("CUDA_CACHE_PATH", str(directory / "cuda")),
    }


def _compute_object_store_bytes() -> int:
    # Pages are allocated on first use, and objects that do not fit are spilled to the session directory.
    return min(max(get_cgroup_memory_bytes() // 10, MIN_OBJECT_STORE_BYTES), MAX_OBJECT_STORE_BYTES)


def _start_head_node(directory: Path, cpu_count: int, *, dashboard: bool, verbose: bool) -> None:
    worker_script = fork_client.__file__ if fork_server.IS_SUPPORTED else None
    try:
        with (
            patch.dict(os.environ, _make_node_variables(directory)),
            patch_local_ray_startup(
                directory, dashboard=dashboard, verbose=verbose, worker_script=worker_script
            ) as private_arguments,
        ):
            ray.init(
                address="local",
                num_cpus=cpu_count,
                num_gpus=count_local_gpus(),
                object_store_memory=_compute_object_store_bytes(),
                include_dashboard=dashboard,
                dashboard_host="127.0.0.1",
                log_to_driver=verbose,
                runtime_env={"worker_process_setup_hook": "rayimb.gc_tuning.reduce_gc_frequency"},
                **private_arguments,
            )
    except Exception as error:
        raise RunError(f"Ray could not start on this machine. {format_exception_message(error)}") from error
