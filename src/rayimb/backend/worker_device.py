"""The device that Ray assigned to a task or a trial, and the worker's memory usage."""

import re
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray

from rayimb.errors import TrainingError, format_exception_message, format_option

# The GPU memory that a process uses before its first tensor. Torch's memory limit does not include it.
CUDA_CONTEXT_BYTES = 768 * 2**20
MAX_CONCURRENT_MODELS = 5
# Messages that indicate a broken GPU or node. Torch's "CUDA out of memory" depends on the trial instead.
_DEVICE_ERROR_PATTERN = re.compile(
    r"CUDA (driver )?error|CUBLAS_STATUS_|CUDNN_STATUS_|Input/output error|cannot open shared object file"
)


@dataclass(frozen=True)
class Device:
    """One GPU of a node or, if `gpu_id` is None, the node's CPUs."""

    node_id: str
    node_name: str
    gpu_id: str | None

    @property
    def is_gpu(self) -> bool:
        return self.gpu_id is not None

    @property
    def name(self) -> str:
        return f"GPU {self.gpu_id} on {self.node_name}" if self.is_gpu else f"Node {self.node_name}"


class DeviceError(TrainingError):
    """Torch cannot use the GPU that Ray assigned."""


@dataclass(frozen=True)
class WorkerStats:
    """The node and the device of a worker, and its peak memory usage since `reset_peak_memory`."""

    node: str
    device: str
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int | None


def format_node_name(hostname: str, node_id: str) -> str:
    """Return a name that is unique even among nodes on one machine."""
    return f"{hostname}/{node_id[:6]}"


def get_node_name() -> str:
    """Return the name of this process's node, or the hostname outside Ray."""
    hostname = socket.gethostname()
    if not ray.is_initialized():
        return hostname
    return format_node_name(hostname, ray.get_runtime_context().get_node_id())


def get_device() -> Device:
    """Return the device of this Ray worker."""
    return Device(ray.get_runtime_context().get_node_id(), get_node_name(), _get_assigned_gpu_id())


def is_device_error(error: BaseException | None) -> bool:
    """Return whether `error` or one of its causes may not occur on another worker or device."""
    if error is None:
        return False
    is_library_error = isinstance(error, RuntimeError | OSError | ImportError)
    return (
        isinstance(error, DeviceError)
        or (is_library_error and bool(_DEVICE_ERROR_PATTERN.search(str(error))))
        or is_device_error(error.__cause__)
    )


def claim_device(gpu_fraction: float) -> str:
    """Limit torch to `gpu_fraction` of the assigned GPU and return "cuda:0". Without one, return "cpu".

    Raises
    ------
    DeviceError
        If Ray assigned a GPU that torch cannot use.
    """
    gpu_id = _get_assigned_gpu_id()
    if gpu_id is None:
        return "cpu"
    import torch

    try:
        # Ray makes only the assigned GPU visible to a worker, so its index is always 0.
        total_bytes = torch.cuda.get_device_properties(0).total_memory
        memory_fraction = max(gpu_fraction - CUDA_CONTEXT_BYTES / total_bytes, gpu_fraction / 4)
        torch.cuda.set_per_process_memory_fraction(memory_fraction, 0)
        torch.ones(1, device="cuda:0").add_(1).item()
    except (AssertionError, RuntimeError) as error:  # A CPU build of torch raises AssertionError.
        raise DeviceError(
            f"Ray assigned GPU {gpu_id} on {socket.gethostname()}, but torch {torch.__version__} cannot use "
            "it. Install a CUDA build of torch that matches the driver, or pass "
            f"{format_option('gpus_per_trial', 0)} to train on the CPU. {format_exception_message(error)}"
        ) from error
    return "cuda:0"


def count_concurrent_models(model_bytes: int) -> int:
    """Return how many models of `model_bytes` fit in the claimed GPU memory, or 1 on the CPU."""
    cuda = _get_initialized_cuda()
    if cuda is None or not model_bytes or _get_assigned_gpu_id() is None:
        return 1
    claimed_bytes = cuda.get_per_process_memory_fraction(0) * cuda.get_device_properties(0).total_memory
    return min(max(int(claimed_bytes // model_bytes), 1), MAX_CONCURRENT_MODELS)


def reset_peak_memory() -> None:
    """Reset the peak memory counters, because one worker process runs many trials."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    if cuda := _get_initialized_cuda():
        cuda.empty_cache()
        cuda.reset_peak_memory_stats()


def get_worker_stats() -> WorkerStats:
    """Return the node, the device and the peak memory usage of this process."""
    gpu_id = _get_assigned_gpu_id()
    cuda = _get_initialized_cuda()
    return WorkerStats(
        node=get_node_name(),
        device="cpu" if gpu_id is None else f"gpu:{gpu_id}",
        peak_memory_bytes=_read_peak_memory_bytes(),
        peak_gpu_memory_bytes=int(cuda.max_memory_allocated()) if cuda and gpu_id is not None else None,
    )


def _get_assigned_gpu_id() -> str | None:
    # `get_gpu_ids` would start Ray if it is not initialized.
    gpu_ids = ray.get_gpu_ids() if ray.is_initialized() else []
    return str(gpu_ids[0]) if gpu_ids else None


def _get_initialized_cuda() -> Any:
    """Return `torch.cuda` if this process has initialized it, else None. Never import torch."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _read_peak_memory_bytes() -> int:
    """Return the peak resident set size on Linux, and the current one on other systems."""
    with suppress(OSError):
        for line in Path("/proc/self/status").read_bytes().splitlines():
            if line.startswith(b"VmHWM:"):
                return int(line.split()[1]) * 1024
    return int(psutil.Process().memory_info().rss)
