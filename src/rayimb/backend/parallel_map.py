"""Parallel execution of calls through Ray Data, one call per row.

Ray Data changes the dtypes of the values in a row, so a row holds only the index of its call and the pickled
result. Tables are passed by object reference.
"""

import logging
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray import cloudpickle

from rayimb.backend.calls import Call, Failure, SerializedCall, create_failure, run_call, serialize_calls
from rayimb.backend.temp_directory import get_temp_directory

MAX_ATTEMPTS = 4


def map_calls(
    calls: Sequence[Call], runtime_env: Mapping[str, Any] | None = None
) -> Iterator[tuple[int, Any]]:
    """Run `calls` in `runtime_env`. Yield the index and the result or `Failure` of each as it finishes."""
    if not calls:
        return
    execution_id = secrets.token_hex(8)
    with ray.data.DataContext.current(create_data_context()), _suppress_data_logs():
        rows = ray.data.from_items(
            [{"index": index} for index in range(len(calls))], override_num_blocks=len(calls)
        )
        results = rows.map(
            _run_row,  # type: ignore[arg-type]
            fn_args=(serialize_calls(calls), execution_id),
            runtime_env=runtime_env,  # type: ignore[arg-type]
        )
        for batch in results.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
            for row in pa.table(batch).to_pylist():
                yield row["index"], cloudpickle.loads(row["result"])


def create_data_context() -> ray.data.DataContext:
    """Return a copy of the current Ray Data context that is configured for `map_calls`."""
    context = ray.data.DataContext.get_current().copy()
    # With reservations enabled, every execution runs one task at a time for its first second.
    context.op_resource_reservation_enabled = False
    context.execution_no_progress_timeout_s = -1
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    return context


@contextmanager
def _suppress_data_logs() -> Iterator[None]:
    logger = logging.getLogger("ray.data")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _run_row(row: Mapping[str, int], calls: Sequence[SerializedCall], execution_id: str) -> dict[str, Any]:
    index = row["index"]
    call = calls[index]
    with _count_attempts(f"rayimb-{execution_id}-{index}") as crash_count:
        if crash_count >= MAX_ATTEMPTS:
            result = Failure(f"Its worker died {MAX_ATTEMPTS} times, possibly because it ran out of memory.")
        else:
            result = run_call(call.function, call.uses_cli_names, *call.arguments)
    try:
        payload = cloudpickle.dumps(result)
    except Exception as error:
        payload = cloudpickle.dumps(create_failure(error))
    return {"index": index, "result": payload}


@contextmanager
def _count_attempts(file_name: str) -> Iterator[int]:
    """Yield the number of earlier attempts on this node whose worker died inside the block.

    Ray Data retries such a task without limit. The count is the size of a file, which outlives the worker.
    """
    counter_path = get_temp_directory() / file_name
    crash_count = 0
    with suppress(OSError), counter_path.open("ab") as counter:
        crash_count = counter.tell()
        counter.write(b".")
    try:
        yield crash_count
    finally:
        counter_path.unlink(missing_ok=True)
