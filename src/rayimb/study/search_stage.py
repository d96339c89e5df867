"""One search, on the training rows of one outer split."""

from dataclasses import replace
from functools import partial

from rayimb.backend.cluster.connection import Cluster
from rayimb.backend.evaluation_executor import EvaluationExecutor, cancel_tasks
from rayimb.backend.trainable import TrialContext
from rayimb.backend.tune_runner import run_search
from rayimb.config.search_space import get_method_values
from rayimb.config.settings import REFERENCE_METHODS
from rayimb.config.traits import TUNED_METHOD
from rayimb.search.controller import SearchController
from rayimb.search.parameter_sampler import ParameterSampler, Proposal
from rayimb.search.pipeline_selection import select_pipelines
from rayimb.search.pruning import plan_rungs
from rayimb.storage.records import FINAL_STAGE, format_search_stage
from rayimb.storage.run_writer import RunWriter
from rayimb.study.baseline_tuning import create_baseline_jobs
from rayimb.study.evaluation_stage import (
    create_evaluation_key,
    find_untuned_trial_index,
    run_evaluation_stage,
    run_jobs,
)
from rayimb.study.plan import Plan, SearchPlan


def run_search_stage(
    writer: RunWriter, plan: Plan, executor: EvaluationExecutor, cluster: Cluster, search_index: int
) -> None:
    """Run the remaining trials of the search `search_index`, and record its pipeline and its baseline."""
    search = plan.search
    assert search is not None
    state = writer.state
    controller = _create_controller(writer, search, search_index, search.outer_splits[search_index].seed)
    if search_index in state.selections.keys() - state.open_searches and not controller.has_work():
        return
    splits = search.folds[search_index].splits
    methods = {name: plan.parts.methods[name] for name in search.spaces}
    y = plan.data.dataset.y
    minority_counts = [int((y[split.test] == plan.minority_class).sum()) for split in splits]
    minority_count = int((y[search.outer_splits[search_index].train] == plan.minority_class).sum())
    first_trials = [
        (methods[name], get_method_values(space.initial_params)) for name, space in search.spaces.items()
    ]
    untuned_index = find_untuned_trial_index(state, plan, search_index)
    folds = {}
    training_data = []
    for split in splits:
        fold = executor.prepare_fold(split)
        training_data.append(executor.submit_cache_warmup(fold, first_trials))
        folds[split] = executor.prepare_search_fold(fold, training_data[-1], split.fold, minority_count)
    try:
        stage = format_search_stage(search_index)
        if search.folds[search_index].is_subsampled:
            # Only the control, which selects the trials' classifier, delays the first trial of a large table.
            run_evaluation_stage(writer, plan, executor, stage, splits[:1], REFERENCE_METHODS[:1], folds)
            rungs = plan_rungs(minority_counts, lambda _: {})
        else:
            run_evaluation_stage(writer, plan, executor, stage, splits, REFERENCE_METHODS, folds)
            rungs = plan_rungs(minority_counts, partial(writer.compute_reference_scores, search_index))
        context = TrialContext(
            folds=list(folds.values()),
            training_data=training_data,
            rungs=rungs,
            methods=methods,
            classifiers=plan.parts.classifiers,
            objective=plan.objective,
            gpu_fraction=executor.resources.gpu_fraction,
            model_bytes=plan.model_bytes,
            save_checkpoints=cluster.has_shared_disk or search.checkpoint_storage is not None,
            reused_trial_index=untuned_index if plan.tests_on_search_folds else None,
        )
        if any(method.warms_cache_on_gpu for method in methods.values()):
            # Otherwise trials could hold every GPU while they wait for a task that needs one.
            executor.wait_for_gpu_tasks(training_data)
        controller.start_timer()
        while controller.has_work():
            run_search(controller, context, executor.resources, search.checkpoint_storage)
        controller.finish_search()
        run_evaluation_stage(writer, plan, executor, stage, splits, REFERENCE_METHODS, folds)
        run_jobs(writer, plan, executor, create_baseline_jobs(writer, plan, search_index, splits), folds)
    finally:
        cancel_tasks(training_data)
    test_folds = []
    for (fold_index, classifier), result in controller.fold_results.items():
        for method, trial_index in ((TUNED_METHOD, untuned_index), (plan.settings.methods[0], None)):
            key = create_evaluation_key(FINAL_STAGE, splits[fold_index], method, trial_index)
            executor.reusable_results[replace(key, classifier=classifier)] = result
    if plan.tests_on_search_folds:
        test_folds = [split.fold for split in plan.final.splits]
        executor.warm_data_refs.update(zip(splits, training_data, strict=True))
    for test_fold in (*test_folds, None):
        writer.append_record(select_pipelines(writer, search_index, test_fold))


def _create_controller(
    writer: RunWriter, search: SearchPlan, search_index: int, seed: int
) -> SearchController:
    settings = search.settings
    sampler = ParameterSampler(
        {name: space.domains for name, space in search.spaces.items()},
        {name: space.initial_params for name, space in search.spaces.items()},
        settings.search,
        seed,
        [
            Proposal(name, {**space.initial_params, **changes})
            for name, space in search.spaces.items()
            for changes in space.portfolio
        ],
    )
    time_budget = settings.time_budget and settings.time_budget / settings.search_count
    return SearchController(
        writer, search_index, sampler, max_trials=settings.trials, time_budget_seconds=time_budget
    )
