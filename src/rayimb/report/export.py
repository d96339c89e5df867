"""Export of a run's tables as CSV, Markdown or LaTeX."""

from collections.abc import Callable, Collection, Iterator

import pandas as pd

from rayimb.analysis.run_summary import format_table_title, get_tables
from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.report.run_metadata import LEAK_FREE_PROTOCOL, describe_scores
from rayimb.report.table_serialization import TEXT_FORMATTERS, convert_frame, format_csv
from rayimb.report.tables import (
    build_classifiers_table,
    build_methods_table,
    build_metrics_table,
    format_notes,
    list_table_metrics,
)
from rayimb.report.text_table import CaptionedTable
from rayimb.stats.summary_records import ComparisonTable, MethodResult
from rayimb.storage.frames import create_quality_frame, create_scores_frame, create_trials_frame
from rayimb.storage.run_reader import RunReader

# The columns that identify the leak-free counterpart of a leaky evaluation.
_PAIRING_COLUMNS = ["method", "classifier", "ratio", "repeat", "fold"]


def _create_summary_frame(reader: RunReader) -> pd.DataFrame:
    """Return one row for each method, with the classifier "all", and one for each method and classifier."""
    tables = get_tables(reader)
    metric_names = list_table_metrics(tables)
    results = [
        (table, result) for table in tables for result in (*table.method_results, *table.classifier_results)
    ]
    statistics = [
        _create_statistics_row(table, result, reader.manifest.metric.name) for table, result in results
    ]
    metric_means = [result.metric_means for _, result in results]
    failures = [{"failed": result.failed_count, "notes": " ".join(result.notes)} for _, result in results]
    # Separate frames keep both columns if a custom metric has the name of a statistic.
    frames = [
        pd.DataFrame(statistics),
        pd.DataFrame(metric_means, columns=metric_names),
        pd.DataFrame(failures),
    ]
    return pd.concat(frames, axis=1)


def _create_statistics_row(
    table: ComparisonTable, result: MethodResult, metric_name: str
) -> dict[str, str | float | None]:
    return {
        "method": result.method,
        "classifier": "all" if result.classifier is None else result.classifier,
        "protocol": table.protocol,
        "leaky": table.is_leaky,
        "ratio": table.ratio,
        "baseline": table.baseline,
        "metric": metric_name,
        "mean": result.mean,
        "honest": result.leak_free_mean,
        "low": result.low,
        "high": result.high,
        "difference": result.difference,
        "difference_low": result.difference_low,
        "difference_high": result.difference_high,
        "p": result.p_value,
        "rank": result.rank,
        "seconds": result.seconds,
    }


def _create_paired_scores_frame(reader: RunReader) -> pd.DataFrame:
    """Return one row for each evaluation. A leaky one also has the leak-free score of the same fold index."""
    frame = create_scores_frame(reader).drop(columns="key")
    metric_name = reader.manifest.metric.name
    is_leaky = frame["protocol"] != LEAK_FREE_PROTOCOL
    if is_leaky.any():
        leak_free_scores = frame.loc[~is_leaky, [*_PAIRING_COLUMNS, metric_name]]
        paired_scores = frame[_PAIRING_COLUMNS].merge(leak_free_scores, how="left", on=_PAIRING_COLUMNS)
        _insert_column(
            frame, f"honest_{metric_name}", paired_scores[metric_name].where(is_leaky), metric_name
        )
    _insert_column(frame, "leaky", is_leaky, "protocol")
    return frame


def _insert_column(frame: pd.DataFrame, name: str, values: pd.Series, preceding_column: str) -> None:
    frame.insert(list(frame.columns).index(preceding_column) + 1, name, values, allow_duplicates=True)


_FRAME_BUILDERS: dict[str, Callable[[RunReader], pd.DataFrame]] = {
    "summary": _create_summary_frame,
    "scores": _create_paired_scores_frame,
    "trials": create_trials_frame,
    "quality": create_quality_frame,
}
# By table, the caption and the columns that identify a row.
_DOCUMENT_LAYOUTS = {
    "scores": ("Every evaluation.", ["method", "classifier", "leaky", "ratio", "repeat", "fold"]),
    "trials": ("Every trial.", ["trial"]),
    "quality": ("The quality of the synthetic rows.", ["method", "label", "ratio", "repeat", "fold"]),
}


def _list_summary_tables(reader: RunReader) -> Iterator[CaptionedTable]:
    for table in get_tables(reader):
        title = format_table_title(table)
        description = describe_scores(reader.manifest, is_leaky=table.is_leaky)
        methods_table = build_methods_table(table, include_rank=False)
        yield CaptionedTable(f"{title}: {description}.", methods_table, format_notes(table))
        if not table.is_leaky and len(table.classifiers) > 1:
            caption = f"{title}: {reader.manifest.metric.name} by classifier."
            yield CaptionedTable(caption, build_classifiers_table(table))
        suffix = ", with the leak-free ones in parentheses" if table.is_leaky else ""
        yield CaptionedTable(
            f"{title}: the means of every metric{suffix}.", build_metrics_table(reader.manifest, table)
        )


def _create_document_table(frame: pd.DataFrame, table_name: str) -> CaptionedTable:
    """Omit the empty columns of `frame`, and state its constant key columns in the caption."""
    caption, key_columns = _DOCUMENT_LAYOUTS[table_name]
    constant_columns = [name for name in key_columns[1:] if frame[name].nunique() == 1]
    if constant_columns:
        constants = convert_frame(frame[constant_columns].head(1), 0).list_columns()
        caption += f" All rows have {', '.join(map(' = '.join, constants))}."
    keys = frame[key_columns].drop(columns=constant_columns)
    values = frame.drop(columns=key_columns).dropna(axis="columns", how="all")
    return CaptionedTable(caption, convert_frame(pd.concat([keys, values], axis=1), keys.shape[1]))


def validate_table_choice(file_format: str, table_name: str, table_names: Collection[str]) -> None:
    """Raise an `InputError` unless `file_format` is a table format and `table_name` is in `table_names`."""
    formats = ["csv", *TEXT_FORMATTERS]
    if file_format not in formats:
        raise InputError(f"There is no format {file_format!r}. {format_suggestion(file_format, formats)}")
    if table_name not in table_names:
        raise InputError(f"There is no table {table_name!r}. {format_suggestion(table_name, table_names)}")


def export_table(reader: RunReader, file_format: str, table_name: str = "summary") -> str:
    """Return one of a run's tables as text.

    Parameters
    ----------
    reader : RunReader
    file_format : {"csv", "md", "latex"}
        In CSV, a string that a spreadsheet would evaluate as a formula gets a leading apostrophe. The other
        formats round numbers and split wide tables.
    table_name : {"summary", "scores", "trials", "quality"}

    Raises
    ------
    InputError
        If the format or the table does not exist, or the table has no rows.
    """
    validate_table_choice(file_format, table_name, _FRAME_BUILDERS)
    frame = _FRAME_BUILDERS[table_name](reader)
    if frame.empty:
        raise InputError(
            f"The run {reader.path} has no rows for the table {table_name!r}. "
            f"Choose another {format_option('table')}."
        )
    if file_format == "csv":
        return format_csv(frame)
    if table_name in _DOCUMENT_LAYOUTS:
        return TEXT_FORMATTERS[file_format]([_create_document_table(frame, table_name)])
    return TEXT_FORMATTERS[file_format](list(_list_summary_tables(reader)))
