"""The `export` command, which saves the model of a run."""

from typing import Any

import click

from rayimb.cli.options import add_threshold_option, print_notes
from rayimb.text import escape_control_characters


@click.command("export")
@click.argument("run_path", metavar="RUN")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--data", metavar="FILE", help="The rows to fit on.  [default: the run's table]")
@click.option("--method", help="Another method, or tuned.  [default: the recommended one]")
@click.option("--classifier", help="Another classifier.  [default: the recommended one]")
@add_threshold_option
@click.option("--overwrite", is_flag=True, help="Replace --out even if it is not a model.")
def export_command(run_path: str, out: str, **options: Any) -> None:
    """Fit the recommended pipeline on all rows, and save it with calibrated probabilities."""
    from rayimb.api.run import Run
    from rayimb.console import create_progress_console

    with create_progress_console().status("Fitting"):
        model = Run(run_path).export_model(out, **options)
    for line in model.card.splitlines():
        click.echo(escape_control_characters(line))
    print_notes([f"Wrote {out}"])
