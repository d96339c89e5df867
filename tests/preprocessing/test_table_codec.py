import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rayimb.preprocessing.placeholder_columns import concat_real_and_synthetic
from rayimb.preprocessing.table_codec import TableCodec

ROW_COUNT = 200


def generate_column_cases():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 4, ROW_COUNT)
    integers = rng.integers(0, 900, ROW_COUNT)
    is_missing = rng.random(ROW_COUNT) < 0.2
    days = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(integers, unit="D"))
    timestamps = days + pd.to_timedelta(rng.integers(0, 10**13, ROW_COUNT), unit="ns")
    strings = pd.Series(np.array(["b", "a", "None", "007"])[codes], dtype=object)
    numeric_columns = {
        "int8": (integers % 200 - 100).astype(np.int8),
        "codes": np.array([1, 50, 404, 9000])[codes],
        "nullable": pd.Series(integers, dtype="Int32").mask(is_missing),
        "large": 2**62 + integers,
        "large_codes": np.array([-(2**63), -1, 2**60 + 1, 2**63 - 1])[codes],
        "unsigned": np.uint64(2**64 - 1000) + integers.astype(np.uint64),
        "two_decimals": pd.Series(integers / 100).mask(is_missing),
        "float32": (integers / 10).astype(np.float32),
        "Float64": pd.Series(integers / 8, dtype="Float64").mask(is_missing),
        "full_precision": rng.normal(size=ROW_COUNT),
        "arrow": pd.Series(integers, dtype="int64[pyarrow]").mask(is_missing),
        "flag": codes > 1,
        "single_value": pd.Series([2.5] * ROW_COUNT).mask(is_missing),
        "all_missing": np.full(ROW_COUNT, np.nan),
    }
    datetime_columns = {
        "days": days.mask(is_missing),
        "seconds": timestamps.dt.floor("s").dt.as_unit("s"),
        "nanoseconds": timestamps,
        "local_days": days.dt.tz_localize("Europe/Berlin").mask(is_missing),
        "offset": timestamps.dt.floor("min").dt.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
        "arrow_dates": days.astype("timestamp[us][pyarrow]").mask(is_missing),
    }
    categorical_columns = {
        "object": strings.mask(is_missing),
        "string": strings.astype("string").mask(is_missing),
        "arrow_string": strings.astype(pd.ArrowDtype(pa.string())),
        "ordered": pd.Categorical(
            strings.mask(is_missing), ["b", "unused", "a", "None", "007"], ordered=True
        ),
        "bins": pd.cut(integers, 3),
        "bool": codes > 1,
        "boolean": pd.Series(codes > 1, dtype="boolean").mask(is_missing),
        "mixed": np.array([1, "a", Decimal("2.5"), dt.date(2020, 1, 1)], dtype=object)[codes],
        "integer_categories": codes,
    }
    columns_by_kind = {
        "numeric": numeric_columns,
        "datetime": datetime_columns,
        "categorical": categorical_columns,
    }
    for kind, columns in columns_by_kind.items():
        for name, column in columns.items():
            yield pytest.param(pd.DataFrame({name: column}), {name: kind}, id=name)


def reload_codec(codec):
    return TableCodec.from_json(json.loads(json.dumps(codec.to_json(), allow_nan=False)))


@pytest.mark.parametrize(("X", "kinds"), list(generate_column_cases()))
def test_decode_recovers_real_rows_after_serialization(X, kinds):
    codec = reload_codec(TableCodec.fit(X, kinds))
    decoded = codec.decode(codec.encode(X), np.random.default_rng(0))
    if "nanoseconds" in X:  # A range of three years in nanoseconds exceeds the precision of float64.
        assert (decoded - X).abs().max().item() < np.timedelta64(1, "us")
    else:
        pd.testing.assert_frame_equal(decoded, X, check_exact=True)
    assert codec.decode(np.empty((0, 1))).dtypes.equals(X.dtypes)


@pytest.mark.parametrize(("X", "kinds"), list(generate_column_cases()))
def test_decode_converts_arbitrary_floats_to_valid_values(X, kinds):
    rng = np.random.default_rng(0)
    codec = TableCodec.fit(X, kinds)
    matrix = np.nan_to_num(codec.encode(X))
    noisy_matrix = matrix + rng.normal(size=matrix.shape) * (matrix.std() + 1)
    (name,) = X.columns
    real = X[name].dropna()
    synthetic = codec.decode(noisy_matrix, rng)[name].dropna()
    assert synthetic.dtype == real.dtype
    if kinds[name] == "categorical" or real.nunique() < 5:
        assert set(synthetic) <= set(real)
    else:
        assert real.min() <= synthetic.min() < synthetic.max() <= real.max()
    if name in ("two_decimals", "float32"):
        assert all(len(str(value).split(".")[1]) <= 2 for value in synthetic.to_numpy())
    if name.endswith("days"):
        assert (synthetic == synthetic.dt.normalize()).all()


def test_round_to_valid_values_preserves_mean():
    codec = TableCodec.fit(pd.DataFrame({"count": [0, 1, 2, 7], "code": [0, 10, 0, 10]}))
    rounded = codec.round_to_valid_values(np.full((20_000, 2), 1.3), np.random.default_rng(0))
    np.testing.assert_allclose(rounded.mean(axis=0), 1.3, atol=0.06)


def test_encode_maps_unseen_category_to_minus_one():
    codec = TableCodec.fit(pd.DataFrame({"a": ["x", "y", "x"]}))
    matrix = codec.encode(pd.DataFrame({"a": ["y", "z", None]}))
    np.testing.assert_array_equal(matrix[:, 0], [1, -1, np.nan])


def test_to_json_writes_format_1_tags_and_keys():
    X = pd.DataFrame({"flag": [True, False], "dose": [0.5, 1.5], "age": [31, 58], "id": [7, 8]})
    codec = TableCodec.fit(
        X, {"flag": "categorical", "dose": "numeric", "age": "numeric", "id": "identifier"}
    )
    assert codec.to_json()["columns"] == [
        {"type": "category", "name": "flag", "dtype": {"dtype": "bool"}, "values": [False, True]},
        {"type": "real", "name": "dose", "dtype": {"dtype": "float64"}}
        | {"low": 0.5, "high": 1.5, "decimals": 1, "values": []},
        {"type": "whole", "name": "age", "dtype": {"dtype": "int64"}}
        | {"low": 31, "high": 58, "values": [], "origin": 0, "step": 1, "local": False},
        {"type": "filler", "name": "id", "dtype": {"dtype": "int64"}, "value": 9, "fresh": True},
    ]


@pytest.mark.parametrize(
    "real_ids",
    [
        pd.Series(np.arange(100) + 5000),
        pd.Series(np.arange(100, dtype=np.int8)),
        pd.Series(np.arange(100) + 2**24 - 100, dtype=np.float32),
        pd.Series([0, 5, 2**63 - 1]),
        pd.Series([f"synthetic-{number}" for number in range(100)]),
        pd.Series([f"patient-{number}" for number in range(100)], dtype="category"),
        pd.Series(pd.date_range("2020-01-01", periods=100, tz="Europe/Berlin")),
    ],
    ids=lambda real_ids: str(real_ids.dtype),
)
@pytest.mark.parametrize("kind", ["identifier", "group"])
def test_decode_generates_unused_identifiers(real_ids, kind):
    X = real_ids.to_frame("id")
    codec = reload_codec(TableCodec.fit(X, {"id": kind}))
    all_ids = concat_real_and_synthetic(X, codec.decode(np.empty((300, 0))))["id"]
    assert all_ids.nunique() == len(X) + 300
    assert all_ids.iloc[: len(X)].tolist() == real_ids.tolist()


def test_codec_neither_stores_nor_generates_text_and_dropped_columns():
    X = pd.DataFrame(
        {
            "note": pd.Categorical([f"secret remark number {number} here" for number in range(40)]),
            "id": [f"secret{number}" for number in range(40)],
            "site": "x",
            "dropped": 2**60 + np.arange(40),
        }
    )
    codec = TableCodec.fit(X, {"note": "text", "id": "identifier", "site": "constant", "dropped": "dropped"})
    assert "secret" not in json.dumps(codec.to_json())
    combined = concat_real_and_synthetic(X, codec.decode(np.empty((5, 0))))
    assert combined[["note", "dropped"]].iloc[40:].isna().all(axis=None)
    assert combined["dropped"].iloc[:40].tolist() == X["dropped"].tolist()
    assert combined["note"].dtype == X["note"].dtype
    assert set(combined["site"]) == {"x"}


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_codec_stores_no_identifying_value(dtype):
    emails = ["unknown"] * 60 + [f"p{index // 2}@example.org" for index in range(40)]
    accounts = np.random.default_rng(0).integers(10**9 * 3, 10**10, 50).repeat(2)
    frame = pd.DataFrame({"email": pd.Series(emails, dtype=dtype), "account": accounts})
    document = TableCodec.fit(frame).to_json()
    assert "example.org" not in str(document)
    assert str(accounts.max())[:6] not in str(document)
    codec = TableCodec.from_json(document)
    assert codec.decode(codec.encode(frame))["email"].tolist() == ["unknown"] * 60 + ["(other)"] * 40
