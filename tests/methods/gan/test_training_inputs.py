import numpy as np
import pytest

from rayimb.methods.gan.method import CTGAN, CTGAN_PAPER, GAN_METHODS
from rayimb.methods.gan.model import TrainingInputs


def make_exact_logits(table, row_mask):
    """Return the logits, of shape (width, rows), that decode to the rows of `table` in `row_mask`."""
    logits = np.full((table.row_count, table.layout.width), -50, dtype=np.float32)
    np.put_along_axis(logits, table.one_hot_indices, 50, axis=1)
    logits[:, : table.layout.offset_count] = np.arctanh(table.offsets * 0.999999)
    return logits[row_mask].T.copy()


def decode_rows(decoder, logits, class_index):
    candidates = decoder.decode_candidates(logits, class_index, np.random.default_rng(0))
    return decoder.assign_point_masses(candidates, class_index)


@pytest.mark.parametrize("method_name", GAN_METHODS)
def test_decoder_inverts_encoder(training_arrays, make_inputs, method_name):
    matrix, _, y = training_arrays
    inputs = make_inputs(GAN_METHODS[method_name].config)
    for class_index in (0, 1):
        rows = decode_rows(inputs.decoder, make_exact_logits(inputs.table, y == class_index), class_index)
        np.testing.assert_allclose(rows[:, :3], matrix[y == class_index], rtol=1e-4, atol=1e-4)


def test_infrequent_categories_use_one_unit_and_decode_by_class():
    y = np.arange(40_000) % 2
    matrix = (np.arange(40_000) % 20_000).astype(float)[:, None]
    inputs = TrainingInputs.fit(matrix, np.array([20_000]), y, n_classes=2, config=CTGAN.config, seed=0)
    codes = decode_rows(inputs.decoder, np.zeros((65, 2000), np.float32), 1)[:, 0]
    assert inputs.table.layout.width == 65
    assert len(np.unique(codes)) > 1500
    assert (codes[codes >= 128] % 2 == 1).all()


@pytest.mark.parametrize("log_frequency", [True, False])
def test_sample_conditions_returns_rows_that_satisfy_their_condition(make_inputs, log_frequency):
    inputs = make_inputs(CTGAN_PAPER.config)
    sampler = inputs.condition_sampler
    condition_indices, row_indices = sampler.sample_conditions(
        (20_000,), log_frequency, np.random.default_rng(0)
    )
    assert sampler.column_sizes == [3, 2]
    condition_units = sampler.output_units[condition_indices, None]
    assert (inputs.table.one_hot_indices[row_indices] == condition_units).any(axis=1).all()
    minority_probability = np.log(41) / np.log(41 * 161) if log_frequency else 0.2
    assert np.mean(condition_indices == 4) == pytest.approx(minority_probability / 2, abs=0.01)
