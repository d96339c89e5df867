"""Figures of the methods' final scores."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rayimb.analysis.run_summary import find_table, get_tables, select_classifier
from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    estimate_text_width,
    make_axis,
    make_category_axis,
    make_empty_figure,
    make_figure,
    make_line_trace,
    make_marker_trace,
    make_metric_axis,
    make_narrow_variant,
)
from rayimb.report.formatting import format_interval, format_number
from rayimb.report.run_metadata import format_metric_label, get_metric_traits, validate_metric_name
from rayimb.report.tables import get_metric_mean
from rayimb.stats.summary_records import MethodResult
from rayimb.storage.run_reader import RunReader

NO_SCORES_MESSAGE = "No final scores yet."

# The legend entry and the color for each value of `MethodResult.get_sign`.
_SIGNIFICANCE_STYLES = {
    1: ("better", theme.SUCCESS_COLOR),
    0: ("not significant", theme.MUTED_COLOR),
    -1: ("worse", theme.DANGER_COLOR),
}
_MARKER_SIZE = 9


class _ErrorBar(NamedTuple):
    row_index: int
    value: float | None
    low: float | None
    high: float | None


def plot_scores(reader: RunReader, protocol: str | None = None, ratio: float | None = None) -> FigureSpec:
    """Plot every method's mean and interval. A leaky mean is plotted with the leak-free one."""
    table = find_table(reader, protocol, ratio)
    if table is None:
        return make_empty_figure(NO_SCORES_MESSAGE)
    results = table.method_results
    error_bars = [
        _ErrorBar(index, result.mean, result.low, result.high) for index, result in enumerate(results)
    ]
    if table.is_leaky:
        leak_free_means = [result.leak_free_mean for result in results]
        leak_free_trace = make_marker_trace(
            leak_free_means,
            range(len(results)),
            [f"leak-free {format_number(mean)}" for mean in leak_free_means],
            name="honest",
            marker={"color": theme.PRIMARY_COLOR, "size": _MARKER_SIZE},
        )
        traces = [_make_error_bar_trace(error_bars, theme.DANGER_COLOR) | {"name": "leaky"}, leak_free_trace]
    else:
        traces = [_make_error_bar_trace(error_bars, theme.PRIMARY_COLOR)]
    x_axis = make_metric_axis(reader.manifest)
    return _make_method_figure(traces, results, xaxis=x_axis, showlegend=table.is_leaky)


def plot_differences(
    reader: RunReader, protocol: str | None = None, ratio: float | None = None
) -> FigureSpec:
    """Plot every method's paired difference from the best baseline, or its score if there is none."""
    table = find_table(reader, protocol, ratio)
    if table is None or table.is_leaky or not table.baseline or len(table.method_results) < 2:
        return plot_scores(reader, protocol, ratio)
    metric = reader.manifest.metric
    results = [result for result in table.method_results if result.method != table.baseline]
    traces = []
    for sign, (name, color) in _SIGNIFICANCE_STYLES.items():
        error_bars = [
            _ErrorBar(index, result.difference, result.difference_low, result.difference_high)
            for index, result in enumerate(results)
            if result.get_sign(metric.traits) == sign
        ]
        if error_bars:
            traces.append(_make_error_bar_trace(error_bars, color) | {"name": name})
    x_axis = make_axis(
        f"{format_metric_label(reader.manifest)}, minus that of {table.baseline}",
        zeroline=True,
        zerolinecolor=theme.TEXT_COLOR,
        rangemode="tozero",
    )
    return _make_method_figure(traces, results, xaxis=x_axis, showlegend=True)


def _make_error_bar_trace(error_bars: Sequence[_ErrorBar], color: str) -> PlotlyObject:
    def compute_length(value: float | None, bound: float | None) -> float:
        return 0 if value is None or bound is None else abs(bound - value)

    return make_marker_trace(
        [bar.value for bar in error_bars],
        [bar.row_index for bar in error_bars],
        [f"{format_number(bar.value)} ({format_interval(bar.low, bar.high)})" for bar in error_bars],
        marker={"color": color, "size": _MARKER_SIZE},
        error_x={
            "type": "data",
            "array": [compute_length(bar.value, bar.high) for bar in error_bars],
            "arrayminus": [compute_length(bar.value, bar.low) for bar in error_bars],
            "color": color,
            "thickness": 1.5,
            "width": 0,
        },
    )


def _make_method_figure(
    traces: list[PlotlyObject], results: Sequence[MethodResult], **layout: Any
) -> FigureSpec:
    """Make a figure whose y axis has one row for each of `results`."""
    methods = [result.method for result in results]
    y_axis = make_category_axis(methods, reverse=True, tickfont={"color": theme.TEXT_COLOR, "size": 12})
    height = max(100 + 34 * len(methods), 240)
    return make_figure(traces, height, yaxis=y_axis, **layout)


def plot_heatmap(
    reader: RunReader, protocol: str | None = None, ratio: float | None = None, metric: str | None = None
) -> FigureSpec:
    """Plot the mean of `metric` for every method and classifier. Darker is better."""
    metric_name = reader.manifest.metric.name if metric is None else metric
    traits = get_metric_traits(reader.manifest, metric_name)
    table = find_table(reader, protocol, ratio)
    if table is None:
        return make_empty_figure(NO_SCORES_MESSAGE)

    def format_label(result: MethodResult | None) -> str:
        label = format_number(get_metric_mean(result, metric_name))
        if result and result.failed_count:
            label += "*"
        if table.is_leaky:
            leak_free_mean = get_metric_mean(result.leak_free if result else None, metric_name)
            label += f"<br>({format_number(leak_free_mean)})"
        return label

    classifiers = table.classifiers
    results_by_key = {(result.method, result.classifier): result for result in table.classifier_results}
    result_matrix = [
        [results_by_key.get((method_result.method, classifier)) for classifier in classifiers]
        for method_result in table.method_results
    ]
    trace = {
        "type": "heatmap",
        "z": [[get_metric_mean(result, metric_name) for result in row] for row in result_matrix],
        "text": [[format_label(result) for result in row] for row in result_matrix],
        "colorscale": theme.RED_SCALE if table.is_leaky else theme.BLUE_SCALE,
        "reversescale": not traits.greater_is_better,
        **theme.ANNOTATED_HEATMAP_STYLE,
    }
    title = format_metric_label(reader.manifest, metric_name)
    if table.is_leaky:
        title = f"leaky {title} (leak-free in parentheses)"
    if any(result.failed_count for result in table.classifier_results):
        title += "; * some folds failed"
    x_axis = make_category_axis(classifiers, 14) | make_axis(title)
    label_width = estimate_text_width([result.method for result in table.method_results])
    min_width = label_width + theme.HEATMAP_CELL_WIDTH * len(classifiers) + 30
    return _make_method_figure([trace], table.method_results, xaxis=x_axis, meta={"min_width": min_width})


def plot_ratios(reader: RunReader, metric: str | None = None, classifier: str | None = None) -> FigureSpec:
    """Plot every method's `metric` against the imbalance ratio, for `classifier` or averaged over all."""
    metric_name = reader.manifest.metric.name if metric is None else metric
    validate_metric_name(reader.manifest, metric_name)
    tables = get_tables(reader)
    if not tables:
        return make_empty_figure(NO_SCORES_MESSAGE)
    if classifier is not None:
        classifier = select_classifier(reader, tables[0], classifier)
    means_by_series: dict[tuple[str, bool], dict[float | None, float | None]] = {}
    for table in tables:
        for result in (*table.method_results, *table.classifier_results):
            if result.classifier == classifier:
                means_by_ratio = means_by_series.setdefault((result.method, table.is_leaky), {})
                means_by_ratio[table.ratio] = get_metric_mean(result, metric_name)
    colors = theme.assign_method_colors(reader.manifest)
    traces = []
    for (method, is_leaky), means_by_ratio in means_by_series.items():
        name = f"{method} (leaky)" if is_leaky else method
        trace = make_method_line(
            means_by_ratio, means_by_ratio.values(), name, colors[method], is_leaky=is_leaky
        )
        traces.append(trace | {"mode": "lines+markers"})
    ratios = sorted({table.ratio for table in tables if table.ratio is not None})
    return make_figure(
        traces,
        380,
        xaxis=make_axis("imbalance ratio", tickvals=ratios, tickformat=".3~g"),
        yaxis=make_metric_axis(reader.manifest, metric_name),
        legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"},
        showlegend=True,
        meta=make_narrow_variant(
            height=320 + 20 * len(traces), legend=theme.PLOTLY_TEMPLATE["layout"]["legend"]
        ),
    )


def make_method_line(
    x: Iterable[float | None], y: Iterable[float | None], name: str, color: str, *, is_leaky: bool
) -> PlotlyObject:
    """Make the line of one method, which is dotted if `is_leaky`."""
    trace = make_line_trace(x, y, name, color=color, width=1.6, dash="dot" if is_leaky else "solid")
    return trace | {"hovertemplate": "%{x:.3~f}, %{y:.3f}"}
