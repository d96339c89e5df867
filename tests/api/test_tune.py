import numpy as np
import pandas as pd
import pytest
import ray
from imblearn.under_sampling import NearMiss
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

import rayimb
from rayimb.report.config_export import format_rerun_config
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]
FAST_SETTINGS = {
    "target": "outcome",
    "drop": "patient",
    "methods": "ctgan,cgan",
    "holdout": True,
    "folds": 2,
    "classifiers": "logistic,tree",
    "params": {"ctgan": {"epochs": 10}, "cgan": {"epochs": 10}},
    "quiet": True,
}


@pytest.fixture(scope="module")
def run(running_ray, tmp_path_factory):
    return rayimb.tune(make_clinic_frame(), trials=4, out=tmp_path_factory.mktemp("run"), **FAST_SETTINGS)


def test_tune_scores_the_best_trial_and_the_references_on_the_same_real_rows(run):
    trials = run.trials
    methods = set(run.scores["method"])
    assert list(trials)[:8] == ["trial", "method", "status", "score", "seconds", "node", "device", "epochs"]
    assert (run.status, len(trials), trials["status"][0]) == ("complete", 4, "complete")
    assert trials["status"][run.summary["winner"]["trial"]] == "complete"
    assert methods == {"tuned", "ctgan", "none", "class-weight", "threshold", "smote"}
    (test_rows,) = {tuple(run.predictions(method, "tree")["row"]) for method in methods}
    assert len(test_rows) == 80
    assert min(test_rows) >= 0
    assert run.verdict in (run.path / "report.html").read_text().replace("&#39;", "'")


def test_best_sampler_is_fitted(run):
    rows = rayimb.load_run(run.path).best_sampler().sample(50, label="ill")
    assert (len(rows), list(rows)) == (50, ["age", "marker", "weight", "ward"])


def test_balance_from_run_uses_the_saved_sampler(run, capsys):
    balanced = rayimb.balance(make_clinic_frame(), from_run=run, sampling_strategy=1.0)
    assert balanced["outcome"].value_counts().to_dict() == {"well": 340, "ill": 340}
    assert "Using the run's saved" in capsys.readouterr().err


def test_rerun_config_reproduces_a_trial(run, tmp_path):
    trial = run.reader.find_best_trial()
    config_path = tmp_path / "trial.yaml"
    config_path.write_text(format_rerun_config(run.reader, trial))
    rerun = rayimb.tune(make_clinic_frame(), config=config_path, out=tmp_path / "run", quiet=True)
    assert rerun.trials["score"].tolist() == [trial.score]


# An undersampler trains on 120 rows, so its rate varies more.
@pytest.mark.parametrize(
    ("method", "tolerance"),
    [("tuned", 0.03), ("class-weight", 0.03), ("rus", 0.05), (NearMiss(version=2), 0.05)],
    ids=str,
)
def test_best_pipeline_takes_raw_rows_and_predicts_real_class_rates(run, method, tolerance):
    frame = make_clinic_frame()
    new_rows = make_clinic_frame(3000, 450, seed=1).drop(columns="outcome").astype({"age": object})
    new_rows.loc[0, ["ward", "age"]] = ["annex", " "]
    pipeline = run.best_pipeline(method=method, classifier="logistic")
    pipeline.fit(frame.drop(columns="outcome"), frame["outcome"])
    assert pipeline.classes_.tolist() == ["ill", "well"]
    assert pipeline.predict_proba(new_rows)[:, 0].mean() == pytest.approx(0.15, abs=tolerance)
    assert (pipeline.predict(new_rows) == "ill").mean() > 0.18


def test_resume_extends_a_complete_search(run):
    original_trials = run.trials
    with pytest.raises(rayimb.InputError, match="passed in memory"):
        rayimb.resume(run, trials=6)
    with pytest.raises(rayimb.InputError, match="data has changed"):
        rayimb.resume(run, data=make_clinic_frame(seed=1), trials=6)
    if not ray.cluster_resources().get("GPU"):
        with pytest.raises(rayimb.InputError, match="no GPU"):
            rayimb.resume(run, data=make_clinic_frame(), trials=6, gpus_per_trial=0.5)
    assert (run.status, run.settings["trials"]) == ("complete", 4)
    extended = rayimb.resume(run, data=make_clinic_frame(), trials=6, quiet=True)
    pd.testing.assert_frame_equal(extended.trials[:4], original_trials, check_like=True, check_dtype=False)
    assert (len(extended.trials), len(extended.scores)) == (6, 12)
    assert extended.reader.manifest.sampler_trial_index == extended.summary["winner"]["trial"]


def test_resume_deletes_the_sampler_of_a_replaced_best_trial(tmp_path):
    space = {"ctgan": {"sampling_strategy": 0.2, "screening": False}}
    settings = FAST_SETTINGS | {"methods": "ctgan,smote", "classifiers": "logistic", "metric": "recall"}
    run = rayimb.tune(make_clinic_frame(), trials=1, space=space, out=tmp_path, **settings)
    assert run.reader.sampler_path.is_dir()
    extended = rayimb.resume(run, data=make_clinic_frame(), trials=2, quiet=True)
    assert extended.summary["winner"]["method"] == "smote"
    assert not extended.reader.sampler_path.exists()
    assert extended.reader.manifest.sampler_trial_index is None
    with pytest.raises(rayimb.InputError, match="'smote', which cannot be saved"):
        extended.best_sampler()


def test_tune_scores_pure_noise_at_chance(tmp_path):
    frame = make_clinic_frame(4000, 800, signal=0)
    run = rayimb.tune(frame, trials=3, metric="roc_auc", out=tmp_path, **FAST_SETTINGS)
    assert len(run.scores) == 12
    np.testing.assert_allclose(run.scores["roc_auc"], 0.5, atol=0.07)
    assert run.summary["outcome"] == "no_gain"


def test_tune_supports_nested_grouped_folds_and_a_custom_classifier(tmp_path):
    settings = FAST_SETTINGS | {
        "drop": None,
        "group": "patient",
        "classifiers": {"bayes": GaussianNB()},
        "holdout": None,
    }
    frame = make_clinic_frame(minority_count=15)
    run = rayimb.tune(frame, outer_folds=2, time_budget="1s", out=tmp_path, **settings)
    assert sorted(run.predictions("tuned", "bayes")["row"]) == list(range(400))
    assert set(run.trials["search"]) == {0, 1, 2}
    assert run.trials.set_index("trial")["search"][run.summary["winner"]["trial"]] == 2
    assert "running" not in set(run.trials["status"])
    assert "Too few minority rows to tell" in run.verdict
    assert "GaussianNB" in repr(run.best_pipeline()["model"].classifier)
    with pytest.raises(rayimb.InputError, match="your own classifier 'bayes'"):
        rayimb.load_run(tmp_path).best_pipeline()


def test_tune_searches_smote_and_an_imblearn_sampler_with_a_time_series_splitter(tmp_path):
    settings = FAST_SETTINGS | {"methods": {"smote": "smote", "near": NearMiss()}, "classifiers": "logistic"}
    space = {"smote": {"k_neighbors": [3, 9], "sampling_strategy": 0.5}, "near": {"sampling_strategy": 1.0}}
    space["near"]["n_neighbors"] = [2, 4]
    frame = make_clinic_frame()
    run = rayimb.tune(frame, space=space, search="grid", cv=TimeSeriesSplit(3), out=tmp_path, **settings)
    assert sorted(run.trials["k_neighbors"].dropna()) == [3, 9]
    assert sorted(run.trials["n_neighbors"].dropna()) == [2, 4]
    assert set(run.trials["status"]) <= {"complete", "pruned"}
    assert run.predictions("tuned", "logistic")["row"].tolist() == list(range(300, 400))
    assert run.best_pipeline(method="tuned").fit(frame, frame["outcome"]).score(frame, frame["outcome"]) > 0.7


def test_tune_isolates_a_diverging_trial(tmp_path):
    space = {"generator_lr": [2e-3, 1e30], "discriminator_lr": 2e-3}
    settings = FAST_SETTINGS | {"methods": "ctgan", "search": "random", "trials": 5, "space": space}
    trials = rayimb.tune(make_clinic_frame(), out=tmp_path, **settings).trials
    is_divergent = trials["generator_lr"] > 1
    assert 0 < is_divergent.sum() < 5
    assert (trials["status"] == "failed").tolist() == is_divergent.tolist()
    assert trials["reason"][is_divergent].str.contains("diverged").all()


def test_tune_fails_if_every_trial_fails(tmp_path):
    with pytest.raises(rayimb.RunError, match=r"No trial finished.*diverged"):
        rayimb.tune(
            make_clinic_frame(), trials=2, space={"generator_lr": 1e30}, out=tmp_path, **FAST_SETTINGS
        )
    assert rayimb.load_run(tmp_path).status == "failed"


def test_tune_searches_sdv_ctgan(tmp_path):
    pytest.importorskip("sdv")
    overrides = {"methods": "sdv-ctgan", "params": {"sdv-ctgan": {"epochs": 2}}, "classifiers": "tree"}
    run = rayimb.tune(make_clinic_frame(), trials=1, out=tmp_path, **FAST_SETTINGS | overrides)
    assert run.trials[["method", "status"]].to_numpy().tolist() == [["sdv-ctgan", "complete"]]
    assert (run.scores["status"] == "complete").all()
