import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rayimb.config.read_options import ReadOptions
from rayimb.config.split_rule import SplitRule
from rayimb.dataset_loading import load_dataset
from rayimb.errors import InputError
from rayimb.leakage import apply_split_rule, compute_split_keys, detect_split_rule, find_target_leaks
from tests.examples import make_clinic_frame
from tests.leakage import tables


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def detect_rule(frame, target="y", **options):
    """Return the detected rule without its reasons."""
    read_options = ReadOptions(target=target, **options)
    return replace(detect_split_rule(load_dataset(frame, read_options), read_options), reasons=())


@pytest.mark.parametrize("name", tables.INDEPENDENT_TABLES)
def test_detect_split_rule_keeps_default_for_independent_rows(name, rng):
    assert detect_rule(tables.INDEPENDENT_TABLES[name](rng)) == SplitRule()


@pytest.mark.parametrize("name", tables.COPIED_TABLES)
def test_detect_split_rule_groups_copies(name, rng):
    assert detect_rule(tables.COPIED_TABLES[name](rng)) == SplitRule(groups_duplicates=True)


@pytest.mark.parametrize("name", tables.ENTITY_TABLES)
def test_detect_split_rule_groups_entity(name, rng):
    frame = tables.ENTITY_TABLES[name](rng)
    assert detect_rule(frame) == SplitRule(group_columns=(frame.columns[5],))


@pytest.mark.parametrize(("name", "entity_count"), [("underscore", 32), ("letters", 100), ("file_name", 100)])
def test_detect_split_rule_groups_prefix(name, entity_count, rng):
    frame = tables.PREFIX_TABLES[name](rng)
    rule = detect_rule(frame, drop=["k"])
    assert rule.prefix_column == "k"
    assert compute_split_keys(frame, [], rule).groups.max() + 1 == entity_count


@pytest.mark.parametrize("name", tables.TEMPORAL_TABLES)
def test_detect_split_rule_selects_time_column(name, rng):
    assert detect_rule(tables.TEMPORAL_TABLES[name](rng)) == SplitRule(time_column="measured_at")


def test_detect_split_rule_ignores_independent_patient_column():
    assert detect_rule(make_clinic_frame(), target="outcome") == SplitRule()


@pytest.mark.parametrize("option_name", ["categorical", "numeric"])
def test_detect_split_rule_keeps_declared_feature(option_name, rng):
    frame = tables.make_entities(rng, "customer", [6] * 200)
    assert detect_rule(frame, **{option_name: ["CUSTOMER"]}) == SplitRule()


def test_detect_split_rule_prefers_coarser_of_nested_entities(rng):
    frame = tables.make_entities(rng, "patient_id", [6] * 200).assign(session_id=np.arange(1200) // 2)
    assert detect_rule(frame).group_columns == ("patient_id",)


def test_detect_split_rule_combines_explicit_group_with_duplicates_and_time(rng):
    frame = tables.make_episodes(rng).assign(site=rng.integers(30, size=3000))
    expected = SplitRule(group_columns=("site",), groups_duplicates=True, time_column="measured_at")
    assert detect_rule(tables.repeat_rows(frame, 2), group="site") == expected


def test_detect_split_rule_skips_entities_with_explicit_group(rng):
    frame = tables.make_entities(rng, "customer", [6] * 200).assign(site=np.arange(1200) // 60)
    assert detect_rule(frame, group="site") == SplitRule(group_columns=("site",))


def test_detect_split_rule_retains_only_options_with_random_split(rng):
    frame = tables.repeat_rows(tables.make_episodes(rng)).assign(site=np.arange(9000) // 30)
    assert detect_rule(frame, random_split=True) == SplitRule()
    assert detect_rule(frame, random_split=True, group="site") == SplitRule(group_columns=("site",))


def test_detect_split_rule_rejects_missing_timestamps(rng):
    frame = tables.remove_values(rng, tables.make_episodes(rng), "measured_at")
    with pytest.raises(InputError, match=r"'measured_at'.*missing.*time_column.*random_split=True"):
        detect_rule(frame)


def test_detect_split_rule_rejects_incompatible_time_columns(rng):
    frame = tables.make_episodes(rng)
    frame["logged_at"] = rng.permutation(frame.measured_at.to_numpy().reshape(-1, 100)).ravel()
    with pytest.raises(InputError, match=r"time_column='(logged|measured)_at' or .*random_split=True"):
        detect_rule(frame)
    assert detect_rule(frame, time_column="logged_at").time_column == "logged_at"
    assert detect_rule(frame, drop=["logged_at"]).time_column == "measured_at"


def test_detect_split_rule_selects_complete_one_of_compatible_time_columns(rng):
    frame = tables.make_episodes(rng)
    frame["logged_at"] = frame.measured_at.dt.tz_localize("UTC") + np.timedelta64(5, "m")
    assert detect_rule(tables.remove_values(rng, frame, "measured_at")).time_column == "logged_at"


@pytest.mark.parametrize(
    ("make_table", "expected"),
    [
        (lambda rng: tables.make_measurements(rng, 120_000), SplitRule()),
        (lambda rng: tables.make_discrete(rng, 120_000, column_count=10, level_count=4), SplitRule()),
        (
            lambda rng: tables.add_copies(rng, tables.make_noise(rng, 120_000), 6000),
            SplitRule(groups_duplicates=True),
        ),
        (
            lambda rng: tables.shuffle_rows(
                rng, tables.make_entities(rng, "k", [1, 1, 1, 2] * 20_000, "C{}")
            ),
            SplitRule(group_columns=("k",)),
        ),
        (
            lambda rng: tables.make_entities(rng, "k", [4000] * 30, "C{}"),
            SplitRule(group_columns=("k",)),
        ),
        (
            lambda rng: tables.shuffle_rows(rng, tables.make_episodes(rng, row_count=120_000)),
            SplitRule(time_column="measured_at"),
        ),
    ],
    ids=["measurements", "discrete", "copies", "small_entities", "large_entities", "episodes"],
)
def test_detect_split_rule_preserves_dependence_in_sample_of_large_table(make_table, expected, rng):
    assert detect_rule(make_table(rng)) == expected


@pytest.mark.parametrize("row_count", [2, 12, 45, 300])
@pytest.mark.parametrize("target", ["y", None])
def test_detect_split_rule_accepts_every_dtype(row_count, target, rng):
    codes = rng.integers(row_count // 2 + 1, size=row_count)
    frame = tables.make_noise(rng, row_count).assign(
        patient=pd.Series(rng.permutation(codes), dtype="Int64").mask(codes == 0),
        flag=pd.Series(codes % 2, dtype="boolean").mask(codes == 1),
        category=pd.Categorical(codes),
        mixed=[str(code) if code % 2 else code for code in codes],
        lists=[[code] for code in codes],
        empty_time=np.nan,
        step=np.arange(row_count, dtype=np.uint64),
        date=pd.to_datetime(codes, unit="D", utc=True),
    )
    assert detect_rule(frame, target=target, drop=["lists", "category", "empty_time"]) == SplitRule()


def test_apply_split_rule_removes_features_and_adds_reasons_once(rng):
    options = ReadOptions(target="y")
    dataset = load_dataset(tables.make_entities(rng, "customer", [6] * 200), options)
    rule = detect_split_rule(dataset, options)
    applied = apply_split_rule(apply_split_rule(dataset, rule), rule)
    assert "customer" in dataset.X
    assert list(applied.X) == ["x0", "x1", "x2", "x3"]
    assert applied.kinds["customer"] == "group"
    assert applied.notes == [*dataset.notes, *rule.reasons]
    assert "'customer'" in rule.reasons[0]


def test_leakage_checks_find_only_real_causes_in_public_datasets(shared_data):
    expected_group_counts = {"har.parquet": ("subject", 30), "parkinsons.csv": ("name", 32)}
    for entry in json.loads((shared_data / "datasets.json").read_text()):
        for drop in {(), tuple(entry["drop"])}:
            options = ReadOptions(target=entry["target"], drop=drop)
            dataset = load_dataset(shared_data / entry["file"], options)
            rule = detect_split_rule(dataset, options)
            assert find_target_leaks(apply_split_rule(dataset, rule)) == [], entry["file"]
            if entry["file"] not in expected_group_counts:
                assert rule == SplitRule(), entry["file"]
                continue
            keys = compute_split_keys(dataset.frame, list(dataset.X), rule)
            column = rule.prefix_column or rule.group_columns[0]
            assert (column, keys.groups.max() + 1) == expected_group_counts[entry["file"]]
            assert keys.timestamps is None
