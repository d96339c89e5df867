"""Options that control how a table is read."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from rayimb.config.base import CommandOptions, Names


def _wrap_string(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


class ReadOptions(CommandOptions):
    """Column roles and file format options. docs/input-files.md describes each field."""

    target: str | None = None
    group: str | None = None
    time_column: str | None = None
    weight_column: str | None = None
    random_split: bool = False
    drop: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    constraints: Annotated[tuple[str, ...], BeforeValidator(_wrap_string)] = ()
    no_header: bool = False
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    sheet: str | None = None
