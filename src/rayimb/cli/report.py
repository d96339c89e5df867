"""The `rayimb report` command."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rayimb.cli.options import add_json_option, print_json, print_notes
from rayimb.cli.output import print_suite
from rayimb.text import escape_control_characters

if TYPE_CHECKING:
    from rayimb.api.run import Run
    from rayimb.api.suite import Suite

_TABLE_FORMATS = ("csv", "md", "latex")
_FIGURE_FORMATS = ("pdf", "svg")


@click.command("report")
@click.argument("path", metavar="RUN|SUITE")
@click.option(
    "--format",
    "file_format",
    type=click.Choice([*_TABLE_FORMATS, *_FIGURE_FORMATS]),
    help="Print a table, or write the figures.",
)
@click.option(
    "--table",
    "table_name",
    metavar="NAME",
    help="Of a run: summary, scores, trials or quality. Of a suite: ranks, pairs, scores or datasets.  "
    "[default: the first]",
)
@click.option("--figure", "figure_name", metavar="NAME", help="The figure to write.  [default: all]")
@click.option(
    "--out",
    metavar="PATH",
    help="The directory of the figures, or a .pdf or .svg file for --figure.  [default: RUN/figures]",
)
@click.option("--overwrite", is_flag=True, help="Replace figure files that rayimb did not write.")
@click.option("--mlflow-uri", metavar="URI", help="Log a complete run to this MLflow tracking server.")
@add_json_option
def report_command(
    path: str,
    file_format: str | None,
    table_name: str | None,
    figure_name: str | None,
    out: str | None,
    overwrite: bool,
    mlflow_uri: str | None,
    as_json: bool,
) -> None:
    """Write report.html again and print the results, or export a table or figures."""
    out_format = Path(out or "").suffix.lower()[1:]
    is_out_file = out_format in _FIGURE_FORMATS
    if is_out_file and (not figure_name or file_format not in (None, out_format)):
        raise click.UsageError(f"--out {out} is one file, so it needs --figure and no other --format.")
    file_format = out_format if is_out_file else file_format
    if table_name and file_format not in _TABLE_FORMATS:
        raise click.UsageError("--table needs --format csv, md or latex.")
    if (figure_name or out) and file_format not in _FIGURE_FORMATS:
        raise click.UsageError(
            "--figure and --out need --format pdf or svg. A table goes to standard output."
        )
    if file_format and as_json:
        raise click.UsageError("--format and --json both set the output format. Use one of them.")

    from rayimb.api.run import Run
    from rayimb.api.suite import Suite
    from rayimb.storage.suite import is_suite_directory

    results = Suite(path) if is_suite_directory(path) else Run(path)
    if mlflow_uri:
        if isinstance(results, Suite):
            raise click.UsageError("To log a suite, repeat its benchmark command with --mlflow-uri.")
        results.log_to_mlflow(mlflow_uri)
        print_notes(["Logged the run to MLflow."])
    if file_format is None:
        _regenerate_report(results, as_json=as_json)
        return
    if file_format in _TABLE_FORMATS:
        options = {"name": table_name} if table_name else {}
        # Bytes keep the output UTF-8 in any locale.
        click.echo(results.format_table(**options, format=file_format).encode(errors="replace"), nl=False)
    else:
        directory = Path(out).expanduser() if out else results.path / "figures"
        if figure_name:
            figure_path = directory if is_out_file else directory / f"{figure_name}.{file_format}"
            results.save_figure(figure_name, figure_path, overwrite=overwrite)
            print_notes([f"Wrote {figure_path}"])
        else:
            _save_all_figures(results, directory, file_format, overwrite=overwrite)
    _print_incomplete_status(results)


def _save_all_figures(results: Run | Suite, directory: Path, file_format: str, *, overwrite: bool) -> None:
    from rayimb.api.run import Run
    from rayimb.errors import InputError
    from rayimb.report.figures import FIGURE_BUILDERS
    from rayimb.report.static_figures.files import save_figures
    from rayimb.report.suite.figures import SUITE_FIGURE_BUILDERS

    specs_by_path = {
        directory / f"{name}.{file_format}": spec
        for name in (FIGURE_BUILDERS if isinstance(results, Run) else SUITE_FIGURE_BUILDERS)
        if (spec := results.figure(name).to_plotly_json())["data"]
    }
    if not specs_by_path:
        raise InputError(f"{results.path} has no results to plot yet.")
    save_figures(specs_by_path, overwrite=overwrite)
    print_notes(f"Wrote {path}" for path in specs_by_path)


def _print_incomplete_status(results: Run | Suite) -> None:
    from rayimb.analysis.run_summary import describe_incomplete_run
    from rayimb.analysis.suite_summary import describe_incomplete_suite
    from rayimb.api.run import Run

    if isinstance(results, Run):
        message = describe_incomplete_run(results.reader)
    else:
        message = describe_incomplete_suite(results.reader)
    if message:
        print_notes([escape_control_characters(message)])


def _regenerate_report(results: Run | Suite, *, as_json: bool) -> None:
    from rayimb.analysis.run_summary import get_run_summary
    from rayimb.api.suite import Suite
    from rayimb.report.html_report import write_report
    from rayimb.report.suite.html_report import write_suite_report
    from rayimb.report.terminal import print_summary
    from rayimb.stats.summary_records import summary_to_json

    if isinstance(results, Suite):
        report_path = write_suite_report(results.reader)
        print_suite(results.reader, as_json)
    else:
        reader = results.reader
        report_path = write_report(reader)
        if as_json:
            summary = get_run_summary(reader)
            summary_json = summary_to_json(summary) if summary else None
            print_json({"report": str(report_path), "status": reader.status, "summary": summary_json})
        else:
            print_summary(reader)
    if not as_json:
        print_notes([f"Wrote {report_path}"])
