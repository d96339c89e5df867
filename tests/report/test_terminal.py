from rayimb.analysis.run_summary import find_table
from rayimb.report.terminal import print_summary
from tests.report.custom_runs import COST_METRIC
from tests.runs import SCRIPT_TAG


def test_print_summary_fits_80_columns_and_escapes_control_characters(comparison_run, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(comparison_run)
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    assert "\x1b" not in output
    assert SCRIPT_TAG in output
    assert " ".join(output.split()).endswith(comparison_run.read_summary().verdict)
    leaky_result = find_table(comparison_run, "paper").method_results[0]
    leaky_lines = output.partition("Leaky scores")[2].splitlines()
    smote_line = next(line for line in leaky_lines if line.startswith("smote"))
    assert smote_line.split()[1::4] == [f"{leaky_result.mean:.3f}", f"{leaky_result.leak_free_mean:.3f}"]


def test_print_summary_shows_custom_metric_and_methods(custom_comparison_run, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_summary(custom_comparison_run)
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    assert f"{COST_METRIC} on real test rows" in output
    assert "sampler-15" in output
