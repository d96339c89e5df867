import csv
import gzip
import re
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError
from rayimb.io.writer import validate_output_path, write_balanced_table

GERMAN_CSV = """\
code;amount;seen;town;paid;y
007;1.234,50;31.01.2024;Köln;TRUE;yes
012;7,00;01.02.2024;"a;b";FALSE;no
007;?;02.02.2024;Köln;TRUE;no
012;12,25;;Bonn;FALSE;
"""
SYNTHETIC_ROWS = pd.DataFrame(
    {
        "code": ["012", "007"],
        "amount": [1000.5, np.nan],
        "seen": pd.to_datetime(["2024-02-01", None]),
        "town": ["a;b", "Köln"],
        "paid": [True, False],
        "y": ["yes", "yes"],
    }
)


@pytest.fixture
def source_path(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(GERMAN_CSV, encoding="utf-8")
    return path


@pytest.fixture
def dataset(source_path):
    return load_dataset(source_path, ReadOptions(target="y"))


def read_sheet_rows(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def replace_missing_with_none(values):
    return [None if pd.isna(value) else value for value in values]


def test_csv_writer_keeps_real_values_and_formats_synthetic_values_like_them(dataset, tmp_path):
    write_balanced_table(dataset, SYNTHETIC_ROWS, tmp_path / "out.csv")
    header, *real_lines = GERMAN_CSV.splitlines()
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == [
        f"{header};synthetic",
        *(f"{line};False" for line in real_lines),
        '012;1.000,50;01.02.2024;"a;b";TRUE;yes;True',
        "007;?;;Köln;FALSE;yes;True",
    ]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".CSV.GZ", ".tsv.gz", ".parquet", ".xlsx"])
@pytest.mark.parametrize("synthetic_row_count", [0, 2])
def test_writer_round_trips_values_in_every_format(dataset, tmp_path, suffix, synthetic_row_count):
    synthetic = SYNTHETIC_ROWS.head(synthetic_row_count)
    output_path = tmp_path / f"out{suffix}"
    write_balanced_table(dataset, synthetic, output_path)
    # Stored kinds without a marker retain the synthetic rows.
    frame = load_dataset(output_path, stored_kinds={}).frame
    assert frame.pop("synthetic").tolist() == [False] * 4 + [True] * synthetic_row_count
    for name in frame:
        expected = [*dataset.frame[name], *synthetic[name]]
        assert replace_missing_with_none(frame[name]) == replace_missing_with_none(expected)


def test_csv_writer_selects_separator_and_compression_by_suffix(dataset, tmp_path):
    write_balanced_table(dataset, SYNTHETIC_ROWS, tmp_path / "out.tsv.gz")
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()).startswith(b"code\tamount\t")
    reloaded = load_dataset(tmp_path / "out.tsv.gz")
    write_balanced_table(reloaded, reloaded.frame.head(0), tmp_path / "out.csv")
    assert reloaded.marker_column == "synthetic_2"
    assert (tmp_path / "out.csv").read_bytes().startswith(b"code;amount;")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_csv_writer_keeps_source_encoding(source_path, tmp_path, encoding):
    source_path.write_text(GERMAN_CSV, encoding=encoding)
    dataset = load_dataset(source_path, ReadOptions(encoding=encoding))
    write_balanced_table(dataset, SYNTHETIC_ROWS, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding=encoding).splitlines()[-1].startswith("007;?;;Köln")


def test_csv_writer_keeps_unit_symbols_empty_names_and_space_separator(tmp_path):
    (tmp_path / "in.txt").write_text('"" price rate note\n1 $1,200.50 5% "a b"\n2 $3.00 10% ""\n')
    synthetic = pd.DataFrame({"column_1": [3], "price": [-12345.0], "rate": [7], "note": [None]})
    write_balanced_table(load_dataset(tmp_path / "in.txt"), synthetic, tmp_path / "out.txt")
    lines = (tmp_path / "out.txt").read_text().splitlines()
    assert lines[0] == '"" price rate note synthetic'
    assert lines[-1] == '3 -$12,345.00 7% "" True'


def test_writer_makes_marker_column_name_unique(tmp_path):
    frame = pd.DataFrame({"Synthetic": [1, 2], "synthetic_2": [3, 4]})
    write_balanced_table(load_dataset(frame), frame, tmp_path / "out.csv")
    assert load_dataset(tmp_path / "out.csv").frame.columns[-1] == "synthetic_3"


def test_parquet_writer_keeps_types_of_parquet_source(tmp_path):
    source_table = pa.table(
        {
            "int16": pa.array([1, None, 3], pa.int16()),
            "int64": [2**60 + 1, None, 5],
            "float32": pa.array([0.1, 0.2, None], pa.float32()),
            "zip": ["10115", "?", None],
            "day": [date(2024, 1, 31), None, date(2024, 2, 1)],
            "price": [Decimal("1.10"), Decimal("2.25"), None],
            "flag": [True, None, False],
            "tags": [[1], [], [2, 3]],
            "y": [" a", "b", "b"],
        }
    )
    parquet.write_table(source_table, tmp_path / "in.parquet")
    dataset = load_dataset(tmp_path / "in.parquet", ReadOptions(target="y", drop=("tags",)))
    write_balanced_table(dataset, dataset.frame.head(1).assign(tags=None), tmp_path / "out.parquet")
    output_table = parquet.read_table(tmp_path / "out.parquet").drop_columns("synthetic")
    assert output_table.slice(0, 3).equals(source_table)
    assert output_table.slice(3).to_pylist() == [source_table.to_pylist()[0] | {"tags": None}]


def test_parquet_writer_keeps_pandas_dtypes(tmp_path):
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None], "Int32"),
            "size": pd.Categorical(["s", "l"], ["s", "m", "l"], ordered=True),
            "timestamp": pd.to_datetime(["2024-01-01 10:00", None]).tz_localize("Europe/Berlin"),
        }
    )
    write_balanced_table(load_dataset(frame), frame, tmp_path / "out.parquet")
    output_frame = pd.read_parquet(tmp_path / "out.parquet").drop(columns="synthetic")
    pd.testing.assert_frame_equal(output_frame, pd.concat([frame, frame], ignore_index=True))


def test_parquet_writer_supports_interval_and_sparse_columns(tmp_path):
    frame = pd.DataFrame({"bin": pd.cut([1, 7], [0, 5, 10]), "x": pd.arrays.SparseArray([0, 3])})
    dataset = load_dataset(frame)
    write_balanced_table(dataset, dataset.frame.head(1), tmp_path / "out.parquet")
    output_frame = pd.read_parquet(tmp_path / "out.parquet")
    assert output_frame["bin"].tolist() == ["(0, 5]", "(5, 10]", "(0, 5]"]
    assert output_frame["x"].tolist() == [0, 3, 0]


def test_xlsx_writer_does_not_convert_strings_to_formulas_links_or_numbers(tmp_path):
    strings = ["=1+1", "{=SUM(A1)}", "http://example.org", "<r>a & b</r>", "007"]
    frame = pd.DataFrame({"=name": strings, "int64": 2**60 + np.arange(5)})
    write_balanced_table(load_dataset(frame), frame.head(1), tmp_path / "out.xlsx")
    rows = read_sheet_rows(tmp_path / "out.xlsx")
    assert [row[0] for row in rows] == ["=name", *strings, "=1+1"]
    assert rows[2][1] == str(2**60 + 1)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        sheet_xml = archive.read("xl/worksheets/sheet1.xml")
    assert not re.search(b"<f[ >]|hyperlink", sheet_xml)


def test_writer_keeps_existing_file_and_removes_temporary_file_on_failure(tmp_path):
    frame = pd.DataFrame({"note": ["a", "b" * 40_000]})
    (tmp_path / "out.xlsx").write_bytes(b"old")
    with pytest.raises(InputError, match="40,000 characters"):
        write_balanced_table(load_dataset(frame), frame, tmp_path / "out.xlsx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    "path_template",
    ["in.csv", "../{directory}/in.csv", "symlink.csv", "hardlink.csv", "directory_link/in.csv"],
)
def test_writer_never_overwrites_input(dataset, source_path, tmp_path, path_template):
    (tmp_path / "symlink.csv").symlink_to(source_path)
    (tmp_path / "hardlink.csv").hardlink_to(source_path)
    (tmp_path / "directory_link").symlink_to(tmp_path)
    output_path = tmp_path / path_template.format(directory=tmp_path.name)
    with pytest.raises(InputError, match="input itself"):
        validate_output_path(output_path, source_path.as_uri())
    with pytest.raises(InputError, match="input itself"):
        write_balanced_table(dataset, SYNTHETIC_ROWS, output_path)
    assert source_path.read_text(encoding="utf-8") == GERMAN_CSV


@pytest.mark.parametrize(
    ("relative_path", "row_count", "message"),
    [
        ("out.json", 1, "unsupported suffix"),
        ("out.parquet.gz", 1, "unsupported suffix"),
        ("absent/out.csv", 1, "There is no directory"),
        ("directory.csv", 1, "is a directory"),
        ("directory.csv/y=1/out.parquet", 1, "inside the input directory"),
        ("out.xlsx", 1_048_576, "exceed the xlsx limit"),
        pytest.param("o" * 300 + ".csv", 1, "cannot be written", id="name too long"),
    ],
)
def test_validate_output_path_rejects_invalid_path(tmp_path, relative_path, row_count, message):
    source_directory = tmp_path / "directory.csv"
    (source_directory / "y=1").mkdir(parents=True)
    with pytest.raises(InputError, match=message):
        validate_output_path(tmp_path / relative_path, source_directory, row_count)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.text('ab é,;"\n\r\t', max_size=5), st.floats(allow_nan=False, allow_infinity=False)),
        min_size=1,
        max_size=6,
    )
)
def test_csv_writer_round_trips_arbitrary_strings_and_floats(tmp_path_factory, rows):
    output_path = tmp_path_factory.mktemp("out") / "out.csv"
    dataset = load_dataset(pd.DataFrame(rows, columns=["text", "number"]))
    write_balanced_table(dataset, dataset.frame, output_path)
    with output_path.open(encoding="utf-8", newline="") as file:
        _, *records = csv.reader(file)
    real_rows = [(text, float(number)) for text, number, _ in records[: len(rows)]]
    synthetic_rows = [(text.strip(), float(number)) for text, number, _ in records[len(rows) :]]
    assert real_rows == rows
    assert synthetic_rows == [(text.strip(), number) for text, number in rows]
