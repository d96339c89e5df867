"""Figures of one classifier's predictions, pooled over the folds of the first repeat."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rayimb.analysis.run_summary import find_table, select_classifier
from rayimb.errors import InputError, format_suggestion
from rayimb.metrics.base import Predictions
from rayimb.metrics.curves import Curve, Curves, compute_curves
from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    elide_text,
    escape_plotly_text,
    estimate_text_width,
    make_axis,
    make_category_axis,
    make_empty_figure,
    make_line_trace,
    wrap_plotly_text,
)
from rayimb.report.figures.results import NO_SCORES_MESSAGE, make_method_line
from rayimb.report.figures.subplot_grid import Subplot, make_subplot_grid
from rayimb.report.run_metadata import LEAK_FREE_PROTOCOL, list_method_names
from rayimb.storage.records import EvaluationRecord
from rayimb.storage.run_reader import RunReader

_MAX_SMALL_MATRIX_CLASSES = 4
_MAX_ANNOTATED_CLASSES = 12
_UNIT_AXIS_RANGE = [-0.02, 1.02]
_MAX_LABEL_LENGTH = 40
_LABEL_LINE_LENGTH = 14
_MAX_LABEL_LINE_COUNT = 3


class _CurveStyle(NamedTuple):
    title: str
    x_title: str
    y_title: str
    get_curve: Callable[[Curves], Curve]
    has_diagonal: bool = True
    line_shape: str = "linear"
    has_markers: bool = False


_CURVE_STYLES = (
    _CurveStyle("ROC", "false positive rate", "true positive rate", attrgetter("roc")),
    # Precision does not interpolate linearly between thresholds. Steps enclose the average precision.
    _CurveStyle(
        "Precision and recall",
        "recall",
        "precision",
        attrgetter("precision_recall"),
        has_diagonal=False,
        line_shape="vh",
    ),
    _CurveStyle(
        "Calibration",
        "predicted probability",
        "observed fraction",
        attrgetter("calibration"),
        has_markers=True,
    ),
)


class _PooledFolds(NamedTuple):
    """The complete evaluations of one method under one protocol. `fold_count` is the maximum of any pool."""

    method: str
    is_leaky: bool
    records: list[EvaluationRecord]
    fold_count: int

    def format_name(self, leak_free_suffix: str = "", max_method_length: int = 40) -> str:
        name = elide_text(self.method, max_method_length)
        name += " (leaky)" if self.is_leaky else leak_free_suffix
        if len(self.records) < self.fold_count:
            name += f" ({len(self.records)} of {self.fold_count} folds)"
        return name


def _pool_folds(
    reader: RunReader, protocol: str | None, ratio: float | None, classifier: str | None, method: str | None
) -> list[_PooledFolds]:
    """Group the evaluations by method. In a leaky table, a leaky pool precedes its leak-free counterpart."""
    table = find_table(reader, protocol, ratio)
    if table is None:
        return []
    classifier = select_classifier(reader, table, classifier)
    records_by_pool: dict[tuple[str, bool], list[EvaluationRecord]] = {}
    for record in reader.state.get_evaluations():
        key = record.key
        is_selected = key.classifier == classifier and key.ratio == table.ratio and key.repeat == 0
        if is_selected and record.status == "complete":
            records_by_pool.setdefault((key.method, key.protocol != LEAK_FREE_PROTOCOL), []).append(record)
    scored_methods = dict.fromkeys(name for name, _ in records_by_pool)
    if method is not None and method not in scored_methods:
        raise InputError(
            f"The run has no predictions of {method!r}. {format_suggestion(method, scored_methods)}"
        )
    methods = list_method_names(reader.manifest) if method is None else [method]
    leakage_options = (True, False) if table.is_leaky else (False,)
    fold_count = max(map(len, records_by_pool.values()), default=0)
    return [
        _PooledFolds(name, is_leaky, records_by_pool[name, is_leaky], fold_count)
        for name in methods
        for is_leaky in leakage_options
        if (name, is_leaky) in records_by_pool
    ]


def plot_confusion_matrices(
    reader: RunReader,
    protocol: str | None = None,
    ratio: float | None = None,
    classifier: str | None = None,
    method: str | None = None,
) -> FigureSpec:
    """Plot one confusion matrix per method, with true classes by row and colors normalized by row."""
    pools = _pool_folds(reader, protocol, ratio, classifier, method)
    if not pools:
        return make_empty_figure(NO_SCORES_MESSAGE)
    labels = reader.manifest.dataset.labels
    leak_free_suffix = " (leak-free)" if any(pool.is_leaky for pool in pools) else ""
    x_axis = make_category_axis(labels, _MAX_LABEL_LENGTH, ticklabeloverflow="allow", tickangle=0)
    y_axis = make_category_axis(labels, _MAX_LABEL_LENGTH, reverse=True)
    if len(labels) <= _MAX_SMALL_MATRIX_CLASSES:
        tick_labels = [wrap_plotly_text(label, _LABEL_LINE_LENGTH, _MAX_LABEL_LINE_COUNT) for label in labels]
        x_axis["ticktext"] = y_axis["ticktext"] = tick_labels
        label_width = estimate_text_width(labels, _LABEL_LINE_LENGTH)
        label_height = 14 * (1 + max(label.count("<br>") for label in tick_labels))
        cell_width = max(label_width + 8, theme.HEATMAP_CELL_WIDTH)
        cell_height = 48
    else:
        label_width = label_height = estimate_text_width(labels, _MAX_LABEL_LENGTH)
        cell_width = theme.HEATMAP_CELL_WIDTH if len(labels) <= _MAX_ANNOTATED_CLASSES else 14
        cell_height = 24 if len(labels) <= _MAX_ANNOTATED_CLASSES else 14
        if label_width > cell_width:
            x_axis["tickangle"] = -90
    subplots = []
    for pool in pools:
        title = escape_plotly_text(pool.format_name(leak_free_suffix, max_method_length=26))
        subplots.append(Subplot(title, [_make_confusion_trace(pool)], x_axis, y_axis))
    return make_subplot_grid(
        subplots,
        4 if len(labels) <= _MAX_SMALL_MATRIX_CLASSES else 2,
        min_subplot_width=max(cell_width * len(labels), 180),
        label_width=label_width + 12,
        subplot_height=cell_height * len(labels),
        row_spacing=label_height + 48,
    )


def _make_confusion_trace(pool: _PooledFolds) -> PlotlyObject:
    counts = np.array([record.confusion_matrix for record in pool.records]).sum(axis=0)
    row_fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    trace = {
        "type": "heatmap",
        "z": row_fractions.round(3).tolist(),
        "text": counts.tolist(),
        "colorscale": theme.BLUE_SCALE,
        "zmin": 0,
        "zmax": 1,
        **theme.ANNOTATED_HEATMAP_STYLE,
    }
    if len(counts) > _MAX_ANNOTATED_CLASSES:
        trace |= {"texttemplate": "", "hoverinfo": "x+y+text", "xgap": 0, "ygap": 0}
    return trace


def plot_curves(
    reader: RunReader,
    protocol: str | None = None,
    ratio: float | None = None,
    classifier: str | None = None,
    method: str | None = None,
) -> FigureSpec:
    """Plot the ROC, precision-recall and calibration curves of the positive class, with a shared legend."""
    pools = _pool_folds(reader, protocol, ratio, classifier, method)
    if not pools:
        return make_empty_figure(NO_SCORES_MESSAGE)
    colors = theme.assign_method_colors(reader.manifest)
    pooled_curves = [_compute_pooled_curves(reader, pool) for pool in pools]
    diagonal = make_line_trace([0, 1], [0, 1], "diagonal", color=theme.FAINT_COLOR, width=1, dash="dash")
    diagonal |= {"showlegend": False, "hoverinfo": "skip"}
    subplots = []
    for subplot_index, style in enumerate(_CURVE_STYLES):
        traces = [diagonal] if style.has_diagonal else []
        for pool, curves in zip(pools, pooled_curves, strict=True):
            trace = _make_curve_trace(style.get_curve(curves), style, pool, colors[pool.method])
            traces.append(trace | {"showlegend": subplot_index == 0})
        x_axis = make_axis(style.x_title, range=_UNIT_AXIS_RANGE)
        y_axis = make_axis(style.y_title, range=_UNIT_AXIS_RANGE)
        subplots.append(Subplot(style.title, traces, x_axis, y_axis))
    return make_subplot_grid(
        subplots, len(subplots), min_subplot_width=220, subplot_height=260, showlegend=True
    )


def _make_curve_trace(curve: Curve, style: _CurveStyle, pool: _PooledFolds, color: str) -> PlotlyObject:
    x = np.round(curve.x, 4).tolist()
    y = np.round(curve.y, 4).tolist()
    trace = make_method_line(x, y, pool.format_name(), color, is_leaky=pool.is_leaky)
    trace["legendgroup"] = trace["name"]
    trace["line"]["shape"] = style.line_shape
    if style.has_markers:
        trace |= {"mode": "lines+markers", "marker": {"size": 4}}
    return trace


def _compute_pooled_curves(reader: RunReader, pool: _PooledFolds) -> Curves:
    folds = [reader.read_predictions(record.digest) for record in pool.records]
    return compute_curves(Predictions.concatenate_parts(folds))
