"""The flow and the teacher's networks on a CUDA device. These tests need neither Ray nor data files."""

import pickle

import numpy as np
import pytest
import torch

from rayimb.methods.distillation.method import DISTILL
from rayimb.methods.flow.method import FLOW
from rayimb.methods.teacher.networks import NetworkMember
from tests.methods.training_sets import assert_equal_results, assert_valid_result, make_mixed_data

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]


def test_flow_graph_replay_matches_eager_steps_and_the_cpu():
    params = FLOW.parse_params({"epochs": 40})
    replayed, eager, cpu = (
        FLOW.create_model(make_mixed_data(), params, device) for device in ("cuda", "cuda", "cpu")
    )
    replayed.train()
    cpu.train()
    for _ in range(eager.trainer.total_steps):
        eager.trainer.run_step()
    assert replayed.save_state() == eager.save_state()
    np.testing.assert_allclose(replayed.losses["generator"], cpu.losses["generator"], rtol=0.02)


def test_distillation_is_reproducible_and_its_teacher_holds_no_cuda_tensor():
    datasets = [make_mixed_data(), make_mixed_data()]
    torch.cuda.reset_peak_memory_stats()
    teacher = DISTILL.get_teacher(datasets[0], "cuda")
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert any(isinstance(member, NetworkMember) for member in teacher.members)
    assert b"cuda" not in pickle.dumps(teacher)
    params = DISTILL.parse_params({"generator": "ctgan+flow", "epochs": 30})
    first, second = (DISTILL.resample(data, params, "cuda") for data in datasets)
    assert_valid_result(datasets[0], first)
    assert_equal_results(first, second)
