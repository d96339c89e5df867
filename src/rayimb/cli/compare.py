"""The `rayimb compare` command."""

from typing import Any

import click

from rayimb.cli.options import (
    add_cluster_options,
    add_evaluation_options,
    add_out_option,
    add_part_option,
    add_read_options,
    append_default,
)
from rayimb.cli.output import print_run
from rayimb.config.defaults import DEFAULT_COMPARE_CLASSIFIERS, DEFAULT_COMPARE_METHODS


@click.command("compare")
@click.argument("data")
@add_read_options
@add_out_option
@add_part_option("method", DEFAULT_COMPARE_METHODS)
@add_part_option("classifier", DEFAULT_COMPARE_CLASSIFIERS)
@add_evaluation_options
@click.option("--split", metavar="80/20|8:1:1", help="Use one hold-out instead of folds.")
@click.option(
    "--quality/--no-quality",
    default=None,
    help=append_default("Measure the quality of the synthetic rows.", "yes"),
)
@add_cluster_options
def compare_command(data: str, as_json: bool, **flags: Any) -> None:
    """Cross-validate methods x classifiers x imbalance ratios."""
    from rayimb.api.studies import compare

    print_run(compare(data, **flags), as_json)
