"""The evaluation of one classifier on one resampled fold."""

import time
from dataclasses import dataclass, replace

import numpy as np

from rayimb.classifiers.base import ClassifierSpec
from rayimb.config.search_space import ParamValues
from rayimb.errors import InputError, format_option
from rayimb.evaluation.classifier_fitting import create_classifier_context, create_predictions, fit_classifier
from rayimb.evaluation.fold_data import SYNTHETIC_ROW_INDEX, EncodedPartition, Fold
from rayimb.evaluation.resampling import changes_rows, validate_resample_result
from rayimb.evaluation.selection_score import FoldScore
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.evaluation.synthetic_quality.report import assess_quality
from rayimb.methods.base import Method, ResampleResult
from rayimb.methods.objective import Objective
from rayimb.metrics.base import Predictions
from rayimb.metrics.standard import compute_confusion_matrix, compute_scores, is_standard_metric
from rayimb.splitters.base import SplitInput, Splitter
from rayimb.stats.bootstrap import compute_bootstrap_scores


@dataclass(frozen=True)
class PostResamplingSplit:
    """The fold of the resampled table that the paper protocol scores. `splitter.split` receives `seed`."""

    splitter: Splitter
    seed: int
    fold: int

    def split_partition(self, partition: EncodedPartition) -> tuple[EncodedPartition, EncodedPartition]:
        """Return the training rows and the test rows of `partition`."""
        if partition.timestamps is not None:
            raise InputError(
                f"{format_option('protocol', 'paper')} splits synthetic rows, which have no timestamps. "
                f"Omit it or {format_option('time_column')}."
            )
        pairs = self.splitter.split(SplitInput(partition.y, partition.groups, partition.matrix), self.seed)
        if self.fold >= len(pairs):
            raise InputError(
                f"cv splits the resampled table into {len(pairs)} folds, so fold {self.fold} does not exist. "
                "Pass a cv that has a fixed number of splits."
            )
        train, test = pairs[self.fold]
        return partition.select_rows(train), partition.select_rows(test)


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The scores of one method and one classifier on one fold.

    Attributes
    ----------
    scores : dict
        The standard metrics and the objective, by name. None marks an undefined score.
    confusion_matrix : list of list of int
        Row counts by true class and predicted class.
    train_row_count, test_row_count : int
        The sizes of the split, for the corrected t-test. Resampling inside the fold does not change them.
    train_class_counts : list of int
        The class sizes that the classifier was trained on.
    note : str or None
    seconds, resample_seconds : float
        The CPU time of the evaluation and of the resampling.
    predictions : Predictions
    node : str or None
        The cluster node that ran the evaluation.
    fold_score : FoldScore or None
        Set on the folds of a search.
    """

    scores: dict[str, float | None]
    confusion_matrix: list[list[int]]
    train_row_count: int
    test_row_count: int
    train_class_counts: list[int]
    note: str | None
    seconds: float
    predictions: Predictions
    resample_seconds: float = 0.0
    node: str | None = None
    fold_score: FoldScore | None = None


def evaluate_classifier(
    fold: Fold,
    resampled: ResampleResult,
    method: Method,
    classifier: ClassifierSpec,
    objective: Objective,
    post_split: PostResamplingSplit | None = None,
    *,
    bootstrap: bool = False,
    params: ParamValues | None = None,
) -> EvaluationResult:
    """Train `classifier` on the resampled training rows of `fold`, and score it on the test rows.

    Parameters
    ----------
    fold : Fold
    resampled : ResampleResult
        The result of `method` on `fold.training_data`.
    method : Method
    classifier : ClassifierSpec
    objective : Objective
    post_split : PostResamplingSplit, optional
        Under the paper protocol, the split of the resampled rows that replaces the split of `fold`.
    bootstrap : bool
        Whether to compute `predictions.bootstrap_scores` for an objective that is not a standard metric.
    params : ParamValues, optional
        The parameters that produced `resampled`. Threshold tuning resamples its inner folds with them.
    """
    start_time = time.process_time()
    resampled = validate_resample_result(resampled, fold.training_data)
    train = fold.train.apply_resampling(resampled)
    if post_split is None:
        test = fold.test
        train_row_count = int((fold.train.row_indices != SYNTHETIC_ROW_INDEX).sum())
        resampling_params = (params or {}) if changes_rows(resampled) else None
    else:
        train, test = post_split.split_partition(train)
        train_row_count = len(train.y)
        # fold.train includes the test rows here, so the inner folds must come from `train`.
        resampling_params = None
    fitted = fit_classifier(fold, train, method, classifier, objective, resampling_params)
    probabilities, predicted = fitted.predict(test.matrix)
    predictions = create_predictions(test, probabilities, predicted, objective)
    scores = compute_scores(predictions, objective.metric)
    fold_score = None
    if scorer := fold.selection_scorer:
        metric = objective.metric
        fold_score = scorer.score_predictions(classifier.name, scores[metric.name], predictions, metric)
    seconds = time.process_time() - start_time
    if bootstrap and not is_standard_metric(objective.metric):
        predictions = replace(
            predictions, bootstrap_scores=compute_bootstrap_scores(predictions, objective.metric)
        )
    return EvaluationResult(
        scores=scores,
        confusion_matrix=compute_confusion_matrix(predictions),
        train_row_count=train_row_count,
        test_row_count=len(test.y),
        train_class_counts=np.bincount(train.y, minlength=objective.n_classes).tolist(),
        note=join_notes(fold, train, resampled, classifier),
        seconds=seconds,
        predictions=predictions,
        fold_score=fold_score,
    )


def join_notes(
    fold: Fold, train: EncodedPartition, resampled: ResampleResult, classifier: ClassifierSpec
) -> str | None:
    """Return the notes of `resampled` and of `classifier` on the rows `train` as one text, or None."""
    notes = [*resampled.notes, classifier.get_note(create_classifier_context(fold, train))]
    return " ".join(filter(None, notes)) or None


def assess_synthetic_rows(fold: Fold, resampled: ResampleResult) -> list[ClassQuality]:
    """Measure the quality of the synthetic rows of `resampled` against the test rows of `fold`."""
    data = fold.training_data
    resampled = validate_resample_result(resampled, data)
    return assess_quality(
        data.matrix,
        data.y,
        resampled.matrix,
        resampled.y,
        fold.test.matrix,
        fold.test.y,
        category_counts=data.codec.category_counts,
        feature_transformer=data.feature_transformer,
        seed=data.seed,
        rule_set=data.codec.rule_set,
    )
