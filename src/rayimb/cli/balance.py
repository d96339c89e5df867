"""The `balance` command, which adds synthetic rows to a table."""

from typing import Any

import click

from rayimb.cli.options import add_config_option, add_json_option, add_read_options, print_json
from rayimb.config.defaults import DEFAULT_BALANCE_METHOD, DEFAULT_DEVICE, DEFAULT_METRIC, DEFAULT_SEED
from rayimb.text import escape_control_characters


@click.command("balance")
@click.argument("data")
@click.option(
    "--out",
    required=True,
    metavar="PATH",
    help="A .csv, .tsv, .parquet or .xlsx file or, without a suffix, a directory of Parquet files.",
)
@click.option(
    "--overwrite", is_flag=True, default=None, help="Replace --out even if balance did not write it."
)
@click.option(
    "--method",
    help="A method that only adds rows: ros, smote, borderline-smote, adasyn, smote-screened, ctgan, cgan, "
    "flow, distill, ctgan-paper, cgan-paper, sdv-ctgan or an installed one.  "
    f"[default: {DEFAULT_BALANCE_METHOD}]",
)
@click.option("--from-run", metavar="RUN", help="Use the method that a run recommends.")
@click.option(
    "--sampling-strategy",
    metavar="0.5|a=800,b=900",
    help="A ratio to the majority class, or each class's final count.  [default: equal classes]",
)
@click.option(
    "--metric", help=f"What the labels of distill optimize.  [default: the run's, or {DEFAULT_METRIC}]"
)
@click.option("--seed", type=int, help=f"The random seed.  [default: {DEFAULT_SEED}]")
@click.option(
    "--device",
    metavar="cpu|cuda|cuda:N|auto",
    help=f"The device on which a network trains.  [default: {DEFAULT_DEVICE}]",
)
@add_read_options
@add_config_option
@add_json_option
def balance_command(data: str, out: str, config: str | None, as_json: bool, **options: Any) -> None:
    """Write the table with synthetic rows for its smaller classes.

    The real rows come first, unchanged, and a last column marks the synthetic ones. Balance training rows
    only: a score measured on synthetic rows, or on the rows that they derive from, is inflated.
    """
    from rayimb.api.balance_runner import run_balance

    result = run_balance(data, out, config, options)
    if as_json:
        print_json({"out": out, **result.to_json()})
        return
    lines = [
        f"Wrote {out}: {result.dataset.row_count:,} real and {sum(result.synthetic_counts):,} synthetic "
        f"rows, marked by the column {result.dataset.marker_column!r}."
    ]
    added_counts = result.added_counts
    for label, final_count in result.final_counts.items():
        lines.append(f"  {label}: {final_count:,} rows, {added_counts[label]:,} of them synthetic")
    for line in lines:
        click.echo(escape_control_characters(line))
