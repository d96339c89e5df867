"""Text formatting shared by messages, progress output and pages."""

import re

MISSING_TEXT = "-"
# The zero-width non-joiner and joiner are part of ordinary words in several scripts.
_JOINERS = "\u200c\u200d"


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with control characters escaped so that a terminal does not run them."""
    return "".join(
        character if character.isprintable() or character in _JOINERS else ascii(character)[1:-1]
        for character in " ".join(text.split())
    )


def remove_addresses(text: str) -> str:
    """Return the repr `text` on one line and without memory addresses, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(text.split()))


def format_count(count: float, noun: str) -> str:
    """Format `count` followed by `noun` in the singular or the plural."""
    suffix = "" if count == 1 else "s"
    return f"{count:,.10g} {noun}{suffix}"


def format_duration(seconds: float | None) -> str:
    """Format `seconds` with at most two units, such as "2 min 5 s"."""
    if seconds is None:
        return MISSING_TEXT
    if seconds < 59.5:
        decimal_count = 2 if seconds < 1 else 1 if seconds < 10 else 0
        return f"{seconds:.{decimal_count}f} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        counts_by_unit = {"min": minutes, "s": remaining_seconds}
    else:
        counts_by_unit = {"h": minutes // 60, "min": minutes % 60}
    return " ".join(f"{count} {unit}" for unit, count in counts_by_unit.items() if count)
