import subprocess
import sys

import pytest
from click.testing import CliRunner

from rayimb.cli import main
from tests.examples import make_clinic_frame
from tests.runs import create_comparison_run

PRINT_IMPORTS_SCRIPT = """
import sys
from rayimb.cli import main
try:
    main(sys.argv[1:])
except SystemExit as error:
    libraries = {"ray", "torch", "pandas", "pydantic", "sklearn"}
    print("\\nexit", error.code, *sorted(libraries & sys.modules.keys()))
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    make_clinic_frame().assign(site="one").to_csv(tmp_path / "clinic.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("tune missing.csv --target outcome", "missing.csv"),
        ("tune clinic.csv", "--target"),
        ("tune clinic.csv --target outcom", "Did you mean 'outcome'"),
        ("tune clinic.csv --target site", "only the class 'one'"),
        ("tune clinic.csv --target outcome --trials many", "--trials"),
        ("tune clinic.csv --target outcome --folds 100 --holdout", "Use --folds 48"),
        ("tune clinic.csv --target outcome --gpus-per-trial 1.5", "--gpus-per-trial cannot be 1.5"),
        ("tune clinic.csv --target outcome --config absent.yaml", "absent.yaml"),
        ("tune clinic.csv --target outcome --storage unknown://bucket", "--storage"),
        ("tune clinic.csv --target outcome --storage clinic.csv/checkpoints", "not a writable directory"),
        ("compare clinic.csv --target outcome --methods smite", "Did you mean 'smote'"),
        ("compare clinic.csv --target outcome --out clinic.csv", "not an empty directory"),
        ("compare clinic.csv --target outcome --out s3://bucket/run", "is a URI"),
        ("resume .", "not a run directory"),
    ],
)
def test_invalid_input_prints_one_line_and_creates_no_file(working_directory, command, expected_text):
    result = CliRunner().invoke(main, command.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected_text in result.stderr
    assert [path.name for path in working_directory.iterdir()] == ["clinic.csv"]


def test_report_imports_no_training_library(tmp_path):
    create_comparison_run(tmp_path)
    result = subprocess.run(
        [sys.executable, "-c", PRINT_IMPORTS_SCRIPT, "report", tmp_path], capture_output=True, text=True
    )
    assert result.stdout.splitlines()[-1] == "exit 0 pandas pydantic"


def test_numeric_out_in_a_config_file_is_rejected(working_directory):
    (working_directory / "config.yaml").write_text("target: outcome\nout: 2027")
    result = CliRunner().invoke(main, ["compare", "clinic.csv", "--config", "config.yaml"])
    assert result.exit_code == 2
    assert "out cannot be 2027" in result.stderr


@pytest.mark.parametrize(
    ("command", "expected_line"),
    [
        ("--help", "exit 0"),
        ("tune clinic.csv --target outcome --folds 100", "exit 2 pandas pydantic sklearn"),
    ],
)
def test_command_imports_only_the_required_libraries(working_directory, command, expected_line):
    result = subprocess.run(
        [sys.executable, "-c", PRINT_IMPORTS_SCRIPT, *command.split()], capture_output=True, text=True
    )
    assert result.stdout.splitlines()[-1] == expected_line
