"""Access to the packaged templates, scripts and style sheets."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

STATIC_DIRECTORY = Path(__file__).parent / "static"


@cache
def get_template_environment() -> Environment:
    """Return the Jinja environment, which escapes every value by default."""
    return Environment(
        loader=PackageLoader("rayimb.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def read_static_file(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text(encoding="utf-8")
