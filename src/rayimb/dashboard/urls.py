"""The URLs of the pages of runs and suites, and the view options in their parameters."""

from collections.abc import Callable, Mapping
from typing import TypedDict, cast
from urllib.parse import quote, urlencode

from rayimb.errors import InputError
from rayimb.storage.run_reader import RunReader
from rayimb.storage.suite import SuiteReader


class ViewOptions(TypedDict, total=False):
    """The URL parameters that select what a page, a figure or the trial table displays."""

    protocol: str
    ratio: float
    classifier: str
    method: str
    metric: str
    search: int
    trial: int
    after: int
    sort: str


_OPTION_PARSERS: dict[str, Callable[[str], object]] = {
    "protocol": str,
    "ratio": float,
    "classifier": str,
    "method": str,
    "metric": str,
    "search": int,
    "trial": int,
    "after": int,
    "sort": str,
}


def parse_view_options(parameters: Mapping[str, str]) -> ViewOptions:
    """Convert the view options among the URL `parameters` to their types, and ignore other parameters."""
    options = {}
    for name, parse_value in _OPTION_PARSERS.items():
        if name not in parameters:
            continue
        try:
            options[name] = parse_value(parameters[name])
        except ValueError:
            raise InputError(
                f"The URL parameter {name} cannot be {parameters[name]!r}. Use a number."
            ) from None
    return cast(ViewOptions, options)


def build_run_url(reader: RunReader, /, *segments: object, **query: object) -> str:
    """Return the URL of the run of `reader`, extended by the path `segments` and the `query` parameters."""
    path = "/".join(quote(str(segment), safe="") for segment in ("runs", reader.name, *segments))
    return f"/{path}?{urlencode(query)}" if query else f"/{path}"


def build_suite_url(reader: SuiteReader) -> str:
    """Return the URL of the suite of `reader`, which is inside the served directory."""
    return f"/suites/{quote(reader.path.name, safe='')}"
