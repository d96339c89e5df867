"""Options that control what a driver shows. A run does not store them."""

from typing import Any, Self

from pydantic import Field

from rayimb.config.base import CommandOptions


class OutputOptions(CommandOptions):
    """Whether to serve the dashboard, show Ray's logs and suppress progress, and where to track the run."""

    dashboard: bool = False
    verbose: bool = False
    quiet: bool = False
    # It may contain credentials.
    mlflow_uri: str | None = Field(None, repr=False)

    @classmethod
    def pop_from(cls, values: dict[str, Any]) -> Self:
        """Remove the output options from the settings `values`, and return them."""
        mlflow_uri = values.pop("mlflow_uri", None)
        switches = {name: bool(values.pop(name, False)) for name in ("dashboard", "verbose", "quiet")}
        return cls(**switches, mlflow_uri=str(mlflow_uri) if mlflow_uri else None)
