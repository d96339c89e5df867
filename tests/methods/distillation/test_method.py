from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from rayimb.errors import InputError, TrainingError
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.fold_scoring import evaluate_classifier
from rayimb.methods.base import DataShape
from rayimb.methods.distillation.method import DISTILL, DistillationMethod
from rayimb.methods.objective import Objective
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.preprocessing.row_hashing import hash_rows
from rayimb.registry import get_part
from tests.methods.training_sets import (
    assert_equal_results,
    assert_valid_result,
    count_resampled_classes,
    make_mixed_data,
    run_method,
)

FAST_VALUES = {"epochs": 3, "generator_dim": [16], "discriminator_dim": [16], "synthetic_ratio": 4}
LINEAR_DISTILL = DistillationMethod(teacher=LogisticRegression())


@pytest.fixture(scope="module")
def data():
    """The cache of this training set keeps its teacher between the tests."""
    return make_mixed_data()


def make_fold(X, y, train_count, metric="f1_macro"):
    objective = replace(Objective.create_default(y, [0, 1]), metric=as_metric(metric))
    frame = pd.DataFrame(X)
    labeled = LabeledData(frame, y, None, dict.fromkeys(frame, "numeric"), [0, 1])
    train, test = np.split(np.arange(len(y)), [train_count])
    return Fold.from_split(labeled, train, test, 0, objective=objective)


def compute_scores(fold, method, classifier, **values):
    if isinstance(method, str):
        method = get_part("method", method)
    data = fold.training_data
    resampled = run_method(method, data, **values)
    return evaluate_classifier(
        fold, resampled, method, get_part("classifier", classifier), data.objective
    ).scores


def make_logistic_rows(row_count, intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    return X, (X.sum(axis=1) + intercept + rng.logistic(size=row_count) > 0).astype(int)


@pytest.mark.parametrize("generator", ["ctgan", "cgan", "flow", "munge", "flow+cgan"])
def test_every_generator_adds_valid_rows_of_every_class_without_copies(data, generator):
    result = run_method(DISTILL, data, **FAST_VALUES, generator=generator)
    assert_valid_result(data, result)
    assert len(result.y) == 4 * len(data.y)
    assert set(result.y) == {0, 1, 2}
    assert not np.isin(hash_rows(result.matrix), hash_rows(data.matrix)).any()
    assert (result.soft_labels.argmax(axis=1) == result.y).all()
    assert np.isnan(result.matrix).mean() == pytest.approx(np.isnan(data.matrix).mean(), abs=0.02)


def test_distillation_scores_at_chance_on_noise():
    rng = np.random.default_rng(0)
    fold = make_fold(rng.normal(size=(6300, 6)), (rng.random(6300) < 0.15).astype(int), 300)
    for classifier in ("logistic", "boosting"):
        scores = compute_scores(fold, DISTILL, classifier, epochs=40, synthetic_ratio=10)
        assert scores["roc_auc"] == pytest.approx(0.5, abs=0.035)
        assert scores["balanced_accuracy"] == pytest.approx(0.5, abs=0.025)


def test_distillation_improves_a_tree_with_20_minority_rows():
    X, y = make_logistic_rows(5000, -3.8)
    fold = make_fold(X, y, np.flatnonzero(y)[19] + 1)
    distilled = compute_scores(fold, DISTILL, "tree", epochs=100)
    assert distilled["f1_macro"] > compute_scores(fold, "threshold", "tree")["f1_macro"] + 0.03


def test_threshold_is_adjusted_when_real_rows_outweigh_synthetic_rows():
    fold = make_fold(*make_logistic_rows(60_000, -7), 20_000)
    distilled = compute_scores(fold, LINEAR_DISTILL, "logistic", generator="munge", synthetic_ratio=0.001)
    assert distilled["f1_macro"] > compute_scores(fold, "none", "logistic")["f1_macro"] + 0.03
    assert distilled["f1_macro"] > compute_scores(fold, "threshold", "logistic")["f1_macro"] - 0.015


def test_labels_are_calibrated_for_the_brier_score():
    X, y = make_logistic_rows(8000, -4)
    scores = {
        metric: compute_scores(make_fold(X, y, 1000, metric), LINEAR_DISTILL, "logistic", generator="munge")
        for metric in ("brier", "f1_macro")
    }
    control = compute_scores(make_fold(X, y, 1000), "none", "logistic")
    assert scores["brier"]["brier"] == pytest.approx(control["brier"], rel=0.03)
    assert scores["f1_macro"]["brier"] > 1.1 * control["brier"]


def test_sampling_strategy_sets_a_ratio_or_exact_counts(data):
    default_counts = count_resampled_classes(data, run_method(DISTILL, data, **FAST_VALUES))
    balanced = run_method(DISTILL, data, **FAST_VALUES, sampling_strategy=1.0)
    assert count_resampled_classes(data, balanced) == [max(default_counts)] * 3
    counted = run_method(DISTILL, data, **FAST_VALUES, sampling_strategy={"healthy": 130, "ill": 900})
    assert count_resampled_classes(data, counted) == [130, 900, default_counts[2]]
    assert (counted.soft_labels.argmax(axis=1) == counted.y).mean() > 0.8


def test_convert_soft_labels_repeats_rows_so_that_the_decision_remains_their_majority(data):
    params = DISTILL.parse_params({"generator": "munge", "synthetic_ratio": 10, "temperature": 1})
    model = DISTILL.create_model(data, params)
    result = model.distill_rows(None, 0)
    table = model.labeler.convert_soft_labels(result, 0)
    assert len(table.y) == len(result.y)
    decisions = dict(zip(hash_rows(result.matrix), result.y, strict=True))
    is_decision = pd.Series(table.y == [decisions[key] for key in hash_rows(table.matrix)])
    agreement = is_decision.groupby(hash_rows(table.matrix)).mean()
    assert agreement.min() > 0.5
    assert (agreement < 1).mean() == pytest.approx(1 - result.soft_labels.max(axis=1).mean(), abs=0.04)


def test_trials_share_the_teacher_and_resume_from_a_checkpoint(data):
    params = DISTILL.parse_params(FAST_VALUES | {"generator": "ctgan+flow", "epochs": 10})
    paused, resumed = (DISTILL.create_model(data, params) for _ in range(2))
    assert paused.labeler.teacher is resumed.labeler.teacher
    DISTILL.train_models([paused], 0.5)
    resumed.load_state(paused.save_state())
    DISTILL.train_models([resumed], 1.0)
    assert_equal_results(DISTILL.sample_model(resumed, data, params), DISTILL.resample(data, params))
    with pytest.raises(TrainingError, match="corrupt"):
        resumed.load_state(b"truncated")


@pytest.mark.parametrize(
    ("row_count", "column_count", "expected"),
    [
        (100, 10, 4_000),
        (2_000, 10, 20_000),
        (10_000, 10, 40_000),
        (1_000_000, 10, 100_000),
        (10_000, 1000, 10_000),
    ],
)
def test_default_row_count_is_bounded(row_count, column_count, expected):
    assert DISTILL.parse_params({}).count_generated_rows(DataShape(row_count, column_count)) == expected


def test_search_space_covers_both_gans_and_omits_networks_for_munge():
    shape = DataShape(1000, 5, 0.1)
    space = DISTILL.get_search_space(DISTILL.get_default_params({}, shape), shape)
    assert list(space["generator"].choices) == ["ctgan", "cgan"]
    assert {"discriminator_lr", "embedding_dim", "conditioning", "munge_fraction"} <= space.keys()
    assert "epochs" not in DISTILL.get_default_params({"generator": "munge"}, shape)


def test_invalid_settings_are_rejected_before_training(data):
    with pytest.raises(InputError, match="Choose from ctgan, cgan, flow, munge"):
        DISTILL.parse_params({"generator": "smote"})
    with pytest.raises(InputError, match="synthetic rows are more than the limit"):
        run_method(DISTILL, data, synthetic_ratio=1e6)


def test_partly_trained_model_generates_a_fraction_of_its_rows(data):
    params = LINEAR_DISTILL.parse_params(FAST_VALUES)
    model = LINEAR_DISTILL.create_model(data, params)
    for fraction in (0.25, 1.0):
        LINEAR_DISTILL.train_models([model], fraction)
        assert len(LINEAR_DISTILL.sample_model(model, data, params).y) == 4 * fraction * len(data.y)
