"""Detection of this machine's GPUs, without importing Ray or torch."""

import ctypes
import os
import runpy
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distribution
from itertools import takewhile
from pathlib import Path

from rayimb.errors import InputError, format_option

MIN_GPU_FRACTION = 0.01
NVIDIA_SMI_TIMEOUT_SECONDS = 30
# By the major CUDA version of torch's build, the oldest driver and the lowest compute capability.
CUDA_REQUIREMENTS = {12: (525, 5.0), 13: (580, 7.5)}
_QUERY_FIELDS = ("index", "uuid", "memory.total", "compute_mode", "driver_version", "compute_cap")


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA GPU.

    Attributes
    ----------
    memory_bytes : int
        0 if it is unknown.
    problem : str or None
        The reason why torch cannot use it. What nvidia-smi does not report is assumed to work.
    is_exclusive : bool
        Whether only one process can use it at a time.
    """

    memory_bytes: int = 0
    problem: str | None = None
    is_exclusive: bool = False


def resolve_cluster_address(address: str | None) -> str | None:
    """Return `address` or else RAY_ADDRESS. Return None if they select a local cluster."""
    address = (address or os.environ.get("RAY_ADDRESS", "")).strip()
    return None if address in ("", "local") else address


def query_gpus() -> list[Gpu]:
    """Return every NVIDIA GPU that is visible to this process. This creates no CUDA context."""
    rows = _run_nvidia_smi()
    if not rows:
        return []
    gpus_by_name = {}
    for row in rows:
        mebibytes = row["memory.total"]
        gpus_by_name[row["index"]] = gpus_by_name[row["uuid"]] = Gpu(
            memory_bytes=int(mebibytes) * 2**20 if mebibytes.isdigit() else 0,
            problem=_find_problem(row),
            is_exclusive=row.get("compute_mode") == "Exclusive_Process" and not _is_mps_running(),
        )
    all_indices = ",".join(row["index"] for row in rows)
    visible_names = (name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", all_indices).split(","))
    # CUDA stops at the first invalid name, such as -1. nvidia-smi does not list MIG instances.
    valid_names = takewhile(
        lambda name: name in gpus_by_name or name.startswith(("GPU-", "MIG-")), visible_names
    )
    return [gpus_by_name.get(name, Gpu()) for name in valid_names]


def _run_nvidia_smi() -> list[dict[str, str]]:
    """Return the `_QUERY_FIELDS` of every GPU."""
    # Old drivers reject the field compute_cap.
    for fields in (_QUERY_FIELDS, _QUERY_FIELDS[:-1]):
        command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
        try:
            result = subprocess.run(
                command, capture_output=True, text=True, timeout=NVIDIA_SMI_TIMEOUT_SECONDS
            )
        except OSError, subprocess.TimeoutExpired:
            break
        if result.returncode == 0:
            lines = result.stdout.splitlines()
            rows = (dict(zip(fields, line.split(", "), strict=False)) for line in lines)
            return [row for row in rows if "memory.total" in row]
    return []


def _find_problem(row: Mapping[str, str]) -> str | None:
    """Return why torch cannot use the GPU that nvidia-smi describes in `row`, or None."""
    cuda_version = _read_torch_cuda_version()
    if cuda_version is None:
        return "the installed torch has no CUDA support"
    if row.get("compute_mode") == "Prohibited":
        return "its compute mode is Prohibited"
    min_driver, min_capability = CUDA_REQUIREMENTS.get(cuda_version, (0, 0))
    requirement = f"torch's build for CUDA {cuda_version} needs"
    # A value that nvidia-smi does not know is "[N/A]".
    with suppress(KeyError, ValueError):
        if float(row["compute_cap"]) < min_capability:
            return f"its compute capability is {row['compute_cap']}, and {requirement} {min_capability}"
    with suppress(KeyError, ValueError):
        is_old = int(row["driver_version"].partition(".")[0]) < min_driver
        if is_old and _query_libcuda_version() < cuda_version:
            return f"its driver is {row['driver_version']}, and {requirement} {min_driver}"
    return None


def _read_torch_cuda_version() -> int | None:
    """Return the major CUDA version of torch's build, or None for a build without CUDA."""
    version = runpy.run_path(str(distribution("torch").locate_file("torch/version.py")))["cuda"]
    return int(version.partition(".")[0]) if version else None


def _query_libcuda_version() -> int:
    """Return the major CUDA version of libcuda, which NVIDIA's cuda-compat package raises, or 0."""
    version = ctypes.c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _is_mps_running() -> bool:
    """Return whether NVIDIA's Multi-Process Service lets processes share an exclusive GPU."""
    return os.access(Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control"), os.F_OK)


def count_local_gpus() -> int:
    """Return the number of GPUs that a local cluster offers, which is 0 for a CPU build of torch."""
    gpu_count = len(query_gpus())
    return gpu_count if gpu_count and _read_torch_cuda_version() else 0


def check_gpu_fraction(gpus_per_trial: float | None) -> None:
    """Raise an `InputError` if no cluster could provide `gpus_per_trial`."""
    if gpus_per_trial and not MIN_GPU_FRACTION <= gpus_per_trial <= 1:
        raise InputError(
            f"{format_option('gpus_per_trial')} cannot be {gpus_per_trial:g}: a trial trains on one GPU or "
            f"on a fraction of one. Pass a value from {MIN_GPU_FRACTION} to 1, or 0 for the CPU."
        )


def check_gpus(gpus_per_trial: float | None, address: str | None) -> None:
    """Raise an `InputError`, before Ray starts, if a local cluster could not provide `gpus_per_trial`."""
    check_gpu_fraction(gpus_per_trial)
    if not gpus_per_trial or resolve_cluster_address(address) or _is_ray_initialized():
        return
    gpus = query_gpus()
    if any(gpu.problem is None for gpu in gpus):
        return
    reason = (
        f"this machine's GPU cannot be used: {gpus[0].problem}" if gpus else "this machine has no NVIDIA GPU"
    )
    raise InputError(
        f"{format_option('gpus_per_trial')} is {gpus_per_trial:g}, but {reason}. Omit it to train on the "
        f"CPU, or set {format_option('address')} to a cluster with GPUs."
    )


def _is_ray_initialized() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized()
