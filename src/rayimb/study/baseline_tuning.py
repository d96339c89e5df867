"""Evaluate the baselines with the classifier hyperparameters that the trials of a search used."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rayimb.backend.evaluation_executor import EvaluationTask, ResamplingJob
from rayimb.config.search_space import ParamValues, get_classifier_values
from rayimb.search.pipeline_selection import list_baseline_candidates, select_best
from rayimb.splitters.base import Split
from rayimb.storage.records import format_search_stage
from rayimb.storage.run_reader import RunReader
from rayimb.study.evaluation_stage import create_evaluation_key
from rayimb.study.plan import Plan


def create_baseline_jobs(
    reader: RunReader, plan: Plan, search_index: int, splits: Sequence[Split]
) -> Iterator[ResamplingJob]:
    """Yield missing evaluations of each classifier's best reference method, for each distinct setting."""
    candidates = list_baseline_candidates(reader, search_index, range(len(splits)))
    for name, classifier in plan.parts.classifiers.items():
        values_by_trial: dict[int, ParamValues] = {}
        for trial in reader.state.get_search_trials(search_index):
            values = get_classifier_values(trial.params, name)
            if values and values not in values_by_trial.values():
                values_by_trial[trial.index] = values
        untuned = [item for item in candidates if item.classifier == name and item.trial_index is None]
        if not values_by_trial or not untuned:
            continue
        method = select_best(untuned, default_trial_index=None).method
        for split in splits:
            key = create_evaluation_key(format_search_stage(search_index), split, method, None)
            tasks = [
                EvaluationTask(
                    replace(key, trial_index=index, classifier=name), classifier.with_params(values)
                )
                for index, values in values_by_trial.items()
            ]
            if tasks := [task for task in tasks if task.key not in reader.state.evaluations]:
                yield ResamplingJob(
                    split, plan.parts.methods[method], plan.settings.get_method_params(method), tasks
                )
