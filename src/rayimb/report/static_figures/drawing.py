"""Draw the layout of a plotly figure, with its axes, annotations and legend, on a Matplotlib figure."""

import re
from collections.abc import Sequence
from typing import Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from rayimb.report.figures.layout import FigureSpec, PlotlyObject
from rayimb.report.static_figures.styles import (
    PIXELS_PER_INCH,
    POINTS_PER_PIXEL,
    convert_color,
    convert_font,
    convert_markup,
    merge_objects,
)
from rayimb.report.static_figures.traces import draw_traces

# The width in pixels of the plot area of one plot, and of a grid of subplots or of labeled axes.
_PLOT_WIDTH = 560
_WIDE_PLOT_WIDTH = 960
_MAX_NARROW_TICK_COUNT = 8
# The mean width of a character, as a fraction of the font size.
_CHARACTER_WIDTH = 0.6
_LEGEND_HANDLE_LENGTH = 6
_VERTICAL_ANCHORS = {"middle": "center", "top": "top", "bottom": "bottom"}


def draw_figure(spec: FigureSpec) -> Figure:
    """Draw `spec`. The figure's extent is the plot area, so it must be saved with a tight bounding box."""
    template = spec["layout"]["template"]["layout"]
    layout = merge_objects(template, spec["layout"])
    suffixes = [match[1] for key in layout if (match := re.fullmatch(r"xaxis(\d*)", key))]
    is_wide = len(suffixes) > 1 or len(layout["xaxis"].get("ticktext", ())) > _MAX_NARROW_TICK_COUNT
    width = _WIDE_PLOT_WIDTH if is_wide else _PLOT_WIDTH
    height = layout["height"] - layout["margin"]["t"] - layout["margin"]["b"]
    figure = Figure((width / PIXELS_PER_INCH, height / PIXELS_PER_INCH), dpi=PIXELS_PER_INCH)
    legend_entries: list[tuple[Artist, str]] = []
    for suffix in sorted(suffixes, key=lambda suffix: int(suffix or 1)):
        x_axis, y_axis = (merge_objects(template[name], layout[name + suffix]) for name in ("xaxis", "yaxis"))
        left, right = x_axis.get("domain", (0, 1))
        bottom, top = y_axis.get("domain", (0, 1))
        shared_axes = figure.axes[0] if y_axis.get("matches") else None
        axes = figure.add_axes((left, bottom, right - left, top - bottom), sharey=shared_axes)
        traces = [trace for trace in spec["data"] if trace.get("xaxis", "x") == f"x{suffix}"]
        handles = draw_traces(axes, traces, groups_bars=layout.get("barmode") == "group")
        _configure_axis(axes, "x", x_axis)
        _configure_axis(axes, "y", y_axis)
        legend_entries += [
            (handle, convert_markup(trace["name"]))
            for handle, trace in zip(handles, traces, strict=True)
            if "name" in trace and trace.get("showlegend", True)
        ]
    for annotation in layout.get("annotations", ()):
        _draw_annotation(figure, annotation)
    if legend_entries and layout.get("showlegend", len(legend_entries) > 1):
        _draw_legend(figure, legend_entries, layout["legend"])
    if title := layout.get("title", {}).get("text"):
        figure.text(0, _get_content_top(figure) + 0.02, convert_markup(title), **convert_font({"size": 14}))
    return figure


def _configure_axis(axes: Axes, name: Literal["x", "y"], settings: PlotlyObject) -> None:
    axis = axes.xaxis if name == "x" else axes.yaxis
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    axis.set_visible(settings.get("visible", True))
    if settings.get("type") == "log":
        axes.set(**{f"{name}scale": "log"})
        axis.set_minor_locator(NullLocator())
    if settings.get("zeroline") or settings.get("rangemode") == "tozero":
        draw_line = axes.axvline if name == "x" else axes.axhline
        color = settings.get("zerolinecolor") or settings["gridcolor"]
        draw_line(0, color=convert_color(color), linewidth=POINTS_PER_PIXEL, zorder=1)
    if settings.get("showgrid", True):
        axis.grid(color=convert_color(settings["gridcolor"]), linewidth=POINTS_PER_PIXEL)
    if title := settings["title"].get("text"):
        axis.set_label_text(convert_markup(title), **convert_font(settings["title"]["font"]))
    if settings.get("side") == "top":
        axes.xaxis.tick_top()
        axes.xaxis.set_label_position("top")
    _configure_ticks(axis, settings)
    if "range" in settings:
        axes.set(**{f"{name}lim": settings["range"]})


def _configure_ticks(axis: XAxis | YAxis, settings: PlotlyObject) -> None:
    font = convert_font(settings["tickfont"])
    axis.set_tick_params(
        length=3 if settings.get("ticks") else 0,
        color=font["color"],
        labelcolor=font["color"],
        labelsize=font["fontsize"],
    )
    if "tickformat" in settings:
        # d3's option "~" removes trailing zeros, as Python's "g" always does.
        axis.set_major_formatter(StrMethodFormatter(f"{{x:{settings['tickformat'].replace('~', '')}}}"))
    if "nticks" in settings:
        axis.set_major_locator(MaxNLocator(settings["nticks"]))
    if "tickvals" not in settings:
        return
    labels = list(map(convert_markup, settings["ticktext"])) if "ticktext" in settings else None
    axis.set_ticks(settings["tickvals"], labels)
    if isinstance(axis, XAxis) and labels and "tickangle" not in settings:
        max_length = max(len(line) for label in labels for line in label.split("\n"))
        label_width = max_length * _CHARACTER_WIDTH * font["fontsize"] / POINTS_PER_PIXEL
        if label_width * len(labels) > axis.axes.bbox.width:
            axis.set_ticklabels(labels, rotation=35, ha="right", rotation_mode="anchor")


def _draw_annotation(figure: Figure, annotation: PlotlyObject) -> None:
    background = annotation.get("bgcolor")
    figure.axes[0].annotate(
        convert_markup(annotation["text"]),
        (annotation["x"], annotation["y"]),
        xycoords=figure.transFigure if annotation["xref"] == "paper" else "data",
        xytext=tuple(annotation.get(key, 0) * POINTS_PER_PIXEL for key in ("xshift", "yshift")),
        textcoords="offset points",
        ha=annotation.get("xanchor", "center"),
        va=_VERTICAL_ANCHORS[annotation.get("yanchor", "middle")],
        fontweight="bold" if annotation["text"].startswith("<b>") else "normal",
        bbox=background and {"facecolor": convert_color(background), "linewidth": 0, "pad": 1},
        annotation_clip=False,
        **convert_font(annotation.get("font")),
    )


def _draw_legend(figure: Figure, entries: Sequence[tuple[Artist, str]], settings: PlotlyObject) -> None:
    """Draw the legend above everything else."""
    handles, labels = zip(*entries, strict=True)
    font = convert_font(settings["font"])
    entry_length = max(map(len, labels)) + _LEGEND_HANDLE_LENGTH
    entry_width = entry_length * _CHARACTER_WIDTH * font["fontsize"] / POINTS_PER_PIXEL
    figure.legend(
        handles,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, _get_content_top(figure)),
        ncols=max(1, int(figure.bbox.width // entry_width)),
        frameon=False,
        borderaxespad=0,
        fontsize=font["fontsize"],
        labelcolor=font["color"],
    )


def _get_content_top(figure: Figure) -> float:
    """Return the upper edge of everything drawn so far, as a fraction of the figure's height."""
    return float(figure.get_tightbbox().y1 / figure.get_figheight())
