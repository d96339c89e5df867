"""A grid of subplots that has fewer columns on a narrower page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rayimb.report.figures.layout import (
    FigureSpec,
    PlotlyObject,
    estimate_text_width,
    make_annotation,
    make_figure,
)

# All lengths are in pixels.
_TITLE_HEIGHT = 30
_RIGHT_MARGIN = 28
_LEGEND_ROW_HEIGHT = 21
_LEGEND_SYMBOL_WIDTH = 46


class Subplot(NamedTuple):
    title: str
    traces: list[PlotlyObject]
    x_axis: PlotlyObject
    y_axis: PlotlyObject


def make_subplot_grid(
    subplots: Sequence[Subplot],
    max_column_count: int,
    *,
    min_subplot_width: int = 200,
    label_width: int = 56,
    subplot_height: int = 130,
    row_spacing: int = 76,
    **layout: Any,
) -> FigureSpec:
    """Arrange `subplots` row by row in `max_column_count` columns, or in as many as fit the page.

    All lengths are in pixels. `label_width` is reserved for the tick labels and the title of a y axis.
    """
    traces: list[PlotlyObject] = []
    axes = {}
    for index, subplot in enumerate(subplots):
        suffix = _format_axis_suffix(index)
        axes[f"xaxis{suffix}"] = {"anchor": f"y{suffix}", "automargin": False} | subplot.x_axis
        axes[f"yaxis{suffix}"] = {"anchor": f"x{suffix}", "automargin": False} | subplot.y_axis
        traces += [trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} for trace in subplot.traces]
    legend_names = [trace["name"] for trace in traces if trace.get("showlegend") and layout.get("showlegend")]
    titles = [subplot.title for subplot in subplots]
    grid = _Grid(titles, legend_names, min_subplot_width, label_width, subplot_height, row_spacing)
    grid_layout = grid.make_layout(max_column_count)
    for name, axis in axes.items():
        grid_layout[name] |= axis
    grid_layout["meta"] = {
        "min_width": grid.compute_min_width(1),
        "variants": [
            {"max_width": grid.compute_min_width(column_count + 1), "layout": grid.make_layout(column_count)}
            for column_count in range(1, max_column_count)
        ],
    }
    return make_figure(traces, **{"showlegend": False} | grid_layout | layout)


def _format_axis_suffix(subplot_index: int) -> str:
    """Return the suffix of a subplot's axes, which plotly names x, x2, x3 and so on."""
    return str(subplot_index + 1) if subplot_index else ""


@dataclass(frozen=True)
class _Grid:
    titles: Sequence[str]
    legend_names: Sequence[str]
    min_subplot_width: int
    label_width: int
    subplot_height: int
    row_spacing: int

    def compute_min_width(self, column_count: int) -> int:
        return column_count * (self.label_width + self.min_subplot_width + _RIGHT_MARGIN)

    def make_layout(self, column_count: int) -> PlotlyObject:
        """Return the entries of the layout that depend on `column_count`."""
        row_height = self.subplot_height + self.row_spacing
        grid_height = math.ceil(len(self.titles) / column_count) * row_height - self.row_spacing
        # The domains are fractions, so the gaps are narrowest at the minimum width.
        grid_width = self.compute_min_width(column_count) - self.label_width - _RIGHT_MARGIN
        top_margin = _TITLE_HEIGHT + self._compute_legend_height(grid_width)
        bottom_margin = self.row_spacing - 20
        layout: PlotlyObject = {
            "height": top_margin + grid_height + bottom_margin,
            "margin": {"t": top_margin, "b": bottom_margin, "l": self.label_width, "r": _RIGHT_MARGIN},
            "legend": {"y": 1 + (_TITLE_HEIGHT - 4) / grid_height, "tracegroupgap": 0},
            "annotations": [],
        }
        for index, title in enumerate(self.titles):
            row, column = divmod(index, column_count)
            left = self.compute_min_width(column) / grid_width
            right = min(left + self.min_subplot_width / grid_width, 1)
            top = 1 - row * row_height / grid_height
            bottom = max(top - self.subplot_height / grid_height, 0)
            suffix = _format_axis_suffix(index)
            layout[f"xaxis{suffix}"] = {"domain": [left, right]}
            layout[f"yaxis{suffix}"] = {"domain": [bottom, top]}
            layout["annotations"].append(
                make_annotation(f"<b>{title}</b>", left, top, xanchor="left", yanchor="bottom", yshift=2)
            )
        return layout

    def _compute_legend_height(self, grid_width: int) -> int:
        entry_width = _LEGEND_SYMBOL_WIDTH + estimate_text_width(self.legend_names, 80)
        return _LEGEND_ROW_HEIGHT * math.ceil(len(self.legend_names) / max(grid_width // entry_width, 1))
