"""Directories of CSV files as input, and of Parquet parts as output."""

import sys

import pandas as pd
import pyarrow as pa
import pytest

import rayimb
from rayimb.config.limits import LARGE_TABLE_SIZES
from rayimb.config.read_options import ReadOptions
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError
from rayimb.io.directory_output import DirectoryOutput
from rayimb.io.partitions import find_large_source, read_partition

FRAME = pd.DataFrame({"age": [31, 58, 44, 27, 63], "ill": [0, 0, 0, 1, 1]})


def create_output(path, data=None, *, command="balance", overwrite=False):
    return DirectoryOutput.from_option(path, data, None, command=command, overwrite=overwrite)


def test_csv_directory_is_read_in_path_order_with_its_hive_partitions(tmp_path):
    for label, part in FRAME.groupby("ill"):
        (tmp_path / f"ill={label}").mkdir()
        part[["age"]].assign(ward="a").to_csv(tmp_path / f"ill={label}" / "part.csv.gz", index=False)
    (tmp_path / "_SUCCESS").write_text("done")
    pd.testing.assert_frame_equal(load_dataset(tmp_path).frame[list(FRAME)], FRAME)
    FRAME.to_csv(tmp_path / "other.csv", index=False)
    with pytest.raises(InputError, match="same header"):
        load_dataset(tmp_path)


def test_parquet_partitions_cover_the_rows_in_order(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "table", partition_cols=["ill"], row_group_size=1)
    assert find_large_source(tmp_path / "table", ReadOptions()) is None
    monkeypatch.setitem(LARGE_TABLE_SIZES, "rows", 4)
    monkeypatch.setitem(LARGE_TABLE_SIZES, "rows in a partition", 2)
    tables = list(
        map(read_partition, find_large_source((tmp_path / "table").as_uri(), ReadOptions()).partitions)
    )
    assert list(map(len, tables)) == [2, 2, 1]
    assert pa.concat_tables(tables).to_pydict() == FRAME.to_dict("list")


def test_balance_writes_a_small_table_as_a_directory_without_ray(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rayimb.backend.partition_map", None)
    monkeypatch.setitem(sys.modules, "rayimb.large_tables.loading", None)
    FRAME.to_parquet(tmp_path / "in.parquet")
    for _ in range(2):
        frame = rayimb.balance(tmp_path / "in.parquet", target="ill", method="ros", out=tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), frame)


def test_directory_output_replaces_other_parquet_files_only_with_overwrite(tmp_path):
    out = tmp_path / "out"
    create_output(out).write_table(pa.Table.from_pandas(FRAME))
    with pytest.raises(InputError, match="not written by predict"):
        create_output(out, command="predict")
    FRAME.to_parquet(out / "own.parquet")
    with pytest.raises(InputError, match="not written by balance"):
        create_output(out)
    with pytest.raises(InputError, match="contains the input"):
        create_output(out, out / "own.parquet", overwrite=True)
    create_output(out, overwrite=True).write_table(pa.Table.from_pandas(FRAME[:2]))
    assert len(pd.read_parquet(out)) == 2
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="never replaced"):
        create_output(out, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
