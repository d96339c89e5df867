"""Timeouts that end the worker process, which is the only way to stop native code.

`faulthandler` exits from a thread that does not need the GIL, after writing to a marker file. Ray or Tune
then retries the work, and the retry finds that file and fails instead of hanging again.
"""

import faulthandler
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import ray

from rayimb.backend.cluster.connection import list_live_nodes, run_on_nodes
from rayimb.backend.cluster.ray_private_api import is_task_retry
from rayimb.backend.temp_directory import get_temp_directory
from rayimb.errors import TrainingError, format_option

# `faulthandler` rejects timeouts of centuries.
_MAX_TIMEOUT_SECONDS = 10**8
_MIN_TIMEOUT_SECONDS = 1e-3


class Watchdog:
    """A timer that exits the process once it has run for `seconds` in total."""

    def __init__(self, marker_file: IO[bytes], seconds: float) -> None:
        self._marker_file = marker_file
        self._remaining_seconds = min(seconds, _MAX_TIMEOUT_SECONDS)

    def start_timer(self) -> None:
        self._start_time = time.monotonic()
        seconds = max(self._remaining_seconds, _MIN_TIMEOUT_SECONDS)
        faulthandler.dump_traceback_later(seconds, file=self._marker_file, exit=True)

    def stop_timer(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._remaining_seconds -= time.monotonic() - self._start_time

    @contextmanager
    def pause_timer(self) -> Iterator[None]:
        """Exclude the block, which waits for other work, from the timeout."""
        self.stop_timer()
        try:
            yield
        finally:
            self.start_timer()


@contextmanager
def enforce_timeout(work_id: str, seconds: float, *, is_retry: bool) -> Iterator[Watchdog]:
    """Exit this worker if the block runs for more than `seconds`.

    Raises
    ------
    TrainingError
        If `is_retry`, and an earlier attempt of `work_id` timed out on any node.
    """
    if is_retry and _has_timed_out(work_id):
        raise TrainingError(
            f"It timed out after {seconds:.4g} s. If it needs longer, raise {format_option('trial_timeout')}."
        )
    marker_path = _get_marker_path(work_id)
    with marker_path.open("wb", buffering=0) as marker_file:
        watchdog = Watchdog(marker_file, seconds)
        watchdog.start_timer()
        try:
            yield watchdog
        finally:
            watchdog.stop_timer()
            marker_path.unlink(missing_ok=True)


def call_with_timeout(work_id: str, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` under `enforce_timeout`, inside a Ray task."""
    with enforce_timeout(work_id, seconds, is_retry=is_task_retry()):
        return function(*arguments)


def _get_marker_path(work_id: str) -> Path:
    # Nodes on one machine share the directory.
    return get_temp_directory() / f"rayimb-timeout-{work_id}-{ray.get_runtime_context().get_node_id()}"


def _has_timed_out(work_id: str) -> bool:
    if _pop_marker(work_id):
        return True
    other_node_ids = {info["NodeID"] for info in list_live_nodes()} - {
        ray.get_runtime_context().get_node_id()
    }
    return any(run_on_nodes(other_node_ids, _pop_marker, work_id).values())


def _pop_marker(work_id: str) -> bool:
    """Delete this node's marker of `work_id`, and return whether a timeout, not a crash, left it."""
    marker_path = _get_marker_path(work_id)
    has_content = marker_path.exists() and marker_path.stat().st_size > 0
    marker_path.unlink(missing_ok=True)
    return has_content
