from http.client import IncompleteRead
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from xlsxwriter import Workbook

from rayimb.config.limits import LIMITS
from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError

FRAME = pd.DataFrame(
    {
        "age": [31, 58, 44, 27],
        "mass": [70.5, np.nan, 81.25, 64.0],
        "seen": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-02", "2024-03-01"]),
        "ward": ["007", "012", "007", "012"],
        "ill": ["no", "no", "no", "yes"],
    }
)
TARGET_OPTIONS = ReadOptions(target="ill")


class FakeRayDataset:
    """The attributes of a Ray Dataset that `read_source` uses."""

    map_batches = None

    def __init__(self, row_count):
        self.row_count = row_count
        self.is_materialized = False

    def count(self):
        return self.row_count

    def columns(self):
        return list(FRAME)

    def to_pandas(self):
        self.is_materialized = True
        return FRAME


def write_workbook(path, *sheet_names):
    """Write a sheet of notes, then `FRAME` with a title and a margin on every sheet in `sheet_names`."""
    data_rows = FRAME.astype(object).where(FRAME.notna(), None).to_numpy()
    with Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Collected in 2024")
        for sheet_name in sheet_names:
            sheet = workbook.add_worksheet(sheet_name)
            sheet.write(0, 1, "Patients")
            for row_index, row in enumerate([list(FRAME), *data_rows], start=2):
                sheet.write_row(row_index, 1, row)
    return path


def write_csv(path):
    FRAME.to_csv(path)
    return path


def write_parquet(path, **options):
    FRAME.to_parquet(path, **options)
    return path


SOURCE_FACTORIES = {
    "CSV": lambda directory: write_csv(directory / "table.csv"),
    "xlsx": lambda directory: write_workbook(directory / "table.xlsx", "Data"),
    "Parquet": lambda directory: write_parquet(directory / "table.parquet"),
    "URI": lambda directory: write_parquet(directory / "a b.parquet").as_uri(),
    "partitions": lambda directory: write_parquet(directory / "table", partition_cols=["ill"]),
    "Arrow": lambda directory: pa.Table.from_pandas(FRAME),
    "Arrow stream": lambda directory: pa.Table.from_pandas(FRAME).to_reader(),
    "Arrow dtypes": lambda directory: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "nullable dtypes": lambda directory: FRAME.convert_dtypes(),
    "target as index": lambda directory: FRAME.set_index("ill"),
    "records": lambda directory: FRAME.to_records(index=False),
    "Ray Dataset": lambda directory: FakeRayDataset(row_count=4),
}


@pytest.mark.parametrize("make_source", SOURCE_FACTORIES.values(), ids=SOURCE_FACTORIES)
def test_load_dataset_gives_same_fingerprint_for_every_source(tmp_path, make_source):
    expected = load_dataset(FRAME, TARGET_OPTIONS).fingerprint
    assert load_dataset(make_source(tmp_path), TARGET_OPTIONS).fingerprint == expected


def test_load_dataset_generates_column_names_for_array():
    dataset = load_dataset(np.array([[0.5, 1], [1.5, 0], [2.5, 0]]), ReadOptions(target="column_2"))
    assert dataset.X.to_dict("list") == {"column_1": [0.5, 1.5, 2.5]}
    assert dataset.class_counts == {"0": 2, "1": 1}


def test_load_dataset_keeps_column_absent_from_first_parquet_file(tmp_path):
    FRAME.drop(columns="age").to_parquet(tmp_path / "a.parquet")
    FRAME.to_parquet(tmp_path / "b.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert load_dataset(tmp_path).frame["age"].isna().tolist() == [True] * 4 + [False] * 4


def test_load_dataset_requires_sheet_option_for_workbook_with_several_tables(tmp_path):
    path = write_workbook(tmp_path / "table.xlsx", "Old", "New")
    with pytest.raises(InputError, match=r"'Old', 'New'.*with sheet"):
        load_dataset(path)
    for sheet in ("new", "3"):
        assert load_dataset(path, ReadOptions(sheet=sheet)).notes[0] == "Read the sheet 'New'."


@pytest.mark.parametrize(
    ("name_or_id", "expected_arguments"), [("31", {"data_id": 31}), ("credit-g", {"name": "credit-g"})]
)
def test_load_dataset_fetches_openml_by_id_or_name(monkeypatch, name_or_id, expected_arguments):
    calls = []

    def record_fetch(**arguments):
        calls.append(arguments)
        return SimpleNamespace(frame=FRAME)

    monkeypatch.setattr("sklearn.datasets.fetch_openml", record_fetch)
    assert load_dataset(f"openml:{name_or_id}", TARGET_OPTIONS).class_counts == {"no": 3, "yes": 1}
    assert calls == [expected_arguments | {"as_frame": True}]


@pytest.mark.parametrize("error", [URLError("unreachable"), IncompleteRead(b""), TimeoutError(), EOFError()])
def test_load_dataset_reports_openml_network_error(monkeypatch, error):
    def raise_network_error(**arguments):
        raise error

    monkeypatch.setattr("sklearn.datasets.fetch_openml", raise_network_error)
    with pytest.raises(InputError, match="openml:31 cannot be fetched"):
        load_dataset("openml:31")
    with pytest.raises(InputError, match="no spaces"):
        load_dataset("openml:credit g")


@pytest.mark.parametrize(
    ("file_name", "message"),
    [
        ("table.xlsx", "cannot be opened"),
        ("table.parquet", "cannot be read"),
        ("table.zip", "cannot be read"),
        ("table.json", "JSON Lines"),
    ],
)
def test_load_dataset_rejects_csv_content_with_binary_suffix(tmp_path, file_name, message):
    (tmp_path / file_name).write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / file_name)


def test_load_dataset_rejects_source_without_table(tmp_path):
    for source, message in [
        (tmp_path / "absent.csv", "no file"),
        (tmp_path, "no Parquet files"),
        ([1, 2], "A list is not a table"),
        (np.zeros(3), "shape"),
        (FRAME.head(0), "0 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(source)


@pytest.mark.parametrize(("limit_name", "limit"), [("rows", 3), ("columns", 4), ("elements", 19)])
@pytest.mark.parametrize("source_name", ["CSV", "xlsx", "Parquet", "Arrow", "records", "nullable dtypes"])
def test_load_dataset_enforces_size_limits(monkeypatch, tmp_path, source_name, limit_name, limit):
    monkeypatch.setitem(LIMITS, limit_name, limit)
    with pytest.raises(InputError, match=f"{limit_name} are more than the limit"):
        load_dataset(SOURCE_FACTORIES[source_name](tmp_path))


def test_load_dataset_does_not_materialize_oversized_ray_dataset():
    ray_dataset = FakeRayDataset(row_count=LIMITS["rows"] + 1)
    with pytest.raises(InputError, match="20,000,001 rows"):
        load_dataset(ray_dataset)
    assert not ray_dataset.is_materialized


def test_load_dataset_rejects_oversized_parquet_file_from_its_footer(monkeypatch, tmp_path):
    path = tmp_path / "table.parquet"
    parquet.write_table(pa.table({"x": np.arange(1000)}), path)
    # With a corrupt data page, reading any value would raise a different error.
    path.write_bytes(b"PAR1" + bytes(100) + path.read_bytes()[104:])
    monkeypatch.setitem(LIMITS, "rows", 999)
    with pytest.raises(InputError, match="1,000 rows are more"):
        load_dataset(path)


@pytest.mark.parametrize(
    ("source", "target", "expected_counts"),
    [
        ("demo:digits", "digit", {"other": 1623, "eight": 174}),
        ("demo:breast-cancer", "diagnosis", {"benign": 348, "malignant": 51}),
    ],
)
def test_load_dataset_reads_demo_source(source, target, expected_counts):
    dataset = load_dataset(source, ReadOptions(target=target))
    assert dataset.class_counts == expected_counts
    assert dataset.path is None
