"""Application of a function to every partition of a large table, through Ray Data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any
from unittest.mock import patch

import pyarrow as pa
import ray
from ray.data.exceptions import UserCodeException
from ray.exceptions import RayError

from rayimb.backend.calls import Call, Failure
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.backend.cluster.ray_private_api import get_trial_runtime_env
from rayimb.backend.parallel_map import map_calls
from rayimb.backend.signals import handle_signals
from rayimb.errors import InputError, RunError, format_exception_message, prefix_input_errors
from rayimb.io.partitions import LargeSource, Partition, read_partition


@contextmanager
def connect_partition_cluster(
    worker_module: str, address: str | None = None, cpus: int | None = None
) -> Iterator[None]:
    """Apply `connect_cluster` for tasks of `worker_module`, and convert a cluster fault to a `RunError`."""
    try:
        with handle_signals(), connect_cluster(address, cpus=cpus, worker_modules=[worker_module]):
            yield
    except (RayError, UserCodeException, ConnectionError) as error:
        raise RunError(f"Ray could not process the table. {format_exception_message(error)}") from error


def list_partitions(source: LargeSource) -> Sequence[Any]:
    """Return the partitions of `source`. A Ray Dataset is executed once, and its blocks are retained."""
    if source.partitions is not None:
        return source.partitions
    with patch.object(source.source.context.execution_options, "preserve_order", True):
        refs = source.source.to_arrow_refs()
    row_counts = map_partitions(_count_rows, refs, range(len(refs)))
    return [ref for ref, row_count in zip(refs, row_counts, strict=True) if row_count]


def map_partitions(
    function: Callable[..., Any], partitions: Sequence[Any], keys: Sequence[Any], *shared_arguments: Any
) -> list[Any]:
    """Return `function(rows, key, *shared_arguments)` for the rows and the key of every partition, in order.

    A task reads its own partition, and the result must be small. The first failure raises.
    """
    shared_refs = [ray.put(argument) for argument in shared_arguments]
    calls = [
        Call(_apply_to_partition, (function, partition, key, *shared_refs))
        for partition, key in zip(partitions, keys, strict=True)
    ]
    results = {}
    with closing(map_calls(calls, get_trial_runtime_env())) as finished_calls:  # type: ignore[type-var]
        for index, result in finished_calls:
            if isinstance(result, InputError):
                raise result
            if isinstance(result, Failure):
                raise RunError(f"Partition {index + 1:,} of {len(calls):,} failed. {result.reason}")
            results[index] = result
    return [results[index] for index in range(len(calls))]


def _apply_to_partition(
    function: Callable[..., Any], partition: Partition | pa.Table, *arguments: Any
) -> Any:
    """Return an `InputError` as the result, because a `Failure` does not keep the type of its exception."""
    is_block = isinstance(partition, pa.Table)
    try:
        with prefix_input_errors("In a block of the Ray Dataset" if is_block else f"In {partition}"):
            return function(partition if is_block else read_partition(partition), *arguments)
    except InputError as error:
        return error


def _count_rows(rows: pa.Table, index: int) -> int:
    return len(rows)
