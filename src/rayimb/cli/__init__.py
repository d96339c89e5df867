"""The `rayimb` command. Each subcommand imports the numerical libraries only when it runs."""

import io
import sys
from pkgutil import resolve_name
from typing import Any

import click

from rayimb.errors import InputError, Interrupted, RayimbError, use_cli_option_names
from rayimb.gc_tuning import reduce_gc_frequency

COMMAND_NAMES = (
    "tune",
    "compare",
    "benchmark",
    "export",
    "predict",
    "balance",
    "inspect",
    "resume",
    "report",
    "dashboard",
    "demo",
)


class _LazyGroup(click.Group):
    """Imports subcommands on demand, and prints an expected failure as one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            resolve_name(f"rayimb.cli.{cmd_name}:{cmd_name}_command") if cmd_name in COMMAND_NAMES else None
        )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with use_cli_option_names():
                return super().invoke(ctx)
        except click.UsageError as error:
            message = f"Error: {error.format_message()}"
            exit_code = 2
        except RayimbError as error:
            message = f"Error: {error}"
            exit_code = 2 if isinstance(error, InputError) else 1
        except KeyboardInterrupt as error:
            message = str(error) if isinstance(error, Interrupted) else "Interrupted."
            exit_code = 130
        click.echo(message, err=True)
        sys.exit(exit_code)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="rayimb")
def main() -> None:
    """Find the best way to handle class imbalance in a table."""
    reduce_gc_frequency()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A table's values may not be encodable in the terminal's locale.
        sys.stdout.reconfigure(errors="backslashreplace")
