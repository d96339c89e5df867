"""The shell examples of the manual are executed on generated tables, with a small budget."""

import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from rayimb.cli import main
from tests.manual import ROOT, read_code_blocks

# Later pages use the runs that these create.
FIRST_PAGES = ["README.md", "docs/suites.md"]
PAGES = list(dict.fromkeys([*FIRST_PAGES, *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]))
# These need another machine or a server, or never return. `.ci/wheel` runs the demo.
PARSE_ONLY_WORDS = {"--address", "--storage", "--mlflow-uri", "dashboard", "demo", "$PWD/data.csv"}
SMALL_CONFIG = {
    "folds": 2,
    "classifiers": ["logistic"],
    "methods": ["smote"],
    "params": {"distill": {"epochs": 2, "synthetic_ratio": 1}},
}


def list_commands():
    """Return the arguments of each rayimb command in the shell blocks of `PAGES`, without redirections."""
    blocks = [block for page in PAGES for block in read_code_blocks(page, "sh|bash")]
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    word_lists = (shlex.split(line.partition(" > ")[0], comments=True) for line in lines)
    return [words[words.index("rayimb") + 1 :] for words in word_lists if "rayimb" in words]


def create_table(path, target=None, sep=","):
    """Write a table with every column that an example names. A `path` that ends in / gets Parquet."""
    rng = np.random.default_rng(0)
    row_count = 500
    is_positive = np.arange(row_count) % 25 == 0
    is_smoker = rng.random(row_count) < 0.5
    frame = pd.DataFrame(
        {
            "sequence_name": [f"S{index:04d}" for index in range(row_count)],
            "time": pd.date_range("2024-01-01", periods=row_count),
            "price": (rng.normal(20, 3, row_count) + 5 * is_positive).round(1),
            "quantity": rng.integers(1, 5, row_count),
            "smoker": np.where(is_smoker, "yes", "no"),
            "years": rng.integers(1, 30, row_count) * is_smoker,
        }
    ).eval("total = price * quantity")
    if target:
        frame[target] = is_positive.astype(int)
    if path.endswith("/"):
        Path(path).mkdir(exist_ok=True)
        frame.to_parquet(Path(path, "part.parquet"))
    else:
        frame.round({"total": 1}).to_csv(path, index=False, sep=sep)


def prepare_command(arguments):
    """Create the input files of `arguments`, and return the flags that shorten the command."""
    name, path, *_ = arguments
    values = dict(pairwise(arguments))
    if "--target" in values:
        create_table(path, values["--target"])
    if name == "predict":
        create_table(arguments[2])
    if name == "benchmark":
        Path(path).write_text(read_code_blocks("docs/suites.md", "yaml")[0])
        for entry in yaml.safe_load(Path(path).read_text())["datasets"]:
            create_table(entry["data"], entry["target"], entry.get("sep", ","))
        return ["--folds", "2", "--classifiers", "logistic", "--methods", "none,smote"]
    if name in ("tune", "compare"):
        shutil.rmtree(values.get("--out", "absent"), ignore_errors=True)
        return ["--config", "small.yaml", *(["--trials", "1"] if name == "tune" else [])]
    return ["--trials", "2"] if "--trials" in values else []


def test_documented_commands_have_valid_flags():
    context = click.Context(main, **main.context_settings)
    for name, *arguments in list_commands():
        assert main.get_command(context, name).make_context(name, arguments, context).params


@pytest.mark.ray
def test_documented_commands_succeed(running_ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.yaml").write_text(yaml.safe_dump(SMALL_CONFIG))
    for arguments in filter(PARSE_ONLY_WORDS.isdisjoint, list_commands()):
        result = CliRunner().invoke(main, [*arguments, *prepare_command(arguments)], catch_exceptions=False)
        assert result.exit_code == 0, f"rayimb {shlex.join(arguments)}\n{result.output}"
    assert "predicted" in pd.read_csv("scored.csv")
    assert pd.read_parquet("balanced")["synthetic"].any()
    assert Path("ranks.svg").read_text().startswith("<?xml")
