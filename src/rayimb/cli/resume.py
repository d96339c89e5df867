"""The `rayimb resume` command."""

from typing import Any

import click

from rayimb.cli.options import add_budget_options, add_cluster_options
from rayimb.cli.output import print_run


@click.command("resume")
@click.argument("run")
@click.option("--data", metavar="FILE", help="The same table, if it has moved.")
@click.option("--test-data", metavar="FILE", help="The same test rows, if they have moved.")
@add_budget_options(default_trials="the run's")
@add_cluster_options
def resume_command(run: str, as_json: bool, **flags: Any) -> None:
    """Finish an interrupted run, or extend a search to a new total of trials or time."""
    from rayimb.api.resumption import resume

    print_run(resume(run, **flags), as_json)
