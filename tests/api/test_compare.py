import os
import signal
from unittest.mock import Mock

import numpy as np
import pytest
import ray
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import NearMiss
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, fbeta_score, make_scorer, roc_auc_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import StandardScaler

import rayimb
from rayimb.registry import get_part, list_builtin_names
from tests.examples import make_clinic_frame, make_numeric_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]
METRIC_COLUMNS = [
    *("f1_macro", "f1", "precision", "recall", "specificity", "balanced_accuracy", "accuracy"),
    *("roc_auc", "average_precision", "mcc", "brier", "precision_macro", "recall_macro"),
]


def test_compare_scores_none_and_smote_like_an_imblearn_pipeline(tmp_path):
    frame = make_numeric_frame()
    X = frame.drop(columns="y").to_numpy()
    y = frame["y"].to_numpy()
    run = rayimb.compare(
        frame, target="y", methods="none,smote", classifiers="logistic", folds=3, repeats=2, out=tmp_path
    )
    evaluations = run.reader.state.get_evaluations()
    assert len(evaluations) == 12
    for evaluation in evaluations:
        test = run.reader.read_predictions(evaluation.digest).row_indices
        train = np.setdiff1d(np.arange(len(y)), test)
        sampler = SMOTE(random_state=evaluation.key.seed) if evaluation.key.method == "smote" else None
        pipeline = make_pipeline(StandardScaler(), sampler, LogisticRegression()).fit(X[train], y[train])
        expected_f1 = f1_score(y[test], pipeline.predict(X[test]), average="macro")
        expected_auc = roc_auc_score(y[test], pipeline.predict_proba(X[test])[:, 1])
        assert evaluation.scores["f1_macro"] == pytest.approx(expected_f1)
        assert evaluation.scores["roc_auc"] == pytest.approx(expected_auc)


def test_compare_with_sklearn_objects_matches_cross_val_score(tmp_path):
    frame = make_numeric_frame()
    samplers = {"near": NearMiss(), "combined": SMOTEENN(random_state=0)}
    splitter = KFold(3, shuffle=True, random_state=1)
    scorer = make_scorer(fbeta_score, beta=2)
    run = rayimb.compare(
        frame,
        "y",
        methods={**samplers, "none": "none"},
        classifiers="logistic",
        params={"logistic": {"C": 0.1}},
        cv=splitter,
        metric=scorer,
        out=tmp_path,
    )
    for name, sampler in {**samplers, "none": None}.items():
        pipeline = make_pipeline(StandardScaler(), sampler, LogisticRegression(C=0.1))
        expected = cross_val_score(pipeline, frame.drop(columns="y"), frame["y"], cv=splitter, scoring=scorer)
        assert run.scores["fbeta_score"][run.scores["method"] == name].tolist() == pytest.approx(expected)
    pipeline = run.best_pipeline(method="near").fit(frame, frame["y"])
    assert pipeline.predict_proba(frame)[:, 1].mean() == pytest.approx(frame["y"].mean(), abs=0.03)


def test_compare_runs_every_method_on_three_classes_from_a_ray_dataset(tmp_path):
    frame = make_clinic_frame().drop(columns="patient")
    frame.loc[frame["marker"] < -1.3, "outcome"] = "frail"
    methods = [name for name in list_builtin_names("method") if name != "sdv-ctgan"]
    run = rayimb.compare(
        ray.data.from_pandas(frame),
        "outcome",
        methods=methods,
        classifiers="tree",
        folds=2,
        params={name: {"epochs": 5} for name in methods if "gan" in name},
        out=tmp_path,
    )
    scores = run.scores
    key_columns = ["method", "classifier", "protocol", "ratio", "repeat", "fold", "status"]
    assert list(scores)[:20] == [*key_columns, *METRIC_COLUMNS]
    assert len(scores) == 2 * len(methods)
    assert scores[METRIC_COLUMNS].notna().all(axis=None)
    assert set(run.quality["method"]) == {
        name for name in methods if get_part("method", name).traits.adds_rows
    }
    assert run.quality.groupby("method")["copy_share"].mean()["ros"] == 1


def test_compare_reports_the_paper_protocol_next_to_leakage_free_scores(tmp_path):
    run = rayimb.compare(
        make_clinic_frame(signal=0),
        target="outcome",
        drop="patient",
        methods="none,ros",
        classifiers="forest",
        protocol="paper",
        split="80/20",
        ratios=9,
        top_up=True,
        top_features=3,
        sampling_strategy={"ill": 300},
        params={"ctgan-paper": {"epochs": 2}},
        out=tmp_path,
    )
    honest, leaky = ({row["method"]: row for row in table["methods"]} for table in run.summary["tables"])
    assert leaky["ros"]["mean"] > 0.85 > 0.65 > leaky["ros"]["honest"] == honest["ros"]["mean"]
    min_row_indices = run.predictions("ros", "forest").groupby("protocol")["row"].min()
    assert min_row_indices["honest"] >= 0 > min_row_indices["paper"]
    class_counts = {
        evaluation.key.method: evaluation.train_class_counts
        for evaluation in run.reader.state.get_evaluations()
        if evaluation.key.protocol == "honest"
    }
    assert class_counts == {"none": [32, 288], "ros": [300, 288]}


def test_compare_isolates_a_classifier_that_raises_or_kills_its_worker(tmp_path):
    class Raising(LogisticRegression):
        def fit(self, X, y):
            raise ValueError("singular matrix")

    class Fatal(LogisticRegression):
        def fit(self, X, y):
            os.kill(os.getpid(), signal.SIGKILL)

    classifiers = ["tree", Raising(), Fatal()]
    run = rayimb.compare(
        make_numeric_frame(), target="y", methods="none", classifiers=classifiers, split="80/20", out=tmp_path
    )
    errors = run.scores.set_index("classifier")["error"].fillna("")
    assert errors["tree"] == ""
    assert errors["Raising"] == "ValueError: singular matrix"
    assert "worker died" in errors["Fatal"]


def test_compare_reports_source_row_indices_and_class_labels(tmp_path):
    frame = make_clinic_frame(minority_count=6).drop(columns="patient")
    frame.loc[frame.index[frame["outcome"] == "well"][:10], "outcome"] = None
    run = rayimb.compare(frame, "outcome", methods="smote", classifiers="tree", folds=2, out=tmp_path)
    predictions = run.predictions("smote", "tree").sort_values("row")
    assert predictions["y"].tolist() == frame["outcome"][predictions["row"]].tolist()
    assert len(predictions) == 390
    assert run.scores["note"].str.contains("class 'ill'").all()


def test_compare_rejects_an_unavailable_gpu_and_leaves_no_run(tmp_path):
    if ray.cluster_resources().get("GPU"):
        pytest.skip("this machine has a GPU")
    with pytest.raises(rayimb.InputError, match="no GPU"):
        rayimb.compare(make_numeric_frame(), target="y", gpus_per_trial=0.5, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_runs_that_start_in_the_same_second_get_separate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rayimb.api.studies.time", Mock(strftime=lambda _: "now"))
    settings = {"drop": "patient", "methods": "none", "classifiers": "tree", "folds": 2, "quiet": True}
    names = [rayimb.compare(make_clinic_frame(), "outcome", **settings).path.name for _ in range(2)]
    assert names == ["table-compare-now", "table-compare-now-2"]
