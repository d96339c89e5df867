from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.fold_scoring import PostResamplingSplit, assess_synthetic_rows, evaluate_classifier
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.objective import Objective
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.registry import get_part, list_builtin_names
from rayimb.seeding import derive_seed
from rayimb.splitters.base import SplitInput
from rayimb.splitters.stratified import StratifiedSplitter
from tests.examples import make_numeric_frame

SPLITTER = StratifiedSplitter(3)
SPLIT_SEED = derive_seed(0, 0)
OBJECTIVE = Objective(as_metric("f1_macro"), positive_class=1, n_classes=2, splitter=SPLITTER, classes=[0, 1])


class MajorityHalver(Method):
    name = "halver"
    traits = MethodTraits(adds_rows=False, removes_rows=True)

    def resample(self, data, params, device="cpu"):
        removed_indices = np.flatnonzero(data.y == 0)[::2]
        retained_indices = np.setdiff1d(np.arange(len(data.y)), removed_indices)
        return ResampleResult.create_empty(data, retained_indices=retained_indices)


class MinorityDuplicator(Method):
    name = "duplicator"
    tunes_threshold = True

    def __init__(self):
        self.strategies = []

    def resample(self, data, params, device="cpu"):
        self.strategies.append(params.sampling_strategy)
        return ResampleResult(data.matrix[data.y == 1], data.y[data.y == 1])


class LeakageDetector(ClassifierMixin, BaseEstimator):
    """Fails if it is asked to predict a training row or a duplicated row."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.training_values_ = X[:, 0]
        assert len(np.unique(self.training_values_)) < len(X), "The training rows were not resampled."
        return self

    def predict_proba(self, X):
        assert not np.isin(X[:, 0], self.training_values_).any()
        assert len(np.unique(X[:, 0])) == len(X)
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def make_labeled_data(frame):
    X = frame.drop(columns="y")
    return LabeledData(X, frame["y"].to_numpy(), None, dict.fromkeys(X, "numeric"), sorted(set(frame["y"])))


def make_fold(frame, top_features=None):
    train, test = SPLITTER.split(SplitInput(frame["y"].to_numpy()), SPLIT_SEED)[0]
    return Fold.from_split(make_labeled_data(frame), train, test, 0, top_features)


def make_unsplit_fold(frame):
    return Fold.from_split(make_labeled_data(frame), np.arange(len(frame)), np.arange(0), 0)


def run_evaluation(fold, method, classifier, objective=OBJECTIVE, **options):
    if isinstance(method, str):
        method = get_part("method", method)
    resampled = method.resample(fold.training_data, method.parse_params(options.get("params", {})))
    return evaluate_classifier(fold, resampled, method, as_classifier(classifier), objective, **options)


@pytest.mark.parametrize("classifier", [*list_builtin_names("classifier"), LinearSVC()], ids=str)
def test_evaluate_classifier_applies_baseline_steps(classifier):
    fold = make_fold(make_numeric_frame(900, 90))
    control = run_evaluation(fold, "none", classifier)
    weighted = run_evaluation(fold, "class-weight", classifier)
    thresholded = run_evaluation(fold, "threshold", classifier)
    assert control.scores["roc_auc"] > 0.6
    assert weighted.scores["brier"] != control.scores["brier"]
    assert thresholded.scores["brier"] == control.scores["brier"]
    assert np.sum(thresholded.confusion_matrix) == thresholded.test_row_count == 300


def test_threshold_tuning_optimizes_objective_metric():
    fold = make_fold(make_numeric_frame(900, 90))
    objective = replace(OBJECTIVE, metric=as_metric("balanced_accuracy"))
    control = run_evaluation(fold, "none", "logistic", objective)
    thresholded = run_evaluation(fold, "threshold", "logistic", objective)
    assert thresholded.scores["recall"] > control.scores["recall"] + 0.2


def test_threshold_tuning_after_resampling_scores_real_out_of_fold_rows():
    method = MinorityDuplicator()
    params = {"sampling_strategy": {"1": 60}}
    run_evaluation(make_fold(make_numeric_frame()), method, LeakageDetector(), params=params)
    assert [list(strategy.values()) for strategy in method.strategies] == [[60], [40], [40], [40]]


@pytest.mark.parametrize("classifier", ["logistic", "svm"])
def test_class_weights_and_threshold_tuning_follow_undersampling(classifier):
    fold = make_fold(make_numeric_frame(900, 90))
    objective = replace(OBJECTIVE, metric=as_metric("balanced_accuracy"))
    control = run_evaluation(fold, MajorityHalver(), classifier, objective)
    for step_name in ("class_weights", "tunes_threshold"):
        method = MajorityHalver()
        setattr(method, step_name, True)
        assert run_evaluation(fold, method, classifier, objective).scores["recall"] > control.scores["recall"]


def test_evaluate_classifier_trains_on_retained_rows_and_reports_split_size():
    result = run_evaluation(make_fold(make_numeric_frame()), MajorityHalver(), "logistic")
    assert result.train_class_counts == [85, 30]
    assert result.train_row_count == 200
    assert result.test_row_count == 100


def test_post_resampling_split_contains_only_retained_rows():
    fold = make_unsplit_fold(make_numeric_frame(300, 60))
    result = run_evaluation(
        fold, MajorityHalver(), "logistic", post_split=PostResamplingSplit(SPLITTER, 0, 0)
    )
    assert result.train_class_counts == [80, 40]
    assert result.test_row_count == 60
    assert not np.isin(result.predictions.row_indices, np.flatnonzero(fold.train.y == 0)[::2]).any()


@pytest.mark.parametrize("method", ["threshold", "smote-screened"])
def test_test_row_does_not_affect_other_predictions(method):
    frame = make_numeric_frame()
    original = run_evaluation(make_fold(frame, 2), method, "forest").predictions
    frame.iloc[original.row_indices[0], :-1] = 1e6
    perturbed = run_evaluation(make_fold(frame, 2), method, "forest").predictions
    assert (original.row_indices >= 0).all()
    np.testing.assert_array_equal(original.probabilities[1:], perturbed.probabilities[1:])
    np.testing.assert_array_equal(original.predicted[1:], perturbed.predicted[1:])


def test_resampling_before_split_inflates_score_on_random_labels():
    frame = make_numeric_frame(400, 50, 12)
    frame["y"] = np.random.default_rng(1).permutation(frame["y"])
    post_split = PostResamplingSplit(SPLITTER, SPLIT_SEED, 0)
    with_leakage = run_evaluation(make_unsplit_fold(frame), "smote", "forest", post_split=post_split)
    without_leakage = run_evaluation(make_fold(frame), "smote", "forest")
    assert (with_leakage.predictions.row_indices == -1).any()
    assert with_leakage.scores["roc_auc"] > 0.9
    assert without_leakage.scores["roc_auc"] < 0.7


def test_top_features_selects_informative_column():
    frame = make_numeric_frame(column_count=1).assign(noise=np.random.default_rng(5).normal(size=300))
    assert list(make_fold(frame[["noise", "x0", "y"]], 1).training_data.codec.feature_names) == ["x0"]


def test_large_svm_notes_kernel_approximation():
    result = run_evaluation(make_fold(make_numeric_frame(6000, 600)), "none", "svm")
    assert "Nystroem" in result.note
    assert result.scores["roc_auc"] > 0.8


def test_evaluate_classifier_accepts_class_with_one_training_row():
    frame = make_numeric_frame()
    frame.loc[:1, "y"] = 2
    fold = Fold.from_split(make_labeled_data(frame), np.arange(1, 200), np.r_[0, 200:300], 0)
    objective = replace(OBJECTIVE, positive_class=2, n_classes=3, classes=[0, 1, 2])
    assert run_evaluation(fold, "threshold", "svm", objective).predictions.probabilities.shape == (101, 3)


def test_class_weights_reject_classifier_without_sample_weight():
    with pytest.raises(InputError, match="has no sample_weight parameter"):
        run_evaluation(make_fold(make_numeric_frame()), "class-weight", KNeighborsClassifier())


def test_bootstrap_scores_are_computed_only_for_custom_metric():
    fold = make_fold(make_numeric_frame())
    objective = replace(OBJECTIVE, metric=as_metric(make_scorer(cohen_kappa_score), "kappa"))
    result = run_evaluation(fold, "none", "logistic", objective, bootstrap=True)
    assert np.median(result.predictions.bootstrap_scores) == pytest.approx(result.scores["kappa"], abs=0.1)
    assert run_evaluation(fold, "none", "logistic", objective).predictions.bootstrap_scores is None
    assert run_evaluation(fold, "none", "logistic", bootstrap=True).predictions.bootstrap_scores is None


def test_assess_synthetic_rows_covers_only_generated_classes():
    fold = make_fold(make_numeric_frame())
    data = fold.training_data
    (quality,) = assess_synthetic_rows(fold, ResampleResult(data.matrix[data.y == 1], data.y[data.y == 1]))
    assert quality.label == 1
    assert quality.measures["copy_share"] == 1
    assert assess_synthetic_rows(fold, MajorityHalver().resample(data, None)) == []


class UnweightedSvm(SVC):
    def fit(self, X, y):
        return super().fit(X, y)


@pytest.mark.parametrize("classifier", ["svm", UnweightedSvm()], ids=["svm", "unweighted"])
def test_calibration_after_oversampling_is_not_overconfident_on_random_labels(classifier):
    frame = make_numeric_frame(900, 90, 12)
    frame["y"] = np.random.default_rng(1).permutation(frame["y"])
    probabilities = run_evaluation(make_fold(frame), "ros", classifier).predictions.probabilities[:, 1]
    assert probabilities.mean() == pytest.approx(0.1, abs=0.03)
    assert 0.02 < probabilities.min() <= probabilities.max() < 0.3


def test_calibration_after_oversampling_resamples_once_and_matches_class_frequency():
    method = MinorityDuplicator()
    method.tunes_threshold = False
    result = run_evaluation(make_fold(make_numeric_frame(900, 90)), method, "svm")
    assert len(method.strategies) == 1
    assert result.scores["roc_auc"] > 0.7
    assert result.predictions.probabilities[:, 1].mean() == pytest.approx(0.1, abs=0.03)


class TimeOrderDetector(ClassifierMixin, BaseEstimator):
    """Fails if it is asked to predict a row whose first feature, the time, precedes a training row's."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.latest_time_ = X[:, 0].max()
        return self

    def predict(self, X):
        assert X[:, 0].min() > self.latest_time_
        return np.zeros(len(X), dtype=int)


def make_temporal_fold():
    timestamps = np.random.default_rng(0).permutation(300)
    frame = make_numeric_frame().assign(x0=timestamps.astype(float), y=(timestamps % 6 == 0).astype(int))
    data = replace(make_labeled_data(frame), timestamps=timestamps)
    return Fold.from_split(data, np.flatnonzero(timestamps < 240), np.flatnonzero(timestamps >= 240), 0)


@pytest.mark.parametrize("method", ["none", "threshold", "smote", "rus"])
def test_inner_splits_follow_timestamps(method):
    predictions = run_evaluation(make_temporal_fold(), method, TimeOrderDetector()).predictions
    assert sorted(predictions.timestamps) == list(range(240, 300))


def test_post_resampling_split_rejects_timestamps():
    with pytest.raises(InputError, match="synthetic rows, which have no timestamps"):
        run_evaluation(
            make_temporal_fold(), "ros", "logistic", post_split=PostResamplingSplit(SPLITTER, 0, 0)
        )


def test_post_resampling_split_keeps_groups_on_one_side():
    data = replace(make_labeled_data(make_numeric_frame()), groups=np.arange(300) % 50)
    fold = Fold.from_split(data, np.arange(300), np.arange(0), 0)
    post_split = PostResamplingSplit(StratifiedSplitter(3, fast_grouping=True), 0, 0)
    predictions = run_evaluation(fold, "smote", "svm", post_split=post_split).predictions
    assert set(np.bincount(predictions.groups[predictions.row_indices >= 0])) == {0, 6}


def test_soft_labels_replace_labels_only_for_a_classifier_with_sample_weights():
    fold = make_fold(make_numeric_frame())
    matrix = np.tile(fold.train.matrix, (20, 1))
    resampled = ResampleResult(
        matrix, np.zeros(len(matrix), int), soft_labels=np.tile([0.3, 0.7], (len(matrix), 1))
    )
    method = get_part("method", "none")

    def predict_mean_probability(classifier):
        result = evaluate_classifier(fold, resampled, method, as_classifier(classifier), OBJECTIVE)
        return result.predictions.probabilities[:, 1].mean()

    assert predict_mean_probability("logistic") == pytest.approx(0.67, abs=0.02)
    assert predict_mean_probability(KNeighborsClassifier()) < 0.1
    with pytest.raises(InputError, match="soft_labels"):
        evaluate_classifier(
            fold, replace(resampled, soft_labels=matrix), method, as_classifier("tree"), OBJECTIVE
        )


def test_ensemble_tunes_its_decision_on_real_rows_and_refits_on_resampled_rows():
    fold = make_fold(make_numeric_frame(600, 60))
    control = run_evaluation(fold, "none", "ensemble").predictions
    oversampled = run_evaluation(fold, "ros", "ensemble")
    assert control.predicted.sum() > control.probabilities.argmax(axis=1).sum()
    assert oversampled.predictions.probabilities[:, 1].mean() > 1.3 * control.probabilities[:, 1].mean()
    assert oversampled.scores["roc_auc"] > 0.8
