import json

import numpy as np
import pandas as pd
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError
from rayimb.schema.frame_conversion import conform_to_schema

RAW_FRAME = pd.DataFrame(
    {
        "paid": ["1.029,85", " ", "7,5", "12,25"],
        "seen": ["25/01/2024", "01/02/2024", "", "03/02/2024"],
        "ward": ["007", "012", "007", "012"],
        "town": ["Ulm", "Bonn", "Ulm", "Ulm"],
        "site": ["x"] * 4,
        "person": [1, 1, 2, 3],
        "ill": ["no", "yes", None, "no"],
    }
)


def load_frame(frame=RAW_FRAME, *, target="ill", **options):
    return load_dataset(frame, ReadOptions(target=target, **options))


def test_load_dataset_keeps_and_counts_unlabeled_rows():
    dataset = load_frame(group="person", drop=("town",))
    assert len(dataset.frame) == 4
    assert dataset.labeled_row_indices.tolist() == [0, 1, 3]
    assert dataset.y.tolist() == [0, 1, 0]
    assert list(dataset.X) == ["paid", "seen", "ward"]
    assert dataset.groups.tolist() == [0, 0, 1]
    assert dataset.build_inspection_document()["rows_without_target"] == 1
    assert dataset.notes[-1] == "Rows with a missing target, excluded from training and scoring: 1."


def test_load_dataset_does_not_modify_source_frame():
    frame = RAW_FRAME.assign(ill=pd.Categorical(["No", "no", "no", "yes"]))
    expected = frame.copy(deep=True)
    assert load_frame(frame).class_counts == {"no": 3, "yes": 1}
    pd.testing.assert_frame_equal(frame, expected)


def test_fingerprint_depends_on_features_but_not_on_excluded_columns():
    fingerprint = load_frame().fingerprint
    assert load_frame(RAW_FRAME.assign(site="y")).fingerprint == fingerprint
    assert load_frame(RAW_FRAME.assign(person=[1, 1, 2, 4])).fingerprint != fingerprint


def test_fingerprint_matches_value_stored_by_existing_runs():
    expected = "cae361c8008d29351ae354004e3b2866bbe12d47a88726a171fe9b232f7873c1"
    assert load_frame(group="person").fingerprint == expected


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (RAW_FRAME, {"target": None}, "Set target to"),
        (RAW_FRAME, {"target": "site"}, "only the class 'x'"),
        (RAW_FRAME, {"drop": ("ill",)}, "both target and dropped"),
        (RAW_FRAME, {"group": "paid"}, "missing value in data row 2"),
        (RAW_FRAME[["site", "ill"]], {}, "no feature columns"),
        (pd.DataFrame({"x": 1, "ill": np.linspace(0, 1, 50)}), {}, "looks continuous"),
        (pd.DataFrame({"x": 1, "ill": np.arange(1000) % 201}), {}, "201 classes"),
    ],
)
def test_validate_classes_rejects_dataset_unsuitable_for_classification(frame, options, message):
    with pytest.raises(InputError, match=message):
        load_frame(frame, **options).validate_classes()


def test_parse_options_make_new_row_parse_like_dataset():
    dataset = load_frame()
    new_row = pd.DataFrame(
        {"extra": 0, "town": " Köln", "person": "?", "ward": 7, "seen": "04/02/2024", "paid": "1.200"},
        index=[9],
    )
    conformed = conform_to_schema(new_row, dataset.kinds, reference=dataset.X, options=dataset.parse_options)
    assert list(conformed) == list(dataset.X)
    assert conformed.index.tolist() == [9]
    assert conformed.loc[9].tolist()[:4] == [1200, pd.Timestamp("2024-02-04"), "007", "Köln"]
    assert pd.isna(conformed.loc[9, "person"])


def test_load_dataset_reads_public_datasets_with_only_target_option(shared_data):
    for entry in json.loads((shared_data / "datasets.json").read_text()):
        path = shared_data / entry["file"]
        target = entry["target"]
        dataset = load_dataset(path, ReadOptions(target=target))
        reference = pd.read_csv(path, sep=entry["sep"]) if entry["sep"] else pd.read_parquet(path)
        assert dataset.class_counts == reference[target].astype(str).value_counts().to_dict()
        assert set(reference) - set(dataset.X) - {target} <= set(entry["drop"])
        for name in set(dataset.X) - {*entry["categorical"], *entry["drop"]}:
            assert dataset.kinds[name] == "numeric"
            expected = pd.to_numeric(reference[name], errors="coerce")
            np.testing.assert_allclose(dataset.X[name].to_numpy(float, na_value=np.nan), expected, rtol=1e-9)


def test_load_dataset_resolves_dropped_time_column():
    frame = pd.DataFrame({"Day": ["2024-01-01", "2024-01-02", None], "x": [1, 2, 3], "y": ["a", "b", None]})
    dataset = load_dataset(frame, ReadOptions(target="y", time_column="day", drop="day"))
    assert dataset.time_column == "Day"
    assert dataset.kinds["Day"] == "dropped"
    assert dataset.frame["Day"].dtype.kind == "M"


@pytest.mark.parametrize(
    ("name", "message"),
    [("ward", "neither dates nor numbers"), ("x", "data row 2"), ("y", "both the target")],
)
def test_load_dataset_rejects_invalid_time_column(name, message):
    frame = pd.DataFrame({"ward": ["a", "b"], "x": [1, None], "y": [0, 1]})
    with pytest.raises(InputError, match=message):
        load_dataset(frame, ReadOptions(target="y", time_column=name))
