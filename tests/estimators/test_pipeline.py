import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from rayimb.classifiers.sklearn_adapter import as_classifier
from rayimb.config.read_options import ReadOptions
from rayimb.config.split_rule import SplitRule
from rayimb.errors import InputError
from rayimb.estimators.pipeline import create_pipeline
from rayimb.methods.base import Method, ResampleResult
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.registry import get_part
from rayimb.splitters.sklearn_adapter import as_splitter
from tests.examples import make_clinic_frame

KINDS = {
    "visit": "identifier",
    "age": "numeric",
    "marker": "numeric",
    "weight": "numeric",
    "ward": "categorical",
    "patient": "group",
    "outcome": "target",
}


class RowRecorder(Method):
    name = "recorder"

    def __init__(self):
        self.matrices = []

    def resample(self, data, params, device="cpu"):
        self.matrices.append(data.matrix)
        return ResampleResult.create_empty(data)


class InvalidClassMethod(Method):
    name = "invalid"

    def resample(self, data, params, device="cpu"):
        return ResampleResult(data.matrix[:1], np.array([5]))


class HalfSplitter:
    def split(self, X, y=None, groups=None):
        yield np.array_split(np.arange(len(X)), 2)


@pytest.fixture(scope="module")
def frame():
    return make_clinic_frame(1000, 150)


def make_test_pipeline(method, classifier="logistic", params=None, cv=5, split_rule=None, kinds=KINDS):
    return create_pipeline(
        kinds=kinds,
        parse_options=ReadOptions(),
        method=get_part("method", method) if isinstance(method, str) else method,
        params=params or {},
        classifier=as_classifier(classifier),
        metric=as_metric("f1_macro"),
        splitter=as_splitter(cv),
        positive_label="ill",
        top_features=None,
        seed=0,
        split_rule=split_rule,
    )


def fit_pipeline(pipeline, frame):
    return pipeline.fit(frame.drop(columns="outcome"), frame["outcome"])


@pytest.mark.parametrize("method", ["class-weight", "smote", "rus", "smote-enn"])
def test_pipeline_calibrates_probabilities_after_rebalancing(frame, method):
    pipeline = fit_pipeline(make_test_pipeline(method), frame)
    assert pipeline.classes_.tolist() == ["ill", "well"]
    assert pipeline.predict_proba(frame)[:, 0].mean() == pytest.approx(0.15, abs=0.02)
    assert (pipeline.predict(frame) == "ill").mean() > 0.2


def test_pipeline_calibrates_the_certain_predictions_of_a_tree(frame):
    probabilities = fit_pipeline(make_test_pipeline("none", "tree"), frame).predict_proba(frame)
    assert 0.01 < probabilities.min() < probabilities.max() < 0.99


def test_pipeline_trains_on_retained_rows(frame):
    params = {"sampling_strategy": {"well": 800}}
    pipeline = fit_pipeline(make_test_pipeline("rus", GaussianNB(), params), frame)
    assert pipeline["model"].fitted_steps_.classifier.estimator.class_count_.tolist() == [150, 800]


def test_pipeline_tunes_threshold_after_resampling(frame):
    method = copy.copy(get_part("method", "smote"))
    object.__setattr__(method, "tunes_threshold", True)
    pipeline = fit_pipeline(make_test_pipeline(method), frame)
    assert (pipeline.predict(frame) == "ill").mean() < 0.2


def test_pipeline_calibrates_forward_chaining_run_on_preceding_rows(frame):
    method = RowRecorder()
    pipeline = fit_pipeline(make_test_pipeline(method, cv=HalfSplitter()), frame.drop(columns="patient"))
    full_matrix, *inner_matrices = pipeline["model"].method.matrices
    assert len(inner_matrices) == 3
    for matrix in inner_matrices:
        np.testing.assert_array_equal(matrix[:, 1], full_matrix[: len(matrix), 1])


def test_pipeline_is_cloneable_and_picklable(frame):
    pipeline = make_test_pipeline("smote", GaussianNB())
    assert list(pipeline.named_steps) == ["columns", "model"]
    expected = fit_pipeline(pipeline, frame).predict_proba(frame)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(frame), expected)
    with pytest.raises(NotFittedError):
        clone(pipeline).predict(frame)
    np.testing.assert_array_equal(fit_pipeline(clone(pipeline), frame).predict_proba(frame), expected)


def test_pipeline_supports_cross_validation(frame):
    scores = cross_val_score(make_test_pipeline("ros"), frame, frame["outcome"], cv=2, scoring="roc_auc")
    assert scores.min() > 0.8


def test_pipeline_accepts_missing_values_unknown_categories_and_extra_columns(frame):
    pipeline = fit_pipeline(make_test_pipeline("none"), frame)
    rows = frame.head(3).drop(columns="patient").assign(ward="south", marker=np.nan, comment="text")
    np.testing.assert_allclose(pipeline.predict_proba(rows).sum(axis=1), 1)


def test_pipeline_rejects_invalid_resample_result(frame):
    with pytest.raises(InputError, match="y contains 5"):
        fit_pipeline(make_test_pipeline(InvalidClassMethod()), frame)


def test_pipeline_calibrates_in_order_of_raw_time_column(frame):
    days = np.random.default_rng(1).permutation(len(frame))
    dates = (pd.Timestamp("2020-01-13") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")
    rows = frame.assign(marker=days.astype(float), seen=dates)
    pipeline = make_test_pipeline(
        RowRecorder(), split_rule=SplitRule(time_column="seen"), kinds={**KINDS, "seen": "time"}
    )
    _, *inner_matrices = fit_pipeline(pipeline, rows)["model"].method.matrices
    assert [sorted(matrix[:, 1]) for matrix in inner_matrices] == [
        list(range(end)) for end in (250, 500, 750)
    ]
    assert len(pipeline.predict(rows.drop(columns=["seen", "patient"]))) == len(rows)
    _, first_matrix, *_ = fit_pipeline(clone(pipeline), rows.drop(columns="seen"))["model"].method.matrices[
        -4:
    ]
    np.testing.assert_array_equal(first_matrix[:, 1], days[: len(first_matrix)])


@pytest.mark.parametrize(
    "rule",
    [
        SplitRule(groups_duplicates=True),
        SplitRule(group_columns=("patient",)),
        SplitRule(prefix_column="visit", prefix_pattern=r"^(.*)_\d+$"),
    ],
    ids=["duplicates", "entity", "prefix"],
)
def test_pipeline_calibration_keeps_groups_on_one_side(frame, rule):
    rows = frame.assign(marker=np.arange(len(frame)), patient=np.arange(len(frame)))
    rows = rows.loc[rows.index.repeat(3)]
    rows["visit"] = [f"p{index // 3}_{index % 3}" for index in range(len(rows))]
    pipeline = fit_pipeline(make_test_pipeline(RowRecorder(), split_rule=rule), rows)
    for matrix in pipeline["model"].method.matrices:
        assert set(np.unique(matrix[:, 1], return_counts=True)[1]) == {3}


@pytest.mark.parametrize(
    ("method", "counts", "expected_counts"),
    [
        ("smote", {"ill": 130}, [150, 850]),
        ("smote", {"ill": 400, "well": 700, "absent": 5}, [400, 850]),
        ("rus", {"well": 900}, [150, 850]),
        ("rus", {"well": 300}, [150, 300]),
    ],
)
def test_pipeline_adapts_class_counts_to_its_rows(frame, method, counts, expected_counts):
    pipeline = fit_pipeline(make_test_pipeline(method, GaussianNB(), {"sampling_strategy": counts}), frame)
    assert pipeline["model"].fitted_steps_.classifier.estimator.class_count_.tolist() == expected_counts
