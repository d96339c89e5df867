import numpy as np
import pytest

from rayimb.stats.bootstrap import sample_block_weights
from rayimb.stats.time_blocks import assign_time_blocks
from tests.stats.simulated_scores import create_summary, simulate_scores


def test_assign_time_blocks_keeps_equal_timestamps_together():
    rng = np.random.default_rng(0)
    timestamps = rng.integers(50, size=2000)
    blocks = assign_time_blocks((rng.random(2000) < 0.2).astype(int), timestamps)
    assert blocks.indices.max() == 19
    assert len(set(zip(timestamps, blocks.indices, strict=True))) == 50
    assert (np.diff(blocks.indices[np.argsort(timestamps)]) >= 0).all()


def test_sample_block_weights_also_resamples_groups_that_span_blocks():
    timestamps = np.arange(2000)
    y = (np.random.default_rng(0).random(2000) < 0.2).astype(int)
    assert len(sample_block_weights(y, timestamps, timestamps // 3).weights) == 20
    assert len(sample_block_weights(y, timestamps, timestamps % 7).weights) == 20 * 7


def test_block_bootstrap_limits_false_gains_on_autocorrelated_errors():
    options = {"fold_count": 1, "row_count": 2000, "minority_count": 500, "episode_length": 20}
    summaries = [
        create_summary(simulate_scores({"none": 1.5, "smote": 1.5}, seed=seed, **options))
        for seed in range(40)
    ]
    assert sum(summary.outcome == "better" for summary in summaries) <= 2
    assert summaries[0].test_description.startswith("paired block bootstrap")


@pytest.mark.parametrize("fold_count", [1, 5])
def test_verdict_detects_gain_on_rows_split_by_time(fold_count):
    options = {"row_count": 2000, "minority_count": 500, "episode_length": 10}
    summary = create_summary(simulate_scores({"none": 1, "smote": 3}, fold_count=fold_count, **options))
    assert summary.outcome == "better"


def test_verdict_counts_episodes_instead_of_rows():
    options = {"fold_count": 1, "row_count": 2000, "minority_count": 300, "episode_length": 100}
    summary = create_summary(simulate_scores({"none": 1, "smote": 6}, **options))
    assert summary.outcome == "too_few"
    assert "300 rows of class 'yes' were scored, in about " in summary.verdict
