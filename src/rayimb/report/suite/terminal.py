"""The summary of a suite for a terminal of 80 columns."""

from rich.console import Console

from rayimb.analysis.suite_summary import describe_incomplete_suite, summarize_suite
from rayimb.report.suite.tables import build_ranks_table, describe_ranks
from rayimb.report.terminal import print_line, print_table
from rayimb.storage.suite import SuiteReader


def print_suite_summary(reader: SuiteReader) -> None:
    """Print the ranks of the suite, its notes and then the verdict to standard output."""
    console = Console(highlight=False)
    summary = summarize_suite(reader)
    if summary.comparison:
        console.print()
        print_line(console, describe_ranks(summary.comparison), "dim")
        print_table(console, build_ranks_table(summary.comparison))
    console.print()
    for note in summary.notes:
        print_line(console, f"Note. {note}", "yellow")
    if status_message := describe_incomplete_suite(reader):
        print_line(console, status_message, "yellow")
    print_line(console, summary.verdict, "bold")
