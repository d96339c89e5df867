"""Figures of one trial, by default the best one."""

from collections.abc import Sequence

from rayimb.errors import InputError
from rayimb.evaluation.synthetic_quality.histograms import ColumnHistogram
from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    escape_plotly_text,
    estimate_text_width,
    make_axis,
    make_category_axis,
    make_empty_figure,
    make_figure,
    make_line_trace,
    make_marker_trace,
    make_metric_axis,
    make_multiline_trace,
    make_narrow_variant,
)
from rayimb.report.figures.subplot_grid import Subplot, make_subplot_grid
from rayimb.report.figures.trial_traces import (
    NO_TRIALS_MESSAGE,
    make_reference_lines,
    rank_scored_trials,
    subsample_trials,
)
from rayimb.report.formatting import format_number
from rayimb.storage.records import TrialDetails
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import format_count

_MAX_BACKGROUND_TRIAL_COUNT = 150
_MAX_MARKED_EPOCH_COUNT = 5
_MAX_LABELED_NUMERIC_BINS = 3
_BACKGROUND_TRIAL_COLOR = "#d3d9e0"
_REAL_ROWS_COLOR = "#8793a1"


def find_trial(reader: RunReader, trial_index: int | None) -> Trial | None:
    """Return the trial `trial_index`. If that is None, return the best trial, if there is one."""
    if trial_index is None:
        return reader.find_best_trial()
    trials = {trial.index: trial for trial in reader.list_trials()}
    if trial_index not in trials:
        raise InputError(f"The run has no trial {trial_index}. It has {format_count(len(trials), 'trial')}.")
    return trials[trial_index]


def _read_details(reader: RunReader, trial_index: int | None) -> TrialDetails:
    trial = find_trial(reader, trial_index)
    return reader.read_trial_details(trial.index) if trial else TrialDetails()


def plot_losses(reader: RunReader, trial: int | None = None) -> FigureSpec:
    """Plot the training losses of the first fold against the epoch."""
    losses = dict(_read_details(reader, trial).losses)
    epochs = losses.pop("epoch", ())
    if not epochs:
        return make_empty_figure("No losses are stored for this trial.")
    colors = [theme.PRIMARY_COLOR, theme.SECONDARY_COLOR, *map(theme.get_series_color, range(len(losses)))]
    mode = "lines" if len(epochs) > _MAX_MARKED_EPOCH_COUNT else "lines+markers"
    traces = [
        make_line_trace(epochs, values, name, color=color, width=1.8) | {"mode": mode}
        for (name, values), color in zip(losses.items(), colors, strict=False)
    ]
    return make_figure(
        traces, xaxis=make_axis("epoch"), yaxis=make_axis("loss", hoverformat=".3f"), hovermode="x"
    )


def plot_rungs(reader: RunReader, trial: int | None = None) -> FigureSpec:
    """Plot the score of `trial` at every rung, in front of the other trials of its search."""
    selected_trial = find_trial(reader, trial)
    if selected_trial is None or not selected_trial.rungs:
        return make_empty_figure(NO_TRIALS_MESSAGE)
    search_index = selected_trial.search_index
    other_trials = [
        other for other in rank_scored_trials(reader, search_index) if other.index != selected_trial.index
    ]
    other_trials = subsample_trials(other_trials, _MAX_BACKGROUND_TRIAL_COUNT)
    plotted_trials = [selected_trial, *other_trials]
    rung_count = max(len(plotted_trial.rungs) for plotted_trial in plotted_trials)
    traces = [_make_background_trace(other_trials)]
    # The reference methods were scored on all folds, which is true only of the last rung.
    if any(plotted_trial.status == "complete" for plotted_trial in plotted_trials):
        traces += make_reference_lines(reader, search_index, [rung_count - 1.3, rung_count - 0.7])
    rungs = selected_trial.rungs
    selected_trace = make_marker_trace(
        [rung.rung_index for rung in rungs],
        [rung.score for rung in rungs],
        [format_number(rung.score, ".4f") for rung in rungs],
        name=f"trial {selected_trial.index}",
        mode="lines+markers",
        marker={"color": theme.PRIMARY_COLOR, "size": 9},
    )
    return make_figure(
        [*traces, selected_trace],
        xaxis=make_category_axis([f"rung {index + 1}" for index in range(rung_count)]),
        yaxis=make_metric_axis(reader.manifest),
        showlegend=True,
        meta=make_narrow_variant(height=400),
    )


def _make_background_trace(trials: Sequence[Trial]) -> PlotlyObject:
    lines = [[(rung.rung_index, rung.score) for rung in trial.rungs] for trial in trials]
    trace = make_multiline_trace(lines, "other trials", color=_BACKGROUND_TRIAL_COLOR, width=1)
    return trace | {"mode": "lines+markers", "marker": {"size": 4}, "hoverinfo": "skip"}


def plot_fold_scores(reader: RunReader, trial: int | None = None) -> FigureSpec:
    """Plot the scores of the latest rung of `trial` by classifier and fold."""
    selected_trial = find_trial(reader, trial)
    if selected_trial is None or not selected_trial.rungs:
        return make_empty_figure(NO_TRIALS_MESSAGE)
    scores = {(entry.classifier, entry.fold): entry.score for entry in selected_trial.rungs[-1].fold_scores}
    classifiers = list(dict.fromkeys(classifier for classifier, _ in scores))
    folds = sorted({fold for _, fold in scores})
    score_matrix = [[scores.get((classifier, fold)) for fold in folds] for classifier in classifiers]
    metric = reader.manifest.metric
    trace = {
        "type": "heatmap",
        "z": score_matrix,
        "text": [[format_number(score) for score in row] for row in score_matrix],
        "colorscale": theme.BLUE_SCALE,
        "reversescale": not metric.traits.greater_is_better,
        **theme.ANNOTATED_HEATMAP_STYLE,
    }
    return make_figure(
        [trace],
        max(90 + 40 * len(classifiers), 200),
        xaxis=make_category_axis([f"fold {fold}" for fold in folds]) | make_metric_axis(reader.manifest),
        yaxis=make_category_axis(classifiers, reverse=True),
        meta={"min_width": estimate_text_width(classifiers) + theme.HEATMAP_CELL_WIDTH * len(folds) + 30},
    )


def plot_distributions(reader: RunReader, trial: int | None = None) -> FigureSpec:
    """Plot the histograms of the real and the synthetic rows of one class, with one subplot per column."""
    histograms = _read_details(reader, trial).histograms
    if not histograms:
        return make_empty_figure("No synthetic rows are stored for this trial.")
    subplots = [
        _make_histogram_subplot(histogram, has_legend=index == 0)
        for index, histogram in enumerate(histograms)
    ]
    return make_subplot_grid(
        subplots, 4, subplot_height=110, row_spacing=104, showlegend=True, barmode="group", bargap=0.2
    )


def _make_histogram_subplot(histogram: ColumnHistogram, *, has_legend: bool) -> Subplot:
    bins = histogram.bins

    def make_bar_trace(name: str, fractions: Sequence[float], color: str) -> PlotlyObject:
        return {
            "type": "bar",
            "y": list(fractions),
            "name": name,
            "legendgroup": name,
            "showlegend": has_legend,
            "marker": {"color": color},
            "hoverinfo": "text",
            "hovertext": [
                f"{escape_plotly_text(label, 60)}<br>{name} {fraction:.1%}"
                for label, fraction in zip(bins, fractions, strict=True)
            ],
        }

    traces = [
        make_bar_trace("real", histogram.real, _REAL_ROWS_COLOR),
        make_bar_trace("synthetic", histogram.synthetic, theme.PRIMARY_COLOR),
    ]
    x_axis = make_category_axis(bins, 10, tickfont={"size": 10})
    if histogram.kind == "numeric" and len(bins) > _MAX_LABELED_NUMERIC_BINS:
        x_axis |= {
            "tickvals": [0, len(bins) - 1],
            "ticktext": [escape_plotly_text(bins[0], 18), escape_plotly_text(bins[-1], 18)],
            "tickangle": 0,
            "ticklabeloverflow": "allow",
        }
    return Subplot(
        escape_plotly_text(histogram.column, 26), traces, x_axis, {"tickformat": ".0%", "nticks": 4}
    )
