"""Selection of the device, and of the precision and thread count of matrix products."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rayimb.errors import InputError, TrainingError, format_option

# For a layer output with fewer elements, the overhead of a bf16 product exceeds its savings.
_MIN_BF16_ELEMENTS = 1 << 14
# For fewer elements, additional threads gain little, and their synchronization is slow on a loaded machine.
_MIN_MULTITHREADED_ELEMENTS = 1 << 16
_MIN_BF16_COMPUTE_CAPABILITY = 8


def resolve_device(name: str) -> torch.device:
    """Return the device `name`, or raise an `InputError`. Only "auto" falls back to the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device_type, _, index_text = str(name).partition(":")
    if device_type not in ("cpu", "cuda") or (index_text and not index_text.isdecimal()):
        raise InputError(
            f"{format_option('device')} cannot be {name!r}. Choose from 'cpu', 'cuda', 'cuda:N' and 'auto'."
        )
    if device_type == "cpu":
        return torch.device("cpu")
    device_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index_text or 0) >= device_count:
        raise InputError(
            f"The device {name!r} cannot be used: torch {torch.__version__} detects {device_count} CUDA "
            f"devices. Use {format_option('device', 'cpu')}, or install a CUDA build of torch and its driver."
        )
    return torch.device("cuda", int(index_text) if index_text else torch.cuda.current_device())


def select_matmul_dtype(device: torch.device, element_count: int) -> torch.dtype:
    """Return bf16 or fp32 for layer outputs of `element_count` elements on `device`.

    The choice depends on hardware capabilities and never on timings, so that a seed reproduces its rows.
    """
    if element_count >= _MIN_BF16_ELEMENTS and _has_native_bf16(device):
        return torch.bfloat16
    return torch.float32


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= _MIN_BF16_COMPUTE_CAPABILITY
    capabilities = torch.cpu.get_capabilities()
    has_instructions = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.backends.mkldnn.is_available() and has_instructions


@contextmanager
def limit_threads(element_count: int) -> Iterator[None]:
    """Limit torch to one thread inside the block if layer outputs of `element_count` elements are small."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(previous_thread_count if element_count >= _MIN_MULTITHREADED_ELEMENTS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def wrap_out_of_memory_errors() -> Iterator[None]:
    """Convert torch's `OutOfMemoryError` into a `TrainingError` that names the settings to change."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise TrainingError(
            f"Training ran out of GPU memory. Raise {format_option('gpus_per_trial')}, "
            "or lower batch_size, generator_dim or discriminator_dim."
        ) from None
