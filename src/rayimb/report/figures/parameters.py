"""Figures of the relation between hyperparameters and scores."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    escape_plotly_text,
    make_annotation,
    make_axis,
    make_category_axis,
    make_empty_figure,
    make_figure,
    make_marker_trace,
    make_multiline_trace,
)
from rayimb.report.figures.parameter_axis import ParameterAxis
from rayimb.report.figures.subplot_grid import Subplot, make_subplot_grid
from rayimb.report.figures.trial_traces import (
    NO_TRIALS_MESSAGE,
    annotate_subsampling,
    format_trial_hover_text,
    make_status_traces,
    rank_scored_trials,
    subsample_trials,
)
from rayimb.report.tables import list_parameter_names
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial

_MAX_TRIAL_COUNT = 200
_MIN_IMPORTANCE_TRIAL_COUNT = 10
_NO_VARIATION_MESSAGE = "The trials so far do not differ in any hyperparameter."
# The position at which a line crosses the axis of a hyperparameter that its method does not have.
_MISSING_POSITION = -0.12
_JITTER_WIDTH = 0.4
_MAX_LABEL_LINE_COUNT = 4
_MAX_LABEL_WORD_LENGTH = 12
_ABBREVIATION_LENGTH = 7
# In pixels.
_MIN_AXIS_SPACING = 72

# The (axis index, position) vertices of every trial's line, by trial index.
type _Polylines = Mapping[int, list[tuple[float, float]]]


def _create_varying_axes(trials: Sequence[Trial]) -> list[ParameterAxis]:
    """Create an axis for the method and for every hyperparameter, unless all `trials` share its value."""
    axes = [ParameterAxis.from_values("method", {trial.index: trial.method for trial in trials})]
    for name in list_parameter_names(trials):
        values = {trial.index: trial.params[name] for trial in trials if name in trial.params}
        axes.append(ParameterAxis.from_values(name, values))
    return [axis for axis in axes if not axis.is_constant]


def plot_parallel_coordinates(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot one line per trial through its score and its hyperparameters.

    The lines are scatter traces, because `parcoords` needs WebGL and `eval`, which the pages disallow.
    """
    ranked_trials = rank_scored_trials(reader, search)
    trials = subsample_trials(ranked_trials, _MAX_TRIAL_COUNT)
    axes = _create_varying_axes(trials)
    if not axes:
        return make_empty_figure(_NO_VARIATION_MESSAGE if trials else NO_TRIALS_MESSAGE)
    scores = {trial.index: trial.rungs[-1].score for trial in trials}
    # The score is first, so that it is visible without scrolling.
    axes.insert(0, ParameterAxis("score", scores))
    polylines: _Polylines = {trial.index: [] for trial in trials}
    for axis_index, axis in enumerate(axes):
        positions = axis.normalize_values()
        for trial_index, vertices in polylines.items():
            vertices.append((axis_index, positions.get(trial_index, _MISSING_POSITION)))
    names = [axis.name for axis in axes]
    x_axis = make_category_axis(names, showgrid=True, gridcolor=theme.FAINT_COLOR, tickangle=0)
    x_axis["ticktext"] = [_format_axis_label(name) for name in names]
    has_missing_values = any(len(axis.values) < len(trials) for axis in axes)
    min_position = _MISSING_POSITION if has_missing_values else 0
    figure = make_figure(
        [*_make_polyline_traces(trials, polylines), _make_vertex_trace(trials, polylines)],
        400,
        xaxis=x_axis,
        yaxis={"visible": False, "range": [min_position - 0.04, 1.08]},
        annotations=_make_tick_annotations(axes, len(trials)),
        margin={"l": 8, "r": 8},
        showlegend=True,
        meta={"min_width": _MIN_AXIS_SPACING * len(axes), "axis_names": list(map(escape_plotly_text, names))},
    )
    annotate_subsampling(figure, len(trials), len(ranked_trials))
    return figure


def _format_axis_label(name: str) -> str:
    """Put every word of the snake-case `name` on a separate line, and abbreviate the long ones."""
    lines = []
    for word in name.replace("_", " ").replace(".", " ").split()[:_MAX_LABEL_LINE_COUNT]:
        line = f"{word[:_ABBREVIATION_LENGTH]}." if len(word) > _MAX_LABEL_WORD_LENGTH else word
        lines.append(escape_plotly_text(line))
    return "<br>".join(lines)


def _make_polyline_traces(ranked_trials: Sequence[Trial], polylines: _Polylines) -> list[PlotlyObject]:
    """Make one trace for each group of trials, from the worst group to the best, which is rendered on top."""
    complete_trials = [trial for trial in ranked_trials if trial.status == "complete"]
    top_count = 1 + len(complete_trials) // 4
    groups = [
        ("pruned or unfinished", ranked_trials[len(complete_trials) :], "rgba(150,160,172,0.38)", 1),
        ("complete", complete_trials[top_count:], "rgba(37,99,201,0.35)", 1),
        ("best quarter", complete_trials[1:top_count], "rgba(37,99,201,0.75)", 1.3),
        ("best", complete_trials[:1], theme.SECONDARY_COLOR, 2.5),
    ]
    traces = []
    for name, trials, color, width in groups:
        if trials:
            trace = make_multiline_trace(
                [polylines[trial.index] for trial in trials], name, color=color, width=width
            )
            traces.append(trace | {"uid": name.replace(" ", "-"), "hoverinfo": "skip"})
    return traces


def _make_vertex_trace(trials: Sequence[Trial], polylines: _Polylines) -> PlotlyObject:
    """Make the markers at which the lines cross the axes. They are the targets of hovering and brushing."""
    vertices = [(x, y, trial) for trial in trials for x, y in polylines[trial.index]]
    return make_marker_trace(
        [x for x, _, _ in vertices],
        [y for _, y, _ in vertices],
        [format_trial_hover_text(trial) for _, _, trial in vertices],
        marker={"size": 3, "color": theme.MUTED_COLOR},
        uid="vertices",
        showlegend=False,
        customdata=[trial.index for _, _, trial in vertices],
    )


def _make_tick_annotations(axes: Sequence[ParameterAxis], trial_count: int) -> list[PlotlyObject]:
    style = {"xref": "x", "yref": "y", "font": {"size": 10}, "bgcolor": "rgba(255,255,255,0.8)", "yshift": 9}
    annotations = []
    for axis_index, axis in enumerate(axes):
        ticks = axis.compute_ticks()
        if len(axis.values) < trial_count:
            ticks.append((_MISSING_POSITION, "n/a"))
        for position, label in ticks:
            annotations.append(make_annotation(escape_plotly_text(label, 14), axis_index, position, **style))
    return annotations


def plot_slices(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot the score against each hyperparameter."""
    ranked_trials = rank_scored_trials(reader, search)
    trials = subsample_trials(ranked_trials, _MAX_TRIAL_COUNT)
    axes = _create_varying_axes(trials)
    if not axes:
        return make_empty_figure(_NO_VARIATION_MESSAGE if trials else NO_TRIALS_MESSAGE)
    subplots = [_make_slice_subplot(axis, trials, index) for index, axis in enumerate(axes)]
    figure = make_subplot_grid(subplots, 4, showlegend=True)
    annotate_subsampling(figure, len(trials), len(ranked_trials))
    return figure


def _make_slice_subplot(axis: ParameterAxis, trials: Sequence[Trial], subplot_index: int) -> Subplot:
    if axis.categories:
        positions = {index: value + _compute_jitter(index) for index, value in axis.values.items()}
        x_axis = make_category_axis(axis.categories, 16, tickfont={"size": 10})
        x_axis["ticktext"] = [label.replace(",", "<br>") for label in x_axis["ticktext"]]
    else:
        positions = dict(axis.values)
        labels = [label for _, label in axis.compute_ticks()]
        x_axis = {
            "type": "log" if axis.is_log_scale else "linear",
            "ticktext": labels,
            "tickvals": [float(label) for label in labels],
        }
    is_first = subplot_index == 0
    trials_with_value = [trial for trial in trials if trial.index in positions]
    traces = [
        trace | {"uid": f"{trace['uid']}{subplot_index}", "showlegend": is_first}
        for trace in make_status_traces(trials_with_value, positions, marker_size=6)
    ]
    y_axis = {} if is_first else {"matches": "y"}
    return Subplot(escape_plotly_text(axis.name, 30), traces, x_axis, y_axis)


def _compute_jitter(trial_index: int) -> float:
    """Return a horizontal offset that depends only on `trial_index`, so that live updates move no marker."""
    return _JITTER_WIDTH * (trial_index * theme.GOLDEN_RATIO_CONJUGATE % 1 - 0.5)


def plot_importances(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot the fraction of the variance in first-rung scores that each hyperparameter explains by itself.

    Every trial has a first rung, whereas the trials that reach the last one are a small, biased sample.
    """
    trials = rank_scored_trials(reader, search)
    if len(trials) < _MIN_IMPORTANCE_TRIAL_COUNT:
        return make_empty_figure(f"Importances need {_MIN_IMPORTANCE_TRIAL_COUNT} scored trials.")
    axes = _create_varying_axes(trials)
    if not axes:
        return make_empty_figure(_NO_VARIATION_MESSAGE)
    scores = pd.Series({trial.index: trial.rungs[0].score for trial in trials})
    ranking = [(axis.name, _compute_epsilon_squared(axis, scores)) for axis in axes]
    ranking.sort(key=lambda item: -item[1])
    importances = [round(importance, 4) for _, importance in ranking]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": importances,
        "marker": {"color": theme.PRIMARY_COLOR},
        "hovertemplate": "%{x:.0%}<extra></extra>",
        "width": 0.6,
    }
    x_range = [0, max(*importances, 0.1) * 1.05]
    return make_figure(
        [trace],
        360,
        xaxis=make_axis("fraction of variance explained", tickformat=".0%", range=x_range),
        yaxis=make_category_axis([name for name, _ in ranking], reverse=True),
    )


def _compute_epsilon_squared(axis: ParameterAxis, scores_by_trial: pd.Series) -> float:
    """Return the bias-corrected fraction of variance that the categories or quartiles of `axis` explain."""
    values = pd.Series(axis.values)
    bins = values if axis.categories else pd.qcut(values, 4, labels=False, duplicates="drop")
    scores = scores_by_trial[values.index]
    degrees_of_freedom = len(scores) - bins.nunique()
    if degrees_of_freedom == 0 or scores.nunique() < 2:
        return 0.0
    residuals = scores - scores.groupby(bins).transform("mean")
    residual_variance = (residuals**2).sum() / degrees_of_freedom
    return max(float(1 - residual_variance / scores.var()), 0.0)
