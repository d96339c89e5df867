"""Execution of evaluations: a split is encoded once, resampled once per method and scored per classifier."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd
import ray
from ray.data.exceptions import UserCodeException
from ray.exceptions import RayError

from rayimb.backend import tasks
from rayimb.backend.calls import Call, Failure, create_failure, run_call, serialize_calls
from rayimb.backend.cluster.ray_private_api import get_trial_runtime_env
from rayimb.backend.code_shipping import serialize_object
from rayimb.backend.parallel_map import map_calls
from rayimb.backend.trial_resources import TrialResources, prepare_resources
from rayimb.classifiers.base import ClassifierSpec
from rayimb.config.search_space import ParamValues
from rayimb.errors import RunError, format_exception_message
from rayimb.evaluation.fold_data import LabeledData
from rayimb.evaluation.fold_scoring import EvaluationResult, PostResamplingSplit
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.methods.base import Method
from rayimb.methods.objective import Objective
from rayimb.search.timeout_policy import TimeoutPolicy
from rayimb.splitters.base import Split
from rayimb.storage.records import EvaluationKey

# Resamplings in flight per CPU: enough to occupy workers at the end of a batch, few enough to bound memory.
PREFETCH_PER_CPU = 6
# After one resampling finishes, the time to wait for others to join its batch.
BATCH_TIMEOUT_SECONDS = 0.2

type TaskResult = EvaluationResult | list[ClassQuality] | Failure


@dataclass(frozen=True, eq=False)
class EvaluationTask:
    """The evaluation of `classifier` or, if it is None, of the quality of the synthetic rows.

    `post_split` and `bootstrap` are passed to `evaluate_classifier`. `duplicate_keys` identify
    evaluations that would have the same result.
    """

    key: EvaluationKey
    classifier: ClassifierSpec | None = None
    post_split: PostResamplingSplit | None = None
    bootstrap: bool = False
    duplicate_keys: Sequence[EvaluationKey] = ()

    @property
    def kind(self) -> Hashable:
        """The key that the same evaluation has on every fold and repeat."""
        return replace(self.key, fold=0, repeat=0, seed=0)


@dataclass(frozen=True, eq=False)
class ResamplingJob:
    """One resampling of `split`, and the `tasks` that use its result."""

    split: Split
    method: Method[Any]
    params: ParamValues
    tasks: Sequence[EvaluationTask]


@dataclass(frozen=True, eq=False)
class _SubmittedJob:
    job: ResamplingJob
    fold_ref: ray.ObjectRef
    result_ref: ray.ObjectRef


class EvaluationExecutor:
    """Stores `data` in Ray's object store and runs tasks on its splits.

    Parameters
    ----------
    data : LabeledData
    objective : Objective
    resources : TrialResources
    top_features : int or None
        The number of columns that feature selection retains in every fold.
    padding_method, padding_params
        The method that generates the `padding_row_count` majority-class rows of a split, and its parameters.
    timeout_policy : TimeoutPolicy, optional
    store_note : callable, optional
        Receives the messages about unusable devices and missing nodes.
    """

    def __init__(
        self,
        data: LabeledData,
        objective: Objective,
        resources: TrialResources,
        *,
        top_features: int | None,
        padding_method: Method[Any],
        padding_params: ParamValues,
        timeout_policy: TimeoutPolicy | None = None,
        store_note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.objective = objective
        self.resources = resources
        # By split, the `TrainingData` with a warm cache that later resamplings reuse.
        self.warm_data_refs: dict[Split, ray.ObjectRef] = {}
        # The results of a search on the final splits, by the key of the final evaluation that they replace.
        self.reusable_results: dict[EvaluationKey, TaskResult] = {}
        self._data_ref = ray.put(data)
        self._top_features = top_features
        self._padding_method = padding_method
        self._padding_params = padding_params
        self._timeout_policy = timeout_policy or TimeoutPolicy()
        prepare_resources(resources, store_note)

    def close(self) -> None:
        """Release the excluded devices, because a cluster that rayimb did not start outlives the run."""
        self.resources.quarantine.release_devices()

    def prepare_fold(self, split: Split) -> ray.ObjectRef:
        """Submit the encoding and padding of `split`. Return a reference to its `Fold`."""
        return self._submit_task(
            tasks.prepare_fold,
            self._data_ref,
            split,
            self.objective,
            self._top_features,
            self._padding_method,
            self._padding_params,
            self.resources.gpu_fraction,
            uses_gpu=split.padding_row_count > 0 and self._padding_method.traits.uses_gpu,
        )

    def submit_cache_warmup(
        self, fold_ref: ray.ObjectRef, methods: Sequence[tuple[Method[Any], ParamValues]]
    ) -> ray.ObjectRef:
        """Submit `warm_cache` of `methods`, each with its parameters. Return a `TrainingData` reference."""
        return self._submit_task(
            tasks.warm_cache,
            fold_ref,
            [(serialize_object(method), params) for method, params in methods],
            self.resources.gpu_fraction,
            uses_gpu=any(method.warms_cache_on_gpu for method, _ in methods),
        )

    def prepare_search_fold(
        self, fold_ref: ray.ObjectRef, data_ref: ray.ObjectRef, fold_index: int, minority_count: int
    ) -> ray.ObjectRef:
        """Submit `prepare_search_fold`, where `data_ref` is from `submit_cache_warmup`."""
        return self._submit_task(tasks.prepare_search_fold, fold_ref, data_ref, fold_index, minority_count)

    def wait_for_gpu_tasks(self, refs: Sequence[ray.ObjectRef]) -> None:
        """Wait until the tasks of `refs` have finished, if tasks in this run reserve GPUs."""
        if self.resources.gpu_fraction:
            ray.wait(list(refs), num_returns=len(refs), fetch_local=False)

    def submit_sampler_fit(
        self, target: pd.Series, method: Method[Any], params: ParamValues, seed: int
    ) -> ray.ObjectRef:
        """Submit the fit of a sampler on the first rows, whose labels are `target`.

        Return a reference to the contents of the saved sampler's files, by file name.
        """
        return self._submit_task(
            tasks.fit_sampler,
            self._data_ref,
            target,
            method,
            params,
            self.objective,
            self._top_features,
            seed,
            self.resources.gpu_fraction,
            uses_gpu=method.traits.uses_gpu,
        )

    def run_jobs(
        self, jobs: Iterable[ResamplingJob], folds: Mapping[Split, ray.ObjectRef] | None = None
    ) -> Iterator[tuple[EvaluationTask, TaskResult]]:
        """Run `jobs`, and yield every task with its result as it finishes.

        Jobs on the same split should be consecutive, so that it is encoded once. `folds` holds the splits
        that are already prepared. Tasks run in batches over the finished resamplings, so that no task
        occupies a worker while it waits. Those that a broken device failed run again at the end.
        """
        quarantine = self.resources.quarantine
        while True:
            retried_tasks: dict[ResamplingJob, list[EvaluationTask]] = {}
            has_fault = False
            for job, task, result in self._run_round(jobs, folds or {}):
                if isinstance(result, EvaluationResult):
                    self._timeout_policy.record_duration(task.kind, result.resample_seconds + result.seconds)
                elif isinstance(result, Failure) and result.device:
                    has_fault = True
                    if quarantine.record_fault(task.key, result.device, result.reason):
                        retried_tasks.setdefault(job, []).append(task)
                        continue
                yield task, result
            if not has_fault:
                return
            quarantine.exclude_devices()
            jobs = [replace(job, tasks=job_tasks) for job, job_tasks in retried_tasks.items()]

    def _run_round(
        self, jobs: Iterable[ResamplingJob], folds: Mapping[Split, ray.ObjectRef]
    ) -> Iterator[tuple[ResamplingJob, EvaluationTask, TaskResult]]:
        submissions = self._submit_jobs(jobs, folds)
        in_flight: dict[ray.ObjectRef, _SubmittedJob] = {}
        max_in_flight = PREFETCH_PER_CPU * max(self.resources.cpu_count, self.resources.concurrency)

        def submit_more_jobs() -> None:
            for submitted in islice(submissions, max_in_flight - len(in_flight)):
                in_flight[submitted.result_ref] = submitted

        try:
            submit_more_jobs()
            while in_flight:
                batch = [in_flight.pop(ref) for ref in _wait_for_batch(list(in_flight))]
                submit_more_jobs()
                yield from self._evaluate_batch(batch)
        finally:
            cancel_tasks(in_flight)

    def _submit_jobs(
        self, jobs: Iterable[ResamplingJob], folds: Mapping[Split, ray.ObjectRef]
    ) -> Iterator[_SubmittedJob]:
        current_split = None
        for job in jobs:
            if job.split is not current_split:
                current_split = job.split
                fold_ref = folds.get(job.split) or self.prepare_fold(job.split)
            result_ref = self._submit_task(
                tasks.resample_fold,
                fold_ref,
                job.method,
                job.params,
                self.resources.gpu_fraction,
                self.warm_data_refs.get(job.split) if job.method.traits.uses_gpu else None,
                uses_gpu=job.method.traits.uses_gpu,
                kind=job.tasks[0].kind,
            )
            yield _SubmittedJob(job, fold_ref, result_ref)

    def _evaluate_batch(
        self, batch: Sequence[_SubmittedJob]
    ) -> Iterator[tuple[ResamplingJob, EvaluationTask, TaskResult]]:
        batch_tasks = [(submitted.job, task) for submitted in batch for task in submitted.job.tasks]
        calls = [self._create_call(task, submitted) for submitted in batch for task in submitted.job.tasks]
        for index, result in map_calls(calls, get_trial_runtime_env()):
            yield *batch_tasks[index], result

    def _create_call(self, task: EvaluationTask, submitted: _SubmittedJob) -> Call:
        refs = (submitted.fold_ref, submitted.result_ref)
        timeout_seconds = self._timeout_policy.get_timeout_seconds(task.kind)
        if task.classifier is None:
            return Call(tasks.assess_fold, refs, timeout_seconds)
        job = submitted.job
        arguments = (job.method, job.params, task.classifier, self.objective, task.post_split, task.bootstrap)
        return Call(tasks.evaluate_fold, (*refs, *arguments), timeout_seconds)

    def _submit_task(
        self, function: Callable[..., Any], *arguments: Any, uses_gpu: bool = False, kind: Hashable = None
    ) -> ray.ObjectRef:
        """Run `function` as a Ray task with the timeout of `kind`.

        The value of the returned reference is its result or a `Failure`.
        """
        (call,) = serialize_calls([Call(function, arguments, self._timeout_policy.get_timeout_seconds(kind))])
        options: dict[str, Any] = {
            **self.resources.get_task_options(uses_gpu=uses_gpu),
            "name": function.__name__,
            "runtime_env": get_trial_runtime_env(),
        }
        task: Any = ray.remote(**options)(run_call)
        # Ray schedules the task only when the references among its top-level arguments are ready.
        return task.remote(call.function, call.uses_cli_names, *call.arguments)


def _wait_for_batch(refs: list[ray.ObjectRef]) -> list[ray.ObjectRef]:
    """Wait until one of `refs` is ready, and return all that are ready shortly afterwards."""
    ray.wait(refs, fetch_local=False)
    ready_refs, _ = ray.wait(refs, num_returns=len(refs), timeout=BATCH_TIMEOUT_SECONDS, fetch_local=False)
    return ready_refs


def cancel_tasks(refs: Iterable[ray.ObjectRef]) -> None:
    """Cancel the tasks of `refs`, because a cluster that rayimb did not start outlives the run."""
    for ref in refs:
        with suppress(Exception):
            # A cooperative cancellation can interrupt `import torch`, which breaks the worker's later tasks.
            ray.cancel(ref, force=True)


def get_task_result(ref: ray.ObjectRef, description: str) -> Any:
    """Return the value of `ref`. If its task failed, raise a `RunError` that starts with `description`."""
    try:
        result = ray.get(ref)
    except RayError as error:
        result = create_failure(error)
    if isinstance(result, Failure):
        raise RunError(f"{description} failed. {result.reason}")
    return result


@contextmanager
def wrap_cluster_errors() -> Iterator[None]:
    """Convert a cluster fault inside the block into a `RunError`."""
    try:
        yield
    except (RayError, UserCodeException, ConnectionError) as error:
        raise RunError(
            "The Ray cluster failed. The stored results are intact, and the run can be resumed. "
            f"{format_exception_message(error)}"
        ) from error
