"""Flags and output helpers that several commands share.

An omitted flag has the value None, so that a config file can set it.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any

import click

from rayimb.config.defaults import (
    DEFAULT_FOLD_COUNT,
    DEFAULT_METRIC,
    DEFAULT_REPEAT_COUNT,
    DEFAULT_SEED,
    DEFAULT_TRIAL_COUNT,
)
from rayimb.registry import PartKind, list_builtin_names

type Decorator = Callable[[Any], Any]


def _combine_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def _create_switch(name: str, help: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=help)


def append_default(help: str, default: object) -> str:
    """Append `default` to the text `help`."""
    return f"{help}  [default: {default}]"


add_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
add_config_option = click.option(
    "--config", metavar="FILE", help="Settings in YAML or JSON. Flags override them."
)
add_out_option = click.option(
    "--out", metavar="RUN", help="A new directory for the run.  [default: a new one in runs/]"
)

add_threshold_option = click.option(
    "--threshold", type=float, help="The probability from which the positive class is predicted."
)

add_format_options = _combine_decorators(
    _create_switch("--no-header", "The first line is data. Columns are named column_1, column_2, ..."),
    click.option("--sep", help="The field separator."),
    click.option("--decimal", metavar=".|,", help="The decimal mark."),
    click.option("--date-order", metavar="dmy|mdy", help="How to read a date such as 03/04/2020."),
    click.option("--encoding", help="The text encoding, if not UTF-8."),
    click.option("--sheet", help="The sheet of a workbook."),
)
add_read_options = _combine_decorators(
    click.option("--target", metavar="COL", help="The column of class labels."),
    click.option("--group", metavar="COL", help="Rows with the same value stay on one side of every split."),
    click.option(
        "--time-column", metavar="COL", help="Every split trains on the past and tests on the future."
    ),
    click.option("--weight-column", metavar="COL", help="Sample weights, for fitting and scoring."),
    _create_switch("--random-split", "Rows are independent: do not detect groups, duplicates or time order."),
    click.option("--drop", metavar="COLS", help="Columns to exclude."),
    click.option("--categorical", metavar="COLS", help="Columns to read as categories."),
    click.option("--numeric", metavar="COLS", help="Columns to read as numbers."),
    click.option(
        "--constraint",
        "constraints",
        multiple=True,
        callback=lambda _, __, values: values or None,
        metavar='"start <= end"',
        help="A rule that every synthetic row must meet. It can be repeated.",
    ),
    add_format_options,
)


def add_part_option(kind: PartKind, default_names: Iterable[str]) -> Decorator:
    """Return the flag that lists parts of `kind`, such as --methods."""
    help = append_default(f"Any of {', '.join(list_builtin_names(kind))}.", ", ".join(default_names))
    return click.option(f"--{kind}s", metavar="NAMES", help=help)


add_evaluation_options = _combine_decorators(
    click.option(
        "--metric",
        help=append_default(
            f"One of {', '.join(list_builtin_names('metric'))}, or a scikit-learn scorer name.",
            DEFAULT_METRIC,
        ),
    ),
    click.option("--positive", metavar="LABEL", help="The positive class.  [default: the minority class]"),
    click.option(
        "--folds", type=int, help=append_default("The number of cross-validation folds.", DEFAULT_FOLD_COUNT)
    ),
    click.option(
        "--repeats", type=int, help=append_default("The number of repetitions.", DEFAULT_REPEAT_COUNT)
    ),
    click.option(
        "--test-data", metavar="FILE", help="Your own test rows, instead of the hold-out or the folds."
    ),
    click.option("--cv", metavar="NAME", help="A registered splitter, instead of stratified folds."),
    click.option(
        "--ratios", metavar="6.8,9,19", help="Subsample the minority class to these imbalance ratios."
    ),
    _create_switch(
        "--top-up", "Keep the row count at each ratio by adding CTGAN rows to the majority class."
    ),
    click.option(
        "--top-features", type=int, metavar="K", help="Keep each training fold's K most important columns."
    ),
    click.option(
        "--protocol", metavar="honest|paper", help="paper resamples before splitting, which is data leakage."
    ),
    click.option(
        "--sampling-strategy", metavar="0.5|a=800,b=900", help="A class ratio, or each class's final count."
    ),
    click.option("--seed", type=int, help=append_default("The random seed.", DEFAULT_SEED)),
    add_config_option,
)

add_cluster_options = _combine_decorators(
    click.option(
        "--gpus-per-trial",
        type=float,
        help="The GPU fraction of a trial; 0 for CPU.  [default: by model size]",
    ),
    click.option("--address", help="A Ray cluster to attach to.  [default: RAY_ADDRESS, or a local Ray]"),
    click.option("--storage", metavar="PATH|URI", help="A shared path or S3 URI for checkpoints."),
    click.option("--cpus", type=int, help="The CPU count of the local Ray.  [default: all]"),
    click.option(
        "--trial-timeout",
        metavar="10m",
        help="The longest that one trial or one evaluation may take.  [default: by the observed times]",
    ),
    click.option("--mlflow-uri", metavar="URI", help="Also log the run to this MLflow tracking server."),
    _create_switch("--dashboard", "Serve the dashboard during the run."),
    _create_switch("--verbose", "Show Ray's logs."),
    add_json_option,
)


def add_budget_options(
    default_trials: str = f"{DEFAULT_TRIAL_COUNT}, or unlimited with a time budget",
) -> Decorator:
    """Return the flags that limit a search."""
    return _combine_decorators(
        click.option("--trials", type=int, help=append_default("The total trial count.", default_trials)),
        click.option("--time-budget", metavar="10m", help="The total time limit of the trials."),
    )


def print_json(document: Any) -> None:
    """Print `document` as JSON on standard output."""
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def print_notes(lines: Iterable[str]) -> None:
    """Print `lines` on standard error."""
    for line in lines:
        click.echo(line, err=True)
