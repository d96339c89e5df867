"""Write figures to PDF and SVG files."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib import style

from rayimb.atomic_write import write_atomically
from rayimb.config.parsers import StrPath
from rayimb.errors import InputError, format_option
from rayimb.report.figures.layout import FigureSpec
from rayimb.report.static_figures.drawing import draw_figure
from rayimb.report.static_figures.styles import convert_markup

# It identifies the files that may be replaced.
_CREATOR = "rayimb figure export"
# By suffix. Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    ".pdf": {"Creator": _CREATOR, "CreationDate": None},
    ".svg": {"Creator": _CREATOR, "Date": None},
}
_MATPLOTLIB_SETTINGS: Any = {
    # A dollar sign in a user's name is text.
    "text.parse_math": False,
    # Publishers reject the default, Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": _CREATOR,
    "axes.formatter.useoffset": False,
}


def save_figure(spec: FigureSpec, path: StrPath, *, overwrite: bool) -> None:
    """Write `spec` to `path`. Raise an `InputError` if it has no data."""
    if not spec["data"]:
        reason = convert_markup(spec["layout"]["annotations"][0]["text"])
        raise InputError(f"The figure has no data. {reason}")
    save_figures({Path(path).expanduser(): spec}, overwrite=overwrite)


def save_figures(specs_by_path: Mapping[Path, FigureSpec], *, overwrite: bool) -> None:
    """Write each figure in the format of its suffix. No file is written unless all paths are valid."""
    try:
        for path in specs_by_path:
            _validate_path(path, overwrite=overwrite)
        for path, spec in specs_by_path.items():
            content = _render_figure(spec, path.suffix.lower())
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _validate_path(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in _METADATA:
        raise InputError(f"A figure's file name must end in .pdf or .svg, unlike {path}.")
    if path.exists() and not overwrite and path.stat().st_size and _CREATOR.encode() not in path.read_bytes():
        raise InputError(
            f"{path} exists and was not written by rayimb. Choose another path, or replace it with "
            f"{format_option('overwrite', True)}."
        )


def _render_figure(spec: FigureSpec, suffix: str) -> bytes:
    buffer = io.BytesIO()
    with style.context(["default", _MATPLOTLIB_SETTINGS]):
        figure = draw_figure(spec)
        figure.savefig(buffer, format=suffix[1:], bbox_inches="tight", metadata=_METADATA[suffix])
    return buffer.getvalue()
