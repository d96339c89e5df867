"""The page that lists the runs and the suites of a directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rayimb.analysis.run_summary import get_run_summary
from rayimb.dashboard.pages import ComparisonForm, Page, PageBlock, SortableTableCard
from rayimb.dashboard.urls import ViewOptions, build_run_url, build_suite_url
from rayimb.errors import InputError, format_suggestion
from rayimb.report.blocks import Banner, ListCard, TableCard, drop_empty_blocks
from rayimb.report.formatting import format_number, format_timestamp
from rayimb.report.run_metadata import format_dataset_name, format_metric_label
from rayimb.report.sections.recommendation import format_pipeline
from rayimb.report.text_table import Link, TextTable
from rayimb.storage.run_reader import RunReader
from rayimb.storage.suite import SuiteReader
from rayimb.text import MISSING_TEXT, format_count

_COLUMNS = ("Run", "Status", "Recommendation", "Score", "Metric", "Kind", "Data", "Started", "Trials")
_DEFAULT_SORT = "-Started"
_CAPTION = "The score is that of the recommended pipeline on test rows. Click a column's name to sort."


class _Field(NamedTuple):
    """A value of the table. `sort_key` is None for a missing value."""

    content: str | Link
    sort_key: str | float | None


def build_run_list_page(
    directory: Path,
    readers: Sequence[RunReader],
    suite_readers: Sequence[SuiteReader],
    error_messages: Sequence[str],
    options: ViewOptions,
) -> Page:
    """List the runs in `directory` in the order `options["sort"]`, its suites, and `error_messages`."""
    sort = options.get("sort", _DEFAULT_SORT)
    blocks: list[PageBlock] = [
        SortableTableCard("Runs", build_runs_table(readers, sort), sort, caption=_CAPTION)
    ]
    if len(readers) > 1:
        newest_first = sorted(readers, key=lambda reader: -reader.manifest.created_at)
        blocks.append(ComparisonForm([reader.name for reader in newest_first]))
    blocks.append(TableCard("Suites", _build_suites_table(suite_readers)))
    blocks.append(ListCard("Unreadable runs", error_messages))
    run_count = len(readers) + len(error_messages)
    subtitle = format_count(run_count, "run")
    if suite_readers:
        subtitle += f" and {format_count(len(suite_readers), 'suite')}"
    elif not run_count:
        blocks.append(Banner("No runs yet", "Runs that are created in this directory appear here."))
    return Page(directory.name, subtitle, drop_empty_blocks(blocks))


def build_runs_table(readers: Sequence[RunReader], sort: str | None = None) -> TextTable:
    """Tabulate `readers`. `sort` is a column, with a leading "-" to descend. Missing values are last."""
    rows = [_build_row(reader) for reader in readers]
    if sort is not None:
        column = sort.removeprefix("-")
        if column not in _COLUMNS:
            raise InputError(
                f"The URL parameter sort cannot be {sort!r}. {format_suggestion(column, _COLUMNS)}"
            )
        index = _COLUMNS.index(column)
        rows_with_value = [row for row in rows if row[index].sort_key is not None]
        rows_with_value.sort(key=lambda row: (row[index].sort_key,), reverse=sort != column)
        rows = rows_with_value + [row for row in rows if row[index].sort_key is None]
    contents = [[field.content for field in row] for row in rows]
    return TextTable(_COLUMNS, contents, text_column_count=_COLUMNS.index("Trials"))


def _build_suites_table(readers: Sequence[SuiteReader]) -> TextTable:
    rows: list[list[str | Link]] = [
        [
            Link(reader.path.name, build_suite_url(reader)),
            reader.status,
            reader.manifest.kind,
            f"{sum(member.status == 'complete' for member in reader.members)} of {len(reader.members)}",
        ]
        for reader in readers
    ]
    return TextTable(("Suite", "Status", "Kind", "Complete data sets"), rows, text_column_count=3)


def _build_row(reader: RunReader) -> list[_Field]:
    manifest = reader.manifest
    pipeline, score = _describe_recommendation(reader)
    trial_count = len(reader.state.trials) or None
    return [
        _Field(Link(reader.name, build_run_url(reader)), reader.name.casefold()),
        _make_text_field(reader.status),
        _make_text_field(pipeline),
        _Field(format_number(score), score),
        _make_text_field(format_metric_label(manifest, include_arguments=False)),
        _make_text_field(manifest.kind),
        _make_text_field(format_dataset_name(manifest)),
        _Field(format_timestamp(manifest.created_at), manifest.created_at),
        _Field(str(trial_count or MISSING_TEXT), trial_count),
    ]


def _make_text_field(text: str | None) -> _Field:
    return _Field(text, text.casefold()) if text else _Field(MISSING_TEXT, None)


def _describe_recommendation(reader: RunReader) -> tuple[str | None, float | None]:
    """Return the name and the expected score of the recommended pipeline."""
    summary = get_run_summary(reader)
    if summary is None or (recommendation := summary.recommendation) is None:
        return None, None
    name = format_pipeline(summary, recommendation)
    if reader.manifest.status != "complete":
        name += " (provisional)"
    if reader.manifest.target_leaks:
        name += " (likely target leak)"
    if summary.estimate:
        return name, summary.estimate.score
    # A run of format 1 has no estimate.
    result = summary.tables[0].find_result(recommendation.method, recommendation.classifier)
    return name, result.mean if result else None
