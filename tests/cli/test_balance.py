import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler

import rayimb
from rayimb.api.run import Run
from rayimb.cli import main
from rayimb.config.balance import BalanceSettings
from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError, TrainingError
from rayimb.estimators.factory import create_sampler
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.imblearn_adapter import as_method
from rayimb.storage.records import BestTrialRecord, RungRecord, TrialRecord
from rayimb.study.parts import describe_part
from tests.runs import add_evaluations, complete_run, create_comparison_run, open_example_run

TINY_GAN_PARAMS = {"epochs": 5, "generator_dim": [8], "discriminator_dim": [8], "screening": False}
REAL_ROW_COUNT = 101


class DuplicateLastRow(Method):
    name = "duplicate"

    def resample(self, data, params, device="cpu"):
        return ResampleResult(data.matrix[-1:], data.y[-1:])


class DropFirstRow(Method):
    """A method whose default traits wrongly declare that it removes no rows."""

    name = "drop-first"

    def resample(self, data, params, device="cpu"):
        return ResampleResult.create_empty(data, retained_indices=np.arange(1, len(data.y)))


class FailingMethod(Method):
    name = "failing"

    def resample(self, data, params, device="cpu"):
        raise KeyError("dose")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": 1000 + np.arange(REAL_ROW_COUNT),
            "age": rng.integers(20, 40, REAL_ROW_COUNT),
            "job": rng.choice(["=cook", "pilot"], REAL_ROW_COUNT),
            "y": ["no"] * 80 + ["yes"] * 20 + [None],
            "remark": [f"a private remark, number {index} of many" for index in range(REAL_ROW_COUNT)],
            "site": "north",
        }
    )


@pytest.fixture(autouse=True)
def working_directory(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)


def invoke_balance(flags):
    return CliRunner().invoke(main, ["balance", "in.csv", "--out", "out.csv", *flags.split()])


def create_search(method_name, params, *, signal=3.5, baseline_signals=None):
    """Write a complete search of in.csv whose only trial is `method_name`. Return its sampler path."""
    dataset = load_dataset("in.csv", ReadOptions(target="y"))
    with open_example_run(Path("run"), "tune", trials=1, methods=method_name) as writer:
        add_evaluations(writer, "none", 1.8, fold_count=1)
        for name, baseline_signal in (baseline_signals or {}).items():
            add_evaluations(writer, name, baseline_signal, fold_count=1)
        writer.append_record(TrialRecord(trial_index=0, search_index=0, method=method_name, params=params))
        writer.append_record(
            RungRecord(
                trial_index=0,
                rung_index=0,
                epochs=None,
                fold_count=3,
                score=0.7,
                fold_scores=[],
                started_at=0,
                seconds=1,
                train_seconds=1,
                score_seconds=0,
                score_nodes=["a"],
                node="a",
                device="cpu",
                peak_memory_bytes=0,
                peak_gpu_memory_bytes=None,
                status="complete",
            )
        )
        writer.append_record(BestTrialRecord(search_index=0, trial_index=0))
        add_evaluations(writer, "tuned", signal, fold_count=1, trial_index=0)
        writer.update_manifest(dataset=replace(writer.manifest.dataset, fingerprint=dataset.fingerprint))
        complete_run(writer)
    return writer.sampler_path


def create_gan_search(*, signal=3.5):
    """Write a search whose best trial is a cgan with a class ratio of 0.5, and return its saved sampler."""
    sampler_path = create_search("cgan", TINY_GAN_PARAMS | {"sampling_strategy": 0.5}, signal=signal)
    sampler = create_sampler(as_method("cgan"), TINY_GAN_PARAMS, random_state=5)
    sampler.fit_dataset(load_dataset("in.csv", ReadOptions(target="y")))
    sampler.save(sampler_path)
    return sampler


def create_comparison(path, best_name, other_name, method_object=None):
    """Write a comparison that recommends `best_name`, a custom method if `method_object` is not None."""
    with open_example_run(Path(path), "compare", methods=[best_name, other_name]) as writer:
        if method_object is not None:
            method = as_method(method_object, best_name)
            method_info = describe_part("method", best_name, method.traits, {("method", best_name): method})
            writer.update_manifest(methods={**writer.manifest.methods, best_name: method_info})
        add_evaluations(writer, best_name, 3)
        add_evaluations(writer, other_name, 1)
        complete_run(writer)


def count_synthetic_rows(frame, **options):
    return rayimb.balance(frame, target="y", quiet=True, **options)["synthetic"].sum()


@pytest.mark.parametrize(
    ("suffix", "read_table"),
    [
        ("csv", pd.read_csv),
        ("parquet", pd.read_parquet),
        ("xlsx", lambda path: pd.read_excel(path, engine="calamine")),
    ],
)
@pytest.mark.filterwarnings("ignore:The default load_merged_cells")  # Raised inside pandas.
def test_balance_writes_real_rows_then_marked_synthetic_rows(frame, suffix, read_table):
    result = invoke_balance(f"--target y --method smote --json --out out.{suffix}")
    assert json.loads(result.stdout)["classes"] == {"no": 80, "yes": 80}
    written = read_table(f"out.{suffix}")
    assert written["synthetic"].tolist() == [False] * REAL_ROW_COUNT + [True] * 60
    assert written.iloc[:REAL_ROW_COUNT, :-1].to_csv() == frame.to_csv()
    assert written["id"].is_unique
    synthetic = written.iloc[REAL_ROW_COUNT:]
    assert synthetic["remark"].isna().all()
    assert set(synthetic["y"]) == {"yes"}
    assert set(synthetic["site"]) == {"north"}
    assert set(synthetic["job"]) == {"=cook", "pilot"}


def test_balance_prints_class_counts():
    result = invoke_balance("--target y --method ros")
    assert "101 real and 60 synthetic rows" in result.stdout
    assert "yes: 80 rows, 60 of them synthetic" in result.stdout


def test_balance_preserves_dtypes_and_generates_new_groups(frame):
    frame = frame.astype({"job": "category", "age": "Int16", "y": "category"})
    frame["ward"] = np.arange(REAL_ROW_COUNT) // 5
    balanced = rayimb.balance(frame, target="y", method="ros", group="ward", sampling_strategy={"yes": 30})
    pd.testing.assert_frame_equal(balanced.iloc[:REAL_ROW_COUNT, :-1], frame)
    assert balanced["ward"].iloc[REAL_ROW_COUNT:].tolist() == list(range(21, 31))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt.gz", "parquet", "xlsx"])
def test_balance_replaces_only_its_own_output_without_overwrite(frame, suffix):
    path = Path(f"out.{suffix}")
    flags = f"--target y --method ros --out {path}"
    path.write_text("a,synthetic\n1,True\n2,False\n")
    result = invoke_balance(flags)
    assert result.exit_code == 2
    assert "--overwrite" in result.stderr
    assert path.read_text() == "a,synthetic\n1,True\n2,False\n"
    assert invoke_balance(f"{flags} --overwrite").exit_code == 0
    assert invoke_balance(flags).exit_code == 0
    assert "never overwritten" in invoke_balance("--target y --out in.csv --overwrite").stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_balance_recognizes_its_output_with_any_encoding_and_line_breaks(frame, encoding):
    frame.assign(site='Zoë "a"\nb').to_csv("in.csv", index=False, sep=";", encoding=encoding)
    for _ in range(2):
        assert invoke_balance(f"--target y --method ros --encoding {encoding}").exit_code == 0


def test_balance_rejects_unrelated_parquet_file(frame):
    frame.to_parquet("out.parquet")
    with pytest.raises(InputError, match="overwrite=True"):
        count_synthetic_rows(frame, method="ros", out="out.parquet")


def test_balance_of_balanced_file_regenerates_synthetic_rows():
    invoke_balance("--target y --method smote --sampling-strategy 0.5 --out first.csv")
    invoke_balance("--target y --method smote")
    rayimb.balance("first.csv", target="y", method="smote", out="second.csv", quiet=True)
    assert Path("second.csv").read_text() == Path("out.csv").read_text()


def test_balance_generates_new_entity_ids_and_keeps_dates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer": (rng.choice(90_000, 100, replace=False) + 10_000).repeat(6),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=600), "D"),
            "x": rng.normal(size=600),
            "y": (np.arange(100) % 5 == 0).repeat(6),
        }
    )
    synthetic = rayimb.balance(frame, target="y", method="ros", time_column="day", quiet=True).query(
        "synthetic"
    )
    assert not synthetic["customer"].isin(frame["customer"]).any()
    assert synthetic["day"].isin(frame["day"]).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_balance_copies_no_identifying_value(frame, suffix):
    frame["email"] = [f"p{index}@example.org" if index > 80 else "unknown" for index in range(REAL_ROW_COUNT)]
    frame["account"] = [f"00{index // 3:07}" for index in range(REAL_ROW_COUNT)]
    frame.to_csv("in.csv", index=False)
    result = invoke_balance(f"--target y --method ros --json --out out.{suffix}")
    assert "00000000" not in result.output
    synthetic = rayimb.balance("in.csv", target="y", method="ros", quiet=True).query("synthetic")
    assert set(synthetic["email"]) == {"unknown", "(other)"}
    assert not synthetic["account"].isin(frame["account"]).any()
    named = rayimb.balance("in.csv", target="y", method="ros", categorical="email", quiet=True)
    assert named["email"].isin(frame["email"]).all()


def test_balance_signature_lists_every_setting():
    assert BalanceSettings.model_fields.keys() <= rayimb.balance.__kwdefaults__.keys()


def test_balance_defaults_to_ctgan_and_flags_override_config():
    config = {"target": "y", "sampling-strategy": 0.5, "params": TINY_GAN_PARAMS}
    Path("config.json").write_text(json.dumps(config))
    outputs = []
    for seed in (1, 1, 2):
        result = invoke_balance(f"--config config.json --sampling-strategy yes=33 --json --seed {seed}")
        document = json.loads(result.stdout)
        assert document["method"] == "ctgan"
        assert document["added"] == {"no": 0, "yes": 13}
        outputs.append(Path("out.csv").read_text())
    assert outputs[0] == outputs[1] != outputs[2]


def test_balance_writes_balanced_table_unchanged():
    result = invoke_balance("--target y --method smote --sampling-strategy 0.1")
    assert "No rows were added" in result.stderr
    assert pd.read_csv("out.csv")["synthetic"].tolist() == [False] * REAL_ROW_COUNT


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method smote", "--target"),
        ("--target y --method class-weight", "adds no rows"),
        ("--target y --method rus", "removes real rows"),
        ("--target y --method smote-tomek", "removes real rows"),
        ("--target y --method smot", "Did you mean 'smote'"),
        ("--target y --method smote --from-run run", "--method and --from-run both select"),
        ("--target y --from-run nowhere", "not a run directory"),
        ("--target y --out in.csv", "never overwritten"),
        ("--target y --out out.pdf", "unsupported suffix"),
        ("--target y --sampling-strategy yes=900000000", "limit"),
        ("--target y --sampling-strategy yes=2000000 --out out.xlsx", "rows"),
        ("--target y --sampling-strategy yess=50", "Did you mean 'yes'"),
        ("--target y --device tpu", "device cannot be 'tpu'"),
    ],
)
def test_balance_rejects_invalid_request_without_writing(tmp_path, flags, message):
    result = invoke_balance(flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("method", ["smote", SMOTE()], ids=["name", "object"])
def test_balance_accepts_plain_and_named_params(frame, method):
    def balance_with(params):
        return rayimb.balance(frame, target="y", method=method, params=params, quiet=True)

    plain = balance_with({"k_neighbors": 1})
    assert plain.equals(balance_with({as_method(method).name: {"k_neighbors": 1}, "ctgan": {"epochs": 1}}))
    assert not plain.equals(balance_with(None))
    assert balance_with({"forest": {"n_estimators": 5}}).equals(balance_with(None))
    with pytest.raises(InputError, match="no parameter 'k_neighbours'"):
        balance_with({"k_neighbours": 1})


def test_balance_uses_sampling_strategy_of_sampler_unless_overridden(frame):
    sampler = SMOTE(sampling_strategy=0.5)
    assert count_synthetic_rows(frame, method=sampler) == 20
    assert count_synthetic_rows(frame, method=sampler, sampling_strategy="auto") == 60
    assert count_synthetic_rows(frame, method=sampler, sampling_strategy={"yes": 25}) == 5
    assert count_synthetic_rows(frame, method=sampler, sampling_strategy=0.1) == 0


def test_balance_lets_custom_method_decide_row_count(frame):
    assert count_synthetic_rows(frame, method=DuplicateLastRow()) == 1
    assert count_synthetic_rows(frame.iloc[60:], method=DuplicateLastRow()) == 1


@pytest.mark.parametrize(
    ("method", "error_type", "message"),
    [
        (RandomUnderSampler(), InputError, "removes real rows"),
        (SMOTEENN(), InputError, "removes real rows"),
        (DropFirstRow(), InputError, r"removes real rows \(1 of 100\)"),
        (FailingMethod(), TrainingError, "'failing' failed. KeyError: 'dose'"),
        (3, InputError, "method"),
    ],
)
def test_balance_rejects_unusable_method_object(frame, method, error_type, message):
    with pytest.raises(error_type, match=message):
        rayimb.balance(frame, target="y", method=method, out="out.csv", quiet=True)
    assert not Path("out.csv").exists()


def test_from_run_reuses_saved_sampler_only_for_same_table(frame):
    sampler = create_gan_search()
    assert "saved cgan" in invoke_balance("--from-run run --seed 5").stderr
    assert pd.read_csv("out.csv")["age"].iloc[REAL_ROW_COUNT:].tolist() == sampler.sample(20)["age"].tolist()
    frame.iloc[10:].to_csv("in.csv", index=False)
    result = invoke_balance("--from-run run --sampling-strategy auto --json")
    assert "again on this table" in result.stderr
    assert json.loads(result.stdout)["classes"] == {"no": 70, "yes": 70}


def test_from_run_reports_search_without_gain():
    create_gan_search(signal=1.0)
    assert "no gain from adding rows" in invoke_balance("--from-run run").stderr


def test_from_run_applies_params_of_best_smote_trial(frame):
    params = {"k_neighbors": 2, "sampling_strategy": 0.5}
    create_search("smote", params)
    expected = rayimb.balance(frame, target="y", method="smote", params=params, quiet=True)
    assert expected["synthetic"].sum() == 20
    assert rayimb.balance(frame, from_run="run", quiet=True).equals(expected)


def test_from_run_uses_recommended_oversampler_instead_of_best_trial():
    create_search("cgan", TINY_GAN_PARAMS, signal=1.0, baseline_signals={"smote": 4})
    result = invoke_balance("--from-run run --json")
    assert json.loads(result.stdout)["method"] == "smote"
    assert "Using smote, which the run recommends instead of its best trial." in result.stderr


def test_from_run_names_recommendation_that_adds_no_rows():
    create_search("smote", {}, signal=1.0)
    assert (
        "recommends none, which adds no rows. Using its best trial" in invoke_balance("--from-run run").stderr
    )


def test_from_run_raises_class_counts_of_run_but_not_those_of_user(frame):
    create_search("smote", {"sampling_strategy": {"no": 64, "yes": 50}})
    document = json.loads(invoke_balance("--from-run run --json").stdout)
    assert document["classes"] == {"no": 80, "yes": 50}
    assert any("Using {'no': 80, 'yes': 50}" in note for note in document["notes"])
    assert "already has 80" in invoke_balance("--from-run run --sampling-strategy no=64,yes=50").stderr


def test_from_run_rejects_best_trial_that_removes_rows():
    create_search("rus", {"sampling_strategy": 0.5})
    assert "'rus', which removes real rows" in invoke_balance("--from-run run").stderr


def test_from_run_uses_recommendation_of_comparison(tmp_path):
    create_comparison_run(tmp_path / "run")
    assert json.loads(invoke_balance("--from-run run --json").stdout)["method"] == "smote"
    create_comparison("baseline", "none", "smote")
    assert "recommends 'none', which adds no rows" in invoke_balance("--from-run baseline").stderr


def test_from_run_requires_object_of_custom_method(frame):
    sampler = SMOTE(sampling_strategy=0.5)
    create_comparison("run", "custom", "none", sampler)
    result = invoke_balance("--from-run run")
    assert result.exit_code == 2
    assert "your own method 'custom'" in result.stderr
    with pytest.raises(InputError, match="Pass the same object"):
        count_synthetic_rows(frame, from_run="run", method=SMOTE())
    assert count_synthetic_rows(frame, from_run="run", method=sampler) == 20
    run = Run("run", part_objects={("method", "custom"): as_method(sampler, "custom")})
    assert count_synthetic_rows(frame, from_run=run) == 20


def test_from_run_rejects_method_object_for_builtin_recommendation(frame):
    create_comparison("run", "smote", "none")
    with pytest.raises(InputError, match="method and from_run both select"):
        count_synthetic_rows(frame, from_run="run", method=SMOTE())


def test_classic_method_imports_neither_ray_nor_torch():
    script = (
        "import sys, rayimb; rayimb.balance('in.csv', target='y', method='smote-screened');"
        "assert not {'ray', 'torch'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_balance_needs_only_target_for_every_public_table(shared_data):
    for entry in json.loads((shared_data / "datasets.json").read_text()):
        target = entry["target"]
        balanced = rayimb.balance(shared_data / entry["file"], target=target, method="smote", quiet=True)
        assert balanced[target].value_counts().nunique() == 1, entry["file"]
