"""Builders of plotly traces, axes and layouts as plain dicts, which are much faster than plotly's classes.

Text arguments are plotly markup unless a docstring says that they are escaped. Pass every name, label and
message that comes from a run through `escape_plotly_text`.

`common.js` adapts a figure to the page by two entries of `layout.meta`. Below `min_width` pixels the figure
scrolls horizontally. Each of `variants`, narrowest first, has a `layout` that is merged into the figure's
below its `max_width`.
"""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from rayimb.report.figures.theme import MUTED_COLOR, PLOTLY_TEMPLATE
from rayimb.report.run_metadata import format_metric_label
from rayimb.storage.manifest import RunManifest

# A trace, an axis, an annotation or a layout in plotly's JSON schema.
type PlotlyObject = dict[str, Any]

# Besides HTML tags, plotly interprets %{...} as a template and $...$ as TeX.
_PLOTLY_ESCAPES = str.maketrans({"%": "&#37;", "$": "&#36;"})
# The mean width in pixels of a character of a tick label.
_CHARACTER_WIDTH = 6.6
_AXIS_TITLE_LINE_LENGTH = 40
_MAX_PHONE_WIDTH = 480


class FigureSpec(TypedDict):
    """The JSON form of a plotly figure."""

    data: list[PlotlyObject]
    layout: PlotlyObject


def elide_text(text: str, max_length: int) -> str:
    """Replace the middle of `text` with an ellipsis if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    suffix_length = max_length // 3
    prefix_length = max_length - suffix_length - 1
    return f"{text[:prefix_length]}…{text[-suffix_length:]}"


def escape_plotly_text(value: object, max_length: int = 200) -> str:
    """Escape `value` so that plotly displays it literally, on one line of at most `max_length` characters."""
    text = elide_text(" ".join(str(value).split()), max_length)
    return html.escape(text, quote=False).translate(_PLOTLY_ESCAPES)


def wrap_plotly_text(text: str, line_length: int, max_line_count: int) -> str:
    """Escape `text`, and break it into at most `max_line_count` lines of `line_length` characters."""
    lines = textwrap.wrap(text, line_length)
    if len(lines) > max_line_count:
        lines[max_line_count - 1 :] = [" ".join(lines[max_line_count - 1 :])]
    return "<br>".join(escape_plotly_text(line, line_length) for line in lines)


def estimate_text_width(labels: Iterable[str], max_length: int = 24) -> int:
    """Estimate the width in pixels of the longest of `labels`, after eliding it to `max_length`."""
    return math.ceil(_CHARACTER_WIDTH * min(max(map(len, labels), default=0), max_length))


def make_figure(traces: list[PlotlyObject], height: int = 320, **layout: Any) -> FigureSpec:
    return {"data": traces, "layout": {"template": PLOTLY_TEMPLATE, "height": height, **layout}}


def make_empty_figure(message: str) -> FigureSpec:
    """Make a figure without traces that displays `message`."""
    annotation = make_annotation(message, 0.5, 0.5, font={"color": MUTED_COLOR, "size": 13})
    return make_figure([], 140, xaxis={"visible": False}, yaxis={"visible": False}, annotations=[annotation])


def make_axis(title: str, **attributes: Any) -> PlotlyObject:
    """Make an axis. `title` is escaped, and wrapped so that it fits a narrow figure."""
    return {"title": {"text": wrap_plotly_text(title, _AXIS_TITLE_LINE_LENGTH, 3)}, **attributes}


def make_metric_axis(manifest: RunManifest, metric_name: str | None = None) -> PlotlyObject:
    """Make the axis of `metric_name`, by default the run's metric."""
    return make_axis(format_metric_label(manifest, metric_name, include_arguments=False))


def make_narrow_variant(**layout: Any) -> PlotlyObject:
    """Make the `meta` of a figure to which `layout` applies on a phone."""
    return {"variants": [{"max_width": _MAX_PHONE_WIDTH, "layout": layout}]}


def make_category_axis(
    categories: Sequence[object], max_length: int = 24, *, reverse: bool = False, **attributes: Any
) -> PlotlyObject:
    """Make a numeric axis with the escaped `categories` as the tick labels at 0, 1, 2 and so on.

    A native category axis would parse some names as numbers or dates.
    """
    axis_range = [-0.5, len(categories) - 0.5]
    return {
        "tickvals": list(range(len(categories))),
        "ticktext": [escape_plotly_text(category, max_length) for category in categories],
        "range": axis_range[::-1] if reverse else axis_range,
        "showgrid": False,
        **attributes,
    }


def make_annotation(text: str, x: float, y: float, **attributes: Any) -> PlotlyObject:
    """Make an annotation at `x` and `y`, which are fractions of the plot area by default."""
    return {"text": text, "x": x, "y": y, "xref": "paper", "yref": "paper", "showarrow": False, **attributes}


def make_marker_trace(
    x: Iterable[float | None], y: Iterable[float | None], hover_texts: Iterable[str], **attributes: Any
) -> PlotlyObject:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": list(x),
        "y": list(y),
        "hovertext": list(hover_texts),
        "hoverinfo": "text",
        **attributes,
    }


def make_line_trace(
    x: Iterable[float | None], y: Iterable[float | None], name: str, **line_style: Any
) -> PlotlyObject:
    """Make a line through `x` and `y`. None interrupts the line, and `name` is escaped."""
    return {
        "type": "scatter",
        "mode": "lines",
        "x": list(x),
        "y": list(y),
        "name": escape_plotly_text(name, 80),
        "line": line_style,
    }


def make_multiline_trace(
    lines: Iterable[Iterable[tuple[float, float]]], name: str, **line_style: Any
) -> PlotlyObject:
    """Make one trace of several unconnected `lines` of (x, y) points."""
    points = [point for line in lines for point in (*line, (None, None))]
    return make_line_trace([x for x, _ in points], [y for _, y in points], name, **line_style)
