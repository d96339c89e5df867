"""Real rows come back unchanged from every format, and synthetic rows have the same types."""

import bz2
import datetime as dt
import gzip
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

import rayimb
from rayimb.config.limits import LIMITS
from rayimb.dataset_loading import load_dataset

ROW_COUNT = 40
LABELS = (np.arange(ROW_COUNT) % 5 == 0).astype(int)
BASE = pd.DataFrame({"x": np.random.default_rng(0).normal(size=ROW_COUNT).round(3), "y": LABELS})
ARROW_VALUES = {
    pa.int64(): st.integers(-(2**62), 2**62),
    pa.uint8(): st.integers(0, 255),
    pa.float64(): st.floats(-1e12, 1e12),
    pa.decimal128(20, 4): st.decimals(-(10**15), 10**15, places=4),
    pa.date32(): st.dates(dt.date(1000, 1, 1)),
    pa.timestamp("us"): st.datetimes(dt.datetime(1000, 1, 1)),
    pa.time32("ms"): st.times().map(lambda value: value.replace(microsecond=0)),
    pa.time64("us"): st.times(),
    pa.duration("us"): st.timedeltas(dt.timedelta(days=-999), dt.timedelta(days=999)),
    pa.bool_(): st.booleans(),
    pa.string(): st.sampled_from(["a", "b c", "é"]),
}


def balance_table(data, **options):
    return rayimb.balance(data, target="y", method="smote", random_split=True, quiet=True, **options)


def draw_column(data, values):
    distinct_values = data.draw(st.lists(values, min_size=2, max_size=8))
    return [[*distinct_values, None][index % (len(distinct_values) + 1)] for index in range(ROW_COUNT)]


@pytest.mark.parametrize("write_table", [parquet.write_table, feather.write_feather])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_typed_file_keeps_real_values_and_types(tmp_path_factory, write_table, data):
    columns = {str(kind): pa.array(draw_column(data, values), kind) for kind, values in ARROW_VALUES.items()}
    table = pa.table({**columns, **BASE})
    directory = tmp_path_factory.mktemp("typed")
    path = directory / ("in.parquet" if write_table is parquet.write_table else "in.feather")
    write_table(table, path)
    balance_table(path, out=directory / "out.parquet")
    assert parquet.read_table(directory / "out.parquet").drop(["synthetic"])[:ROW_COUNT].equals(table)
    for name in ("out.csv", "out.xlsx"):
        balance_table(path, out=directory / name)
        assert len(load_dataset(directory / name).frame) == ROW_COUNT


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_output_keeps_every_digit_of_a_float(tmp_path_factory, name, data):
    table = BASE.assign(value=np.array(draw_column(data, st.floats(1e-9, 1e12)), dtype=float))
    path = tmp_path_factory.mktemp("floats") / name
    balance_table(table, out=path)
    np.testing.assert_array_equal(load_dataset(path).frame["value"].astype(float), table["value"])


def make_typed_frame():
    steps = np.random.default_rng(0).integers(0, 500, ROW_COUNT)
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(steps * 4_000, "s")
    dictionary = pa.array(np.where(steps % 2, "p", "q")).dictionary_encode()
    return pd.DataFrame(
        {
            "0": pd.arrays.SparseArray(np.maximum(steps - 300.0, 0), fill_value=0.0),
            "1": [Decimal(int(step)) / 100 for step in steps],
            "date": times.date,
            "time": times.time,
            "duration": pd.to_timedelta(steps, "min"),
            "period": pd.period_range("2020-01", periods=500, freq="M")[steps],
            "dictionary": pd.array(dictionary, pd.ArrowDtype(dictionary.type)),
            "text": times.astype(str),
            "clock": times.strftime("%H:%M"),
        }
    )


@pytest.mark.parametrize("interface", ["balance", "sampler", "saved sampler"])
def test_frame_keeps_its_dtypes_and_object_types(interface, tmp_path):
    X = make_typed_frame()
    if interface == "balance":
        rows = balance_table(X.assign(y=LABELS))[X.columns]
    elif interface == "sampler":
        rows, _ = rayimb.ClassicSampler(random_state=0).fit_resample(X, LABELS)
    else:
        rayimb.CTGANSampler(epochs=2, screening=False).fit(X, LABELS).save(tmp_path)
        rows = pd.concat([X, rayimb.CTGANSampler.load(tmp_path).sample(5)], ignore_index=True)
    pd.testing.assert_frame_equal(rows[:ROW_COUNT], X)
    for name in ("1", "date", "time", "text", "clock"):
        assert set(map(type, rows[name])) == {type(X[name][0])}
    assert pd.to_datetime(rows["text"]).between("2023-01-01", "2023-02-01").all()
    assert rows["clock"].str.fullmatch(r"\d\d:\d\d").all()


def test_sheet_has_periods_as_text(tmp_path):
    frame = make_typed_frame().assign(y=LABELS)
    balance_table(frame, out=tmp_path / "out.xlsx")
    assert (
        load_dataset(tmp_path / "out.xlsx").frame["period"].tolist() == frame["period"].astype(str).tolist()
    )


def test_polars_input_gives_polars_output():
    frame = pl.from_pandas(BASE).with_columns(day=pl.date(2024, 1, 1 + pl.int_range(ROW_COUNT) % 28))
    frame = frame.with_columns(kind=pl.col("y").cast(pl.String).cast(pl.Enum(["0", "1"])))
    sampler = rayimb.ClassicSampler(random_state=0)
    X, y = sampler.fit_resample(frame.drop("y"), frame["y"])
    assert X[:ROW_COUNT].equals(frame.drop("y"))
    assert (y.sum(), sampler.sample(3).schema) == (32, X.schema)
    assert len(balance_table(frame)) == 64


def write_zip(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", content)
        archive.writestr("__MACOSX/export/._table.csv", b"\0")


WRITERS = {
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.ndjson.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.zip": lambda frame, path: write_zip(path, frame.to_csv(index=False)),
    "t.csv.xz": lambda frame, path: path.write_bytes(lzma.compress(frame.to_csv(index=False).encode())),
    "t.csv.bz2": lambda frame, path: path.write_bytes(bz2.compress(frame.to_csv(index=False).encode())),
    "t.txt": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "t.dta": lambda frame, path: frame.astype({"ward": "category"}).to_stata(path, write_index=False),
    "t.sav": lambda frame, path: pyreadstat.write_sav(frame, path),
    "t.xpt": lambda frame, path: pyreadstat.write_xport(frame, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_reads_like_the_frame_and_a_truncated_file_is_rejected(name, tmp_path):
    frame = BASE.assign(ward=np.where(BASE["x"] > 0, "east", "west"))
    WRITERS[name](frame, path := tmp_path / name)
    assert load_dataset(path).fingerprint == load_dataset(frame).fingerprint
    path.write_bytes(path.read_bytes()[:45])
    with pytest.raises(rayimb.InputError):
        balance_table(path)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["01234", "007", "7"], ["01234", "007", "7"]),
        (["1", "2", "30"], [1, 2, 30]),
        (["true", "false"], [True, False]),
    ],
)
def test_partition_values_keep_their_text(keys, expected, tmp_path):
    root = tmp_path / "run=3"
    for key in keys:
        (root / f"key={key}").mkdir(parents=True)
        BASE.to_parquet(root / f"key={key}" / "part.parquet")
    frame = load_dataset(root).frame
    assert (list(frame), set(frame["key"])) == (["x", "y", "key"], set(expected))
    assert list(load_dataset(root / f"key={keys[0]}" / "part.parquet").frame) == ["x", "y"]


def test_partition_key_may_be_in_the_files_or_in_pandas_metadata(tmp_path):
    BASE.assign(flag=BASE["x"] > 0).to_parquet(tmp_path / "flags", partition_cols=["flag"])
    assert load_dataset(tmp_path / "flags").frame.eval("flag == (x > 0)").all()
    (directory := tmp_path / "kept" / "zip=01234").mkdir(parents=True)
    BASE.assign(zip="01234").to_parquet(directory / "part.parquet")
    assert set(load_dataset(tmp_path / "kept").frame["zip"]) == {"01234"}


def test_distant_dates_are_read_from_int96_and_text(tmp_path):
    dates = [
        dt.datetime(9999, 12, 31),
        dt.datetime(1600, 3, 1),
        dt.datetime(2020, 5, 6),
        dt.datetime(2021, 1, 1),
    ] * 10
    parquet.write_table(
        pa.table({"until": dates, **BASE}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True
    )
    BASE.assign(until=[value.strftime("%d.%m.%Y") for value in dates]).to_csv(tmp_path / "t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        assert (
            rayimb.balance(tmp_path / name, target="y", method="smote", quiet=True)["until"].tolist()[
                :ROW_COUNT
            ]
            == dates
        )


def test_delta_lake_directory_is_rejected_by_name(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    BASE.to_parquet(tmp_path / "part.parquet")
    with pytest.raises(rayimb.InputError, match="Delta Lake"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "pattern", ["USD {:,.2f}", "{:.2f} EUR", "CHF {:.2f}", "R$ {:.2f}", "{:.2f} kg", "Rs. {:.2f}"]
)
def test_amount_with_a_unit_is_numeric_and_keeps_its_format(pattern, tmp_path):
    amounts = (3000 + 700 * BASE["x"].to_numpy()[::-1]).round(2)
    BASE.assign(amount=list(map(pattern.format, amounts))).to_csv(tmp_path / "in.csv", index=False)
    rows = balance_table(tmp_path / "in.csv", out=tmp_path / "out.csv")
    np.testing.assert_allclose(rows["amount"][:ROW_COUNT], amounts)
    assert pd.read_csv(tmp_path / "out.csv")["amount"].tolist() == list(map(pattern.format, rows["amount"]))


def test_fractions_among_percentages_are_rejected():
    with pytest.raises(rayimb.InputError, match=r"mixes percentages with '0\.835'"):
        load_dataset(pd.DataFrame({"rate": ["38.2%", "0", "0.835", "12%"]}))


def test_stored_categories_are_not_parsed_as_times_or_amounts():
    frame = pd.DataFrame({"shift": ["08:00", "16:00"], "size": ["5 kg", "10 kg"]})
    assert load_dataset(frame).frame.to_numpy().tolist() == [[28_800, 5], [57_600, 10]]
    frame = frame.assign(start=[dt.time(8), dt.time(16)], dose=[Decimal("1.50"), Decimal("2.25")])
    stored = load_dataset(frame, None, dict.fromkeys(frame, "categorical"))
    assert stored.frame.iloc[0].tolist() == ["08:00", "5 kg", "08:00:00", 1.5]


def test_arff_comment_after_a_row_is_ignored(tmp_path):
    (path := tmp_path / "t.arff").write_text(
        "@relation r\n@attribute a {'5%',b}\n@attribute y {p,n}\n@data\n'5%',p % it's\nb,n%x\n"
    )
    assert load_dataset(path).frame.to_numpy().tolist() == [["5%", "p"], ["b", "n"]]


def test_text_past_the_limits_is_rejected_before_it_is_decoded(tmp_path, monkeypatch):
    (tmp_path / "line.csv.gz").write_bytes(gzip.compress(b"1," * 9_000_000, 1))
    with pytest.raises(rayimb.InputError, match="A line has more than"):
        load_dataset(tmp_path / "line.csv.gz")
    notes = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    parquet.write_table(pa.table({"note": notes}), tmp_path / "long.parquet", store_schema=False)
    with pytest.raises(rayimb.InputError, match="10,000,000,000 bytes of text"):
        load_dataset(tmp_path / "long.parquet")
    monkeypatch.setitem(LIMITS, "bytes of text", 1_000_000)
    with pytest.raises(rayimb.InputError, match="bytes of text"):
        load_dataset(tmp_path / "line.csv.gz")


def test_integers_that_are_one_float_come_back_unchanged():
    keys = pd.Series([2**63 + index % 20 for index in range(400)], dtype="uint64")
    table = pd.concat([BASE] * 10, ignore_index=True).assign(
        key=keys, x=np.random.default_rng(0).normal(size=400)
    )
    assert rayimb.balance(table, target="y", method="smote", quiet=True)["key"][:400].equals(keys)
