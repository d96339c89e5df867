"""Default settings score unpredictable labels at chance level, whatever structure the table has."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rayimb
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]


def make_noise(row_count):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 4)).round(3)).add_prefix("x")
    return features.assign(y=np.where(np.arange(row_count) % 8 == 0, "yes", "no"))


def make_duplicates():
    return pd.concat([make_noise(400)] * 3, ignore_index=True)


def make_entities():
    customers = np.random.default_rng(1).choice(90_000, 200, replace=False)
    return make_noise(1200).assign(customer=customers.repeat(6), y=make_noise(200)["y"].to_numpy().repeat(6))


def make_episodes():
    is_positive = np.random.default_rng(2).random(300) < 0.2
    timestamps = pd.date_range("2024-01-01", periods=3000, freq="h")
    return make_noise(3000).assign(measured_at=timestamps, y=is_positive.repeat(10))


def make_balanced_output():
    return rayimb.balance(make_noise(600), target="y", method="smote", quiet=True)


def run_comparison(frame, path, **settings):
    defaults = {"methods": "none,threshold", "classifiers": "boosting", "folds": 3, "quality": False}
    return rayimb.compare(frame, "y", out=path, quiet=True, **defaults | settings)


@pytest.mark.parametrize(
    ("make_frame", "report_text"),
    [
        (make_duplicates, "duplicate rows on one side"),
        (make_entities, "by group"),
        (make_episodes, "by time"),
        (make_balanced_output, "synthetic"),
    ],
)
def test_compare_scores_structured_noise_at_chance(make_frame, report_text, tmp_path):
    frame = make_frame()
    run = run_comparison(frame, tmp_path)
    assert run.scores["roc_auc"].mean() == pytest.approx(0.5, abs=0.11)
    assert run.summary["outcome"] != "better"
    assert report_text in (tmp_path / "report.html").read_text()
    pipeline = run.best_pipeline(method="threshold", classifier="logistic").fit(frame, frame["y"])
    assert len(pipeline.predict(frame[["x0", "x1", "x2", "x3"]])) == len(frame)
    real_rate = (frame["y"] == pipeline.classes_[1])[~frame.get("synthetic", frame.index < 0)].mean()
    assert pipeline.predict_proba(frame)[:, 1].mean() == pytest.approx(real_rate, abs=0.03)
    assert rayimb.resume(run, data=frame, quiet=True).scores.equals(run.scores)


def test_verdict_names_a_target_leak(tmp_path):
    frame = make_noise(600)
    frame["refund"] = (frame["y"] == "yes") * 100 + frame["x0"]
    assert "'refund'" in run_comparison(frame, tmp_path, classifiers="tree").verdict.split(". ")[0]


def test_recall_does_not_recommend_a_constant_decision(tmp_path):
    frame = make_noise(600)
    frame["x0"] += 1.5 * (frame["y"] == "yes")
    run = run_comparison(frame, tmp_path, metric="recall", classifiers="logistic")
    scores = run.scores.set_index("method").loc[run.summary["recommended"]["method"]]
    assert scores["specificity"].min() > 0.05
    assert all(result["high"] <= 1 for result in run.summary["tables"][0]["methods"])


def test_tune_scores_test_data_and_reuses_class_counts_on_all_rows(tmp_path):
    frame = make_clinic_frame().drop(columns="patient")
    test_frame = make_clinic_frame(200, 30, seed=1).drop(columns="patient")
    test_frame.to_csv(tmp_path / "test.csv", index=False)
    run = rayimb.tune(
        frame,
        "outcome",
        test_data=tmp_path / "test.csv",
        methods="ctgan",
        classifiers="logistic",
        sampling_strategy={"ill": 200, "well": 340},
        params={"ctgan": {"epochs": 5}},
        trials=1,
        folds=2,
        out=tmp_path / "run",
        quiet=True,
    )
    predictions = run.predictions("none", "logistic")
    assert predictions["row"].tolist() == list(range(200))
    assert predictions["y"].tolist() == test_frame["outcome"].tolist()
    pipeline = run.best_pipeline(method="none", classifier="logistic").fit(frame, frame["outcome"])
    expected_auc = roc_auc_score(test_frame["outcome"] == "ill", pipeline.predict_proba(test_frame)[:, 0])
    assert run.scores.set_index("method")["roc_auc"]["none"] == pytest.approx(expected_auc)
    assert run.best_sampler().sampling_strategy_ == {"ill": 140}

    all_rows = pd.concat([frame, test_frame], ignore_index=True)
    assert (
        run.best_pipeline(method="tuned", classifier="logistic")
        .fit(all_rows, all_rows["outcome"])
        .score(test_frame, test_frame["outcome"])
        > 0.7
    )
    assert rayimb.balance(all_rows, from_run=run, quiet=True)["synthetic"].any()
    test_frame[1:].to_csv(tmp_path / "test.csv", index=False)
    with pytest.raises(rayimb.InputError, match="test_data differs"):
        rayimb.resume(run, data=frame)
