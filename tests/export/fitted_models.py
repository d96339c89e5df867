"""Models that are exported from a stored run, without Ray."""

import shutil
from pathlib import Path

import rayimb

RELEASED_RUN = Path(__file__).parents[1] / "fixtures" / "run-format-1"


def export_released_run(directory, data, **options):
    """Export a copy of a run that commit 1048716 stored, and return the path of the model."""
    run_path = shutil.copytree(RELEASED_RUN, directory / "run", dirs_exist_ok=True)
    rayimb.load_run(run_path).export_model(directory / "model", data=data, **options)
    return directory / "model"
