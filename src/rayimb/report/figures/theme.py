"""The colors and the plotly template that all figures share."""

import colorsys

from rayimb.config.traits import TUNED_METHOD
from rayimb.report.run_metadata import list_method_names
from rayimb.storage.manifest import RunManifest

TEXT_COLOR = "#1d2733"
MUTED_COLOR = "#66717f"
FAINT_COLOR = "#a9b2bd"
GRID_COLOR = "#e9ecf0"
PRIMARY_COLOR = "#2563c9"
SECONDARY_COLOR = "#d9822b"
SUCCESS_COLOR = "#1b8a5a"
DANGER_COLOR = "#c8402f"

BLUE_SCALE = [[0, "#f2f6fc"], [1, "#6f9fe3"]]
RED_SCALE = [[0, "#fdf4f1"], [1, "#e8998b"]]

TRIAL_STATUS_COLORS = {
    "complete": PRIMARY_COLOR,
    "pruned": FAINT_COLOR,
    "running": SECONDARY_COLOR,
    "interrupted": SECONDARY_COLOR,
    "failed": DANGER_COLOR,
}

_PALETTE = (
    *("#39424e", "#8a6d4b", "#8793a1", "#b8a11f", "#1b8a5a", "#62b58a", "#1d9bb0", "#7c56c2"),
    *("#d9822b", "#d1528c", "#c8402f", "#8f2d5d", "#5b6f1e"),
)
# Multiples of this number modulo 1 are spread evenly over [0, 1), however many are taken.
GOLDEN_RATIO_CONJUGATE = 0.618034

# The width in pixels that a printed score needs in a heat map.
HEATMAP_CELL_WIDTH = 46
# The trace attributes of a heat map that prints its values.
ANNOTATED_HEATMAP_STYLE = {
    "texttemplate": "%{text}",
    "textfont": {"color": TEXT_COLOR, "size": 11},
    "hoverinfo": "skip",
    "showscale": False,
    "xgap": 2,
    "ygap": 2,
}

_AXIS_STYLE = {
    "gridcolor": GRID_COLOR,
    "linecolor": FAINT_COLOR,
    "zeroline": False,
    "ticks": "",
    "ticklabelstandoff": 4,
    "automargin": True,
    "tickfont": {"color": MUTED_COLOR, "size": 11},
    "title": {"font": {"color": MUTED_COLOR, "size": 12}, "standoff": 8},
}
PLOTLY_TEMPLATE = {
    "layout": {
        "font": {
            "family": "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif",
            "color": TEXT_COLOR,
        },
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 50, "r": 16, "t": 30, "b": 44},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT_COLOR, "font": {"color": TEXT_COLOR}},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": 11}},
        "xaxis": _AXIS_STYLE,
        "yaxis": _AXIS_STYLE,
    }
}


def get_series_color(index: int) -> str:
    """Return the color of the series at `index`. Indices past the palette get generated hues."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    hue = index * GOLDEN_RATIO_CONJUGATE % 1
    lightness = (0.35, 0.45, 0.55)[index % 3]
    channels = colorsys.hls_to_rgb(hue, lightness, 0.6)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def assign_method_colors(manifest: RunManifest) -> dict[str, str]:
    """Map every method of the run to a distinct color. The best trial has the primary color."""
    method_names = [name for name in list_method_names(manifest) if name != TUNED_METHOD]
    colors = {name: get_series_color(index) for index, name in enumerate(method_names)}
    return colors | {TUNED_METHOD: PRIMARY_COLOR}
