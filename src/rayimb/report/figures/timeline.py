"""The figure of when and on which device every rung of a search ran."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rayimb.report.figures import theme
from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    estimate_text_width,
    make_category_axis,
    make_empty_figure,
    make_figure,
)
from rayimb.report.figures.time_axis import TimeAxis
from rayimb.report.figures.trial_traces import (
    MAX_POINT_COUNT,
    NO_TRIALS_MESSAGE,
    annotate_subsampling,
    format_trial_hover_text,
)
from rayimb.storage.records import RungRecord
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import format_duration

_OVERLAP_TOLERANCE_SECONDS = 1e-3
_MIN_TRACK_WIDTH = 200
_MIN_UNLABELED_BAR_COUNT = 80
_MIN_THIN_BORDER_BAR_COUNT = 200


class _Track(NamedTuple):
    """One row of the figure. A device has as many tracks as it had concurrent rungs."""

    device: str
    slot: int


class _Bar(NamedTuple):
    track: _Track
    start: float
    end: float
    rung: RungRecord
    trial: Trial


def plot_timeline(reader: RunReader, search: int = 0) -> FigureSpec:
    """Plot one bar for each of the latest rungs, by node and device."""
    trials = {trial.index: trial for trial in reader.list_trials(search)}
    rungs = [rung for trial in trials.values() for rung in trial.rungs]
    if not rungs:
        return make_empty_figure(NO_TRIALS_MESSAGE)
    rungs.sort(key=lambda rung: rung.started_at)
    time_axis = TimeAxis(reader, search)
    bars = _arrange_bars(rungs[-MAX_POINT_COUNT:], trials, time_axis)
    tracks = sorted({bar.track for bar in bars})
    row_indices = {track: index for index, track in enumerate(tracks)}
    traces = []
    for status in theme.TRIAL_STATUS_COLORS:
        if matching_bars := [bar for bar in bars if bar.trial.status == status]:
            traces.append(_make_bar_trace(status, matching_bars, row_indices, len(bars)))
    track_labels = [track.device if track.slot == 0 else "" for track in tracks]
    figure = make_figure(
        traces,
        min(110 + 28 * len(tracks), 900),
        xaxis=time_axis.make_layout(),
        yaxis=make_category_axis(track_labels, 40, reverse=True),
        barmode="overlay",
        showlegend=True,
        meta={"min_width": estimate_text_width(track_labels, 40) + _MIN_TRACK_WIDTH},
    )
    annotate_subsampling(figure, len(bars), len(rungs), "rungs (the latest)")
    return figure


def _arrange_bars(
    rungs: Sequence[RungRecord], trials: Mapping[int, Trial], time_axis: TimeAxis
) -> list[_Bar]:
    """Assign each of `rungs`, which are sorted by start time, to the first free track of its device."""
    end_times: dict[_Track, float] = {}
    bars = []
    for rung in rungs:
        track = _Track(f"{rung.node} · {rung.device}", 0)
        while track in end_times and end_times[track] > rung.started_at + _OVERLAP_TOLERANCE_SECONDS:
            track = track._replace(slot=track.slot + 1)
        end_times[track] = rung.started_at + rung.seconds
        start = time_axis.convert_timestamp(rung.started_at)
        end = time_axis.convert_timestamp(end_times[track])
        bars.append(_Bar(track, start, end, rung, trials[rung.trial_index]))
    return bars


def _make_bar_trace(
    status: str, bars: Sequence[_Bar], row_indices: Mapping[_Track, int], total_bar_count: int
) -> PlotlyObject:
    has_labels = total_bar_count < _MIN_UNLABELED_BAR_COUNT
    border_width = 1 if total_bar_count < _MIN_THIN_BORDER_BAR_COUNT else 0.3
    return {
        "type": "bar",
        "orientation": "h",
        "name": status,
        "uid": status,
        "y": [row_indices[bar.track] for bar in bars],
        "base": [bar.start for bar in bars],
        "x": [bar.end - bar.start for bar in bars],
        "customdata": [bar.trial.index for bar in bars],
        "hovertext": [_format_hover_text(bar) for bar in bars],
        "hoverinfo": "text",
        "text": [bar.trial.index if has_labels else "" for bar in bars],
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "textfont": {"size": 10},
        "width": 0.7,
        "marker": {
            "color": theme.TRIAL_STATUS_COLORS[status],
            "line": {"color": "white", "width": border_width},
        },
    }


def _format_hover_text(bar: _Bar) -> str:
    duration = format_duration(bar.rung.seconds)
    return f"{format_trial_hover_text(bar.trial)}<br>rung {bar.rung.rung_index + 1}, {duration}"
