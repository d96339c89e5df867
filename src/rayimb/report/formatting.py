"""Formatting of scores, sizes, timestamps and hyperparameters."""

import json
import math
from datetime import UTC, datetime

from rayimb.text import MISSING_TEXT


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    """Format `value` with `format_spec`, without a negative zero. None and NaN are missing values."""
    if value is None or math.isnan(value):
        return MISSING_TEXT
    return format(value, format_spec.replace(".", "z.", 1))


def format_interval(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return MISSING_TEXT
    return f"{format_number(low)} to {format_number(high)}"


def format_bytes(byte_count: float | None) -> str:
    if byte_count is None:
        return MISSING_TEXT
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:.1f} GB"
    return f"{byte_count / 1e6:.0f} MB"


def format_timestamp(timestamp: float) -> str:
    """Format the Unix time `timestamp` in the local time zone."""
    return datetime.fromtimestamp(timestamp, UTC).astimezone().strftime("%Y-%m-%d %H:%M %Z")


def format_parameter(value: object) -> str:
    """Format `value`, a hyperparameter or a setting of any JSON type, for display."""
    if value is None or isinstance(value, str):
        return value or MISSING_TEXT
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_parameter, value)) or MISSING_TEXT
    return json.dumps(value, ensure_ascii=False)
