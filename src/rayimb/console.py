"""The console for progress output and notes."""

import sys

from rich.console import Console


def create_progress_console(*, quiet: bool = False) -> Console:
    """Create a console on standard error that prints text without interpreting markup.

    Live displays are limited to terminals. In a notebook they require ipywidgets and warn without it.
    """
    return Console(
        stderr=True,
        quiet=quiet,
        force_terminal=sys.stderr.isatty(),
        force_jupyter=False,
        markup=False,
        highlight=False,
        emoji=False,
        soft_wrap=True,
    )
