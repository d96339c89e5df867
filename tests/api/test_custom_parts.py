"""A method, a classifier, a splitter and a metric that are defined in this file and nowhere else."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.neighbors import KNeighborsClassifier

import rayimb
from rayimb import extend
from rayimb.cli import main
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]


class JitterParams(extend.MethodParams):
    noise: float = 0.1


class Jitter(extend.Method):
    name = "jitter"
    params_model = JitterParams

    def get_search_space(self, defaults, shape):
        return {"noise": extend.FloatRange(0.01, 1.0, log=True)}

    def resample(self, data, params, device="cpu"):
        rng = np.random.default_rng(data.seed)
        is_minority = data.y == np.bincount(data.y).argmin()
        rows = data.matrix[is_minority]
        scale = params.noise * np.nanstd(rows, axis=0) * (data.codec.category_counts == 0)
        matrix = data.codec.round_to_valid_values(rows + rng.normal(size=rows.shape) * scale, rng)
        return extend.ResampleResult(matrix, data.y[is_minority])


class FailingMethod(extend.Method):
    name = "failing"

    def resample(self, data, params, device="cpu"):
        raise RuntimeError(f"cannot resample with seed {data.seed}")


class Neighbors(extend.ClassifierSpec):
    name = "neighbors"

    def create_estimator(self, context):
        return KNeighborsClassifier(7)


class InterleavedFolds(extend.Splitter):
    name = "interleaved"
    traits = extend.SplitterTraits(description="3 interleaved folds")

    def __init__(self, offset=0):
        self.offset = offset

    def split(self, data, seed):
        folds = (np.arange(len(data.y)) + self.offset) % 3
        return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(3)]


class ErrorCost(extend.Metric):
    name = "error_cost"
    traits = extend.MetricTraits(greater_is_better=False, bounds=(0, None))

    def compute_score(self, predictions):
        is_positive = predictions.y == predictions.positive_class
        return float(np.mean(np.where(is_positive, 20, 1) * (predictions.y != predictions.predicted)))


def make_parts():
    return {"classifiers": [Neighbors(), "logistic"], "cv": InterleavedFolds(), "metric": ErrorCost()}


def start_run(function, path, methods, **settings):
    frame = make_clinic_frame()
    return function(frame, "outcome", drop="patient", methods=methods, out=path, **make_parts(), **settings)


@pytest.fixture(scope="module")
def comparison(running_ray, tmp_path_factory):
    methods = ["none", "threshold", Jitter(), FailingMethod()]
    return start_run(rayimb.compare, tmp_path_factory.mktemp("comparison"), methods)


@pytest.fixture(scope="module")
def search(running_ray, tmp_path_factory):
    return start_run(rayimb.tune, tmp_path_factory.mktemp("search"), [Jitter(), FailingMethod()], trials=4)


@pytest.mark.parametrize("text", ["jitter", "neighbors", "3 interleaved folds", "error_cost"])
def test_report_shows_each_custom_part(comparison, search, text):
    assert text in (comparison.path / "report.html").read_text()
    assert text in (search.path / "report.html").read_text()


def test_scores_use_the_custom_splitter_and_metric(comparison):
    predictions = comparison.predictions("jitter", "neighbors")
    assert (predictions["row"] % 3 == predictions["fold"]).all()
    costs = np.where(predictions["y"] == "ill", 20, 1) * (predictions["y"] != predictions["predicted"])
    scores = comparison.scores.query("method == 'jitter' and classifier == 'neighbors'")
    assert scores["error_cost"].tolist() == pytest.approx(costs.groupby(predictions["fold"]).mean().tolist())


def test_summary_ranks_a_lower_cost_first(comparison):
    results = comparison.summary["tables"][0]["methods"]
    assert [result["method"] for result in results] == ["threshold", "jitter", "none", "failing"]
    assert results[0]["mean"] < results[2]["mean"]
    assert results[2]["mean"] > 1


def test_failing_method_fails_only_its_evaluations_each_with_its_own_reason(comparison):
    evaluations = comparison.reader.state.get_evaluations()
    assert len(evaluations) == 24
    for evaluation in evaluations:
        expected = f"RuntimeError: cannot resample with seed {evaluation.key.seed}"
        assert evaluation.error == (expected if evaluation.key.method == "failing" else None)


def test_search_tunes_the_custom_method_and_isolates_the_failing_one(search):
    trials = search.trials.set_index("method")
    assert trials.loc["jitter", "noise"].nunique() == 3
    assert trials.loc["failing", "status"] == "failed"
    assert "cannot resample" in trials.loc["failing", "reason"]
    assert search.summary["winner"]["score"] == trials.query("status == 'complete'")["score"].min()
    tuned = next(result for result in search.summary["tables"][0]["methods"] if result["method"] == "tuned")
    assert tuned["low"] < tuned["mean"] < tuned["high"]


def test_cli_exports_a_run_without_its_objects(search):
    result = CliRunner().invoke(main, ["report", str(search.path), "--format", "csv", "--table", "scores"])
    assert result.exit_code == 0, result.output
    assert "error_cost" in result.stdout.splitlines()[0]
    assert "jitter,neighbors" in result.stdout


def test_resume_requires_the_same_objects_and_repeats_no_evaluation(running_ray, tmp_path):
    methods = ["none", Jitter()]
    expected_scores = start_run(rayimb.compare, tmp_path, methods, quality=False).scores
    journal_path = tmp_path / "journal.jsonl"
    stored_lines = journal_path.read_text().splitlines(keepends=True)[:5]
    journal_path.write_text("".join(stored_lines))
    manifest = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | {"status": "interrupted"}))

    arguments = {"data": make_clinic_frame(), "methods": methods, **make_parts()}
    for name in ("methods", "classifiers", "cv", "metric"):
        with pytest.raises(rayimb.InputError, match=f"your own .* in the parameter {name}"):
            rayimb.resume(tmp_path, **arguments | {name: None})
    with pytest.raises(rayimb.InputError, match=r"offset=0.* is now .*offset=1"):
        rayimb.resume(tmp_path, **arguments | {"cv": InterleavedFolds(offset=1)})
    scores = rayimb.resume(tmp_path, **arguments).scores
    columns = ["key", "method", "classifier", "fold", "error_cost"]
    pd.testing.assert_frame_equal(scores[columns], expected_scores[columns])
    assert journal_path.read_text().startswith("".join(stored_lines))
    assert journal_path.read_text().count('"type": "cell"') == len(scores)
