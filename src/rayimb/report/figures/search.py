"""Figures of a search's scores against time and cost."""

import math
from collections.abc import Mapping, Sequence

from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    make_axis,
    make_empty_figure,
    make_figure,
    make_line_trace,
    make_marker_trace,
    make_metric_axis,
    make_narrow_variant,
)
from rayimb.report.figures.time_axis import TimeAxis
from rayimb.report.figures.trial_traces import (
    MAX_POINT_COUNT,
    NO_TRIALS_MESSAGE,
    annotate_subsampling,
    format_trial_hover_text,
    make_reference_lines,
    make_status_traces,
    rank_scored_trials,
    subsample_trials,
)
from rayimb.report.formatting import format_number
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial

# The minimum distance from the worst complete score to the clipping bound, for scores of magnitude up to 1.
_MIN_CLIPPING_MARGIN = 0.05


def plot_history(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot every score and the best so far over time, with the reference methods on the same folds."""
    trials = rank_scored_trials(reader, search)
    if not trials:
        return make_empty_figure(NO_TRIALS_MESSAGE)
    sign = reader.manifest.metric.traits.sign
    time_axis = TimeAxis(reader, search)
    end_times = {trial.index: time_axis.convert_timestamp(trial.rungs[-1].timestamp) for trial in trials}
    plotted_trials = subsample_trials(trials, MAX_POINT_COUNT)
    clipping_bound = _compute_clipping_bound(reader, search, trials)
    inliers: list[Trial] = []
    outliers: list[Trial] = []
    for trial in plotted_trials:
        is_outlier = sign * (trial.rungs[-1].score - clipping_bound) < 0
        (outliers if is_outlier else inliers).append(trial)
    traces = make_status_traces(inliers, end_times)
    if outliers:
        traces.append(_make_outlier_trace(outliers, end_times, clipping_bound, sign))
    if complete_trials := [trial for trial in trials if trial.status == "complete"]:
        traces.append(_make_best_score_trace(complete_trials, end_times, sign))
    traces += make_reference_lines(reader, search, [0, max(end_times.values())])
    figure = make_figure(
        traces,
        340,
        xaxis=time_axis.make_layout(),
        yaxis=make_metric_axis(reader.manifest),
        showlegend=True,
        meta=make_narrow_variant(height=440),
    )
    annotate_subsampling(figure, len(plotted_trials), len(trials))
    return figure


def _compute_clipping_bound(reader: RunReader, search_index: int, trials: Sequence[Trial]) -> float:
    """Return the worst score that is plotted unclipped, so that outliers do not compress the y axis."""
    sign = reader.manifest.metric.traits.sign
    scores = [trial.rungs[-1].score for trial in trials if trial.status == "complete"]
    if not scores:
        return -sign * math.inf
    scores += reader.compute_reference_scores(search_index).values()
    signed_scores = [sign * score for score in scores]
    worst_score = min(signed_scores)
    min_margin = _MIN_CLIPPING_MARGIN * max(abs(worst_score), 1)
    margin = max(max(signed_scores) - worst_score, min_margin)
    return sign * (worst_score - margin)


def _make_outlier_trace(
    trials: Sequence[Trial], end_times: Mapping[int, float], clipping_bound: float, sign: int
) -> PlotlyObject:
    symbol = "triangle-down-open" if sign > 0 else "triangle-up-open"
    return make_marker_trace(
        [end_times[trial.index] for trial in trials],
        [clipping_bound] * len(trials),
        map(format_trial_hover_text, trials),
        name="out of range",
        uid="outliers",
        marker={"color": theme.FAINT_COLOR, "size": 8, "symbol": symbol},
        customdata=[trial.index for trial in trials],
    )


def _make_best_score_trace(
    complete_trials: Sequence[Trial], end_times: Mapping[int, float], sign: int
) -> PlotlyObject:
    """Make the step line of the best score so far, which extends to the last of `end_times`."""
    times: list[float] = []
    best_scores: list[float] = []
    for trial in sorted(complete_trials, key=lambda trial: (end_times[trial.index], trial.index)):
        score = trial.rungs[-1].score
        if not best_scores or sign * (score - best_scores[-1]) > 0:
            times.append(end_times[trial.index])
            best_scores.append(score)
    times.append(max(end_times.values()))
    best_scores.append(best_scores[-1])
    name = f"best so far {format_number(best_scores[-1])}"
    trace = make_line_trace(times, best_scores, name, color=theme.PRIMARY_COLOR, width=2, shape="hv")
    return trace | {"uid": "best", "hoverinfo": "skip"}


def plot_cost(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot every trial's score against its duration."""
    trials = rank_scored_trials(reader, search)
    if not trials:
        return make_empty_figure(NO_TRIALS_MESSAGE)
    plotted_trials = subsample_trials(trials, MAX_POINT_COUNT)
    durations = {trial.index: round(trial.seconds, 3) for trial in plotted_trials}
    figure = make_figure(
        make_status_traces(plotted_trials, durations),
        360,
        xaxis=make_axis("seconds of the trial", rangemode="tozero"),
        yaxis=make_metric_axis(reader.manifest),
        showlegend=True,
    )
    annotate_subsampling(figure, len(plotted_trials), len(trials))
    return figure
