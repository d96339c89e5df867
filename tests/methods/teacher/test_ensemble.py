from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from rayimb.errors import TrainingError
from rayimb.methods.objective import Objective
from rayimb.methods.teacher import ensemble
from rayimb.methods.teacher.ensemble import Teacher
from rayimb.methods.teacher.stacking import Stacker
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.preprocessing.row_values import RowValues
from rayimb.splitters.base import SplitInput


class FoldRecorder(ClassifierMixin, BaseEstimator):
    """Remembers the first feature of its training rows and of the rows that it predicts first."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.train_values_ = X[:, 0]
        self.model_ = LogisticRegression().fit(X[:, 1:], y)
        return self

    def predict_proba(self, X):
        vars(self).setdefault("test_values_", X[:, 0])
        return self.model_.predict_proba(X[:, 1:])


def make_rows(row_count, seed=0, intercept=-3.0):
    """Return features, labels and the true probabilities of a logistic model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    probabilities = 1 / (1 + np.exp(-(2 * X[:, 1] + intercept)))
    return X, (rng.random(row_count) < probabilities).astype(int), probabilities


def fit_teacher(X, y, estimator=None, metric="f1_macro", class_count=2, weights=None, **keys):
    objective = replace(Objective.create_default(y, range(class_count)), metric=as_metric(metric))
    return Teacher.fit(
        X.__getitem__,
        SplitInput(y, **keys),
        objective,
        row_values=RowValues(weights),
        seed=0,
        estimator=estimator,
    )


def compute_positive_rate(teacher, X):
    return (teacher.predict_proba(X) * teacher.decision_weights).argmax(axis=1).mean()


def test_teacher_learns_a_boundary_that_no_linear_model_can():
    X = np.random.default_rng(0).normal(size=(2500, 3))
    y = (X[:, 0] * X[:, 1] > 0.8).astype(int)
    assert roc_auc_score(y[500:], fit_teacher(X[:500], y[:500]).predict_proba(X[500:])[:, 1]) > 0.98


def test_probabilities_refer_to_the_whole_table_after_subsampling(monkeypatch):
    monkeypatch.setattr(ensemble, "_ROW_COUNT_BOUNDS", (1500, 1500))
    X, y, expected = make_rows(40_000, intercept=-5.0)
    teacher = fit_teacher(X, y, LogisticRegression())
    assert len(teacher.validation_predictions.y) <= 1500
    probabilities = teacher.predict_proba(X)[:, 1]
    assert probabilities.mean() == pytest.approx(y.mean(), rel=0.2)
    assert np.abs(probabilities - expected).mean() < 0.01
    assert compute_positive_rate(teacher, X) == pytest.approx(y.mean(), rel=0.5)


def test_decision_follows_the_metric():
    X, y, _ = make_rows(2000)
    rates = [
        compute_positive_rate(fit_teacher(X, y, LogisticRegression(), metric), X)
        for metric in ("accuracy", "f1_macro", "balanced_accuracy")
    ]
    assert rates[0] + 0.01 < rates[1] < rates[2] - 0.05


def test_members_validate_on_other_groups():
    X, y, _ = make_rows(400)
    X[:, 0] = groups = np.arange(400) // 8
    (member,) = fit_teacher(X, y, FoldRecorder(), groups=groups).members
    assert len(member.models) == 5
    assert not any(np.isin(model.test_values_, model.train_values_).any() for model in member.models)


def test_members_validate_on_later_rows_and_then_train_on_all_rows():
    X, y, _ = make_rows(600)
    X[:, 0] = timestamps = np.random.default_rng(0).permutation(600)
    folds = []

    class TimeRecorder(FoldRecorder):
        def predict_proba(self, X):
            folds.append((self.train_values_.max(), X[:, 0].min()))
            return super().predict_proba(X)

    (member,) = fit_teacher(X, y, TimeRecorder(), timestamps=timestamps).members
    assert folds
    assert all(last_train_time < first_test_time for last_train_time, first_test_time in folds)
    assert all(len(model.train_values_) == 600 for model in member.models)


def test_default_members_refit_on_rows_in_time_order():
    X, y, _ = make_rows(2400)
    teacher = fit_teacher(X[:400], y[:400], timestamps=np.arange(400))
    assert roc_auc_score(y[400:], teacher.predict_proba(X[400:])[:, 1]) > 0.85


def test_class_without_training_rows_has_probability_zero():
    X, y, _ = make_rows(200)
    probabilities = fit_teacher(X, 2 * y, LogisticRegression(), class_count=3).predict_proba(X)
    assert not probabilities[:, 1].any()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_fit_rejects_a_single_class():
    with pytest.raises(TrainingError, match="same class"):
        fit_teacher(np.zeros((9, 1)), np.zeros(9, dtype=int))


def test_stacker_drops_an_uninformative_member_and_calibrates_the_other():
    _, y, expected = make_rows(20_000)
    overconfident = expected**2 / (expected**2 + (1 - expected) ** 2)
    noise = np.random.default_rng(1).random(len(y))
    probabilities = np.array([np.column_stack([1 - member, member]) for member in (overconfident, noise)])
    prior = np.bincount(y) / len(y)
    stacker = Stacker.fit(probabilities, y, np.ones(len(y)), prior, prior)
    assert stacker.member_weights[1] == 0
    calibrated = stacker.predict_proba(probabilities[:1])[:, 1]
    assert np.abs(calibrated - expected).mean() < np.abs(overconfident - expected).mean() / 2
