"""The `rayimb benchmark` command."""

from typing import Any

import click

from rayimb.cli.options import add_budget_options, add_cluster_options, print_notes
from rayimb.cli.output import print_suite


@click.command("benchmark")
@click.argument("suite_file", metavar="SUITE.yaml")
@click.option(
    "--out",
    metavar="DIRECTORY",
    help="The directory of the suite. An existing suite is resumed.  [default: a new one in runs/]",
)
@click.option(
    "--command", metavar="compare|tune", help="What to run.  [default: tune if a setting of tune is given]"
)
@click.option("--methods", metavar="NAMES", help="The methods, as in compare and tune.")
@click.option("--classifiers", metavar="NAMES", help="The classifiers, as in compare and tune.")
@click.option("--metric", help="The metric by which the methods are ranked.")
@click.option("--folds", type=int, help="The number of cross-validation folds.")
@click.option("--repeats", type=int, help="The number of repetitions.")
@click.option("--seed", type=int, help="The random seed.")
@add_budget_options()
@click.option(
    "--concurrency", type=int, help="The number of data sets that run at a time.  [default: by the CPUs]"
)
@add_cluster_options
def benchmark_command(suite_file: str, as_json: bool, **flags: Any) -> None:
    """Run compare or tune on many data sets, and rank the methods.

    SUITE.yaml has `datasets`, a list of {data, target} with any reading options, and the settings of compare
    or tune beside it. Flags override them.
    """
    from rayimb.api.benchmark import benchmark
    from rayimb.storage.run_reader import REPORT_FILE

    suite = benchmark(suite_file, **flags)
    print_suite(suite.reader, as_json)
    print_notes([f"Report: {suite.path / REPORT_FILE}"])
