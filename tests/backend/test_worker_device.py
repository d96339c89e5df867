import os
from types import SimpleNamespace

import numpy as np
import pytest
import ray

from rayimb.backend import worker_device
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.backend.cluster.gpu_detection import count_local_gpus
from rayimb.backend.worker_device import (
    claim_device,
    count_concurrent_models,
    get_worker_stats,
    is_device_error,
    reset_peak_memory,
)
from rayimb.errors import TrainingError, use_cli_option_names

GIB = 2**30


def test_claim_device_outside_ray_returns_cpu_without_starting_ray():
    assert claim_device(0.5) == "cpu"
    assert get_worker_stats().device == "cpu"
    assert not ray.is_initialized()


def test_claim_device_raises_if_torch_cannot_use_assigned_gpu(monkeypatch):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine's GPU is usable")
    monkeypatch.setattr(worker_device, "_get_assigned_gpu_id", lambda: "3")
    with pytest.raises(TrainingError, match=r"Ray assigned GPU 3 .* gpus_per_trial=0"):
        claim_device(0.5)
    with use_cli_option_names(), pytest.raises(TrainingError, match="--gpus-per-trial 0"):
        claim_device(0.5)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("CUDA error: an illegal memory access was encountered"), True),
        (OSError("libgomp.so.1: cannot open shared object file: No such file or directory"), True),
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), False),
        (ValueError("Unknown category 'CUDA error'"), False),
    ],
)
def test_is_device_error_inspects_error_and_its_cause(error, expected):
    wrapper = TrainingError("Training failed.")
    wrapper.__cause__ = error
    assert is_device_error(error) == is_device_error(wrapper) == expected


@pytest.mark.parametrize(
    ("gpu_id", "model_gib", "expected"),
    [(None, 1, 1), ("0", 9, 1), ("0", 1.5, 2), ("0", 0.1, 5), ("0", 0, 1)],
)
def test_count_concurrent_models_fits_claimed_memory(monkeypatch, gpu_id, model_gib, expected):
    cuda = SimpleNamespace(
        get_per_process_memory_fraction=lambda _: 0.25,
        get_device_properties=lambda _: SimpleNamespace(total_memory=16 * GIB),
    )
    monkeypatch.setattr(worker_device, "_get_assigned_gpu_id", lambda: gpu_id)
    monkeypatch.setattr(worker_device, "_get_initialized_cuda", lambda: cuda)
    assert count_concurrent_models(int(model_gib * GIB)) == expected


@pytest.mark.gpu
@pytest.mark.ray
def test_claim_device_limits_memory_on_real_gpu():
    if not count_local_gpus():
        pytest.skip("needs a CUDA device")

    def exceed_memory_limit():
        import torch

        device = claim_device(0.25)
        total_bytes = torch.cuda.get_device_properties(device).total_memory
        torch.empty(total_bytes // 16, dtype=torch.uint8, device=device)
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(total_bytes // 3, dtype=torch.uint8, device=device)
        return device, total_bytes, get_worker_stats()

    with connect_cluster(None, cpus=1) as cluster:
        task = ray.remote(num_cpus=0, num_gpus=0.25)(exceed_memory_limit)
        device, total_bytes, stats = ray.get(task.remote())
    assert device == "cuda:0"
    assert cluster.nodes[0].gpu_problems == []
    assert stats.device.startswith("gpu:")
    assert total_bytes // 16 <= stats.peak_gpu_memory_bytes < total_bytes // 4
    assert 0 < cluster.nodes[0].gpu_memory_bytes < 1.1 * total_bytes


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="only Linux can reset the peak")
def test_peak_memory_includes_freed_allocation_until_reset():
    np.ones(GIB // 4, dtype=np.uint8)
    peak_bytes = get_worker_stats().peak_memory_bytes
    reset_peak_memory()
    assert 0 < get_worker_stats().peak_memory_bytes < peak_bytes - GIB // 8
