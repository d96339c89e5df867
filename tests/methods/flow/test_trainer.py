import numpy as np
import pandas as pd
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from rayimb.errors import TrainingError
from rayimb.methods.flow.encoding import get_flow_table
from rayimb.methods.flow.method import FLOW
from rayimb.methods.flow.network import ONE_HOT_SCALE, compute_path_variances
from rayimb.methods.flow.trainer import FlowTrainer, _balance_classes
from tests.methods.fake_cuda import DeviceGuardBypass
from tests.methods.training_sets import make_mixed_data, make_training_data


def create_model(data, **values):
    return FLOW.create_model(data, FLOW.parse_params({"generator_dim": [32, 24], "batch_size": 64} | values))


@pytest.mark.parametrize("hidden_sizes", [[16], [16, 12, 8]])
def test_gradients_match_autograd(hidden_sizes):
    trainer = create_model(make_mixed_data(), generator_dim=hidden_sizes, epochs=50).trainer
    for _ in range(40):
        trainer.run_step()
    layers = [layer.clone().requires_grad_() for layer in trainer.network.layers]
    indices, uniforms, noise, _ = trainer._get_step_tensors()
    times = uniforms[:1]
    rows = trainer._encode_rows(indices[0], uniforms[1:])
    trainer.run_step()
    trainer.network.layers = layers
    output = trainer.network.forward(noise.lerp(rows, times), times, indices[1:])
    offset_count = trainer.network.offset_count
    loss = (
        (output.velocities - (rows - noise)[:offset_count]) ** 2 * compute_path_variances(times)
    ).sum() / 2
    sizes = trainer._table.layout.one_hot_sizes
    for logits, one_hots in zip(output.logits.split(sizes), rows[offset_count:].split(sizes), strict=True):
        loss -= (one_hots / ONE_HOT_SCALE * logits.log_softmax(0)).sum()
    for index, expected in enumerate(torch.autograd.grad(loss / 64, layers)):
        torch.testing.assert_close(trainer.parameters.grads[f"layer{index}"], expected, atol=1e-5, rtol=1e-3)


def test_resumed_training_equals_uninterrupted_training():
    uninterrupted, paused, resumed = (create_model(make_mixed_data(), epochs=15) for _ in range(3))
    uninterrupted.train()
    paused.train(0.4)
    resumed.load_state(paused.save_state())
    resumed.train()
    assert resumed.save_state() == uninterrupted.save_state()
    assert list(resumed.losses) == ["epoch", "generator"]


def test_run_step_uses_one_device_and_reads_no_values():
    data = make_mixed_data()
    table = get_flow_table(data)
    with FakeTensorMode(), DeviceGuardBypass():
        trainer = FlowTrainer(
            table, data.y, FLOW.parse_params({"epochs": 5}), seed=0, device=torch.device("cuda:0")
        )
        trainer.run_step()
        assert trainer.parameters.grads["layer0"].device.type == "cuda"


def test_rows_reproduce_dependencies_ties_and_values_beside_an_outlier():
    rng = np.random.default_rng(0)
    y = (np.arange(1500) % 3 == 0).astype(int)
    x = rng.normal(size=1500) + y
    columns = {
        "x": x,
        "twice": 2 * x + rng.normal(0, 0.3, 1500),
        "sign": np.where(x > 1, "high", "low"),
        "months": np.where(rng.random(1500) < 0.6, rng.choice([12, 24, 36], 1500), rng.integers(1, 60, 1500)),
        "dose": np.r_[50.0, 9_999_999, rng.normal(50, 10, 1498).round(1)],
    }
    data = make_training_data(pd.DataFrame(columns), y)
    model = create_model(data, generator_dim=[64, 64], epochs=70, guidance=0)
    model.train()
    rows = data.codec.decode(model.sample(np.array([0, 2000]), 0).matrix)
    assert rows["x"].mean() == pytest.approx(x[y == 1].mean(), abs=0.1)
    assert rows["x"].std() == pytest.approx(x[y == 1].std(), abs=0.1)
    assert rows["x"].corr(rows["twice"]) > 0.95
    assert ((rows["x"] > 1) == (rows["sign"] == "high")).mean() > 0.93
    assert rows["months"].isin([12, 24, 36]).mean() == pytest.approx(0.62, abs=0.07)
    assert rows["dose"].between(20, 80).mean() > 0.98


def test_balance_classes_limits_the_probability_of_a_row():
    counts = np.array([10, 100, 890])
    np.testing.assert_allclose(_balance_classes(counts, 1.0), [1 / 3] * 3)
    np.testing.assert_allclose(_balance_classes(counts, 0.01), [0.1, 0.45, 0.45])
    np.testing.assert_allclose(_balance_classes(counts, 1e-9), counts / 1000)


def test_train_reports_divergence():
    with pytest.raises(TrainingError, match=r"Lower generator_lr \(1e\+09\)"):
        create_model(make_mixed_data(), epochs=20, generator_lr=1e9).train()
