"""The result tables that the pages, the terminal and the notebook share."""

import math
from collections.abc import Iterable, Sequence

from rayimb.report.formatting import format_bytes, format_interval, format_number, format_parameter
from rayimb.report.run_metadata import format_metric_label
from rayimb.report.text_table import TextTable
from rayimb.stats.summary_records import ComparisonTable, MethodResult
from rayimb.storage.frames import create_quality_frame
from rayimb.storage.manifest import RunManifest
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import MISSING_TEXT, format_duration

_MIN_DISPLAYED_P_VALUE = 0.001
_QUALITY_HEADERS = {
    "column_similarity": "Column similarity",
    "pair_similarity": "Pair similarity",
    "detection_auc": "Detection AUC",
    "synthetic_only_ap": "AP, synthetic only",
    "real_only_ap": "AP, real only",
    "copy_share": "Copies, synthetic",
    "held_out_copy_share": "Copies, held out",
    "violation_share": "Rules broken, synthetic",
    "held_out_violation_share": "Rules broken, held out",
    "nearest_synthetic": "Nearest, synthetic",
    "nearest_held_out": "Nearest, held out",
}


def build_methods_table(
    table: ComparisonTable, recommended_method: str | None = None, *, include_rank: bool = True
) -> TextTable:
    """Tabulate every method's mean against the baseline or, if `table` is leaky, its leak-free mean."""
    if table.is_leaky:
        columns = ["Method", "Leaky", "95% interval", "Leak-free", "Inflated by"]
    else:
        columns = ["Method", "Score", "95% interval", f"vs {table.baseline or 'baseline'}", "p (Holm)"]
    if include_rank:
        columns.append("Mean rank")
    columns.append("Time")
    rows = []
    for result in table.method_results:
        row = [result.method, format_number(result.mean), format_interval(result.low, result.high)]
        row += _format_leakage(result) if table.is_leaky else _format_difference(result, table.baseline)
        if include_rank:
            row.append(format_number(result.rank, ".1f"))
        row.append(format_duration(result.seconds))
        rows.append(row)
    highlighted_rows = tuple(
        index for index, result in enumerate(table.method_results) if result.method == recommended_method
    )
    return TextTable(columns, rows, highlighted_rows=highlighted_rows)


def _format_leakage(result: MethodResult) -> list[str]:
    if result.mean is None or result.leak_free_mean is None:
        return [format_number(result.leak_free_mean), MISSING_TEXT]
    return [format_number(result.leak_free_mean), format_number(result.mean - result.leak_free_mean, "+.3f")]


def _format_difference(result: MethodResult, baseline: str | None) -> list[str]:
    if result.method == baseline:
        return ["baseline", ""]
    difference_text = format_number(result.difference, "+.3f")
    low = result.difference_low
    high = result.difference_high
    if result.difference is not None and low is not None and high is not None:
        margin = high - result.difference
        # An interval that is clipped to the range of the metric is asymmetric.
        is_symmetric = math.isclose(margin, result.difference - low, rel_tol=1e-6, abs_tol=1e-9)
        difference_text += (
            f" ± {format_number(margin)}" if is_symmetric else f" ({format_interval(low, high)})"
        )
    if result.p_value is not None and result.p_value < _MIN_DISPLAYED_P_VALUE:
        return [difference_text, f"<{_MIN_DISPLAYED_P_VALUE}"]
    return [difference_text, format_number(result.p_value)]


def build_classifiers_table(table: ComparisonTable) -> TextTable:
    """Tabulate the means of `table` with a row for every method and a column for every classifier."""
    means = {(result.method, result.classifier): result.mean for result in table.classifier_results}
    classifiers = table.classifiers
    rows = [
        [result.method, *(format_number(means.get((result.method, name))) for name in classifiers)]
        for result in table.method_results
    ]
    return TextTable(["Method", *classifiers], rows)


def get_metric_mean(result: MethodResult | None, metric_name: str) -> float | None:
    return None if result is None else result.metric_means.get(metric_name)


def build_metrics_table(manifest: RunManifest, table: ComparisonTable) -> TextTable:
    """Tabulate the mean of every metric. A leaky mean has the leak-free one below it, in parentheses."""

    def format_mean(result: MethodResult, metric_name: str) -> str:
        text = format_number(get_metric_mean(result, metric_name))
        if table.is_leaky:
            text += f"\n({format_number(get_metric_mean(result.leak_free, metric_name))})"
        return text

    metric_names = list_table_metrics([table])
    rows = [
        [result.method, *(format_mean(result, name) for name in metric_names)]
        for result in table.method_results
    ]
    return TextTable(["Method", *(format_metric_label(manifest, name) for name in metric_names)], rows)


def list_table_metrics(tables: Iterable[ComparisonTable]) -> list[str]:
    """Return the names of the metrics whose means `tables` contain."""
    results = (result for table in tables for result in table.method_results)
    return list(dict.fromkeys(name for result in results for name in result.metric_means))


def format_notes(table: ComparisonTable) -> list[str]:
    """Return every distinct note of `table`, prefixed with the methods that it applies to."""
    methods_by_note: dict[str, list[str]] = {}
    for result in table.method_results:
        for note in result.notes:
            methods_by_note.setdefault(note, []).append(result.method)
    lines = []
    for note, methods in methods_by_note.items():
        applies_to_all = len(methods) > 1 and len(methods) == len(table.method_results)
        subject = "Every method" if applies_to_all else ", ".join(methods)
        lines.append(f"{subject}: {note}")
    return lines


def build_quality_table(reader: RunReader, ratio: float | None) -> TextTable:
    """Tabulate the quality of the synthetic rows at the imbalance `ratio`, averaged over the folds."""
    frame = create_quality_frame(reader)
    rows = []
    if not frame.empty:
        numeric_columns = ["rows", *_QUALITY_HEADERS]
        # A run of format 1 lacks some measures.
        frame = frame.reindex(columns=frame.columns.union(numeric_columns))
        frame = frame[frame["ratio"] == ratio].astype(dict.fromkeys(numeric_columns, float))
        means = frame.groupby(["method", "label"])[numeric_columns].mean()
        for (method, label), row_count, *measures in means.itertuples(name=None):
            rows.append([method, label, format_number(row_count, ".0f"), *map(format_number, measures)])
    return TextTable(["Method", "Class", "Rows", *_QUALITY_HEADERS.values()], rows, text_column_count=2)


def list_parameter_names(trials: Iterable[Trial]) -> list[str]:
    """Return the names of the hyperparameters that occur in any of `trials`."""
    return list(dict.fromkeys(name for trial in trials for name in trial.params))


def build_trials_table(trials: Sequence[Trial], best_trial: Trial | None) -> TextTable:
    """Tabulate `trials` with their hyperparameters, and highlight `best_trial`."""
    parameter_names = list_parameter_names(trials)
    rows = [
        [
            str(trial.index),
            trial.method,
            trial.status,
            format_number(trial.score, ".4f"),
            format_duration(trial.seconds),
            *(format_parameter(trial.params.get(name)) for name in parameter_names),
        ]
        for trial in trials
    ]
    return TextTable(
        ["Trial", "Method", "Status", "Score", "Time", *parameter_names],
        rows,
        text_column_count=3,
        highlighted_rows=tuple(index for index, trial in enumerate(trials) if trial is best_trial),
    )


def build_rungs_table(trial: Trial) -> TextTable:
    """Tabulate the rungs of `trial`. A method that does not train iteratively has no epochs column."""
    rungs = trial.rungs
    columns = {
        "Rung": [str(rung.rung_index + 1) for rung in rungs],
        "Node": [format_parameter(rung.node) for rung in rungs],
        "Device": [format_parameter(rung.device) for rung in rungs],
        "Epochs": [format_parameter(rung.epochs) for rung in rungs],
        "Folds": [str(rung.fold_count) for rung in rungs],
        "Score": [format_number(rung.score, ".4f") for rung in rungs],
        "Time": [format_duration(rung.seconds) for rung in rungs],
        "Training": [format_duration(rung.train_seconds) for rung in rungs],
        "Scoring": [format_duration(rung.score_seconds) for rung in rungs],
        "GPU memory": [format_bytes(rung.peak_gpu_memory_bytes) for rung in rungs],
    }
    if all(rung.epochs is None for rung in rungs):
        del columns["Epochs"]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)), text_column_count=3)
