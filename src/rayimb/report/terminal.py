"""The summary of a run for a terminal of 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rayimb.analysis.run_summary import (
    describe_incomplete_run,
    format_search_rows,
    format_table_title,
    get_run_summary,
    get_tables,
)
from rayimb.report.formatting import format_number
from rayimb.report.run_metadata import describe_scores, list_split_details
from rayimb.report.tables import build_classifiers_table, build_methods_table, format_notes
from rayimb.report.text_table import TextTable
from rayimb.stats.pipeline_estimate import describe_operating_point
from rayimb.stats.summary_records import ComparisonTable
from rayimb.storage.run_reader import RunReader
from rayimb.text import escape_control_characters


def print_summary(reader: RunReader) -> None:
    """Print the tables of the run, their notes and then the verdict to standard output."""
    console = Console(highlight=False)
    for index, table in enumerate(get_tables(reader)):
        # The verdict of the first table is the run's verdict, which is printed last.
        _print_comparison(console, reader, table, include_verdict=index > 0)
    console.print()
    print_line(console, " ".join(list_split_details(reader.manifest)))
    _print_trial_failures(console, reader)
    summary = get_run_summary(reader)
    if summary and (best_trial := summary.best_trial):
        search_rows = format_search_rows(reader.manifest, reader.state.trials[best_trial.trial].search_index)
        search_name = f"the search on {search_rows}" if search_rows else "the search"
        print_line(
            console,
            f"The best trial is {best_trial.trial}: {best_trial.method} with "
            f"{format_number(best_trial.score)} {summary.metric} within {search_name}.",
        )
    if status_message := describe_incomplete_run(reader):
        print_line(console, status_message, "yellow")
    if summary:
        if summary.estimate:
            print_line(console, f"{describe_operating_point(summary.estimate)}.")
        print_line(console, summary.verdict, "bold")


def _print_comparison(
    console: Console, reader: RunReader, table: ComparisonTable, *, include_verdict: bool
) -> None:
    console.print()
    print_line(console, format_table_title(table), "bold red" if table.is_leaky else "bold")
    print_line(console, describe_scores(reader.manifest, is_leaky=table.is_leaky), "dim")
    print_table(console, build_methods_table(table, include_rank=False))
    if not table.is_leaky and len(table.classifiers) > 1:
        console.print()
        print_table(console, build_classifiers_table(table))
    notes = format_notes(table)
    if notes or include_verdict:
        console.print()
    for note in notes:
        print_line(console, f"Note. {note}", "yellow")
    if include_verdict:
        print_line(console, table.verdict)


def _print_trial_failures(console: Console, reader: RunReader) -> None:
    trials = reader.state.trials.values()
    failed_trials = [trial for trial in trials if trial.status == "failed"]
    if failed_trials:
        first_failure = f"Trial {failed_trials[0].index}: {failed_trials[0].reason}"
        print_line(
            console, f"Note. {len(failed_trials)} of {len(trials)} trials failed. {first_failure}", "yellow"
        )


def print_line(console: Console, text: str, style: str = "") -> None:
    """Print `text` in `style`, without interpreting any markup in it."""
    console.print(_make_literal_text(console, text, style))


def print_table(console: Console, table: TextTable) -> None:
    """Print `table` on `console`."""
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, column in enumerate(table.columns):
        rich_table.add_column(
            _make_literal_text(console, column),
            justify="left" if index < table.text_column_count else "right",
            overflow="fold",
        )
    for row in table.rows:
        rich_table.add_row(*(_make_literal_text(console, str(value)) for value in row))
    console.print(rich_table)


def _make_literal_text(console: Console, text: str, style: str = "") -> Text:
    """Wrap `text` so that it has no markup, control sequence or character that `console` cannot encode."""
    encoded_text = escape_control_characters(text).encode(console.encoding, "replace")
    return Text(encoded_text.decode(console.encoding), style)
