"""Draw the scatter, bar and heat map traces of plotly on Matplotlib axes."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from rayimb.report.figures.layout import PlotlyObject
from rayimb.report.figures.theme import PRIMARY_COLOR
from rayimb.report.static_figures.styles import POINTS_PER_PIXEL, convert_color, convert_font, convert_markup

_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "triangle-up": "^", "triangle-down": "v"}
_LINE_STYLES = {"solid": "-", "dash": "--", "dot": ":"}
_DRAW_STYLES = {"linear": "default", "hv": "steps-post", "vh": "steps-pre"}
_BAR_GROUP_WIDTH = 0.8


def draw_traces(axes: Axes, traces: Sequence[PlotlyObject], *, groups_bars: bool) -> list[Artist]:
    """Draw `traces` on `axes`, and return the legend handle of each."""
    if groups_bars:
        width = _BAR_GROUP_WIDTH / max(len(traces), 1)
        traces = [
            {"width": width, "offset": index * width - _BAR_GROUP_WIDTH / 2} | trace
            for index, trace in enumerate(traces)
        ]
    return [_DRAW_FUNCTIONS[trace["type"]](axes, trace) for trace in traces]


def _draw_scatter(axes: Axes, trace: PlotlyObject) -> Artist:
    x, y = (np.array(trace[name], dtype=float) for name in "xy")
    line, marker = trace.get("line", {}), trace.get("marker", {})
    color = convert_color(line.get("color") or marker.get("color") or PRIMARY_COLOR)
    symbol = marker.get("symbol", "circle")
    if error := trace.get("error_x"):
        bounds = (x - error["arrayminus"], x + error["array"])
        axes.hlines(y, *bounds, colors=[color], linewidth=error["thickness"] * POINTS_PER_PIXEL)
    (handle,) = axes.plot(
        x,
        y,
        color=color,
        alpha=marker.get("opacity"),
        linestyle=_LINE_STYLES[line.get("dash", "solid")] if "lines" in trace["mode"] else "none",
        linewidth=line.get("width", 2) * POINTS_PER_PIXEL,
        drawstyle=_DRAW_STYLES[line.get("shape", "linear")],
        marker=_MARKERS[symbol.removesuffix("-open")] if "markers" in trace["mode"] else "none",
        markersize=marker.get("size", 6) * POINTS_PER_PIXEL,
        markeredgewidth=POINTS_PER_PIXEL if symbol.endswith("-open") else 0,
        fillstyle="none" if symbol.endswith("-open") else "full",
    )
    return handle


def _draw_bars(axes: Axes, trace: PlotlyObject) -> Artist:
    is_horizontal = trace.get("orientation") == "h"
    length_key, position_key = "xy" if is_horizontal else "yx"
    lengths = trace[length_key]
    width = trace.get("width", _BAR_GROUP_WIDTH)
    edges = np.array(trace.get(position_key, range(len(lengths)))) + trace.get("offset", -width / 2)
    marker = trace["marker"]
    draw_bars = axes.barh if is_horizontal else axes.bar
    bars = draw_bars(
        edges,
        lengths,
        width,
        trace.get("base", 0),
        align="edge",
        color=convert_color(marker["color"]),
        edgecolor="white",
        linewidth=marker.get("line", {}).get("width", 0) * POINTS_PER_PIXEL,
    )
    if "text" in trace:
        font = convert_font({"color": "white"} | trace.get("textfont", {}))
        axes.bar_label(bars, list(map(convert_markup, trace["text"])), label_type="center", **font)
    return bars[0]


def _draw_heatmap(axes: Axes, trace: PlotlyObject) -> Artist:
    values = np.array(trace["z"], dtype=float)
    stops = [(position, convert_color(color)) for position, color in trace["colorscale"]]
    colormap = LinearSegmentedColormap.from_list("scale", stops)
    row_edges, column_edges = (np.arange(size + 1) - 0.5 for size in values.shape)
    mesh = axes.pcolormesh(
        column_edges,
        row_edges,
        values,
        cmap=colormap.reversed() if trace.get("reversescale") else colormap,
        vmin=trace.get("zmin"),
        vmax=trace.get("zmax"),
        edgecolors="white",
        linewidth=trace.get("xgap", 0) * POINTS_PER_PIXEL,
    )
    if trace.get("texttemplate"):
        font = convert_font(trace.get("textfont"))
        for row, column in np.ndindex(values.shape):
            axes.text(
                column, row, convert_markup(trace["text"][row][column]), ha="center", va="center", **font
            )
    return mesh


_DRAW_FUNCTIONS: dict[str, Callable[[Axes, PlotlyObject], Artist]] = {
    "scatter": _draw_scatter,
    "bar": _draw_bars,
    "heatmap": _draw_heatmap,
}
