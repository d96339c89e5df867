"""The extension of a split to a whole table, and the scores of all its held-out rows, without Ray."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.config.split_rule import SplitRule
from rayimb.dataset_loading import load_dataset
from rayimb.large_tables.holdout_executor import SampledSplits
from rayimb.large_tables.holdout_scoring import HoldoutPredictions, HoldoutScorer, score_partition
from rayimb.large_tables.partition_parser import LabeledRows, PartitionParser
from rayimb.leakage import compute_split_keys
from rayimb.methods.objective import Objective
from rayimb.metrics.base import Predictions
from rayimb.metrics.standard import compute_confusion_matrix, compute_scores
from rayimb.preprocessing.row_values import RowValues
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.splitters.base import Split, SplitInput
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.splitters.temporal import TemporalHoldoutSplitter

ROW_COUNT = 60_000
OPTIONS = ReadOptions(target="y", drop=("card", "day"))
RNG = np.random.default_rng(0)
Y = (RNG.random(ROW_COUNT) < 0.01).astype(np.int64)
FRAME = pd.DataFrame(
    {
        "risk": RNG.normal(2.5 * Y),
        "card": RNG.integers(20_000, size=ROW_COUNT).astype(str).astype(object) + "-x",
        "day": RNG.integers(500, size=ROW_COUNT),
        "y": Y,
    }
)
SAMPLE_INDICES = np.flatnonzero((Y == 1) | (RNG.random(ROW_COUNT) < 0.05))


def split_sample(rule, splitter, frame=FRAME):
    """Return the splits of the sample of `frame`, and the rule of each."""
    sample = replace(load_dataset(frame.take(SAMPLE_INDICES), OPTIONS), source_row_indices=SAMPLE_INDICES)
    keys = compute_split_keys(sample.frame, ["risk"], rule)
    pairs = splitter.split(SplitInput(sample.y, keys.groups, timestamps=keys.timestamps), 0)
    splits = [Split(train, test, seed=0, ratio=1, fold=fold) for fold, (train, test) in enumerate(pairs)]
    sampled_splits = SampledSplits(sample, ["risk"], OPTIONS, rule, splits, seed=0)
    return sample, [(split, sampled_splits.create_holdout_rule(split)) for split in splits]


@pytest.mark.parametrize(
    ("rule", "key_name"),
    [
        (SplitRule(), None),
        (SplitRule(group_columns=("card",)), "card"),
        (SplitRule(prefix_column="card", prefix_pattern="^(.+)-x$"), "card"),
        (SplitRule(groups_duplicates=True), "risk"),
    ],
)
def test_folds_partition_the_table_and_keep_groups_together(rule, key_name):
    frame = FRAME.assign(risk=FRAME["risk"].to_numpy()[np.arange(ROW_COUNT) // 3])
    _, folds = split_sample(rule, StratifiedSplitter(3, fast_grouping=True), frame)
    rows = LabeledRows(frame, Y, np.arange(ROW_COUNT))
    masks = np.array([holdout_rule.select_rows(rows).is_scored for _, holdout_rule in folds])
    assert (masks.sum(axis=0) == 1).all()
    assert masks.mean(axis=1) == pytest.approx(1 / 3, abs=0.02)
    for (split, _), mask in zip(folds, masks, strict=True):
        assert np.flatnonzero(mask[SAMPLE_INDICES]).tolist() == split.test.tolist()
        if key_name:
            assert set(frame[key_name][mask]).isdisjoint(frame[key_name][~mask])


class LogisticClassifier:
    def __init__(self, threshold):
        self.threshold = threshold

    def predict(self, matrix):
        scores = 1 / (1 + np.exp(self.threshold - matrix[:, 0]))
        return np.column_stack([1 - scores, scores]), (scores > 0.5).astype(np.int64)


class FailingClassifier:
    def predict(self, matrix):
        raise ValueError("no prediction")


def score_table(sample, holdout_rule, classifiers):
    parser = PartitionParser.from_sample(sample, OPTIONS, ["risk", "card", "day"])
    codec = TableCodec.fit(sample.X, sample.kinds)
    scorer = HoldoutScorer(parser, holdout_rule, codec, classifiers, (), np.array([0.05, 1.0]))
    table = pa.Table.from_pandas(FRAME)
    parts = [score_partition(table[start:][:20_000], start, scorer) for start in range(0, ROW_COUNT, 20_000)]
    return HoldoutPredictions(parts, Objective.create_default(Y, [0, 1]))


def test_stored_predictions_reproduce_the_scores_of_all_held_out_rows():
    sample, ((_, holdout_rule), _) = split_sample(SplitRule(), StratifiedSplitter(2))
    classifiers = [LogisticClassifier(3.0), LogisticClassifier(1.0), FailingClassifier()]
    holdout = score_table(sample, holdout_rule, classifiers)
    is_scored = holdout_rule.select_rows(LabeledRows(FRAME, Y, np.arange(ROW_COUNT))).is_scored
    for index, classifier in enumerate(classifiers[:2]):
        predictions, confusion_matrix = holdout.merge_batches(index)
        expected = Predictions(Y[is_scored], *classifier.predict(FRAME[["risk"]][is_scored].to_numpy()), 1)
        assert len(predictions.y) < 0.08 * len(expected.y)
        assert (Y[predictions.row_indices] == predictions.y).all()
        assert confusion_matrix.tolist() == compute_confusion_matrix(expected)
        scores, expected_scores = compute_scores(predictions), compute_scores(expected)
        assert scores == pytest.approx(expected_scores, abs=0.005)
        assert scores["f1"] == pytest.approx(expected_scores["f1"], rel=1e-9)
    assert "no prediction" in holdout.merge_batches(2).reason


def test_split_by_time_and_group_scores_later_rows_of_other_groups_at_the_true_class_rates():
    rule = SplitRule(group_columns=("card",), time_column="day")
    sample, ((split, holdout_rule),) = split_sample(rule, TemporalHoldoutSplitter())
    training_rows = sample.frame.take(split.train)
    is_later = FRAME["day"] >= sample.frame["day"][split.test].min()
    is_scored = holdout_rule.select_rows(LabeledRows(FRAME, Y, np.arange(ROW_COUNT))).is_scored
    assert (is_scored == (is_later & ~FRAME["card"].isin(training_rows["card"]))).all()
    assert FRAME["day"][is_scored].min() > training_rows["day"].max()
    predictions, confusion_matrix = score_table(
        sample, holdout_rule, [LogisticClassifier(3.0)]
    ).merge_batches(0)
    assert confusion_matrix.sum() == is_scored.sum() < is_later.sum()
    assert np.bincount(predictions.y, predictions.weights) == pytest.approx(np.bincount(Y[is_later]))


@pytest.mark.parametrize(
    ("new_y", "expected_ratio"), [([], 0.002), ([1] * 3, 0.5), ([0] * 10 + [1] * 2, 0.002)]
)
def test_oversampling_a_sample_gives_the_total_weights_the_requested_ratio(new_y, expected_ratio):
    y = np.repeat([0, 1], [10, 2])
    new_y = np.array(new_y, dtype=np.int64)
    values = RowValues().apply_sampling_weights(np.where(y, 1.0, 100.0)).append_class_means(y, new_y)
    majority_weight, minority_weight = np.bincount(np.r_[y, new_y], values.weights)
    assert minority_weight / majority_weight == pytest.approx(expected_ratio)
