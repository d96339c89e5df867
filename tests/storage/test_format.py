"""A run of each released format, created from `make_clinic_frame(200, 40)`, opens completely."""

import json
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import f1_score

import rayimb
from rayimb.config.read_options import ReadOptions
from rayimb.config.settings import SETTINGS_CLASSES
from rayimb.dataset_loading import load_dataset
from rayimb.registry import get_part
from rayimb.report.html_report import write_report
from rayimb.storage.journal_format import compute_digest, decode_record, encode_record
from rayimb.storage.manifest_format import decode_manifest, encode_manifest, encode_settings
from rayimb.storage.run_reader import RunReader
from tests.examples import make_clinic_frame

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1_RUNS = [FIXTURES / "run-format-1", FIXTURES / "interrupted-search-format-1"]


def test_load_run_opens_format_1(tmp_path):
    path = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    run = rayimb.load_run(path)
    assert (run.status, len(run.trials), len(run.scores), len(run.quality)) == ("complete", 3, 6, 3)
    assert run.summary == json.loads((path / "summary.json").read_text())
    assert run.summary["winner"]["score"] == run.trials.query("status == 'complete'")["score"].max()
    predictions = run.predictions("tuned", "logistic")
    stored_score = run.scores.set_index("method")["f1_macro"]["tuned"]
    assert f1_score(predictions["y"], predictions["predicted"], average="macro") == pytest.approx(
        stored_score
    )
    assert len(run.reader.read_trial_details(0).losses["generator"]) == 10
    assert run.best_sampler().sample(7, label="ill").shape == (7, 4)
    assert "Too few rare rows" in write_report(run.reader).read_text()

    frame = make_clinic_frame(200, 40)
    assert run.best_pipeline().fit(frame, frame["outcome"]).score(frame, frame["outcome"]) > 0.8
    dataset = load_dataset(frame, ReadOptions(target="outcome", drop=("patient",)))
    assert dataset.fingerprint == run.reader.manifest.dataset.fingerprint


def select_stored_keys(document, stored):
    selected = {key: document[key] for key in stored}
    if "cells" in stored:
        selected["cells"] = list(map(select_stored_keys, document["cells"], stored["cells"], strict=True))
    return selected


@pytest.mark.parametrize("path", FORMAT_1_RUNS, ids=lambda path: path.name)
def test_journal_format_preserves_the_keys_and_digests_of_format_1(path):
    for line in (path / "journal.jsonl").read_text().splitlines():
        document = json.loads(line)
        record = decode_record(document)
        assert select_stored_keys(encode_record(record), document) == document
        if "key" in document:
            assert compute_digest(record.key) == document["key"]


@pytest.mark.parametrize("path", FORMAT_1_RUNS, ids=lambda path: path.name)
def test_migration_preserves_the_manifest_of_format_1_and_adds_traits(path):
    stored = json.loads((path / "run.json").read_text())
    manifest = RunReader(path).manifest
    upgraded = json.loads(json.dumps(encode_manifest(manifest)))
    assert decode_manifest(upgraded) == manifest
    new_settings = {"cv": None, "test_data": None, "time_column": None, "random_split": True}
    new_settings |= {
        "weight_column": None,
        "holdout": True,
        "tune_classifiers": False,
        "constraints": [],
        "search_all_rows": False,
        "trial_timeout": None,
    }
    assert upgraded["settings"] == stored["settings"] | new_settings
    assert upgraded["data"] == stored["data"] | {"test_fingerprint": None, "sample_rows": None}
    for key in stored.keys() - {"format", "settings", "data", "own_classifiers"}:
        assert upgraded[key] == stored[key]
    assert manifest.metric.traits == get_part("metric", "f1_macro").traits
    for name in manifest.methods.keys() - {"tuned"}:
        assert manifest.methods[name].traits == get_part("method", name).traits


@pytest.mark.parametrize("settings_class", SETTINGS_CLASSES.values())
def test_encode_settings_stores_every_setting(settings_class):
    assert encode_settings(settings_class()).keys() == settings_class.model_fields.keys()
