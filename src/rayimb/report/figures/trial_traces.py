"""The selection of trials, and the traces that the search figures share.

The `customdata` of a point is the index of its trial, which the dashboard opens on a click.
"""

from collections.abc import Mapping, Sequence

from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    elide_text,
    escape_plotly_text,
    make_annotation,
    make_line_trace,
    make_marker_trace,
)
from rayimb.report.formatting import format_number
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial

NO_TRIALS_MESSAGE = "No trial has a score yet."
MAX_POINT_COUNT = 600

_MIN_DENSE_TRIAL_COUNT = 150


def rank_scored_trials(reader: RunReader, search_index: int) -> list[Trial]:
    """Return the trials of a search that have a score: complete ones first, and then from best to worst."""
    sign = reader.manifest.metric.traits.sign
    trials = [trial for trial in reader.list_trials(search_index) if trial.score is not None]
    return sorted(trials, key=lambda trial: (trial.status != "complete", -sign * trial.rungs[-1].score))


def subsample_trials(ranked_trials: list[Trial], max_count: int) -> list[Trial]:
    """Return at most `max_count` of `ranked_trials`: a quarter from the top, the rest evenly spaced."""
    if len(ranked_trials) <= max_count:
        return ranked_trials
    top_count = max_count // 4
    remaining_trials = ranked_trials[top_count:]
    sample_size = max_count - top_count
    sample = [remaining_trials[index * len(remaining_trials) // sample_size] for index in range(sample_size)]
    return ranked_trials[:top_count] + sample


def annotate_subsampling(
    figure: FigureSpec, plotted_count: int, total_count: int, noun: str = "trials"
) -> None:
    """Add a note to `figure` if `plotted_count` is less than `total_count`."""
    if plotted_count == total_count:
        return
    annotation = make_annotation(
        f"{plotted_count:,} of {total_count:,} {noun} plotted",
        1,
        1,
        xshift=-48,
        yshift=12,
        xanchor="right",
        yanchor="bottom",
        font={"color": theme.MUTED_COLOR, "size": 11},
    )
    figure["layout"].setdefault("annotations", []).append(annotation)


def format_trial_hover_text(trial: Trial) -> str:
    score = format_number(trial.score, ".4f")
    return f"Trial {trial.index}: {score}<br>{escape_plotly_text(trial.method)}, {trial.status}"


def make_status_traces(
    trials: Sequence[Trial], x_by_trial: Mapping[int, float], marker_size: int = 8
) -> list[PlotlyObject]:
    """Make one trace of scores for each status among `trials`. Scores from an early rung are hollow."""
    if len(trials) >= _MIN_DENSE_TRIAL_COUNT:
        marker_size -= 2
    traces = []
    for status in ("pruned", "running", "interrupted", "complete"):
        matching_trials = [trial for trial in trials if trial.status == status]
        if not matching_trials:
            continue
        marker: PlotlyObject = {"color": theme.TRIAL_STATUS_COLORS[status], "size": marker_size}
        marker |= {"opacity": 0.85} if status == "complete" else {"symbol": "circle-open"}
        trace = make_marker_trace(
            [x_by_trial[trial.index] for trial in matching_trials],
            [trial.score for trial in matching_trials],
            map(format_trial_hover_text, matching_trials),
            name=status,
            uid=status,
            legendgroup=status,
            marker=marker,
            customdata=[trial.index for trial in matching_trials],
        )
        traces.append(trace)
    return traces


def make_reference_lines(reader: RunReader, search_index: int, x_range: list[float]) -> list[PlotlyObject]:
    """Make a horizontal line over `x_range` at the mean score of each reference method of a search."""
    colors = theme.assign_method_colors(reader.manifest)
    reference_scores = reader.compute_reference_scores(search_index)
    traces = []
    for method_index, method in enumerate(colors):
        if (score := reference_scores.get(method)) is None:
            continue
        name = f"{elide_text(method, 40)} {format_number(score)}"
        trace = make_line_trace(x_range, [score, score], name, color=colors[method], width=1.2, dash="dash")
        # plotly uses a uid in CSS selectors, so it cannot contain an arbitrary name.
        traces.append(trace | {"uid": f"reference-{method_index}", "hoverinfo": "skip"})
    return traces
