"""Metrics of the predicted classes.

A macro average covers the classes that have test rows. That depends only on the true classes, so all methods
evaluated on a fold are averaged over the same classes.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rayimb.config.traits import MetricTraits
from rayimb.errors import InputError
from rayimb.metrics.base import Predictions, is_number
from rayimb.metrics.tally import Tally, TallyMetric, divide_safely, mask_single_class

_ALL_CLASSES_TRAITS = MetricTraits(bounds=(0, 1))
_POSITIVE_CLASS_TRAITS = MetricTraits(bounds=(0, 1), class_scope="positive")


@dataclass(frozen=True)
class ClassCounts:
    """The diagonal and the marginals of confusion matrices, shaped `(n_classes, matrix_count)`."""

    true_positives: np.ndarray
    support: np.ndarray
    predicted_counts: np.ndarray
    positive_class: int


def compute_class_counts(predictions: Predictions, tally: Tally) -> ClassCounts:
    """Count the correct, true and predicted rows per class of `predictions` in every resample of `tally`."""
    n_classes = predictions.n_classes
    is_correct = predictions.y == predictions.predicted
    sums = tally(predictions.y + n_classes * is_correct, 2 * n_classes)
    false_negatives, true_positives = np.split(sums, 2)
    return ClassCounts(
        true_positives=true_positives,
        support=true_positives + false_negatives,
        predicted_counts=tally(predictions.predicted, n_classes),
        positive_class=predictions.positive_class,
    )


class CountMetric(TallyMetric):
    """A metric of `ClassCounts`, for which threshold tuning can evaluate every threshold at once."""

    @abstractmethod
    def compute_from_counts(self, counts: ClassCounts) -> np.ndarray:
        """Return the score of every confusion matrix in `counts`, or NaN where it is undefined."""

    def compute_from_tally(self, predictions: Predictions, tally: Tally) -> np.ndarray:
        counts = compute_class_counts(predictions, tally)
        return mask_single_class(self.compute_from_counts(counts), counts.support)


class FBetaScore(CountMetric):
    """The F-beta score of the positive class against the rest.

    Parameters
    ----------
    beta : float, default=1.0
        Values above 1 weight recall above precision.

    Examples
    --------
    >>> predictions = Predictions([0, 1, 1], np.full((3, 2), 0.5), [0, 1, 0], positive_class=1)
    >>> round(FBetaScore(beta=2).compute_score(predictions), 3)
    0.556
    """

    name = "fbeta"
    traits = _POSITIVE_CLASS_TRAITS

    def __init__(self, beta: float = 1.0) -> None:
        if not is_number(beta) or not 0 < beta * abs(beta) < math.inf:
            raise InputError(f"beta={beta!r} is not a positive finite number. Write it as 'fbeta:beta=2'.")
        self.beta = beta
        self.name = f"fbeta:beta={beta:g}"

    def compute_from_counts(self, counts: ClassCounts) -> np.ndarray:
        recall_weight = self.beta**2 / (1 + self.beta**2)
        denominator = recall_weight * counts.support + (1 - recall_weight) * counts.predicted_counts
        return _select_positive_class(divide_safely(counts.true_positives, denominator, 0.0), counts)


class _FormulaMetric(CountMetric):
    """A metric defined by `formula`, which maps `ClassCounts` to one score per confusion matrix."""

    def __init__(self, name: str, formula: Callable[[ClassCounts], np.ndarray], traits: MetricTraits) -> None:
        self.name = name
        self.formula = formula
        self.traits = traits

    def compute_from_counts(self, counts: ClassCounts) -> np.ndarray:
        return self.formula(counts)

    def __repr__(self) -> str:
        return f"Metric({self.name!r})"


class _PerClassMetric(_FormulaMetric):
    """A metric whose `formula` returns one score per class, which `traits.class_scope` reduces."""

    def compute_from_counts(self, counts: ClassCounts) -> np.ndarray:
        class_scores = self.formula(counts)
        if self.traits.class_scope == "positive":
            return _select_positive_class(class_scores, counts)
        return divide_safely(class_scores.sum(axis=0), _count_present_classes(counts))


def _select_positive_class(class_scores: np.ndarray, counts: ClassCounts) -> np.ndarray:
    has_positive_rows = counts.support[counts.positive_class] > 0
    return np.where(has_positive_rows, class_scores[counts.positive_class], np.nan)


def _count_present_classes(counts: ClassCounts) -> np.ndarray:
    return (counts.support > 0).sum(axis=0)


def _compute_class_f1(counts: ClassCounts) -> np.ndarray:
    return divide_safely(counts.true_positives, (counts.support + counts.predicted_counts) / 2, 0.0)


def _compute_class_precision(counts: ClassCounts) -> np.ndarray:
    return divide_safely(counts.true_positives, counts.predicted_counts, 0.0)


def _compute_class_recall(counts: ClassCounts) -> np.ndarray:
    return divide_safely(counts.true_positives, counts.support, 0.0)


def _compute_specificity(counts: ClassCounts) -> np.ndarray:
    positive_class = counts.positive_class
    negatives = counts.support.sum(axis=0) - counts.support[positive_class]
    true_negatives = (
        negatives - counts.predicted_counts[positive_class] + counts.true_positives[positive_class]
    )
    return divide_safely(true_negatives, negatives)


def _compute_accuracy(counts: ClassCounts) -> np.ndarray:
    return divide_safely(counts.true_positives.sum(axis=0), counts.support.sum(axis=0))


def _compute_mcc(counts: ClassCounts) -> np.ndarray:
    row_count = counts.support.sum(axis=0)
    correct_count = counts.true_positives.sum(axis=0)
    covariance = correct_count * row_count - (counts.support * counts.predicted_counts).sum(axis=0)
    true_variance = row_count**2 - (counts.support**2).sum(axis=0)
    predicted_variance = row_count**2 - (counts.predicted_counts**2).sum(axis=0)
    correlation = divide_safely(covariance, np.sqrt(np.maximum(true_variance * predicted_variance, 0)), 0.0)
    return np.where(_count_present_classes(counts) > 1, correlation, np.nan)


F1 = _PerClassMetric("f1", _compute_class_f1, _POSITIVE_CLASS_TRAITS)
PRECISION = _PerClassMetric("precision", _compute_class_precision, _POSITIVE_CLASS_TRAITS)
RECALL = _PerClassMetric("recall", _compute_class_recall, _POSITIVE_CLASS_TRAITS)
F1_MACRO = _PerClassMetric("f1_macro", _compute_class_f1, _ALL_CLASSES_TRAITS)
PRECISION_MACRO = _PerClassMetric("precision_macro", _compute_class_precision, _ALL_CLASSES_TRAITS)
RECALL_MACRO = _PerClassMetric("recall_macro", _compute_class_recall, _ALL_CLASSES_TRAITS)
BALANCED_ACCURACY = _PerClassMetric("balanced_accuracy", _compute_class_recall, _ALL_CLASSES_TRAITS)
# Specificity is measured on the rows of all other classes, so its class scope is "all".
SPECIFICITY = _FormulaMetric("specificity", _compute_specificity, _ALL_CLASSES_TRAITS)
ACCURACY = _FormulaMetric("accuracy", _compute_accuracy, _ALL_CLASSES_TRAITS)
MCC = _FormulaMetric("mcc", _compute_mcc, MetricTraits(bounds=(-1, 1)))


def is_one_vs_rest(metric_name: str, traits: MetricTraits) -> bool:
    """Return whether the metric `metric_name` only distinguishes the positive class from the rest."""
    return traits.class_scope == "positive" or metric_name == SPECIFICITY.name
