"""Export of a suite's tables as CSV, Markdown or LaTeX."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from rayimb.analysis.suite_summary import (
    SuiteSummary,
    create_pairs_frame,
    create_ranks_frame,
    summarize_suite,
)
from rayimb.report.export import validate_table_choice
from rayimb.report.suite import tables
from rayimb.report.suite.sections import PAIRS_CAPTION, describe_scores
from rayimb.report.table_serialization import TEXT_FORMATTERS, format_csv
from rayimb.report.text_table import CaptionedTable
from rayimb.storage.suite import SuiteReader


class _TableForms(NamedTuple):
    frame: pd.DataFrame
    document_table: CaptionedTable


def _build_ranks(summary: SuiteSummary) -> _TableForms:
    comparison = summary.require_comparison()
    caption = tables.describe_ranks(comparison)
    table = CaptionedTable(caption, tables.build_ranks_table(comparison), summary.notes)
    return _TableForms(create_ranks_frame(comparison), table)


def _build_pairs(summary: SuiteSummary) -> _TableForms:
    comparison = summary.require_comparison()
    table = CaptionedTable(PAIRS_CAPTION, tables.build_pairs_table(comparison))
    return _TableForms(create_pairs_frame(comparison), table)


def _build_scores(summary: SuiteSummary) -> _TableForms:
    comparison = summary.require_comparison()
    table = CaptionedTable(describe_scores(comparison), tables.build_scores_table(comparison))
    return _TableForms(comparison.scores.reset_index(allow_duplicates=True), table)


def _build_datasets(summary: SuiteSummary) -> _TableForms:
    table = CaptionedTable("The data sets.", tables.build_datasets_table(summary), key_column_count=1)
    return _TableForms(summary.datasets.reset_index(), table)


SUITE_TABLE_BUILDERS: dict[str, Callable[[SuiteSummary], _TableForms]] = {
    "ranks": _build_ranks,
    "pairs": _build_pairs,
    "scores": _build_scores,
    "datasets": _build_datasets,
}


def export_suite_table(reader: SuiteReader, file_format: str, table_name: str = "ranks") -> str:
    """Return the table `table_name` of a suite as text, as `export_table` does for a run."""
    validate_table_choice(file_format, table_name, SUITE_TABLE_BUILDERS)
    frame, document_table = SUITE_TABLE_BUILDERS[table_name](summarize_suite(reader))
    return format_csv(frame) if file_format == "csv" else TEXT_FORMATTERS[file_format]([document_table])
