"""GPUs that are unusable from the start, or that break during a run. The GPUs are logical."""

import os

import pytest
import ray

import rayimb
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.backend.cluster.gpu_detection import count_local_gpus
from tests.clusters import IMPORT_HOOK_TEMPLATE, wait_until
from tests.faults.faulty_parts import CUDA_ERROR, WORKER_MODULES, GpuMethod, read_notes, start_run
from tests.nvidia_smi import write_nvidia_smi

pytestmark = pytest.mark.ray

# `claim_device` fails for a GPU if the file `unusable-ID` exists beside the hook.
CLAIM_HOOK = """
def claim_device(gpu_fraction):
    from pathlib import Path
    from rayimb.backend.worker_device import DeviceError, get_device

    if Path(__file__).with_name(f"unusable-{get_device().gpu_id}").exists():
        raise DeviceError("Torch cannot use it.")
    return "cpu"
"""


@pytest.fixture(scope="module")
def gpu_cluster(tmp_path_factory):
    """Start a node with two CPUs and two GPUs. Yield the directory of its nvidia-smi and its hook."""
    directory = tmp_path_factory.mktemp("gpus")
    write_nvidia_smi(directory, {}, {})
    hook = IMPORT_HOOK_TEMPLATE.format(
        module_name="rayimb.backend.worker_device", statement="module.claim_device = claim_device"
    )
    (directory / "sitecustomize.py").write_text(CLAIM_HOOK + hook)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        monkeypatch.syspath_prepend(directory)
        if not count_local_gpus():
            pytest.skip("needs a CUDA build of torch")
        with connect_cluster("local", cpus=2, worker_modules=WORKER_MODULES):
            yield directory


@pytest.fixture
def mock_directory(gpu_cluster):
    """The directory of the mocks. Afterwards they are reset, and no GPU may remain reserved."""
    yield gpu_cluster
    write_nvidia_smi(gpu_cluster, {}, {})
    for path in gpu_cluster.glob("unusable-*"):
        path.unlink()
    wait_until(lambda: ray.available_resources().get("GPU") == 2, "the GPUs to be released")


def test_search_replaces_worker_with_sticky_error_and_excludes_broken_gpu(mock_directory, tmp_path):
    (mock_directory / "unusable-0").touch()
    method = GpuMethod(sticky_error_path=tmp_path / "sticky")
    run = start_run(rayimb.tune, tmp_path / "run", [method], trials=2, holdout=False)
    assert method.sticky_error_path.is_symlink()
    assert len(run.trials) == 2
    assert set(run.trials["status"]) <= {"complete", "pruned"}
    assert set(run.trials["device"]) == {"gpu:1"}
    assert set(run.scores["status"]) == {"complete"}
    (note,) = read_notes(run.path)
    assert note.startswith("GPU 0 on ")
    assert note.endswith("is excluded from the run. Torch cannot use it.")


def test_comparison_excludes_gpu_that_passes_the_probe_but_fails_repeatedly(mock_directory, tmp_path):
    run = start_run(rayimb.compare, tmp_path, ["none", GpuMethod(broken_gpu_ids=["0"])])
    assert run.scores["status"].tolist() == ["complete"] * 4
    (note,) = read_notes(tmp_path)
    assert note.startswith("GPU 0 on ")


def test_method_that_fails_on_every_gpu_fails_alone(mock_directory, tmp_path):
    run = start_run(rayimb.compare, tmp_path, ["none", GpuMethod(broken_gpu_ids=["0", "1"])])
    errors = {(entry.key.method, entry.error) for entry in run.reader.state.get_evaluations()}
    assert errors == {("none", None), ("duplicate", f"RuntimeError: {CUDA_ERROR}")}


def test_run_without_a_working_gpu_stops_and_stores_no_failure(mock_directory, tmp_path):
    for gpu_id in (0, 1):
        (mock_directory / f"unusable-{gpu_id}").touch()
    with pytest.raises(rayimb.RunError, match="No GPU of the cluster works"):
        start_run(rayimb.compare, tmp_path, ["none", GpuMethod()])
    assert rayimb.load_run(tmp_path).scores["status"].tolist() == ["complete"] * 2


@pytest.mark.parametrize(
    ("gpu_fields", "expected_fraction", "expected_note", "expected_error"),
    [
        ({"compute_cap": "3.7"}, 0, "Training on the CPU", "compute capability is 3.7"),
        ({"compute_mode": "Exclusive_Process"}, 1, "Running one trial per GPU", "exclusive-process mode"),
    ],
)
def test_restricted_gpus_change_automatic_choice_and_reject_explicit_one(
    mock_directory, tmp_path, capsys, gpu_fields, expected_fraction, expected_note, expected_error
):
    write_nvidia_smi(mock_directory, gpu_fields, gpu_fields)
    with pytest.raises(rayimb.InputError, match=expected_error):
        start_run(rayimb.compare, tmp_path, [GpuMethod()], gpus_per_trial=0.25)
    run = start_run(rayimb.compare, tmp_path, [GpuMethod()])
    assert run.reader.state.starts[0].gpus_per_trial == expected_fraction
    assert set(run.scores["status"]) == {"complete"}
    (note,) = read_notes(tmp_path)
    assert note.startswith(expected_note)
    assert note in capsys.readouterr().err


def test_old_gpu_beside_a_usable_one_is_excluded_before_any_work(mock_directory, tmp_path):
    write_nvidia_smi(mock_directory, {"compute_cap": "3.7"}, {})
    (mock_directory / "unusable-0").touch()
    run = start_run(rayimb.compare, tmp_path, [GpuMethod()])
    assert set(run.scores["status"]) == {"complete"}
    assert "is excluded from the run" in (tmp_path / "journal.jsonl").read_text().splitlines()[1]
