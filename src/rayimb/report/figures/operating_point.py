"""The figure of the recommended pipeline's precision and cost against its recall."""

import numpy as np

from rayimb.analysis.run_summary import get_decision_metric
from rayimb.analysis.threshold_sweep import compute_threshold_sweep
from rayimb.metrics.losses import MisclassificationCost
from rayimb.metrics.tally import divide_safely
from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    make_axis,
    make_empty_figure,
    make_line_trace,
    make_marker_trace,
)
from rayimb.report.figures.subplot_grid import Subplot, make_subplot_grid
from rayimb.storage.manifest import RunManifest
from rayimb.storage.run_reader import RunReader

_DEFAULT_COSTS = {"false_positive": 1, "false_negative": 1, "true_positive": 0}


def plot_operating_point(reader: RunReader) -> FigureSpec:
    """Plot the precision and the cost per row at every threshold, and mark the pipeline's own decision.

    `operating_point.js` moves the markers and changes the costs, from the entry `sweep` of `layout.meta`.
    """
    sweep = compute_threshold_sweep(reader)
    if sweep is None:
        return make_empty_figure("No pipeline is recommended.")
    costs, note = _get_costs(reader.manifest)
    outcome_counts = {
        "false_positive": sweep.false_positives,
        "false_negative": sweep.positive_count - sweep.true_positives,
        "true_positive": sweep.true_positives,
    }
    row_count = sweep.positive_count + sweep.negative_count
    recalls = divide_safely(sweep.true_positives, np.array(sweep.positive_count))
    precisions = divide_safely(sweep.true_positives, sweep.true_positives + sweep.false_positives)
    mean_costs = np.sum([costs[name] * counts for name, counts in outcome_counts.items()], axis=0) / row_count
    subplots = [
        _make_subplot("Precision", recalls, precisions, sweep.default_index),
        _make_subplot("Cost per row", recalls, mean_costs, sweep.default_index),
    ]
    figure = make_subplot_grid(subplots, len(subplots), subplot_height=150)
    figure["layout"]["meta"]["sweep"] = {
        "thresholds": sweep.thresholds.tolist(),
        "outcome_counts": {name: counts.tolist() for name, counts in outcome_counts.items()},
        "row_count": row_count,
        "default_index": sweep.default_index,
        "costs": costs,
        "note": note,
    }
    return figure


def _get_costs(manifest: RunManifest) -> tuple[dict[str, float], str]:
    """Return the cost of each outcome under the run's metric, and a note if they are not the metric's."""
    metric = get_decision_metric(manifest)
    if not isinstance(metric, MisclassificationCost):
        return dict(_DEFAULT_COSTS), ""
    costs = {name: 1 if isinstance(cost, str) else cost for name, cost in metric.costs.items()}
    note = "The run does not store the costs that its metric reads from a column. Enter their means."
    return costs, note if metric.column_names else ""


def _make_subplot(title: str, recalls: np.ndarray, values: np.ndarray, selected_index: int) -> Subplot:
    x, y = ([None if np.isnan(value) else value for value in array.tolist()] for array in (recalls, values))
    curve = make_line_trace(x, y, title, color=theme.PRIMARY_COLOR, width=1.8)
    marker = make_marker_trace(
        [x[selected_index]],
        [y[selected_index]],
        ["the threshold"],
        marker={"color": theme.SECONDARY_COLOR, "size": 11},
    )
    traces = [curve | {"hovertemplate": "%{x:.3f}, %{y:.4~g}<extra></extra>"}, marker]
    return Subplot(title, traces, make_axis("recall", range=[-0.02, 1.02]), {"rangemode": "tozero"})
