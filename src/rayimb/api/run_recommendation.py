"""The method and parameters that a complete run recommends for balancing a table."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rayimb.analysis.run_summary import describe_incomplete_run
from rayimb.api.run import Run
from rayimb.config.balance import describe_method_conflict
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import SAMPLING_STRATEGY, ParamValues, get_method_values
from rayimb.config.traits import TUNED_METHOD, MethodTraits
from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option
from rayimb.estimators.base import TableSampler
from rayimb.estimators.factory import describe_oversampling_limitation, load_saved_sampler
from rayimb.methods.base import Method
from rayimb.methods.imblearn_adapter import as_method
from rayimb.methods.objective import Objective
from rayimb.methods.sampling_strategy import find_class_index
from rayimb.metrics.base import Metric
from rayimb.preprocessing.column_encoders import PooledCategoryEncoder
from rayimb.registry import list_part_names
from rayimb.stats.summary_records import BestTrial, RunSummary
from rayimb.storage.manifest import PartInfo
from rayimb.storage.run_reader import RunReader
from rayimb.study.parts import check_part_unchanged, describe_part, resolve_part


@dataclass(frozen=True)
class RunRecommendation:
    """A method with its parameters, and the context of the run that selected it, if any.

    Attributes
    ----------
    read_options : ReadOptions
        The options with which the run read its table.
    fingerprint : str or None
        The fingerprint of that table, for a search.
    sampler_path : Path or None
        The directory of the fitted best trial, for a search whose best method is serializable.
    run : Run or None
    """

    method: Method[Any]
    params: ParamValues = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    read_options: ReadOptions = field(default_factory=ReadOptions)
    fingerprint: str | None = None
    sampler_path: Path | None = None
    run: Run | None = None

    def create_objective(self, dataset: Dataset, metric: Metric | None) -> tuple[Objective, list[str]]:
        """Return the run's or the default objective for `dataset`, with any `metric`, and notes on it."""
        objective = Objective.create_default(dataset.y, dataset.classes)
        notes = []
        if self.run is not None:
            manifest = self.run.reader.manifest
            with suppress(InputError):
                label = manifest.dataset.labels[manifest.dataset.positive_class]
                objective = replace(objective, positive_class=find_class_index(dataset.classes, label))
            try:
                if metric is None:
                    check_part_unchanged("metric", manifest.metric, self.run.part_objects)
                    metric = resolve_part("metric", manifest.settings.metric, self.run.part_objects)
            except InputError:
                notes.append(
                    f"The run does not store its metric {manifest.metric.name!r}, so the labels optimize "
                    f"{objective.metric.name}. Set {format_option('metric')} to change that."
                )
        objective = replace(objective, metric=metric or objective.metric)
        objective.metric.check_compatible(dataset.classes, objective.positive_class)
        return objective, notes

    def load_reusable_sampler(
        self, dataset: Dataset, fingerprint: str, overrides: ParamValues
    ) -> tuple[TableSampler | None, list[str]]:
        """Return the saved sampler if it applies to `dataset` and `overrides`, and notes on the decision.

        `fingerprint` is that of `dataset` as it was loaded.
        """
        if self.sampler_path is None:
            return None, []
        if overrides.keys() - {SAMPLING_STRATEGY}:
            reason = "params overrides its hyperparameters"
        elif fingerprint != self.fingerprint:
            reason = "the run used different data"
        elif dataset.constraints != self.read_options.constraints:
            reason = "the run had other constraints"
        elif not self.sampler_path.is_dir():
            reason = "the run has no saved sampler"
        else:
            sampler = load_saved_sampler(self.sampler_path)
            if _has_same_columns(sampler, dataset):
                return sampler, [
                    f"Using the run's saved {self.method.name}, which was trained on this table."
                ]
            reason = "the saved sampler has different columns or dtypes"
        return None, [f"Training the run's best {self.method.name} again on this table, because {reason}."]


def load_recommendation(run: Run, method_object: Any = None) -> RunRecommendation:
    """Return the method that `run` recommends, or the best trial of a search if it does not only add rows.

    `method_object` supplies that method if it is custom, because a run directory does not store objects.
    """
    reader = run.reader
    summary = reader.read_summary()
    if summary is None:
        raise InputError(
            f"The run {run.path} has no summary. {describe_incomplete_run(reader) or ''}".strip()
        )
    manifest = reader.manifest
    best_trial = _select_best_trial(reader, summary)
    method_name = _select_method_name(reader, summary, best_trial)
    method = _resolve_method(run, manifest.methods[method_name], method_object)
    read_options = manifest.settings.read_options

    notes = []
    recommendation = summary.recommendation
    recommends_baseline = recommendation and manifest.methods[recommendation.method].traits.is_baseline
    if summary.outcome != "better" or recommends_baseline:
        notes.append(f"The run shows no gain from adding rows. {summary.verdict}")
    if best_trial is None:
        suffix = "" if summary.best_trial is None else " instead of its best trial"
        notes.append(f"Using {method_name}, which the run recommends{suffix}.")
        params = manifest.settings.get_method_params(method_name)
        return RunRecommendation(method, params, tuple(notes), read_options, run=run)
    notes.append(_describe_best_trial_choice(reader, summary, method_name))
    params = get_method_values(best_trial.params)
    # A saved distillation sampler has no teacher, which the rows of a balanced table need.
    if not method.traits.is_serializable or method.follows_objective:
        notes.append(f"Fitting {method_name} on this table with the parameters of the run's best trial.")
        return RunRecommendation(method, params, tuple(notes), read_options, run=run)
    return RunRecommendation(
        method, params, tuple(notes), read_options, manifest.dataset.fingerprint, reader.sampler_path
    )


def _has_same_columns(sampler: TableSampler, dataset: Dataset) -> bool:
    """Return whether `sampler` was fitted on the feature columns of `dataset`, with their dtypes."""
    columns = sampler.codec_.columns
    if {column.name for column in columns} != set(dataset.X):
        return False
    # A pooled encoder stores the dtype of the values, which differs from a categorical dtype.
    return all(
        isinstance(column, PooledCategoryEncoder)
        if dataset.kinds[str(column.name)] == "pooled"
        else str(column.dtype) == str(dataset.X[column.name].dtype)
        for column in columns
    )


def _select_best_trial(reader: RunReader, summary: RunSummary) -> BestTrial | None:
    """Return the best trial, or None if there is none or the run recommends another oversampler."""
    recommendation = summary.recommendation
    if recommendation is None or recommendation.method == TUNED_METHOD:
        return summary.best_trial
    traits = reader.manifest.methods[recommendation.method].traits
    return summary.best_trial if describe_oversampling_limitation(traits) else None


def _describe_best_trial_choice(reader: RunReader, summary: RunSummary, method_name: str) -> str:
    recommendation = summary.recommendation
    if recommendation is None:
        return f"The run recommends no method. Using its best trial, a {method_name}."
    if recommendation.method == TUNED_METHOD:
        return f"Using the best trial, a {method_name}, which the run recommends."
    limitation = describe_oversampling_limitation(reader.manifest.methods[recommendation.method].traits)
    return (
        f"The run recommends {recommendation.method}, which {limitation}. "
        f"Using its best trial instead, a {method_name}."
    )


def _select_method_name(reader: RunReader, summary: RunSummary, best_trial: BestTrial | None) -> str:
    """Return the name of the best or recommended method. Raise an `InputError` unless it only adds rows."""
    selection = best_trial or summary.recommendation
    if selection is None:
        problem = "recommends no method"
    elif limitation := describe_oversampling_limitation(reader.manifest.methods[selection.method].traits):
        verb = "recommends" if best_trial is None else "has the best trial"
        problem = f"{verb} {selection.method!r}, which {limitation}"
    else:
        return selection.method
    raise InputError(
        f"The run {reader.path} {problem}. {summary.verdict} "
        f"To add rows anyway, use {format_option('method')} instead of {format_option('from_run')}."
    )


def _resolve_method(run: Run, method_info: PartInfo[MethodTraits], method_object: Any) -> Method[Any]:
    """Return the method that `method_info` describes, from `method_object`, `run` or the registry."""
    name = method_info.name
    if not method_info.is_custom:
        if method_object is not None:
            raise InputError(describe_method_conflict())
        return as_method(name)
    objects = dict(run.part_objects)
    if method_object is not None:
        objects["method", name] = as_method(method_object, name)
    if ("method", name) in objects or name.partition(":")[0] in list_part_names("method"):
        description = describe_part("method", name, method_info.traits, objects).description
        if description == method_info.description:
            return resolve_part("method", name, objects)
    if method_object is None:
        problem = f"A run does not store objects, and this one was {method_info.description}."
    else:
        problem = f"It was {method_info.description}, but method is {description}."
    raise InputError(
        f"The run {run.path} selects your own method {name!r}. {problem} "
        "Pass the same object in Python: rayimb.balance(data, from_run=run, method=<the object>)."
    )
