"""The whole experiment. Every stage skips what is stored, so resuming a run is running it again."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rayimb.analysis.run_summary import compute_summary
from rayimb.backend.cluster.connection import Cluster, connect_cluster
from rayimb.backend.code_shipping import ship_by_value
from rayimb.backend.evaluation_executor import (
    EvaluationExecutor,
    cancel_tasks,
    get_task_result,
    wrap_cluster_errors,
)
from rayimb.backend.trial_resources import compute_trial_resources
from rayimb.config.search_space import get_method_values
from rayimb.config.settings import PADDING_METHOD
from rayimb.errors import RunError
from rayimb.evaluation.fold_data import LabeledData
from rayimb.large_tables.holdout_executor import HoldoutExecutor
from rayimb.schema.column_kinds import FEATURE_KINDS
from rayimb.search.timeout_policy import TimeoutPolicy
from rayimb.storage.records import FINAL_STAGE, NoteRecord, StartRecord
from rayimb.storage.run_writer import RunWriter
from rayimb.study.evaluation_stage import run_evaluation_stage
from rayimb.study.plan import Plan
from rayimb.study.search_stage import run_search_stage


def run_study(
    writer: RunWriter, plan: Plan, *, verbose: bool, print_dashboard_url: Callable[[str], None] | None
) -> None:
    """Execute `plan` and store its results. With `print_dashboard_url`, a local Ray serves its dashboard."""
    settings = plan.settings
    with (
        connect_cluster(
            settings.address,
            cpus=settings.cpus,
            verbose=verbose,
            dashboard=bool(print_dashboard_url),
            worker_modules=_list_worker_modules(plan),
        ) as cluster,
        wrap_cluster_errors(),
        ship_by_value(list(plan.parts)),
        closing(_start_executor(writer, plan, cluster)) as executor,
    ):
        if print_dashboard_url and cluster.dashboard_token:
            print_dashboard_url(
                f"Ray's own dashboard: {cluster.dashboard_url} (token {cluster.dashboard_token})"
            )
        for search_index in range(settings.search_count):
            run_search_stage(writer, plan, executor, cluster, search_index)
        with _fit_best_sampler_concurrently(writer, plan, executor):
            run_evaluation_stage(writer, plan, executor, FINAL_STAGE, plan.final.splits, plan.final_methods)

    evaluations = writer.state.get_evaluations()
    if all(evaluation.status == "failed" for evaluation in evaluations):
        raise RunError(f"Every evaluation failed. The first error: {evaluations[0].error}")
    writer.save_summary(compute_summary(writer))


def _list_worker_modules(plan: Plan) -> list[str]:
    """Return the modules that the workers of `plan` would each import."""
    module_names = ["rayimb.backend.trainable" if plan.search else "rayimb.backend.parallel_map"]
    module_names.append("rayimb.backend.tasks")
    if plan.model_bytes:
        module_names.append("rayimb.methods.gan.model")
    if any("lightgbm" in method.libraries for method in plan.parts.methods.values()):
        module_names.append("rayimb.methods.distillation.model")
    return module_names


def _start_executor(writer: RunWriter, plan: Plan, cluster: Cluster) -> EvaluationExecutor:
    """Record the resources of `cluster`, and put the dataset into its object store."""
    settings = plan.settings
    resources = compute_trial_resources(
        cluster, gpus_per_trial=settings.gpus_per_trial, model_bytes=plan.model_bytes
    )
    writer.append_record(
        StartRecord(
            cpu_count=resources.cpu_count,
            gpu_count=sum(node.gpu_count for node in cluster.nodes),
            nodes=[node.name for node in cluster.nodes],
            gpus_per_trial=resources.gpu_fraction,
            concurrency=resources.concurrency,
            ray_dashboard_url=cluster.dashboard_url,
        )
    )
    dataset = plan.data.dataset
    keys = plan.data.keys
    kinds = {name: kind for name, kind in dataset.kinds.items() if kind in FEATURE_KINDS}
    executor_class = HoldoutExecutor if plan.data.streams_test_rows else EvaluationExecutor
    return executor_class(
        LabeledData(
            dataset.X,
            dataset.y,
            keys.groups,
            kinds,
            dataset.classes,
            keys.timestamps,
            plan.row_values,
            settings.constraints,
        ),
        plan.objective,
        resources,
        top_features=settings.top_features,
        padding_method=plan.parts.padding_method,
        padding_params=settings.params.get(PADDING_METHOD, {}),
        timeout_policy=TimeoutPolicy.from_manifest(writer.manifest),
        store_note=lambda text: writer.append_record(NoteRecord(text=text)),
    )


@contextmanager
def _fit_best_sampler_concurrently(
    writer: RunWriter, plan: Plan, executor: EvaluationExecutor
) -> Iterator[None]:
    """Fit the best trial's sampler on the main table while the block runs, and save it afterwards."""
    trial = writer.find_best_trial()
    if trial is None or trial.index == writer.manifest.sampler_trial_index:
        yield
        return
    method = plan.parts.methods[trial.method]
    params = get_method_values(trial.params)
    if not method.can_save_sampler(method.parse_params(params)):
        yield
        # An extended search must not keep the sampler of its previous best trial.
        writer.delete_sampler()
        return
    dataset = plan.data.main_dataset
    target = dataset.frame[dataset.target].iloc[dataset.labeled_row_indices].reset_index(drop=True)
    task = executor.submit_sampler_fit(target, method, params, plan.settings.seed)
    try:
        yield
        writer.save_sampler(get_task_result(task, "Fitting the best trial on all rows"), trial.index)
    finally:
        cancel_tasks([task])
