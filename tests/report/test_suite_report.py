import json
import shutil

import pytest

import rayimb
from rayimb.errors import InputError
from rayimb.report.suite.figures import SUITE_FIGURE_BUILDERS
from rayimb.report.suite.html_report import write_suite_report
from rayimb.storage.suite import SUITE_FILE
from tests.runs import SCRIPT_TAG
from tests.suites import COMPLETE_DATASETS, MARKUP_METHOD


@pytest.fixture(scope="module")
def suite(example_suite):
    return rayimb.load_suite(example_suite.path)


def test_suite_ranks_the_mean_scores_of_its_complete_runs(suite):
    assert list(suite.scores.index) == list(COMPLETE_DATASETS)
    run_means = suite.runs["table-3"].scores.groupby("method")["f1_macro"].mean()
    assert suite.scores.loc["table-3"].to_dict() == pytest.approx(run_means.to_dict())
    ranks = suite.ranks.set_index("method")
    best_row = ranks.loc[MARKUP_METHOD, ["mean_rank", "baseline", "wins", "outcome"]]
    assert best_row.tolist() == [1, "none", 8, "better"]
    assert ranks["datasets"].to_dict() == {MARKUP_METHOD: 8, "none": 8, "smote": 7}
    assert suite.datasets.set_index("dataset").loc["broken", "status"] == "failed"


def test_report_states_failures_and_escapes_names(example_suite):
    html = write_suite_report(example_suite).read_text()
    for expected in ("Critical-difference diagram", "1 failed", "smote has no score on table-0", "Friedman"):
        assert expected in html
    assert SCRIPT_TAG not in html
    assert MARKUP_METHOD not in html


@pytest.mark.parametrize("name", SUITE_FIGURE_BUILDERS)
def test_figure_is_valid_plotly(suite, name):
    assert suite.figure(name).data


def test_gain_figure_plots_differences_from_the_chosen_baseline(suite):
    trace = suite.figure("gain_by_ratio", baseline=MARKUP_METHOD).data[0]
    assert trace.name == "none"
    assert trace.x == tuple(2.0 + 9 * index for index in range(8))
    assert trace.y == pytest.approx(tuple(suite.scores["none"] - suite.scores[MARKUP_METHOD]))
    with pytest.raises(InputError, match="Did you mean 'smote'"):
        suite.figure("wins", baseline="smot")


def test_suite_without_driver_is_interrupted_and_reports_no_scores(example_suite, tmp_path):
    document = json.loads((example_suite.path / SUITE_FILE).read_text())
    (tmp_path / SUITE_FILE).write_text(json.dumps(document | {"status": "running"}))
    suite = rayimb.load_suite(tmp_path)
    assert suite.status == "interrupted"
    assert "8 pending" in write_suite_report(suite.reader).read_text()
    with pytest.raises(InputError, match="No data set"):
        _ = suite.ranks
    shutil.copytree(example_suite.path / "table-1", tmp_path / "table-1")
    assert "too few to tell" in suite.verdict


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 2}, "Upgrade rayimb"), ({"datasets": ["../run"]}, "corrupted")]
)
def test_load_suite_rejects_unreadable_manifest(example_suite, tmp_path, changes, message):
    document = json.loads((example_suite.path / SUITE_FILE).read_text())
    (tmp_path / SUITE_FILE).write_text(json.dumps(document | changes))
    with pytest.raises(InputError, match=message):
        rayimb.load_suite(tmp_path)
