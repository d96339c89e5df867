import numpy as np
import pandas as pd
import pytest

import rayimb
from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError

OPTIONS = ReadOptions(target="y")
ROW_COUNT = 200


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": 1000 + np.arange(ROW_COUNT),
            "x": rng.normal(size=ROW_COUNT).round(3),
            "ward": rng.choice(["a", "b"], ROW_COUNT),
            "y": np.where(np.arange(ROW_COUNT) % 8 == 0, "yes", "no"),
        }
    )


def balance_table(data, **options):
    return rayimb.balance(data, **{"target": "y", "method": "smote", "quiet": True} | options)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "csv.gz", "parquet", "xlsx"])
def test_load_dataset_uses_only_real_rows_of_every_output_format(frame, tmp_path, suffix):
    balance_table(frame, out=tmp_path / f"out.{suffix}")
    dataset = load_dataset(tmp_path / f"out.{suffix}", OPTIONS)
    assert dataset.fingerprint == load_dataset(frame, OPTIONS).fingerprint
    assert dataset.kinds["synthetic"] == "marker"
    assert any("left out: 150" in note for note in dataset.notes)


@pytest.mark.parametrize("strategy", ["auto", 0.25, {"yes": 90}])
@pytest.mark.parametrize("values", [(False, True), (0, 1), (0.0, 1.0), ("FALSE", "TRUE"), ("FALSCH", "WAHR")])
def test_load_dataset_finds_real_rows_of_shuffled_output(frame, strategy, values):
    shuffled = balance_table(frame, sampling_strategy=strategy).sample(frac=1, random_state=0)
    real_indices = np.flatnonzero(~shuffled["synthetic"])
    shuffled["synthetic"] = shuffled["synthetic"].map(dict(enumerate(values)).get)
    assert load_dataset(shuffled, OPTIONS).labeled_source_indices.tolist() == real_indices.tolist()


def test_load_dataset_finds_synthetic_rows_of_majority_class(frame):
    balanced = balance_table(frame, sampling_strategy={"no": 300, "yes": 300})
    assert len(load_dataset(balanced, OPTIONS).y) == ROW_COUNT
    shuffled = balanced.sample(frac=1, random_state=0)
    with pytest.raises(InputError, match=r"drop='synthetic'.*categorical='synthetic'"):
        load_dataset(shuffled, OPTIONS)
    assert len(load_dataset(shuffled, ReadOptions(target="y", drop="synthetic")).y) == ROW_COUNT
    assert len(load_dataset(shuffled, ReadOptions(target="y", categorical="synthetic")).y) == 600


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_load_dataset_keeps_unrelated_column_named_synthetic(frame, fraction, is_sorted):
    frame["synthetic"] = np.random.default_rng(1).random(ROW_COUNT) < fraction
    frame = frame.sort_values(["synthetic", "y"]) if is_sorted else frame
    assert load_dataset(frame, OPTIONS).kinds["synthetic"] == "categorical"
    dataset = load_dataset(balance_table(frame), OPTIONS)
    assert (dataset.kinds["synthetic"], dataset.kinds["synthetic_2"]) == ("categorical", "marker")
    assert len(dataset.y) == ROW_COUNT


def test_load_dataset_keeps_target_named_synthetic(frame):
    frame["synthetic"] = np.arange(ROW_COUNT) >= 180
    assert len(load_dataset(frame, ReadOptions(target="synthetic")).y) == ROW_COUNT


def test_load_dataset_combines_markers_of_table_balanced_twice(frame):
    twice = balance_table(balance_table(frame, sampling_strategy=0.5), categorical="synthetic")
    assert load_dataset(twice, OPTIONS).fingerprint == load_dataset(frame, OPTIONS).fingerprint


def test_load_dataset_finds_marker_with_no_header(frame, tmp_path):
    options = ReadOptions(target="column_4", no_header=True)
    frame.to_csv(tmp_path / "in.csv", index=False, header=False)
    balanced = balance_table(tmp_path / "in.csv", target="column_4", no_header=True, out=tmp_path / "out.csv")
    balanced.to_csv(tmp_path / "bare.csv", index=False, header=False)
    fingerprints = {load_dataset(path, options).fingerprint for path in tmp_path.iterdir()}
    assert len(fingerprints) == 1


def test_load_dataset_applies_stored_kinds(frame):
    balanced = balance_table(frame.assign(email=[f"p{index // 2}@example.org" for index in range(ROW_COUNT)]))
    released = load_dataset(balanced, ReadOptions(target="y", categorical="email,synthetic"))
    assert load_dataset(balanced, OPTIONS, released.kinds).fingerprint == released.fingerprint
    current = load_dataset(balanced, OPTIONS)
    assert load_dataset(balanced, OPTIONS, current.kinds).fingerprint == current.fingerprint


def test_sampler_learns_only_from_real_rows_and_marks_new_rows(frame):
    balanced = balance_table(frame, sampling_strategy=0.5)
    balanced.loc[balanced["synthetic"], "x"] = 100.0
    X, y = rayimb.ClassicSampler(random_state=0).fit_resample(balanced.drop(columns="y"), balanced["y"])
    assert y.value_counts().tolist() == [175, 175]
    assert X["synthetic"].tolist() == [False] * ROW_COUNT + [True] * 150
    assert X["x"].iloc[len(balanced) :].max() < 5
    assert X["id"].is_unique
