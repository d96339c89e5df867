import pytest
from sklearn.linear_model import LogisticRegression

import rayimb
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]
FAST_PARAMS = {"epochs": 6, "synthetic_ratio": 2}


def test_tune_saves_a_sampler_and_its_result_balances_and_predicts(tmp_path):
    frame = make_clinic_frame()
    run = rayimb.tune(
        frame,
        "outcome",
        group="patient",
        methods="distill",
        params={"distill": FAST_PARAMS},
        classifiers="logistic",
        metric="balanced_accuracy",
        trials=3,
        folds=2,
        out=tmp_path,
    )
    assert set(run.trials["status"]) <= {"complete", "pruned"}
    assert set(run.scores["status"]) == {"complete"}
    assert run.best_sampler().sample(5, label="ill").shape == (5, 4)
    balanced = rayimb.balance(frame, from_run=run, quiet=True)
    assert balanced["synthetic"].any()
    X = frame.drop(columns="outcome")
    pipeline = run.best_pipeline(method="tuned", classifier="logistic").fit(X, frame["outcome"])
    assert pipeline.predict_proba(X)[:, 0].mean() == pytest.approx(0.15, abs=0.04)
    # Balanced accuracy, unlike the default metric, predicts the minority class far above its frequency.
    assert (pipeline.predict(X) == "ill").mean() > 0.22


def test_tune_with_munge_and_a_custom_teacher_saves_no_sampler(tmp_path):
    sampler = rayimb.DistillationSampler(generator="munge", teacher=LogisticRegression(), synthetic_ratio=2)
    run = rayimb.tune(
        make_clinic_frame(),
        "outcome",
        drop="patient",
        methods={"linear": sampler},
        classifiers="tree",
        trials=2,
        folds=2,
        out=tmp_path,
    )
    assert set(run.scores["status"]) == {"complete"}
    assert set(run.trials["generator"]) == {"munge"}
    with pytest.raises(rayimb.InputError, match="no saved sampler"):
        run.best_sampler()
