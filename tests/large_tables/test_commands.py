"""The commands on a table that counts as large, because the sizes of `LARGE_TABLE_SIZES` are reduced."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import rayimb
from rayimb.cli import main
from rayimb.config.limits import LARGE_TABLE_SIZES, LIMITS
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError
from rayimb.io.partitions import find_large_source
from rayimb.large_tables.loading import load_large_dataset

pytestmark = pytest.mark.ray

ROW_COUNT = 60_000
SIZES = {
    "rows": 10_000,
    "bytes of text": 100_000,
    "sampled rows": 6_000,
    "sampled minority rows": 1_000,
    "stored test rows": 2_000,
    "rows in a partition": 30_000,
    "synthetic rows in a batch": 40_000,
}


def make_payments():
    rng = np.random.default_rng(0)
    y = rng.random(ROW_COUNT) < 0.01
    return pd.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "risk": rng.normal(2.5 * y).round(4),
            "amount": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, rng.gamma(2, 9, ROW_COUNT).round(2)),
            "shop": rng.choice(["a", "b", "c"], ROW_COUNT).astype(object),
            "fraud": np.where(y, "yes", "no").astype(object),
        }
    )


FRAME = make_payments()
CLASS_COUNTS = FRAME["fraud"].value_counts().to_dict()


def write_table(frame, path):
    parquet.write_table(pa.Table.from_pandas(frame), path, row_group_size=10_000)
    return path


def invoke_json(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    from rayimb.backend.cluster.connection import connect_cluster

    modules = ["rayimb.backend.trainable", "rayimb.large_tables.holdout_executor"]
    with patch.dict(LARGE_TABLE_SIZES, SIZES), connect_cluster("local", cpus=2, worker_modules=modules):
        yield write_table(FRAME, tmp_path_factory.mktemp("table") / "payments.parquet")


@pytest.fixture(scope="module")
def run(table_path):
    out = table_path.with_name("run")
    return rayimb.tune(
        table_path, "fraud", methods="smote", classifiers="logistic", trials=1, folds=2, out=out, quiet=True
    )


def test_search_tests_on_all_held_out_rows_and_agrees_with_a_fit_on_all_rows(run):
    dataset = run.reader.manifest.dataset
    assert (dataset.row_count, dataset.class_counts) == (ROW_COUNT, CLASS_COUNTS)
    assert dataset.sample_row_count == pytest.approx(6_000 + CLASS_COUNTS["yes"], rel=0.05)
    scores = run.scores.set_index("method")
    assert set(scores["status"]) == {"complete"}
    assert scores["n_test"].tolist() == pytest.approx([0.2 * ROW_COUNT] * len(scores), rel=0.03)
    predictions = run.predictions("none", "logistic")
    assert len(predictions) < 3_000
    assert predictions["weight"].sum() == pytest.approx(scores["n_test"]["none"])
    assert predictions["y"].tolist() == FRAME["fraud"][predictions["row"]].tolist()

    is_fraud = FRAME["fraud"] == "yes"
    probabilities = LogisticRegression().fit(FRAME[["risk"]], is_fraud).predict_proba(FRAME[["risk"]])[:, 1]
    expected_precision = average_precision_score(is_fraud, probabilities)
    assert scores["average_precision"]["none"] == pytest.approx(expected_precision, abs=0.1)
    assert scores["brier"]["none"] == pytest.approx(np.mean((probabilities - is_fraud) ** 2), rel=0.2)
    # Both give the classes equal total weights, as they do in memory.
    assert scores["recall"]["smote"] == pytest.approx(scores["recall"]["class-weight"], abs=0.03)


def test_resume_repeats_an_interrupted_final_test_and_records_nothing_twice(run, tmp_path):
    path = shutil.copytree(run.path, tmp_path / "run")
    journal_path = path / "journal.jsonl"
    lines = journal_path.read_text().splitlines(keepends=True)
    last_index = max(index for index, line in enumerate(lines) if json.loads(line)["type"] == "cell")
    journal_path.write_text("".join(lines[:last_index]))
    (path / "report.html").unlink()
    resumed = rayimb.resume(path, quiet=True)
    keys = [record["key"] for record in map(json.loads, journal_path.open()) if record["type"] == "cell"]
    assert len(keys) == len(set(keys))
    pd.testing.assert_series_equal(
        *(item.scores.set_index("method")["average_precision"].sort_index() for item in (resumed, run))
    )


def test_exported_model_predicts_true_class_rates_and_a_failure_keeps_the_previous_output(
    run, table_path, tmp_path
):
    model_path, out = tmp_path / "model", tmp_path / "scored"
    model = run.export_model(model_path, method="smote", classifier="logistic")
    assert f"of {ROW_COUNT:,} rows" in model.card
    assert invoke_json("predict", model_path, table_path, "--out", out)["rows"] == ROW_COUNT

    invalid_frame = FRAME.assign(risk=FRAME["risk"].astype(str).mask(FRAME["id"] == 50_000, "high"))
    invalid_path = write_table(invalid_frame, tmp_path / "invalid.parquet")
    result = CliRunner().invoke(main, ["predict", str(model_path), str(invalid_path), "--out", str(out)])
    assert "row group 3 of" in result.output
    assert "'high'" in result.output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["invalid.parquet", "model", "scored"]

    scored = pd.read_parquet(out)
    pd.testing.assert_frame_equal(scored[list(FRAME)], FRAME)
    np.testing.assert_allclose(scored["p_yes"], model.predict_proba(FRAME)[:, 1])
    assert scored["p_yes"].mean() == pytest.approx(CLASS_COUNTS["yes"] / ROW_COUNT, rel=0.15)


def test_balance_writes_every_real_row_and_its_output_is_read_as_the_real_rows(table_path, tmp_path):
    out = tmp_path / "balanced"
    balanced = rayimb.balance(table_path, target="fraud", method="smote", out=out, quiet=True).to_table()
    frame = balanced.to_pandas()
    pd.testing.assert_frame_equal(frame[:ROW_COUNT], FRAME.assign(synthetic=False))
    assert frame["synthetic"][ROW_COUNT:].all()
    assert frame["fraud"].value_counts().tolist() == [CLASS_COUNTS["no"]] * 2
    assert frame["id"].is_unique

    document = invoke_json("inspect", out, "--target", "fraud")
    assert (document["rows"], document["classes"]) == (ROW_COUNT, CLASS_COUNTS)
    assert document["columns"][2] == {
        "name": "amount",
        "kind": "numeric",
        "missing": FRAME["amount"].isna().sum(),
    }


def test_csv_directory_and_ray_dataset_have_the_fingerprint_of_the_parquet_file(run, table_path, tmp_path):
    import ray.data

    parts = [FRAME[:25_000], FRAME[25_000:]]
    (directory := tmp_path / "payments").mkdir()
    for index, part in enumerate(parts):
        part.to_csv(directory / f"{index}.csv", index=False)
    options = ReadOptions(target="fraud")
    for source in (directory, ray.data.from_arrow([pa.Table.from_pandas(part) for part in parts])):
        dataset = load_large_dataset(find_large_source(source, options), options)
        assert dataset.fingerprint == run.reader.manifest.dataset.fingerprint
        assert len(dataset.y) == run.reader.manifest.dataset.sample_row_count


def test_balance_gives_the_parts_of_a_csv_directory_one_schema(table_path, tmp_path):
    (directory := tmp_path / "payments").mkdir()
    frame = FRAME[:10_000].assign(amount=np.arange(10_000) % 7)
    frame.to_csv(directory / "0.csv", index=False)
    frame[:1].assign(id=10**6, amount=0.5).to_csv(directory / "1.csv", index=False)
    out = tmp_path / "balanced"
    flags = ["--target", "fraud", "--method", "ros", "--sampling-strategy", "0.05", "--out", out]
    with patch.dict(LARGE_TABLE_SIZES, {"sampled rows": 500}):
        document = invoke_json("balance", directory, *flags)
    assert document["classes"]["yes"] == document["classes"]["no"] // 20
    assert len({parquet.read_schema(path) for path in out.glob("*.parquet")}) == 1
    balanced = pd.read_parquet(out)
    assert balanced["amount"][10_000] == 0.5
    assert balanced["id"][10_001:].min() > 10**6


def test_settings_that_need_all_rows_are_rejected_only_above_the_memory_limits(table_path, tmp_path):
    with patch.dict(LIMITS, {"rows": 50_000}):
        with pytest.raises(InputError, match="The method 'rus' needs all rows in memory"):
            rayimb.compare(table_path, "fraud", methods="none,rus", out=tmp_path / "run")
        with pytest.raises(InputError, match="too large for the single file"):
            rayimb.balance(table_path, target="fraud", out=tmp_path / "out.csv")
    rayimb.balance(
        table_path, target="fraud", method="ros", sampling_strategy=0.02, out=tmp_path / "out.parquet"
    )
    assert (tmp_path / "out.parquet").is_file()
