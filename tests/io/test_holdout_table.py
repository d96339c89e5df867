import numpy as np
import pandas as pd
import pytest

import rayimb
from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import concat_datasets, load_dataset, load_test_dataset
from rayimb.errors import InputError

TRAINING_TEXT = """amount;day;code;visits;paid;y
1.234,5;25/01/2024;007;1;true;yes
2,5;26/01/2024;010;2;false;no
3,5;27/01/2024;007;3;true;no
4,5;28/01/2024;010;4;false;no
"""
OPTIONS = ReadOptions(target="y")


@pytest.fixture
def training(tmp_path):
    (tmp_path / "train.csv").write_text(TRAINING_TEXT)
    return load_dataset(tmp_path / "train.csv", OPTIONS)


def test_load_test_dataset_uses_formats_and_labels_of_training_table(training, tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("Y;extra;paid;visits;code;day;amount\nYES;1;TRUE;;7;02/03/2024;1.234\nNA;1;;5;11;;2\n")
    test = load_test_dataset(path, training, OPTIONS)
    assert test.kinds == training.kinds
    combined = concat_datasets(training, test)
    assert combined.y.tolist() == [1, 0, 0, 0, 1]
    assert combined.labeled_source_indices.tolist() == [0, 1, 2, 3, 0]
    assert combined.X.iloc[4].drop("visits").tolist() == [1234, pd.Timestamp("2024-03-02"), "007", True]
    assert combined.X.dtypes.astype(str).tolist() == [
        "float64",
        "datetime64[us]",
        "category",
        "Int64",
        "boolean",
    ]


def test_concat_datasets_equals_table_loaded_whole():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"V{index}" for index in range(60)],
            "x": rng.normal(size=60).astype("float32"),
            "level": pd.Categorical(rng.integers(3, size=60)),
            "ward": rng.choice(["a", "b", None], 60),
            "day": pd.date_range("2024-01-01", periods=60, tz="Europe/Paris"),
            "y": np.arange(60) % 4 // 3,
        }
    )
    training = load_dataset(frame[:40], OPTIONS)
    balanced = rayimb.balance(frame[40:], target="y", method="ros", quiet=True).drop(columns="id")
    combined = concat_datasets(training, load_test_dataset(balanced, training, OPTIONS))
    whole = load_dataset(frame, OPTIONS)
    pd.testing.assert_frame_equal(combined.X, whole.X)
    assert combined.fingerprint == whole.fingerprint


@pytest.mark.parametrize(
    ("change_frame", "message"),
    [
        (lambda frame: frame.drop(columns="visits"), "no column 'visits'"),
        (lambda frame: frame.drop(columns="y"), "no column 'y'"),
        (lambda frame: frame.assign(y="maybe"), "class 'maybe'"),
        (lambda frame: frame.assign(y=None), "no values"),
        (lambda frame: frame.assign(amount="high"), "'amount' is numeric but contains 'high'"),
    ],
)
def test_load_test_dataset_rejects_incompatible_table(training, change_frame, message):
    with pytest.raises(InputError, match=f"test_data.*{message}"):
        load_test_dataset(change_frame(training.frame), training, OPTIONS)
