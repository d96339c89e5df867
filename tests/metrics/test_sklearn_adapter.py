from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer

from rayimb.errors import InputError
from rayimb.metrics.base import Predictions
from rayimb.metrics.decision import F1, FBetaScore
from rayimb.metrics.sklearn_adapter import as_metric
from tests.metrics.sample_predictions import make_predictions

F2_SCORER = make_scorer(metrics.fbeta_score, beta=2)


def score_mean_probability(estimator, X, y, column=1):
    return estimator.predict_proba(X)[:, column].mean()


def recall(estimator, X, y):
    return metrics.recall_score(y, estimator.predict(X))


class WeightedAccuracy:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, estimator, X, y):
        return self.weight * estimator.score(X, y)


@pytest.mark.parametrize(
    ("classes", "scorer_name"),
    [
        (["yes", "no"], "neg_log_loss"),
        (["yes", "no"], "f1_weighted"),
        (["yes", "no"], "roc_auc"),
        ([2, 1], "average_precision"),
        ([2, 1], "jaccard"),
        ([False, True], "neg_brier_score"),
        ([1.0, 0.0], "f1"),
        (["c", "a", "b"], "neg_log_loss"),
        (["c", "a", "b"], "roc_auc_ovo"),
        (["c", "a", "b"], "top_k_accuracy"),
    ],
)
def test_scorer_matches_result_on_fitted_classifier(classes, scorer_name):
    sample = make_predictions(len(classes))
    X = sample.probabilities
    y = np.array(classes)[sample.y]
    classifier = LogisticRegression().fit(X, y)
    columns = [classifier.classes_.tolist().index(label) for label in classes]
    probabilities = classifier.predict_proba(X)[:, columns]
    predictions = Predictions(sample.y, probabilities, probabilities.argmax(axis=1), 1, classes)
    scorer = metrics.get_scorer(scorer_name)
    assert as_metric(scorer).compute_score(predictions) == pytest.approx(scorer(classifier, X, y))


@pytest.mark.parametrize("classes", [["no", "yes"], ["yes", "no"], [2, 4], [0.5, 1.5]])
@pytest.mark.parametrize("positive_class", [0, 1])
@pytest.mark.parametrize(
    ("scorer", "name"),
    [(F2_SCORER, "fbeta:beta=2"), (metrics.get_scorer("average_precision"), "average_precision")],
)
def test_missing_pos_label_falls_back_to_positive_class(scorer, name, classes, positive_class):
    predictions = make_predictions(2, positive_class=positive_class, classes=classes)
    metric = as_metric(scorer)
    metric.check_compatible(classes, positive_class)
    assert metric.compute_score(predictions) == pytest.approx(as_metric(name).compute_score(predictions))


def test_explicit_pos_label_takes_precedence_over_positive_class():
    predictions = make_predictions(2, classes=["no", "yes"])
    score = as_metric(make_scorer(metrics.f1_score, pos_label="no")).compute_score(predictions)
    assert score == pytest.approx(F1.compute_score(replace(predictions, positive_class=0)))


@pytest.mark.parametrize(
    ("scorer", "name", "response_method"),
    [
        ("neg_log_loss", "neg_log_loss", "predict_proba"),
        ("jaccard_macro", "jaccard_macro", "predict"),
        (F2_SCORER, "fbeta_score", "predict"),
        (make_scorer(partial(metrics.fbeta_score, beta=2)), "fbeta_score", "predict"),
        (metrics.get_scorer("neg_log_loss"), "neg_log_loss", "predict_proba"),
        (metrics.get_scorer("roc_auc"), "roc_auc_score", "predict_proba"),
        (
            make_scorer(metrics.average_precision_score, response_method="predict_proba", pos_label="yes"),
            "average_precision_score",
            "predict_proba",
        ),
        (partial(score_mean_probability, column=0), "score_mean_probability", "predict_proba"),
        (recall, "custom_recall", "predict"),
        (WeightedAccuracy(2), "WeightedAccuracy", "predict"),
        (lambda estimator, X, y: estimator.decision_function(X).mean(), "custom_score", "predict_proba"),
        (make_scorer(lambda y_true, y_pred: 0.0, greater_is_better=False), "neg_custom_score", "predict"),
    ],
)
def test_as_metric_derives_name_and_response_method(scorer, name, response_method):
    metric = as_metric(scorer)
    assert metric.name == name
    assert metric.traits.response_method == response_method
    assert metric.traits.greater_is_better
    assert as_metric(scorer, "renamed").name == "renamed"
    assert "0x" not in repr(metric)


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        (F2_SCORER, "beta=2"),
        (make_scorer(partial(metrics.fbeta_score, beta=3)), "beta=3"),
        (partial(score_mean_probability, column=0), "partial(score_mean_probability, column=0)"),
        (WeightedAccuracy(2), "WeightedAccuracy(weight=2)"),
        (FBetaScore(2), "beta=2"),
    ],
)
def test_repr_shows_arguments(scorer, expected):
    assert expected in repr(as_metric(scorer))


def test_as_metric_prefers_registered_name():
    assert as_metric("f1") is F1
    assert as_metric(F1) is F1


@pytest.mark.parametrize(
    ("value", "name", "message"),
    [
        ("neg_logloss", None, "Did you mean 'neg_log_loss'"),
        ("f1_macr", None, "Did you mean 'f1_macro'"),
        (metrics.f1_score, None, "Wrap a function of .* in sklearn.metrics.make_scorer"),
        (FBetaScore, None, "is a class"),
        (["f1", "recall"], None, "is not a metric"),
        (F2_SCORER, "f1", "'f1' is a built-in column"),
        ("recall", "f1", "'f1' is a built-in column"),
        (F2_SCORER, "seconds", "'seconds' is a built-in column"),
    ],
)
def test_as_metric_rejects_invalid_value(value, name, message):
    with pytest.raises(InputError, match=message):
        as_metric(value, name)


@pytest.mark.parametrize(
    "read_features",
    [lambda X: X["amount"], lambda X: X.amount, np.asarray, list, lambda X: X * 2, lambda X: X > 0],
)
def test_scorer_that_reads_features_is_rejected(read_features):
    metric = as_metric(lambda estimator, X, y: np.sum(read_features(X)))
    with pytest.raises(InputError, match="The scorer reads X"):
        metric.check_compatible(["no", "yes"], 1)
    with pytest.raises(InputError, match="The scorer reads X"):
        metric.compute_score(make_predictions(2))


@pytest.mark.parametrize(
    ("scorer", "classes", "message"),
    [
        (F2_SCORER, ["a", "b", "c"], "multiclass"),
        (make_scorer(metrics.f1_score, pos_label="ys"), ["no", "yes"], "pos_label=ys"),
        ("r2", ["no", "yes"], "'r2' cannot score"),
    ],
)
def test_check_compatible_rejects_sklearn_scorer_for_other_targets(scorer, classes, message):
    with pytest.raises(InputError, match=message):
        as_metric(scorer).check_compatible(classes, 1)


def test_user_scorer_error_is_raised_only_when_scoring():
    def raise_error(estimator, X, y):
        raise ValueError("The price list is missing.")

    metric = as_metric(raise_error)
    metric.check_compatible([0, 1, 2], 1)
    predictions = make_predictions(3)
    for test_predictions in predictions, predictions.select_rows(np.flatnonzero(predictions.y < 2)):
        with pytest.raises(ValueError, match="price list"):
            metric.compute_score(test_predictions)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_score_is_undefined_without_rows_of_required_class(n_classes):
    predictions = make_predictions(n_classes)
    predictions = predictions.select_rows(np.flatnonzero(predictions.y < n_classes - 1))
    assert as_metric("neg_log_loss").compute_score(predictions) is None


def test_nan_score_is_undefined():
    assert as_metric(lambda estimator, X, y: np.nan).compute_score(make_predictions(2)) is None
