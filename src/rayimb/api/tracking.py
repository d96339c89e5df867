"""Log a complete run, its trials and its model to MLflow."""

import os
import shlex
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rayimb.errors import InputError, RunError, format_exception_message, format_option
from rayimb.storage.run_reader import REPORT_FILE, SUMMARY_FILE
from rayimb.text import escape_control_characters
from rayimb.tracking.client import TrackingClient
from rayimb.tracking.records import create_parent_run, create_trial_run
from rayimb.tracking.upload import upload_artifacts, upload_runs

if TYPE_CHECKING:
    from rayimb.api.run import Run

_DEFAULT_EXPERIMENT = "rayimb"
# These bound a server that responds, but too slowly. A silent one exceeds the timeout of the first request.
_BASE_TIMEOUT_SECONDS = 60
_TIMEOUT_SECONDS_PER_TRIAL = 2
_MIN_UPLOAD_BYTES_PER_SECOND = 100_000


class TrackingMessage(NamedTuple):
    is_success: bool
    text: str


def check_tracking_available(uri: str | None) -> None:
    """Raise an `InputError` if `uri` is set and MLflow is not installed."""
    if uri and find_spec("mlflow") is None:
        raise InputError(
            f"{format_option('mlflow_uri')} needs MLflow. Install it with `pip install 'rayimb[mlflow]'`."
        )


def track_run(run: Run, uri: str, data: Any) -> TrackingMessage:
    """Call `log_run`, and describe its outcome instead of raising an exception."""
    try:
        return TrackingMessage(True, f"Logged to MLflow at {log_run(run, uri, data)}.")
    except Exception as error:
        reason = str(error) if isinstance(error, RunError) else format_exception_message(error)
        command = f"rayimb report {shlex.quote(str(run.path))} --mlflow-uri URI"
        text = f"Warning: {reason.rstrip('.')}. The run is complete. Log it later with: {command}"
        return TrackingMessage(False, escape_control_characters(text))


def log_run(run: Run, uri: str, data: Any) -> str:
    """Implement `Run.log_to_mlflow`. Return the location of the MLflow run, without credentials."""
    check_tracking_available(uri)
    summary = run.read_summary()
    reader = run.reader
    client = TrackingClient(uri)
    children = [create_trial_run(trial, summary.metric) for trial in reader.state.trials.values()]
    run_id = client.call_function(
        upload_runs,
        os.environ.get("MLFLOW_EXPERIMENT_NAME", _DEFAULT_EXPERIMENT),
        create_parent_run(reader, summary),
        children,
        timeout=_BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_TRIAL * len(children),
    )
    paths = [path for name in (SUMMARY_FILE, REPORT_FILE) if (path := run.path / name).exists()]
    # The model is fitted only now that the server has responded.
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "model.rayimb")
        try:
            if summary.recommendation:
                run.export_model(model_path, data=data)
        except Exception as error:
            reason = format_exception_message(error)
            raise RunError(f"MLflow has the scores, but the model could not be exported. {reason}") from error
        has_model = model_path.exists()
        byte_count = sum(path.stat().st_size for path in (*paths, model_path) if path.exists())
        timeout = _BASE_TIMEOUT_SECONDS + byte_count / _MIN_UPLOAD_BYTES_PER_SECOND
        client.call_function(
            upload_artifacts, run_id, paths, model_path if has_model else None, timeout=timeout
        )
    return f"{client.public_uri} as the run {run_id}"
