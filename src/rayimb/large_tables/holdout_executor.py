"""The final evaluations on a large table: fit on the sample, then score all held-out rows in one pass."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rayimb.backend import worker_device
from rayimb.backend.calls import Call, Failure, create_failure
from rayimb.backend.evaluation_executor import EvaluationExecutor, EvaluationTask, ResamplingJob, TaskResult
from rayimb.backend.partition_map import map_partitions
from rayimb.backend.tasks import TimedResampleResult
from rayimb.classifiers.base import ClassifierSpec
from rayimb.classifiers.fitted import FittedClassifier
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import ParamValues
from rayimb.config.split_rule import SplitRule
from rayimb.dataset import Dataset
from rayimb.evaluation.classifier_fitting import fit_classifier
from rayimb.evaluation.fold_data import Fold
from rayimb.evaluation.fold_scoring import EvaluationResult, join_notes
from rayimb.evaluation.resampling import changes_rows
from rayimb.io.partitions import scale_row_count
from rayimb.large_tables.holdout_rule import HoldoutRule
from rayimb.large_tables.holdout_scoring import HoldoutPredictions, HoldoutScorer, score_partition
from rayimb.large_tables.partition_parser import LabeledRows, PartitionParser
from rayimb.large_tables.row_sampling import compute_sampling_rates
from rayimb.methods.base import Method
from rayimb.methods.objective import Objective
from rayimb.metrics.standard import compute_scores, is_standard_metric
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.seeding import derive_seed
from rayimb.splitters.base import Split
from rayimb.stats.bootstrap import compute_bootstrap_scores
from rayimb.storage.records import FINAL_STAGE


@dataclass(frozen=True, eq=False)
class _FittedEvaluation:
    """A classifier that is not scored yet. The other fields are those of `EvaluationResult`."""

    codec: TableCodec
    classifier: FittedClassifier
    train_class_counts: list[int]
    note: str | None
    seconds: float
    resample_seconds: float
    node: str


@dataclass(frozen=True, eq=False)
class SampledSplits:
    """The final `splits` of the labeled rows of `sample`, and what extends them to its population.

    `sample` has the kinds with which it was loaded, and `feature_names` exclude the columns of `split_rule`.
    """

    sample: Dataset
    feature_names: Sequence[str]
    options: ReadOptions
    split_rule: SplitRule
    splits: Sequence[Split]
    seed: int

    def create_holdout_rule(self, split: Split) -> HoldoutRule:
        """Return the rule that selects the test rows of `split` in the whole table."""
        sample = self.sample
        rows = LabeledRows(
            sample.frame.take(sample.labeled_row_indices), sample.y, sample.labeled_source_indices
        )
        preceding_test_count = sum(
            len(other.test)
            for other in self.splits
            if other.repeat == split.repeat and other.fold < split.fold
        )
        seed = derive_seed(self.seed, split.repeat)
        return HoldoutRule.from_split(
            rows, self.feature_names, self.split_rule, split, preceding_test_count, seed
        )

    def estimate_class_counts(self, indices: np.ndarray) -> np.ndarray:
        """Return the number of rows of every class that the sample's rows at `indices` represent."""
        weights = self.sample.labeled_sampling_weights
        assert weights is not None
        return np.bincount(self.sample.y[indices], weights[indices], len(self.sample.classes))


class HoldoutExecutor(EvaluationExecutor):
    """An executor whose final evaluations must go through `run_split_jobs`."""

    def run_split_jobs(
        self, jobs: Sequence[ResamplingJob], splits: SampledSplits
    ) -> Iterator[tuple[EvaluationTask, TaskResult]]:
        """Run `jobs`, which are on one of `splits`, and yield every task with its result.

        The row indices of the predictions are positions in the table.
        """
        split = jobs[0].split
        evaluations: dict[EvaluationTask, _FittedEvaluation] = {}
        for task, result in self.run_jobs(jobs):
            if isinstance(result, _FittedEvaluation):
                evaluations[task] = result
            else:
                yield task, result
        tasks = [task for job in jobs for task in job.tasks if task in evaluations]
        if not tasks:
            return
        predictions = self._predict_held_out_rows([evaluations[task] for task in tasks], split, splits)
        train_row_count = round(splits.estimate_class_counts(split.train).sum())
        for index, task in enumerate(tasks):
            try:
                result = self._create_result(task, evaluations[task], predictions, index, train_row_count)
            except Exception as error:
                result = create_failure(error)
            yield task, result

    def _create_call(self, task: EvaluationTask, submitted: Any) -> Call:
        call = super()._create_call(task, submitted)
        is_final_evaluation = task.key.stage == FINAL_STAGE and task.classifier is not None
        return replace(call, function=_fit_evaluation) if is_final_evaluation else call

    def _predict_held_out_rows(
        self, evaluations: Sequence[_FittedEvaluation], split: Split, splits: SampledSplits
    ) -> HoldoutPredictions:
        sample = splits.sample
        assert sample.population is not None
        column_names = self.objective.metric.column_names
        parsed_names = [*splits.feature_names, *splits.split_rule.column_kinds, *column_names]
        # The driver holds one value per retained row, classifier and class.
        row_count = scale_row_count("stored test rows", len(evaluations) * self.objective.n_classes)
        scorer = HoldoutScorer(
            PartitionParser.from_sample(sample, splits.options, parsed_names),
            splits.create_holdout_rule(split),
            evaluations[0].codec,
            [evaluation.classifier for evaluation in evaluations],
            column_names,
            compute_sampling_rates(splits.estimate_class_counts(split.test), row_count, row_count / 2),
        )
        population = sample.population
        partitions = map_partitions(score_partition, population.partitions, population.row_offsets, scorer)
        return HoldoutPredictions(partitions, self.objective)

    def _create_result(
        self,
        task: EvaluationTask,
        evaluation: _FittedEvaluation,
        holdout: HoldoutPredictions,
        index: int,
        train_row_count: int,
    ) -> EvaluationResult | Failure:
        merged = holdout.merge_batches(index)
        if isinstance(merged, Failure):
            return merged
        predictions, confusion_matrix = merged
        metric = self.objective.metric
        if task.bootstrap and not is_standard_metric(metric):
            predictions = replace(predictions, bootstrap_scores=compute_bootstrap_scores(predictions, metric))
        return EvaluationResult(
            scores=compute_scores(predictions, metric),
            confusion_matrix=confusion_matrix.tolist(),
            train_row_count=train_row_count,
            test_row_count=int(confusion_matrix.sum()),
            train_class_counts=evaluation.train_class_counts,
            note=evaluation.note,
            seconds=evaluation.seconds,
            predictions=predictions,
            resample_seconds=evaluation.resample_seconds,
            node=evaluation.node,
        )


def _fit_evaluation(
    fold: Fold,
    resampled: TimedResampleResult,
    method: Method[Any],
    params: ParamValues,
    classifier: ClassifierSpec,
    objective: Objective,
    *scoring_arguments: Any,
) -> _FittedEvaluation:
    """Take the arguments of `tasks.evaluate_fold`, and return the classifier that it would score."""
    start_time = time.process_time()
    result = resampled.result
    train = fold.train.apply_resampling(result)
    fitted = fit_classifier(
        fold, train, method, classifier, objective, params if changes_rows(result) else None
    )
    return _FittedEvaluation(
        codec=fold.training_data.codec,
        classifier=fitted,
        train_class_counts=np.bincount(train.y, minlength=objective.n_classes).tolist(),
        note=join_notes(fold, train, result, classifier),
        seconds=time.process_time() - start_time,
        resample_seconds=resampled.seconds,
        node=worker_device.get_node_name(),
    )
