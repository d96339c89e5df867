"""A search with a cost, sample weights, time order and a tuned booster ends in a model that can be used."""

import shutil

import numpy as np
import pandas as pd
import pytest

import rayimb
from rayimb.metrics.calibration import Calibrator
from rayimb.report.config_export import format_rerun_config
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]


def make_payments(row_count, seed):
    rng = np.random.default_rng(seed)
    risk, amount = rng.normal(size=row_count), rng.uniform(5, 40, row_count).round(2)
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-01-01", periods=row_count, freq="h"),
            "risk": risk,
            "shop": rng.choice(["a", "b", None], row_count),
            "amount": amount,
            "exposure": rng.integers(1, 4, row_count),
            "fraud": (rng.logistic(size=row_count) < 2 * risk - 3.5).astype(int),
        }
    )


def compute_cost(rows, predicted):
    costs = np.where(rows["fraud"], rows["amount"] * (predicted == 0), predicted == 1)
    return np.average(costs, weights=rows["exposure"])


@pytest.fixture(scope="module")
def run(running_ray, tmp_path_factory):
    return rayimb.tune(
        make_payments(2500, seed=0),
        "fraud",
        time_column="time",
        weight_column="exposure",
        metric="cost:false_positive=1,false_negative=amount",
        methods="smote",
        classifiers="lightgbm",
        space={"lightgbm": {"num_leaves": {"low": 2, "high": 16, "log": True}}},
        trials=3,
        folds=2,
        out=tmp_path_factory.mktemp("run"),
        quiet=True,
    )


def test_expected_score_is_the_weighted_cost_of_the_latest_rows(run):
    recommended = run.summary["recommended"]
    predictions = run.predictions(recommended["method"], recommended["classifier"])
    assert predictions["row"].tolist() == list(range(2000, 2500))
    cost = compute_cost(make_payments(2500, seed=0)[2000:], predictions["predicted"].astype(int).to_numpy())
    assert run.summary["expected"]["score"] == pytest.approx(cost)


def test_baseline_is_scored_with_every_classifier_setting_of_the_trials(run):
    trial_indices = {index for _, index in run.reader.get_reference_fold_scores(0)}
    assert trial_indices == {None, *run.trials.drop_duplicates("lightgbm.num_leaves")["trial"]}
    assert "lightgbm: {" in format_rerun_config(run.reader, run.reader.find_best_trial())


def test_pipeline_has_the_searched_classifier_parameters(run):
    expected = {"num_leaves": run.summary["winner"]["params"]["lightgbm.num_leaves"]}
    assert run.best_pipeline(method="tuned")["model"].classifier.params == expected


def test_exported_model_reduces_the_cost_on_new_rows(run, tmp_path):
    run.export_model(tmp_path / "model", data=make_payments(2500, seed=0))
    model = rayimb.load_model(tmp_path / "model")
    rows = make_payments(5000, seed=1)
    features = rows[["risk", "shop", "amount"]]
    assert compute_cost(rows, model.predict(features)) < 0.75 * compute_cost(
        rows, model.predict(features, threshold=0.5)
    )
    assert model.predict_proba(features)[:, 1].mean() == pytest.approx(rows["fraud"].mean(), abs=0.02)


def test_small_table_tests_every_row_against_a_choice_of_the_other_folds(tmp_path):
    settings = {
        "drop": "patient",
        "methods": "smote",
        "classifiers": "logistic,tree",
        "folds": 3,
        "trials": 3,
    }
    run = rayimb.tune(make_clinic_frame(), "outcome", out=tmp_path, quiet=True, **settings)
    assert sorted(run.predictions("tuned", "logistic")["row"]) == list(range(400))
    assert (run.settings["holdout"], len(run.trials)) == (False, 3)
    assert sorted(run.reader.state.fold_selections) == [0, 1, 2]
    assert "all 60 rows of class 'ill'" in run.reader.manifest.split_notes[-1]
    assert run.summary["recommended"]["classifier"] == run.summary["comparison"]["classifier"] == "logistic"
    fold_scores = run.reader.state.trials[0].rungs[-1].fold_scores
    final_scores = run.scores.query("method == 'smote'").set_index(["fold", "classifier"])["f1_macro"]
    assert final_scores.to_dict() == {(entry.fold, entry.classifier): entry.score for entry in fold_scores}
    assert (run.quality["violation_share"] == 0).all()


def test_export_calibrates_on_the_stored_predictions_if_they_exist(run, tmp_path):
    rows = make_payments(2500, seed=0)
    copy = rayimb.load_run(shutil.copytree(run.path, tmp_path / "run"))
    expected = Calibrator.fit(
        run.reader.read_predictions(run.scores.query("method == 'tuned'")["key"].item())
    )
    reusing = copy.export_model(tmp_path / "model", data=rows, method="tuned")
    shutil.rmtree(copy.path / "predictions")
    refitting = copy.export_model(tmp_path / "model", data=rows, method="tuned")
    assert reusing.calibrator.slope == pytest.approx(expected.slope)
    assert refitting.calibrator.slope != reusing.calibrator.slope
    assert (reusing.predict(rows) == refitting.predict(rows)).all()
