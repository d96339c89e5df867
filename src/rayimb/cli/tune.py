"""The `rayimb tune` command."""

from typing import Any

import click

from rayimb.cli.options import (
    add_budget_options,
    add_cluster_options,
    add_evaluation_options,
    add_out_option,
    add_part_option,
    add_read_options,
    append_default,
)
from rayimb.cli.output import print_run
from rayimb.config.defaults import DEFAULT_SEARCH, DEFAULT_TUNE_CLASSIFIERS, DEFAULT_TUNE_METHODS


@click.command("tune")
@click.argument("data")
@add_read_options
@add_out_option
@add_part_option("method", DEFAULT_TUNE_METHODS)
@add_part_option("classifier", DEFAULT_TUNE_CLASSIFIERS)
@add_evaluation_options
@add_budget_options()
@click.option(
    "--search",
    metavar="tpe|random|grid",
    help=append_default("The search algorithm.", DEFAULT_SEARCH),
)
@click.option("--outer-folds", type=int, help="Use nested cross-validation instead of a hold-out.")
@click.option(
    "--holdout/--no-holdout",
    default=None,
    help="Test on 20% of the rows, or on every search fold.  [default: by the minority rows]",
)
@click.option(
    "--tune-classifiers", is_flag=True, default=None, help="Also search the classifiers' hyperparameters."
)
@click.option(
    "--search-all-rows", is_flag=True, default=None, help="Train trials on all rows of a large table."
)
@add_cluster_options
def tune_command(data: str, as_json: bool, **flags: Any) -> None:
    """Search for the best pipeline, then test it against the best baseline."""
    from rayimb.api.studies import tune

    print_run(tune(data, **flags), as_json)
