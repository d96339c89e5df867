import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from imblearn.under_sampling import NearMiss

import rayimb
from rayimb.cli import main
from rayimb.errors import InputError, RunError
from rayimb.storage.run_reader import JOURNAL_FILE
from rayimb.storage.run_writer import RunWriter
from rayimb.study.suite_plan import plan_suite
from tests.examples import make_numeric_frame
from tests.mlflow_server import NO_TELEMETRY_VARIABLES, start_mlflow_server

SEPARABLE_FRAME = make_numeric_frame().assign(x0=lambda frame: frame["x0"] + 2 * frame["y"])
SUITE_FILE = """
datasets:
  - {data: first.csv, target: y}
  - {data: late.csv, target: y}
  - {data: second.csv, target: y, sep: ";", name: other}
methods: [none, smote]
classifiers: [logistic]
folds: 2
quality: false
"""


def invoke_benchmark(directory, *flags):
    arguments = ["benchmark", str(directory / "suite.yaml"), "--out", str(directory / "out"), *flags]
    return CliRunner().invoke(main, arguments)


@pytest.mark.ray
@pytest.mark.usefixtures("running_ray")
def test_benchmark_command_survives_a_missing_table_and_resumes(tmp_path):
    (tmp_path / "suite.yaml").write_text(SUITE_FILE)
    make_numeric_frame(seed=1).to_csv(tmp_path / "first.csv", index=False)
    make_numeric_frame(seed=2).to_csv(tmp_path / "second.csv", index=False, sep=";")
    result = invoke_benchmark(tmp_path)
    assert result.exit_code == 0, result.output
    assert "late failed" in result.stdout
    suite = rayimb.load_suite(tmp_path / "out")
    assert suite.datasets["status"].tolist() == ["complete", "failed", "complete"]
    assert suite.runs["first"].reader.state.starts[0].ray_dashboard_url is None
    assert 'href="other/report.html"' in (suite.path / "report.html").read_text()

    expected_scores = suite.scores
    first_journal = (suite.path / "first" / JOURNAL_FILE).read_text()
    other_journal = suite.path / "other" / JOURNAL_FILE
    other_journal.write_text("".join(other_journal.read_text().splitlines(keepends=True)[:-2]))
    RunWriter(suite.path / "other").update_manifest(status="running")
    make_numeric_frame(seed=3).to_csv(tmp_path / "late.csv", index=False)
    document = json.loads(invoke_benchmark(tmp_path, "--json").stdout)
    assert [row["status"] for row in document["datasets"]] == ["complete"] * 3
    assert {row["method"]: row["datasets"] for row in document["ranks"]} == {"none": 3, "smote": 3}
    assert (suite.path / "first" / JOURNAL_FILE).read_text() == first_journal
    suite = rayimb.load_suite(suite.path)
    assert suite.scores.drop("late").equals(expected_scores)

    result = invoke_benchmark(tmp_path, "--seed", "1")
    assert result.exit_code == 2
    assert "'first' was started with seed=0" in result.stderr
    assert suite.status == "complete"
    make_numeric_frame(seed=4).to_csv(tmp_path / "first.csv", index=False)
    assert "first failed: The data has changed" in invoke_benchmark(tmp_path).stdout
    assert list(suite.scores.index) == ["late", "other"]


@pytest.fixture(scope="module")
def search_suite(running_ray, tmp_path_factory):
    noise_frame = make_numeric_frame().assign(y=make_numeric_frame(seed=1)["y"])
    return rayimb.benchmark(
        [{"data": SEPARABLE_FRAME}, {"data": noise_frame}],
        target="y",
        out=tmp_path_factory.mktemp("suite"),
        methods={"smote": "smote", "near": NearMiss()},
        classifiers="logistic",
        metric="roc_auc",
        folds=2,
        trials=2,
        quiet=True,
    )


@pytest.mark.ray
def test_concurrent_searches_each_train_on_their_own_table(search_suite):
    suite = search_suite
    assert suite.datasets["status"].tolist() == ["complete", "complete"]
    assert suite.runs["table"].trials["score"].min() > 0.8 > suite.runs["table-2"].trials["score"].max()
    assert "tuned" in suite.ranks["method"].tolist()
    assert suite.runs["table"].reader.manifest.methods["near"].is_custom


@pytest.mark.ray
def test_mlflow_server_receives_run_trials_and_model_once(search_suite, tmp_path, monkeypatch, capsys):
    for name, value in NO_TELEMETRY_VARIABLES.items():
        monkeypatch.setenv(name, value)
    mlflow = pytest.importorskip("mlflow")
    run = search_suite.runs["table"]
    with start_mlflow_server(tmp_path) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{address}")
        uri = f"http://alice:s3cret@{address}"
        rayimb.resume(run, data=SEPARABLE_FRAME, mlflow_uri=uri)
        output = capsys.readouterr().err
        assert f"Logged to MLflow at http://{address}" in output
        # Without the table, the scores are logged again and the export fails.
        with pytest.raises(RunError, match="MLflow has the scores"):
            run.log_to_mlflow(uri)
        client = mlflow.MlflowClient()
        tracked_runs = client.search_runs([client.get_experiment_by_name("rayimb").experiment_id])
        parent, *children = sorted(tracked_runs, key=lambda tracked_run: tracked_run.info.run_name)
        model = mlflow.pyfunc.load_model(f"runs:/{parent.info.run_id}/model", dst_path=str(tmp_path))
    assert parent.data.metrics["expected/score"] == run.summary["expected"]["score"]
    assert [child.data.metrics["roc_auc"] for child in children] == run.trials["score"].tolist()
    assert [child.data.params["method"] for child in children] == run.trials["method"].tolist()
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {parent.info.run_id}
    assert (model.predict(SEPARABLE_FRAME) == SEPARABLE_FRAME["y"]).mean() > 0.9
    files = [path for directory in (run.path, tmp_path) for path in directory.rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in (output.encode(), *map(Path.read_bytes, files)))


@pytest.mark.parametrize(
    ("datasets", "settings", "message"),
    [
        ([], {}, "non-empty list"),
        (["a.csv"], {}, r"datasets\[0\] has no key data"),
        ([{"data": "a.csv", "targt": "y"}], {}, "In the data set 'a': .* Did you mean 'target'"),
        ([{"data": "a.csv", "metric": "f1"}], {}, "metric applies to the whole suite"),
        ([{"data": "a.csv", "name": "../a"}], {}, "cannot have the name"),
        ([{"data": "a.csv", "name": "a"}, {"data": "b.csv", "name": "A"}], {}, "cannot have the name 'A'"),
        ([{"data": "a.csv"}, {"data": "a.csv"}], {}, "are identical"),
        ([{"data": "a.csv"}], {"methods": "smot"}, "Did you mean 'smote'"),
        ([{"data": "a.csv"}], {"command": "compare", "trials": 3}, "Unknown setting 'trials'"),
        ([{"data": "a.csv"}], {"concurrency": 0}, "concurrency cannot be 0"),
    ],
)
def test_benchmark_rejects_invalid_suite_before_writing(tmp_path, datasets, settings, message):
    with pytest.raises(InputError, match=message):
        rayimb.benchmark(datasets, out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_benchmark_leaves_foreign_directory_unchanged(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="neither empty nor a suite"):
        rayimb.benchmark([{"data": "a.csv"}], out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_default_names_are_distinct_and_have_no_credentials():
    datasets = [{"data": "x/a.csv.gz"}, {"data": "s3://key:secret@bucket/a.csv"}, {"data": "openml:31"}]
    assert [entry.name for entry in plan_suite(datasets, {}, None)] == ["a", "a-2", "openml-31"]
