import json
import shutil

import pytest
from click.testing import CliRunner

from rayimb.cli import main
from rayimb.report.export import export_table
from rayimb.report.suite.figures import SUITE_FIGURE_BUILDERS
from rayimb.storage.run_reader import SUMMARY_FILE, RunReader


def invoke_report(reader, *flags):
    return CliRunner().invoke(main, ["report", str(reader.path), *flags])


def test_report_command_prints_json_with_report_path_and_summary(search_run):
    document = json.loads(invoke_report(search_run, "--json").stdout)
    assert document["summary"] == json.loads((search_run.path / SUMMARY_FILE).read_bytes())
    assert document["report"] == str(search_run.path / "report.html")


def test_report_command_prints_exported_table(search_run):
    result = invoke_report(search_run, "--format", "csv", "--table", "trials")
    assert result.stdout == export_table(search_run, "csv", "trials")


def test_report_command_opens_a_suite(example_suite, tmp_path):
    assert "has the best mean rank, 1.00 of 3" in " ".join(invoke_report(example_suite).stdout.split())
    result = invoke_report(example_suite, "--format", "latex")
    assert "Mean rank" in result.stdout
    assert "1 failed" in result.stderr
    invoke_report(example_suite, "--figure", "wins", "--out", str(tmp_path / "wins.pdf"))
    assert (tmp_path / "wins.pdf").read_bytes().startswith(b"%PDF")
    invoke_report(example_suite, "--format", "svg", "--out", str(tmp_path))
    assert {path.stem for path in tmp_path.glob("*.svg")} == set(SUITE_FIGURE_BUILDERS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "csv", "--table", "trials"], "no rows for the table 'trials'"),
        (["--table", "scores"], "--table needs --format"),
        (["--format", "md", "--json"], "Use one of them"),
        (["--figure", "scores"], "need --format pdf or svg"),
        (["--out", "a.pdf"], "needs --figure"),
        (["--format", "svg", "--figure", "history"], "No trial has a score yet"),
        (["--format", "latex", "--table", "ranks"], "no table 'ranks'"),
    ],
)
def test_report_command_rejects_invalid_flags(comparison_run, flags, message):
    result = invoke_report(comparison_run, *flags)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize("status", ["complete", "interrupted"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_report_command_explains_unavailable_predictions(search_run, tmp_path, status, is_truncated):
    path = shutil.copytree(search_run.path, tmp_path / "copy")
    for predictions_path in (path / "predictions").iterdir():
        if is_truncated:
            predictions_path.write_bytes(predictions_path.read_bytes()[:100])
        else:
            predictions_path.unlink()
    manifest = json.loads((path / "run.json").read_text())
    (path / "run.json").write_text(json.dumps(manifest | {"status": status}))
    result = invoke_report(RunReader(path))
    assert result.exit_code == 0
    page = (path / "report.html").read_text(encoding="utf-8")
    assert "missing or corrupted" in page
    assert "Top trials" in page
    assert ("Recommended pipeline" in page) == (status == "complete")
