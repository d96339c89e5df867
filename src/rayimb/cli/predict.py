"""The `predict` command, which applies an exported model to a table."""

from typing import Any

import click

from rayimb.cli.options import add_format_options, add_json_option, add_threshold_option, print_json
from rayimb.text import escape_control_characters, format_count


@click.command("predict")
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option(
    "--out",
    required=True,
    metavar="PATH",
    help="A .csv, .tsv, .parquet or .xlsx file or, without a suffix, a directory of Parquet files.",
)
@add_threshold_option
@click.option("--overwrite", is_flag=True, help="Replace --out even if predict did not write it.")
@add_format_options
@add_json_option
def predict_command(
    model_path: str,
    data: str,
    out: str,
    threshold: float | None,
    overwrite: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Write the table with a predicted label and a probability for each class."""
    from rayimb.api.prediction import run_prediction
    from rayimb.config.base import drop_none_values
    from rayimb.config.read_options import ReadOptions

    options = ReadOptions.parse_values(**drop_none_values(flags))
    result = run_prediction(model_path, data, out, options, threshold=threshold, overwrite=overwrite)
    if as_json:
        print_json({"out": out, **result})
        return
    counts = ", ".join(f"{label} {count:,}" for label, count in result["predicted"].items())
    click.echo(
        escape_control_characters(f"Wrote {out}: {format_count(result['rows'], 'row')}. Predicted: {counts}.")
    )
