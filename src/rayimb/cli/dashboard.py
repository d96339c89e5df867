"""`rayimb dashboard`."""

import time

import click

from rayimb.cli.options import print_notes


@click.command("dashboard")
@click.argument("path", metavar="RUN_OR_DIRECTORY")
@click.option("--port", type=int, default=0, help="The port on 127.0.0.1.  [default: any free port]")
def dashboard_command(path: str, port: int) -> None:
    """Serve a run, a suite or a directory of runs, on loopback, and print the URL."""
    from rayimb.dashboard.server import serve_dashboard

    with serve_dashboard(path, port) as url:
        click.echo(url)
        print_notes(["Press Ctrl-C to stop."])
        while True:
            time.sleep(3600)
