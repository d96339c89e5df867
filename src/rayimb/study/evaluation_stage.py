"""Evaluate methods on splits and store the results, skipping the evaluations that are already stored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rayimb.backend.evaluation_executor import EvaluationExecutor, EvaluationTask, ResamplingJob, TaskResult
from rayimb.backend.parallel_map import Failure
from rayimb.config.search_space import ParamValues, get_classifier_values, get_method_values
from rayimb.config.settings import CompareSettings
from rayimb.config.traits import TUNED_METHOD
from rayimb.evaluation.fold_scoring import EvaluationResult, PostResamplingSplit
from rayimb.large_tables.holdout_executor import HoldoutExecutor, SampledSplits
from rayimb.methods.base import Method
from rayimb.seeding import derive_seed
from rayimb.splitters.base import Split
from rayimb.storage.journal_format import compute_digest
from rayimb.storage.records import FINAL_STAGE, EvaluationKey, EvaluationRecord, QualityRecord
from rayimb.storage.run_state import RunState
from rayimb.storage.run_writer import RunWriter
from rayimb.study.plan import Plan


def run_evaluation_stage(
    writer: RunWriter,
    plan: Plan,
    executor: EvaluationExecutor,
    stage: str,
    splits: Sequence[Split],
    method_names: Sequence[str],
    folds: Mapping[Split, Any] | None = None,
) -> None:
    """Evaluate `method_names` with every classifier on `splits`. `folds` are references to encoded splits."""
    if stage == FINAL_STAGE and isinstance(executor, HoldoutExecutor):
        _run_streamed_stage(writer, plan, executor, method_names)
        return
    jobs = (job for split in splits for job in _create_jobs(writer.state, plan, stage, split, method_names))
    if stage == FINAL_STAGE and executor.reusable_results:
        remaining_jobs = [_store_reusable_results(writer, plan, executor, job) for job in jobs]
        jobs = (job for job in remaining_jobs if job.tasks)
    run_jobs(writer, plan, executor, jobs, folds)


def run_jobs(
    writer: RunWriter,
    plan: Plan,
    executor: EvaluationExecutor,
    jobs: Iterable[ResamplingJob],
    folds: Mapping[Split, Any] | None,
) -> None:
    """Run `jobs`, and store every result."""
    for task, result in executor.run_jobs(jobs, folds):
        _store_result(writer, plan, task, result)
        if plan.tests_on_search_folds and task.key.stage != FINAL_STAGE:
            executor.reusable_results[replace(task.key, stage=FINAL_STAGE)] = result


def _run_streamed_stage(
    writer: RunWriter, plan: Plan, executor: HoldoutExecutor, method_names: Sequence[str]
) -> None:
    """Run the final evaluations on all held-out rows of a large table."""
    data = plan.data
    settings = plan.settings
    assert data.split_rule is not None
    splits = SampledSplits(
        data.main_dataset,
        list(data.dataset.X),
        settings.read_options,
        data.split_rule,
        plan.final.splits,
        settings.seed,
    )
    for split in plan.final.splits:
        if _create_jobs(writer.state, plan, FINAL_STAGE, split, method_names):
            # The stored test rows depend on all classifiers of the pass, and intervals need the same rows for
            # each. Stored evaluations are therefore repeated, and only their predictions are replaced.
            jobs = _create_jobs(writer.state, plan, FINAL_STAGE, split, method_names, repeats_stored=True)
            for task, result in executor.run_split_jobs(jobs, splits):
                _store_result(writer, plan, task, result)


def _store_reusable_results(
    writer: RunWriter, plan: Plan, executor: EvaluationExecutor, job: ResamplingJob
) -> ResamplingJob:
    """Store the results of `job` that the search has already computed, and return the rest of it."""
    remaining_tasks = []
    for task in job.tasks:
        if (result := executor.reusable_results.get(task.key)) is None:
            remaining_tasks.append(task)
        else:
            _store_result(writer, plan, task, result)
    return replace(job, tasks=remaining_tasks)


def _store_result(writer: RunWriter, plan: Plan, task: EvaluationTask, result: TaskResult) -> None:
    for key in (task.key, *task.duplicate_keys):
        digest = compute_digest(key)
        if isinstance(result, EvaluationResult):
            _store_evaluation(writer, plan, key, result)
        elif not isinstance(result, Failure):
            writer.append_record(QualityRecord(key=key, digest=digest, classes=result))
        elif key.classifier is None:
            # The evaluations that share a failed resampling store its error.
            writer.append_record(QualityRecord(key=key, digest=digest, classes=[]))
        elif key not in writer.state.evaluations:
            writer.append_record(
                EvaluationRecord(key=key, digest=digest, status="failed", error=result.reason)
            )


def _store_evaluation(writer: RunWriter, plan: Plan, key: EvaluationKey, result: EvaluationResult) -> None:
    digest = compute_digest(key)
    if key.stage == FINAL_STAGE:
        indices = result.predictions.row_indices
        assert indices is not None
        table_indices = indices if plan.data.streams_test_rows else plan.data.get_source_row_indices(indices)
        writer.save_predictions(digest, replace(result.predictions, row_indices=table_indices))
    if key in writer.state.evaluations:
        return
    writer.append_record(
        EvaluationRecord(
            key=key,
            digest=digest,
            status="complete",
            scores=result.scores,
            confusion_matrix=result.confusion_matrix,
            train_row_count=result.train_row_count,
            test_row_count=result.test_row_count,
            train_class_counts=result.train_class_counts,
            note=result.note,
            seconds=result.seconds,
            resample_seconds=result.resample_seconds,
            node=result.node,
            fold_score=None if key.stage == FINAL_STAGE else result.fold_score,
        )
    )


def _create_jobs(
    state: RunState,
    plan: Plan,
    stage: str,
    split: Split,
    method_names: Sequence[str],
    *,
    repeats_stored: bool = False,
) -> list[ResamplingJob]:
    jobs = {}
    selection = state.get_tested_selection(split.fold) if stage == FINAL_STAGE else None
    for name in method_names:
        trial_index = selection.get_trial_index(name) if selection else None
        trial_params = {} if trial_index is None else state.trials[trial_index].params
        if name == TUNED_METHOD and trial_index is not None:
            method = plan.parts.methods[state.trials[trial_index].method]
            params = get_method_values(trial_params)
        else:
            method = plan.parts.methods[name]
            params = plan.settings.get_method_params(name)
        key = create_evaluation_key(stage, split, name, trial_index)
        pending_tasks = [
            task
            for task in _create_tasks(plan, method, key, trial_params)
            if (repeats_stored or task.key not in state.evaluations) and task.key not in state.quality
        ]
        if pending_tasks:
            jobs[name] = ResamplingJob(split, method, params, pending_tasks)
    if selection and selection.trial_index == find_untuned_trial_index(state, plan, selection.search_index):
        _merge_untuned_job(jobs, plan.settings.methods[0])
    # Neural methods start first, so that the fast methods use the idle CPUs at the end.
    return sorted(jobs.values(), key=lambda job: not job.method.traits.uses_gpu)


def find_untuned_trial_index(state: RunState, plan: Plan, search_index: int) -> int | None:
    """Return the index of the search's first trial, if it has the default parameters of every part."""
    assert plan.search is not None
    space = plan.search.spaces[plan.settings.methods[0]]
    if not space.starts_untuned or get_method_values(space.initial_params) != space.initial_params:
        return None
    return next((trial.index for trial in state.get_search_trials(search_index)), len(state.trials))


def _merge_untuned_job(jobs: dict[str, ResamplingJob], method_name: str) -> None:
    """Let the job of the best trial, which is untuned, provide the results of the job `method_name`."""
    if TUNED_METHOD not in jobs or method_name not in jobs:
        return
    tuned_job, untuned_job = jobs[TUNED_METHOD], jobs[method_name]
    tuned_names, untuned_names = (
        [task.key.classifier for task in job.tasks] for job in (tuned_job, untuned_job)
    )
    # With a trial index, the untuned method has the classifier hyperparameters of the best baseline.
    if tuned_names == untuned_names and untuned_job.tasks[0].key.trial_index is None:
        pairs = zip(tuned_job.tasks, jobs.pop(method_name).tasks, strict=True)
        tasks = [replace(task, duplicate_keys=[duplicate.key]) for task, duplicate in pairs]
        jobs[TUNED_METHOD] = replace(tuned_job, tasks=tasks)


def create_evaluation_key(stage: str, split: Split, method: str, trial_index: int | None) -> EvaluationKey:
    """Return the key of `method` on `split`, without a classifier."""
    return EvaluationKey(
        stage=stage,
        method=method,
        trial_index=trial_index,
        protocol=split.protocol,
        ratio=split.ratio,
        repeat=split.repeat,
        fold=split.fold,
        seed=split.seed,
    )


def _create_tasks(
    plan: Plan, method: Method, key: EvaluationKey, trial_params: ParamValues
) -> Iterator[EvaluationTask]:
    """Yield the tasks that share the resampling that `key` identifies."""
    settings = plan.settings
    is_final = key.stage == FINAL_STAGE
    bootstrap = is_final and plan.has_single_test_set
    for name, default_classifier in plan.parts.classifiers.items():
        classifier = default_classifier.with_params(get_classifier_values(trial_params, name))
        if key.protocol == "honest":
            yield EvaluationTask(replace(key, classifier=name), classifier, bootstrap=bootstrap)
            continue
        for fold in range(plan.fold_count):
            post_split = PostResamplingSplit(
                plan.final.splitter, derive_seed(settings.seed, key.repeat), fold
            )
            yield EvaluationTask(replace(key, fold=fold, classifier=name), classifier, post_split, bootstrap)
    measures_quality = settings.quality if isinstance(settings, CompareSettings) else True
    if (
        measures_quality
        and is_final
        and key.repeat == 0
        and key.protocol == "honest"
        and method.traits.adds_rows
    ):
        yield EvaluationTask(key, None)
