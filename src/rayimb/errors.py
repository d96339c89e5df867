"""Expected failures, and helpers that format their messages. Any other exception is a bug."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from os import PathLike, fspath

_MAX_MESSAGE_LENGTH = 500
_uses_cli_names = ContextVar("uses_cli_names", default=False)


class RayimbError(Exception):
    """Base class of every expected failure. The message names the parameter, its value and the fix."""


class InputError(RayimbError, ValueError):
    """The data or the settings are invalid."""


class TrainingError(RayimbError):
    """A method diverged, ran out of memory or cannot generate the requested rows."""


class RunError(RayimbError):
    """A run could not be completed or stored."""


class Interrupted(KeyboardInterrupt):
    """SIGINT or SIGTERM stopped a run. The message explains how to resume it."""


@contextmanager
def use_cli_option_names() -> Iterator[None]:
    """Make messages name command-line flags instead of Python parameters inside the block."""
    token = _uses_cli_names.set(True)
    try:
        yield
    finally:
        _uses_cli_names.reset(token)


@contextmanager
def prefix_input_errors(prefix: str) -> Iterator[None]:
    """Start the message of an `InputError` inside the block with `prefix`, which names a location."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def format_option(name: str, value: object = None) -> str:
    """Format the setting `name`, with `value` if it is not None, in the syntax of the calling interface.

    Examples
    --------
    >>> format_option("date_order", "dmy")
    "date_order='dmy'"
    >>> with use_cli_option_names():
    ...     format_option("date_order", "dmy")
    '--date-order dmy'
    """
    if not _uses_cli_names.get():
        return name if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


def format_resume_call(run_path: str | PathLike[str]) -> str:
    """Format the command or the Python call that resumes the run at `run_path`."""
    if _uses_cli_names.get():
        return f"rayimb resume {shlex.quote(fspath(run_path))}"
    return f"rayimb.resume({fspath(run_path)!r})"


def format_suggestion(invalid_name: object, valid_names: Iterable[object], limit: int = 12) -> str:
    """Suggest the valid name closest to `invalid_name`, or list the first `limit` valid names."""
    names = [str(name) for name in valid_names]
    candidates = [name for name in names if name != str(invalid_name)]
    if close_matches := get_close_matches(str(invalid_name), candidates, n=1):
        return f"Did you mean {close_matches[0]!r}?"
    suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"Choose from {', '.join(map(repr, names[:limit]))}{suffix}."


def format_exception_message(error: BaseException) -> str:
    """Format `error` as one line. Exceptions that rayimb does not define are prefixed with their type."""
    message = " ".join(str(error).split())[:_MAX_MESSAGE_LENGTH]
    return message if isinstance(error, RayimbError) else f"{type(error).__name__}: {message}"
