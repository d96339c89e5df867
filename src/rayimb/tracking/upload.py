"""Requests to MLflow. They run in a process of their own, which `client.py` starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mlflow import MlflowClient

# It identifies an MLflow run, so that logging again updates the run instead of duplicating it.
_KEY_TAG = "rayimb.key"
_PARENT_TAG = "mlflow.parentRunId"


class MetricPoint(NamedTuple):
    name: str
    value: float
    timestamp: float
    step: int = 0


@dataclass(frozen=True, kw_only=True)
class TrackedRun:
    """The content of one MLflow run. Times are Unix times in seconds, and `status` is one of MLflow's."""

    key: str
    name: str
    status: str
    start_time: float
    end_time: float
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Sequence[MetricPoint]


def upload_runs(experiment_name: str, parent: TrackedRun, children: Sequence[TrackedRun]) -> str:
    """Create or update `parent`, add the `children` that it lacks, and return its run id."""
    from mlflow import MlflowClient, MlflowException

    client = MlflowClient()
    if client.get_experiment_by_name(experiment_name) is None:
        try:
            client.create_experiment(experiment_name)
        except MlflowException as error:
            # Another run of a suite may have created it meanwhile.
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
    experiment = client.get_experiment_by_name(experiment_name)
    assert experiment is not None
    experiment_id = experiment.experiment_id
    stored_parent = _find_runs(client, experiment_id, _KEY_TAG, parent.key).get(parent.key)
    parent_id = stored_parent.run_id if stored_parent else _create_run(client, experiment_id, parent, {})
    _log_values(client, parent_id, parent)
    stored_children = _find_runs(client, experiment_id, _PARENT_TAG, parent_id)
    for child in children:
        if (stored := stored_children.get(child.key)) is None:
            _log_values(client, _create_run(client, experiment_id, child, {_PARENT_TAG: parent_id}), child)
        elif stored.status != child.status:
            _log_values(client, stored.run_id, child)
    return parent_id


def upload_artifacts(run_id: str, paths: Sequence[Path], model_path: Path | None) -> None:
    """Attach the files `paths` to the run `run_id`, and `model_path` as the pyfunc model "model"."""
    from mlflow import MlflowClient, pyfunc

    client = MlflowClient()
    for path in paths:
        client.log_artifact(run_id, str(path))
    if model_path is not None:
        model_directory = model_path.with_name("model")
        pyfunc.save_model(
            model_directory,
            loader_module="rayimb.tracking.pyfunc_loader",
            data_path=model_path,
            pip_requirements=[f"rayimb=={version('rayimb')}"],
        )
        client.log_artifacts(run_id, str(model_directory), model_directory.name)


class _StoredRun(NamedTuple):
    run_id: str
    status: str


def _find_runs(client: MlflowClient, experiment_id: str, tag: str, value: str) -> dict[str, _StoredRun]:
    """Return the runs whose `tag` equals `value`, by key."""
    runs: dict[str, _StoredRun] = {}
    page_token = None
    while True:
        page = client.search_runs([experiment_id], f"tags.`{tag}` = '{value}'", page_token=page_token)
        runs |= {run.data.tags.get(_KEY_TAG): _StoredRun(run.info.run_id, run.info.status) for run in page}
        if not (page_token := page.token):
            return runs


def _create_run(client: MlflowClient, experiment_id: str, run: TrackedRun, tags: Mapping[str, str]) -> str:
    start_time = _convert_to_milliseconds(run.start_time)
    return client.create_run(experiment_id, start_time, {_KEY_TAG: run.key, **tags}, run.name).info.run_id


def _log_values(client: MlflowClient, run_id: str, run: TrackedRun) -> None:
    from mlflow.entities import Metric, Param, RunTag

    metrics = [
        Metric(point.name, point.value, _convert_to_milliseconds(point.timestamp), point.step)
        for point in run.metrics
    ]
    params = [Param(*item) for item in run.params.items()]
    client.log_batch(run_id, metrics, params, [RunTag(*item) for item in run.tags.items()], synchronous=True)
    client.set_terminated(run_id, run.status, _convert_to_milliseconds(run.end_time))


def _convert_to_milliseconds(timestamp: float) -> int:
    return round(1000 * timestamp)
