import json
import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import rayimb
from rayimb import DistillationSampler, InputError
from tests.examples import make_clinic_frame, make_numeric_frame

FAST_PARAMS = {"epochs": 5, "generator_dim": (16,), "synthetic_ratio": 3, "random_state": 0}


def make_sampler(**overrides):
    return DistillationSampler(**FAST_PARAMS | {"teacher": LogisticRegression()} | overrides)


def make_clinic_table():
    frame = make_clinic_frame().drop(columns="patient")
    return frame.drop(columns="outcome"), frame["outcome"]


def make_numeric_table():
    frame = make_numeric_frame()
    return frame.drop(columns="y"), frame["y"]


def test_fit_resample_returns_the_real_rows_and_then_rows_of_every_class():
    X, y = make_clinic_table()
    sampler = make_sampler(teacher=None)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    pd.testing.assert_frame_equal(X_resampled[:400], X)
    pd.testing.assert_series_equal(y_resampled[:400], y)
    assert y_resampled[400:].value_counts().to_dict() == sampler.sampling_strategy_
    assert sorted(sampler.sampling_strategy_) == ["ill", "well"]
    assert len(X_resampled) == 1600
    assert not X_resampled["visit"].duplicated().any()
    pd.testing.assert_frame_equal(clone(sampler).fit_resample(X, y)[0], X_resampled)


@pytest.mark.parametrize("generator", ["cgan", "flow"])
def test_saved_sampler_generates_the_same_rows_of_the_requested_class(generator, tmp_path):
    X, y = make_clinic_table()
    sampler = make_sampler(generator=generator, epochs=60, metric="recall_macro").fit(X, y)
    sampler.save(tmp_path)
    loaded = DistillationSampler.load(tmp_path)
    assert json.loads((tmp_path / "sampler.json").read_text())["format"] == 2
    assert loaded.params_ == sampler.params_
    assert loaded.get_params() == sampler.get_params(deep=False) | {"teacher": None}
    rows = loaded.sample(300, label="ill")
    pd.testing.assert_frame_equal(rows, sampler.sample(300, label="ill"))
    assert rows["marker"].mean() > loaded.sample(300, label="well")["marker"].mean() + 1


def test_fitted_sampler_holds_no_training_row(tmp_path):
    X, y = make_numeric_table()
    sampler = make_sampler(teacher=None)
    sampler.fit_resample(X, y)
    sampler.save(tmp_path)
    contents = pickle.dumps(sampler) + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    # The extremes of a column are stored, so a few values occur.
    for dtype in (np.float64, np.float32):
        assert np.mean([value.tobytes() in contents for value in X.to_numpy(dtype).ravel()]) < 0.05


def test_munge_alone_resamples_but_cannot_sample_or_save(tmp_path):
    sampler = make_sampler(generator="munge")
    assert len(sampler.fit_resample(*make_clinic_table())[1]) == 1600
    with pytest.raises(InputError, match="MUNGE needs the real rows"):
        sampler.sample(5)
    with pytest.raises(InputError, match="MUNGE needs the real rows"):
        sampler.save(tmp_path / "sampler")
    assert not list(tmp_path.iterdir())


def test_metric_moves_the_labels():
    counts = [
        make_sampler(generator="munge", metric=metric).fit(*make_numeric_table()).sampling_strategy_[1]
        for metric in ("accuracy", "balanced_accuracy")
    ]
    assert counts[1] > 1.2 * counts[0]


def test_groups_and_timestamps_reach_the_teacher():
    X, y = make_numeric_table()
    keys = [{}, {"groups": np.arange(300) // 10}, {"timestamps": pd.date_range("2024", periods=300)}]
    sampler = make_sampler(generator="munge", teacher=DecisionTreeClassifier(), temperature=1)
    assert len({tuple(sampler.fit_resample(X, y, **key)[1]) for key in keys}) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": [1, 2]}, "groups has 2"),
        ({"timestamps": ["10/1/2024"] * 300}, "numbers or datetimes"),
        ({"groups": np.zeros((300, 2))}, "one-dimensional"),
    ],
)
def test_fit_rejects_invalid_split_keys(keys, message):
    with pytest.raises(InputError, match=message):
        make_sampler().fit(*make_numeric_table(), **keys)


@pytest.mark.parametrize("teacher", [SVC(), LogisticRegression, "forest"])
def test_fit_rejects_a_teacher_without_probabilities(teacher):
    with pytest.raises(InputError, match="has predict_proba"):
        make_sampler(teacher=teacher).fit(*make_numeric_table())


def test_sampler_works_in_a_grid_search_over_its_teacher():
    pipeline = make_pipeline(make_sampler(generator="munge"), DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"distillationsampler__teacher__C": [0.1, 1]}, cv=2, scoring="roc_auc")
    assert search.fit(*make_numeric_table()).best_score_ > 0.65


def test_balance_follows_the_metric_and_accepts_a_sampler():
    frame = make_clinic_frame()
    sampler = make_sampler(generator="munge")
    ill_counts = []
    for metric in ("accuracy", "balanced_accuracy"):
        balanced = rayimb.balance(
            frame, target="outcome", group="patient", method=sampler, metric=metric, quiet=True
        )
        synthetic = balanced[balanced["synthetic"]]
        assert len(synthetic) == 1200
        assert not synthetic["patient"].isin(frame["patient"]).any()
        ill_counts.append((synthetic["outcome"] == "ill").sum())
    assert ill_counts[1] > 1.1 * ill_counts[0]
