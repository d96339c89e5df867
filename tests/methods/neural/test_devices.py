from contextlib import nullcontext

import pytest
import torch

from rayimb.errors import InputError, TrainingError, use_cli_option_names
from rayimb.methods.neural.devices import (
    limit_threads,
    resolve_device,
    select_matmul_dtype,
    wrap_out_of_memory_errors,
)


@pytest.mark.parametrize(("element_count", "expected_thread_count"), [(128 * 128, 1), (500 * 256, 2)])
def test_limit_threads_limits_small_layers_and_restores_on_error(
    element_count, expected_thread_count, request
):
    original_thread_count = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(original_thread_count))
    torch.set_num_threads(2)
    with pytest.raises(KeyboardInterrupt), limit_threads(element_count):
        assert torch.get_num_threads() == expected_thread_count
        raise KeyboardInterrupt
    assert torch.get_num_threads() == 2


def test_resolve_device_rejects_unavailable_and_unknown_devices():
    with pytest.raises(InputError, match="'cuda:99' cannot be used"):
        resolve_device("cuda:99")
    with pytest.raises(InputError, match="cannot be 'tpu'"):
        resolve_device("tpu")


def test_select_matmul_dtype_depends_on_hardware_and_size(monkeypatch):
    cpu = torch.device("cpu")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert select_matmul_dtype(cpu, 128 * 128) == torch.bfloat16
    assert select_matmul_dtype(cpu, 64 * 64) == torch.float32
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert select_matmul_dtype(cpu, 500 * 256) == torch.float32


@pytest.mark.parametrize(
    ("select_option_style", "expected_option"),
    [(nullcontext, "gpus_per_trial"), (use_cli_option_names, "--gpus-per-trial")],
)
def test_out_of_memory_error_names_the_settings_to_change(select_option_style, expected_option):
    with (
        select_option_style(),
        pytest.raises(TrainingError, match=f"{expected_option}.*batch_size"),
        wrap_out_of_memory_errors(),
    ):
        raise torch.OutOfMemoryError("CUDA out of memory")
