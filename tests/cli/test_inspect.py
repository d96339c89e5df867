import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from rayimb.cli import main
from tests.leakage import tables


@pytest.fixture
def csv_path(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("age;town;ill\n31;Ulm;no\n?;Bonn;no\n58;Ulm;no\n44;Ulm;yes\n27;Ulm;\n")
    return path


def run_inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def test_inspect_prints_json_document(csv_path):
    document = json.loads(run_inspect(csv_path, "--target", "ILL", "--json").stdout)
    assert list(document) == [
        "rows",
        "target",
        "rows_without_target",
        "classes",
        "imbalance_ratio",
        "columns",
        "notes",
        "duplicates",
        "entities",
        "time_column",
        "target_leaks",
        "split",
        "split_ambiguity",
        "rules",
    ]
    assert document["rows"] == 5
    assert document["classes"] == {"no": 3, "yes": 1}
    assert document["imbalance_ratio"] == 3
    assert document["columns"] == [
        {"name": "age", "kind": "numeric", "missing": 1},
        {"name": "town", "kind": "categorical", "missing": 0},
        {"name": "ill", "kind": "target", "missing": 1},
    ]
    assert "semicolon" in document["notes"][0]


def test_inspect_does_not_require_target(csv_path):
    document = json.loads(run_inspect(csv_path, "--json").stdout)
    assert document["classes"] == {}
    assert document["imbalance_ratio"] is None
    assert "--target" in run_inspect(csv_path).stdout


def test_inspect_prints_column_and_class_tables(csv_path):
    output = " ".join(run_inspect(csv_path, "--target", "ill", "--drop", "town").stdout.split())
    for expected in (
        "5 rows, 3 columns",
        "age numeric 1 27 to 58",
        "town dropped",
        "no 3 75.00%",
        "ratio: 3.00",
    ):
        assert expected in output


def test_inspect_shows_duplicates_entities_leaks_and_split(csv_path):
    frame = tables.make_entities(np.random.default_rng(0), "customer", [6] * 100)
    tables.repeat_rows(frame.assign(refund=5 * frame.y), 2).to_csv(csv_path, index=False)
    document = json.loads(run_inspect(csv_path, "--target", "y", "--json").stdout)
    assert document["duplicates"] == {"rows": 600, "estimated": False, "grouped": True}
    assert document["entities"] == [{"column": "customer", "prefix_pattern": None}]
    assert document["time_column"] is None
    assert document["target_leaks"] == [{"column": "refund", "balanced_accuracy": 1.0}]
    assert document["split"] == "by group ('customer'), with duplicate rows on one side"
    output = run_inspect(csv_path, "--target", "y").stdout
    for expected in ("600 rows, grouped", "Entities: 'customer'", "leaks: 'refund'", document["split"]):
        assert expected in output
    assert "Split: at random\n" in run_inspect(csv_path, "--target", "y", "--random-split").stdout


def test_inspect_shows_time_order_or_its_ambiguity(csv_path):
    rng = np.random.default_rng(0)
    frame = tables.make_episodes(rng)
    frame.to_csv(csv_path, index=False)
    assert "Time order: 'measured_at'" in run_inspect(csv_path, "--target", "y").stdout
    tables.remove_values(rng, frame, "measured_at").to_csv(csv_path, index=False)
    result = run_inspect(csv_path, "--target", "y")
    assert result.exit_code == 0
    assert "Split: undecided" in result.stdout
    document = json.loads(run_inspect(csv_path, "--target", "y", "--json").stdout)
    assert document["split"] is None
    assert "--random-split" in document["split_ambiguity"]


def test_inspect_escapes_control_characters_and_ignores_markup(csv_path):
    csv_path.write_text(
        "[/bold],ill\n\x1b[2J,[red]a\n\x9b1m,:smile:\n\u202ex,\x1b]0;t\x07\n", encoding="utf-8"
    )
    output = run_inspect(csv_path, "--target", "ill").stdout
    assert output.replace("\n", "").isprintable()
    for expected in ("[/bold]", "[red]a", ":smile:", r"\x1b[2J"):
        assert expected in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "il"], "Did you mean 'ill'?"),
        (["--decimal", "x"], "--decimal"),
        (["--encoding", "x"], "--encoding"),
    ],
)
def test_inspect_reports_invalid_option_on_one_line_with_exit_code_2(csv_path, flags, message):
    result = run_inspect(csv_path, *flags)
    assert result.exit_code == 2
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


def test_inspect_imports_no_machine_learning_library(csv_path):
    script = (
        "import sys; from rayimb.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "print({'torch', 'ray', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "inspect", str(csv_path), "--target", "ill"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set()"
