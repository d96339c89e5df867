"""Runs that commit 1048716 stored must resume, and its scores must be reproduced."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import rayimb
from tests.examples import make_clinic_frame

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("running_ray")]
FIXTURES = Path(__file__).parents[1] / "fixtures"


def read_journal(run_directory):
    return [json.loads(line) for line in (run_directory / "journal.jsonl").read_text().splitlines()]


def resume_fixture(name, tmp_path):
    """Resume a copy of the fixture `name`. Return the run and the records that were appended."""
    path = shutil.copytree(FIXTURES / name, tmp_path / "run")
    stored_records = read_journal(path)
    run = rayimb.resume(path, data=make_clinic_frame(200, 40), quiet=True)
    records = read_journal(path)
    assert run.status == "complete"
    assert records[: len(stored_records)] == stored_records
    return run, records[len(stored_records) :]


def test_resume_finishes_an_interrupted_format_1_search(tmp_path):
    run, new_records = resume_fixture("interrupted-search-format-1", tmp_path)
    assert [record["trial"] for record in new_records if record["type"] == "trial"] == [5, 6, 7, 8, 9]
    rungs = {(record["trial"], record["rung"]) for record in new_records if record["type"] == "rung"}
    assert min(rungs) == (4, 1)
    assert [record["stage"] for record in new_records if record["type"] == "cell"] == ["final"] * 6
    assert set(run.trials["status"]) == {"complete", "pruned"}
    assert len(run.best_sampler().sample(5)) == 5


def test_resume_repeats_no_work_of_a_complete_format_1_search(tmp_path):
    run, new_records = resume_fixture("run-format-1", tmp_path)
    assert [record["type"] for record in new_records] == ["start"]
    expected = json.loads((FIXTURES / "run-format-1" / "summary.json").read_text())
    assert run.summary["winner"] == expected["winner"]
    assert run.summary["recommended"] == expected["recommended"]


def test_compare_reproduces_the_released_scores(tmp_path):
    """The fixture has no GAN and no MLP, because their floating-point results depend on the CPU."""
    released = pd.read_csv(FIXTURES / "compare-scores-format-1.csv")
    # The released SMOTE family emitted copies of real rows, so its scores differ on purpose.
    expected = released[released["method"].isin(["none", "class-weight", "threshold", "ros"])]
    run = rayimb.compare(
        make_clinic_frame(),
        "outcome",
        drop="patient",
        folds=3,
        seed=7,
        methods=list(expected["method"].unique()),
        classifiers=list(expected["classifier"].unique()),
        quality=False,
        out=tmp_path,
        quiet=True,
    )
    pd.testing.assert_frame_equal(run.scores[list(expected)], expected, atol=1e-6)
