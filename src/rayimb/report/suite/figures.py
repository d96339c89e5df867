"""The figures of a suite, built as plotly JSON."""

import math
from collections.abc import Callable
from functools import partial

from rayimb.analysis.suite_summary import SuiteSummary
from rayimb.errors import InputError, format_suggestion
from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    escape_plotly_text,
    make_annotation,
    make_axis,
    make_category_axis,
    make_empty_figure,
    make_figure,
    make_marker_trace,
    make_multiline_trace,
)
from rayimb.report.formatting import format_number
from rayimb.report.suite.tables import DATASET_TRAITS
from rayimb.stats.suite_comparison import SuiteComparison

_ROW_HEIGHT = 24
# The vertical distance between the bars of two cliques, in rows.
_CLIQUE_SPACING = 0.45
# The space on each side of the rank axis, as a fraction of its length.
_LABEL_WIDTH = 0.36
_MAX_RANK_TICK_COUNT = 12
_MARKER_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down")
_OUTCOME_COLORS = {"wins": theme.SUCCESS_COLOR, "ties": theme.FAINT_COLOR, "losses": theme.DANGER_COLOR}


def _plot_critical_difference(_: SuiteSummary, comparison: SuiteComparison, __: str) -> FigureSpec:
    """Plot the mean ranks on one axis. A bar joins methods that do not differ significantly."""
    ranks = comparison.mean_ranks
    method_count = len(ranks)
    axis_length = max(method_count - 1, 1)
    left_count = math.ceil(method_count / 2)
    first_label_row = _CLIQUE_SPACING * len(comparison.cliques) + 1
    leader_lines = []
    labels = []
    for index, (method, rank) in enumerate(ranks.items()):
        is_left = index < left_count
        row = first_label_row + (index if is_left else method_count - 1 - index)
        edge = 1 if is_left else 1 + axis_length
        leader_lines.append([(rank, 0), (rank, row), (edge, row)])
        position = {"xanchor": "right" if is_left else "left", "xshift": -4 if is_left else 4}
        text = f"{escape_plotly_text(method, 24)} ({rank:.2f})"
        labels.append(make_annotation(text, edge, row, xref="x", yref="y", **position))
    padding = 0.012 * axis_length
    bars = [
        [(ranks[clique[0]] - padding, row), (ranks[clique[-1]] + padding, row)]
        for index, clique in enumerate(comparison.cliques)
        for row in [_CLIQUE_SPACING * (index + 1)]
    ]
    traces = [
        make_multiline_trace(
            [[(1, 0), (1 + axis_length, 0)], *leader_lines], "ranks", color=theme.MUTED_COLOR, width=1
        ),
        make_multiline_trace(bars, "no significant difference", color=theme.PRIMARY_COLOR, width=4),
    ]
    row_count = first_label_row + left_count
    x_axis = make_axis(
        f"mean rank by {comparison.metric_name}",
        side="top",
        range=[1 - _LABEL_WIDTH * axis_length, 1 + (1 + _LABEL_WIDTH) * axis_length],
        tickvals=list(range(1, axis_length + 2, math.ceil(method_count / _MAX_RANK_TICK_COUNT))),
        ticks="outside",
        showgrid=False,
    )
    return make_figure(
        [trace | {"hoverinfo": "skip"} for trace in traces],
        round(70 + _ROW_HEIGHT * row_count),
        xaxis=x_axis,
        yaxis={"visible": False, "range": [row_count, -0.05]},
        annotations=labels,
        margin={"l": 8, "r": 8, "t": 56, "b": 8},
        meta={"min_width": 720},
        showlegend=False,
    )


def _plot_wins(_: SuiteSummary, comparison: SuiteComparison, baseline: str) -> FigureSpec:
    """Plot on how many data sets each method wins, ties and loses against `baseline`."""
    methods = [method for method in comparison.methods if method != baseline]
    pairs = [comparison.pairs[method, baseline] for method in methods]
    counts = [(pair.win_count, pair.tie_count, pair.loss_count) for pair in pairs]
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": outcome,
            "y": list(range(len(methods))),
            "x": [row[index] for row in counts],
            "base": [sum(row[:index]) for row in counts],
            "text": [str(row[index] or "") for row in counts],
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textangle": 0,
            "textfont": {"color": "white", "size": 11},
            "hoverinfo": "skip",
            "width": 0.7,
            "marker": {"color": color},
        }
        for index, (outcome, color) in enumerate(_OUTCOME_COLORS.items())
    ]
    dataset_count = len(comparison.scores)
    tick_values = list(range(0, dataset_count + 1, math.ceil(dataset_count / _MAX_RANK_TICK_COUNT)))
    return make_figure(
        traces,
        max(100 + 30 * len(methods), 180),
        xaxis=make_axis(f"data sets, against {baseline}", range=[0, dataset_count], tickvals=tick_values),
        yaxis=make_category_axis(methods, reverse=True),
        barmode="overlay",
        showlegend=True,
    )


def _plot_gains(column: str, summary: SuiteSummary, comparison: SuiteComparison, baseline: str) -> FigureSpec:
    """Plot each method's gain over `baseline` on each data set against `column` of `summary.datasets`."""
    traces = []
    for index, method in enumerate(comparison.scores):
        if method == baseline:
            continue
        gains = comparison.compute_gains(method, baseline)
        name = escape_plotly_text(method, 40)
        hover_texts = [
            f"{escape_plotly_text(dataset)}<br>{name} {format_number(gain, '+.3f')}"
            for dataset, gain in gains.items()
        ]
        marker = {
            "color": theme.get_series_color(index),
            "symbol": _MARKER_SYMBOLS[index % len(_MARKER_SYMBOLS)],
            "size": 7,
            "opacity": 0.85,
        }
        x = summary.datasets.loc[gains.index, column].tolist()
        traces.append(make_marker_trace(x, gains.tolist(), hover_texts, name=name, marker=marker))
    x_values = summary.datasets.loc[comparison.scores.index, column]
    x_axis = make_axis(DATASET_TRAITS[column], type="log", tickformat=",~g")
    x_axis["tickvals"] = _list_log_ticks(x_values.min(), x_values.max())
    y_axis = make_axis(
        f"gain in {comparison.metric_name} over {baseline}",
        zeroline=True,
        zerolinecolor=theme.TEXT_COLOR,
        rangemode="tozero",
    )
    return make_figure(traces, 380, xaxis=x_axis, yaxis=y_axis, showlegend=True)


def _list_log_ticks(low: float, high: float) -> list[float]:
    """Return round values from `low` to `high`, or those two if the range has fewer than two."""
    multiples = (1,) if high > 1000 * low else (1, 2, 5)
    values = [multiple * 10.0**power for power in range(len(f"{high:.0f}")) for multiple in multiples]
    ticks = [value for value in values if low <= value <= high]
    return ticks if len(ticks) > 1 else sorted({round(float(low), 1), round(float(high), 1)})


SUITE_FIGURE_BUILDERS: dict[str, Callable[[SuiteSummary, SuiteComparison, str], FigureSpec]] = {
    "critical_difference": _plot_critical_difference,
    "wins": _plot_wins,
    "gain_by_ratio": partial(_plot_gains, "imbalance_ratio"),
    "gain_by_size": partial(_plot_gains, "rows"),
}


def create_suite_figure_spec(summary: SuiteSummary, name: str, baseline: str | None = None) -> FigureSpec:
    """Return the figure `name` as JSON. If the suite has no data for it, it has a message and no traces."""
    if name not in SUITE_FIGURE_BUILDERS:
        raise InputError(f"A suite has no figure {name!r}. {format_suggestion(name, SUITE_FIGURE_BUILDERS)}")
    comparison = summary.comparison
    if comparison is None or len(comparison.methods) < 2:
        return make_empty_figure("This needs two methods with final scores.")
    return SUITE_FIGURE_BUILDERS[name](summary, comparison, comparison.select_baseline(baseline))
