"""The `rayimb demo` command."""

import shlex
from typing import Any

import click

from rayimb.cli.options import add_cluster_options, add_out_option, print_notes
from rayimb.cli.output import print_run

_MODEL_FILE = "demo.model"


@click.command("demo")
@add_out_option
@add_cluster_options
def demo_command(as_json: bool, **flags: Any) -> None:
    """Run a short search on real data that needs no download, and export its model."""
    from rayimb.api.studies import tune
    from rayimb.console import create_progress_console
    from rayimb.io.demo_dataset import DEMO_SOURCE, DEMO_TARGET

    run = tune(DEMO_SOURCE, DEMO_TARGET, trials=3, folds=3, classifiers="logistic,tree,boosting", **flags)
    model_path = run.path / _MODEL_FILE
    with create_progress_console().status("Fitting the recommended model"):
        run.export_model(model_path)
    print_run(run, as_json, suggest_export=False)
    predict_command = ["rayimb", "predict", str(model_path), DEMO_SOURCE, "--out", "scored.csv"]
    print_notes([f"Model: {model_path}", f"Apply it with: {shlex.join(predict_command)}"])
