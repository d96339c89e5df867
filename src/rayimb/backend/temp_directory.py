"""The directory for files that outlive a worker but not the run."""

import os
import tempfile
from pathlib import Path

import ray


def get_temp_directory() -> Path:
    """Return this node's Ray directory. That of a local cluster is deleted even if the driver is killed."""
    directory = ray.get_runtime_context().get_temp_dir()
    return Path(directory if os.access(directory, os.W_OK) else tempfile.gettempdir())
