import subprocess
import sys

import pytest

from rayimb.backend.cluster import gpu_detection
from rayimb.backend.cluster.gpu_detection import check_gpus, count_local_gpus, query_gpus
from rayimb.errors import InputError
from tests.nvidia_smi import write_nvidia_smi

GIB = 2**30


@pytest.fixture
def nvidia_smi(monkeypatch, tmp_path):
    """The path of a fake nvidia-smi that lists two GPUs. Deleting it simulates a machine without any."""
    path = write_nvidia_smi(tmp_path, {"memory.total": 16384}, {"memory.total": 8192})
    monkeypatch.setattr(gpu_detection, "_read_torch_cuda_version", lambda: 13)
    monkeypatch.setattr(gpu_detection, "_query_libcuda_version", lambda: 0)
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return path


@pytest.mark.parametrize(
    ("visible_devices", "expected_gib"),
    [
        (None, [16, 8]),
        ("1", [8]),
        ("GPU-1,0", [8, 16]),
        ("", []),
        ("-1", []),
        ("0,7,1", [16]),
        ("MIG-x", [0]),
    ],
)
def test_query_gpus_lists_only_visible_gpus(nvidia_smi, monkeypatch, visible_devices, expected_gib):
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert [gpu.memory_bytes for gpu in query_gpus()] == [size * GIB for size in expected_gib]


@pytest.mark.parametrize(
    ("fields", "torch_cuda", "libcuda", "expected_problem"),
    [
        ({}, 13, 13, None),
        ({"compute_cap": "7.5"}, 13, 13, None),
        ({"compute_cap": "12.0"}, 13, 13, None),
        ({"compute_cap": "[N/A]", "driver_version": "[N/A]", "compute_mode": "[N/A]"}, 13, 0, None),
        ({"compute_cap": "7.0", "driver_version": "550.54.15"}, 12, 12, None),
        ({"driver_version": "535.183.01"}, 13, 13, None),
        ({}, 14, 14, None),
        ({"compute_cap": "7.0"}, 13, 13, "its compute capability is 7.0"),
        ({"driver_version": "535.183.01"}, 13, 12, "its driver is 535.183.01"),
        ({"compute_cap": None, "driver_version": "470.82.01"}, 12, 11, "its driver is 470.82.01"),
        ({"compute_mode": "Prohibited"}, 13, 13, "its compute mode is Prohibited"),
        ({}, None, 13, "the installed torch has no CUDA support"),
    ],
)
def test_query_gpus_reports_only_gpus_that_torch_cannot_use(
    nvidia_smi, monkeypatch, fields, torch_cuda, libcuda, expected_problem
):
    write_nvidia_smi(nvidia_smi.parent, fields)
    monkeypatch.setattr(gpu_detection, "_read_torch_cuda_version", lambda: torch_cuda)
    monkeypatch.setattr(gpu_detection, "_query_libcuda_version", lambda: libcuda)
    (gpu,) = query_gpus()
    assert (gpu.problem and gpu.problem.partition(",")[0]) == expected_problem
    assert count_local_gpus() == (torch_cuda is not None)


def test_exclusive_gpu_can_be_shared_through_mps(nvidia_smi):
    write_nvidia_smi(nvidia_smi.parent, {"compute_mode": "Exclusive_Process"}, {})
    assert [gpu.is_exclusive for gpu in query_gpus()] == [True, False]
    nvidia_smi.with_name("control").touch()
    assert [gpu.is_exclusive for gpu in query_gpus()] == [False, False]


def test_read_torch_cuda_version_matches_torch():
    import torch

    expected_version = torch.version.cuda and int(torch.version.cuda.split(".")[0])
    assert gpu_detection._read_torch_cuda_version() == expected_version
    assert expected_version in (None, *gpu_detection.CUDA_REQUIREMENTS)


def test_check_gpus_rejects_only_requests_that_cannot_be_satisfied(nvidia_smi, monkeypatch):
    write_nvidia_smi(nvidia_smi.parent, {"compute_cap": "6.1"}, {})
    check_gpus(0.5, None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(
        InputError, match=r"compute capability is 6\.1, and torch's build for CUDA 13 needs 7\.5"
    ):
        check_gpus(0.5, None)
    nvidia_smi.unlink()
    with pytest.raises(InputError, match="no NVIDIA GPU"):
        check_gpus(0.5, "local")
    for gpus_per_trial, address in [(None, None), (0, None), (0.5, "127.0.0.1:1")]:
        check_gpus(gpus_per_trial, address)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    check_gpus(0.5, None)


def test_gpu_detection_imports_neither_ray_nor_torch(nvidia_smi):
    script = (
        "import sys; from rayimb.backend.cluster.gpu_detection import check_gpus, count_local_gpus; "
        "check_gpus(None, None); count_local_gpus(); print({'ray', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
