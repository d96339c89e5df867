"""The scores by which a search chooses between pipelines."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.calibration import compute_calibrated_brier
from rayimb.metrics.constant_decisions import has_constant_decisions, penalize_constant_decision
from rayimb.metrics.decision import is_one_vs_rest
from rayimb.metrics.expected_decisions import draw_labeled_rows
from rayimb.metrics.losses import MeanLoss
from rayimb.metrics.standard import compute_confusion_matrix, compute_validated_score

# With this many minority rows in the search folds, their labels count as much as the teacher.
_EQUAL_WEIGHT_MINORITY_COUNT = 300


@dataclass(frozen=True)
class FoldScore:
    """The result of one classifier on one search fold. None is an undefined or unrecorded value.

    Attributes
    ----------
    score : float or None
        The objective on the fold's test rows.
    blended_score : float or None
        Its weighted mean with the objective that the teacher expects.
    calibrated_brier : float or None
    is_constant : bool
        Whether the objective scores decisions, and they are practically constant.
    """

    fold: int
    classifier: str
    score: float | None
    blended_score: float | None = None
    calibrated_brier: float | None = None
    is_constant: bool = False

    @property
    def selection_score(self) -> float | None:
        """The score with the least noise."""
        return self.score if self.blended_score is None else self.blended_score


@dataclass(frozen=True, eq=False)
class SelectionScorer:
    """Scores predictions for the test rows of the search fold `fold`.

    Attributes
    ----------
    minority_count : int
        The minority rows of the whole search.
    teacher_probabilities : ndarray of shape (test_row_count, n_classes) or None
        The probabilities of a teacher that was fitted on the fold's training rows.
    """

    fold: int
    minority_count: int
    teacher_probabilities: np.ndarray | None = None

    def score_predictions(
        self, classifier: str, score: float | None, predictions: Predictions, metric: Metric
    ) -> FoldScore:
        """Return the `FoldScore` of `predictions`, whose `metric` is `score`."""
        penalized_score = penalize_constant_decision(score, predictions, metric)
        if score is None or penalized_score != score:
            return FoldScore(self.fold, classifier, penalized_score, is_constant=score is not None)
        positive_class = predictions.positive_class if is_one_vs_rest(metric.name, metric.traits) else None
        is_constant = metric.traits.response_method == "predict" and has_constant_decisions(
            [np.array(compute_confusion_matrix(predictions))], positive_class
        )
        blended_score = self._blend_score(score, predictions, metric)
        brier = compute_calibrated_brier(predictions)
        return FoldScore(self.fold, classifier, score, blended_score, brier, bool(is_constant))

    def _blend_score(self, score: float, predictions: Predictions, metric: Metric) -> float | None:
        # An unknown metric may be a total over rows, which the draws would inflate.
        is_mean = isinstance(metric, MeanLoss) or None not in metric.traits.bounds
        if self.teacher_probabilities is None or not is_mean:
            return None
        draws = draw_labeled_rows(predictions, self.teacher_probabilities, np.random.default_rng(self.fold))
        expected_score = compute_validated_score(
            draws, metric.scale_row_count(len(draws.y) / len(predictions.y))
        )
        if expected_score is None:
            return None
        label_weight = self.minority_count / (self.minority_count + _EQUAL_WEIGHT_MINORITY_COUNT)
        return label_weight * score + (1 - label_weight) * expected_score


def compute_best_classifier_score(fold_scores: Iterable[FoldScore], sign: int) -> float | None:
    """Return the best mean selection score of a classifier, or None. `sign` makes greater better."""
    scores_by_classifier: dict[str, list[float]] = {}
    for entry in fold_scores:
        if entry.selection_score is not None:
            scores_by_classifier.setdefault(entry.classifier, []).append(entry.selection_score)
    return max(map(fmean, scores_by_classifier.values()), key=lambda score: sign * score, default=None)
