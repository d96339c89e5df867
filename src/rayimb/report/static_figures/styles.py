"""Conversion of plotly's units, colors and markup to those of Matplotlib."""

import html
import re
from typing import Any

from matplotlib.typing import ColorType

from rayimb.report.figures.layout import PlotlyObject
from rayimb.report.figures.theme import TEXT_COLOR
from rayimb.text import escape_control_characters

PIXELS_PER_INCH = 100
POINTS_PER_PIXEL = 72 / PIXELS_PER_INCH

_DEFAULT_FONT_PIXELS = 12


def merge_objects(defaults: PlotlyObject, values: PlotlyObject) -> PlotlyObject:
    """Merge `values` into `defaults` recursively, as plotly applies a template."""
    merged = defaults | values
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(defaults.get(key), dict):
            merged[key] = merge_objects(defaults[key], value)
    return merged


def convert_color(color: str) -> ColorType:
    """Convert a CSS color. Matplotlib reads names and hexadecimal codes, but not `rgba(...)`."""
    if not color.startswith("rgb"):
        return color
    red, green, blue, alpha = [*map(float, re.findall(r"[\d.]+", color)), 1.0][:4]
    return red / 255, green / 255, blue / 255, alpha


def convert_markup(markup: object) -> str:
    """Convert plotly `markup` to plain text."""
    lines = (html.unescape(re.sub(r"<[^>]*>", "", line)) for line in str(markup).split("<br>"))
    return "\n".join(map(escape_control_characters, lines))


def convert_font(font: PlotlyObject | None) -> dict[str, Any]:
    """Convert `font` to the keyword arguments of a Matplotlib text."""
    font = font or {}
    return {
        "color": convert_color(font.get("color", TEXT_COLOR)),
        "fontsize": font.get("size", _DEFAULT_FONT_PIXELS) * POINTS_PER_PIXEL,
    }
