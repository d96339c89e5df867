"""The labels that the teacher gives to generated rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from rayimb.methods.base import ResampleResult
from rayimb.methods.teacher.ensemble import Teacher
from rayimb.metrics.standard import compute_validated_score
from rayimb.preprocessing.feature_transformer import FeatureTransformer

_MIN_PROBABILITY = 1e-300
# A temperature of 0 is the limit in which a label is the teacher's decision.
_MIN_TEMPERATURE = 1e-9
_BATCH_SIZE = 32_768
_SCORE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Labeler:
    """Converts the teacher's probabilities to labels, of which the most probable is its decision.

    A soft label is proportional to `(probabilities * class_weights) ** (1 / temperature)`. If
    `is_calibrated`, it is the probabilities themselves.
    """

    teacher: Teacher
    feature_transformer: FeatureTransformer
    class_weights: np.ndarray
    temperature: float
    is_calibrated: bool

    @classmethod
    def create(cls, teacher: Teacher, feature_transformer: FeatureTransformer, temperature: float) -> Self:
        """Create the labeler of `teacher`. For a metric of calibration, soft labels are its probabilities."""
        class_weights = teacher.decision_weights
        if _requires_calibration(teacher):
            return cls(teacher, feature_transformer, np.ones_like(class_weights), 1.0, is_calibrated=True)
        return cls(teacher, feature_transformer, class_weights, temperature, is_calibrated=False)

    def compute_log_scores(self, matrix: np.ndarray) -> np.ndarray:
        """Return the normalized logarithms of the weighted probabilities: `(row_count, n_classes)`."""
        batches = np.array_split(matrix, len(matrix) // _BATCH_SIZE + 1)
        probabilities = [
            self.teacher.predict_proba(self.feature_transformer.transform(rows)) for rows in batches
        ]
        scores = np.concatenate(probabilities) * self.class_weights
        return np.log(np.maximum(scores / scores.sum(axis=1, keepdims=True), _MIN_PROBABILITY))

    def assign_labels(self, log_scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the teacher's decision for each row, or a draw from its probabilities if `is_calibrated`."""
        return (log_scores + rng.gumbel(size=log_scores.shape) if self.is_calibrated else log_scores).argmax(
            axis=1
        )

    def convert_soft_labels(self, result: ResampleResult, seed: int) -> ResampleResult:
        """Return as many rows as `result` has, which express its soft labels without sample weights.

        A label is drawn for each row. If it differs from the decision, the row occurs once with that label
        and twice with the decision. A classifier then learns the uncertainty, and no wrong decision.
        """
        if self.is_calibrated or result.soft_labels is None:
            return replace(result, soft_labels=None)
        waiting_times = np.random.default_rng([seed, 1]).exponential(size=result.soft_labels.shape)
        drawn_labels = (result.soft_labels / waiting_times).argmax(axis=1)
        repeat_counts = np.where(drawn_labels == result.y, 1, 3)
        y = result.y.repeat(repeat_counts)
        y[repeat_counts.cumsum() - 1] = drawn_labels
        row_indices = np.arange(len(result.y)).repeat(repeat_counts)[: len(result.y)]
        return ResampleResult(result.matrix[row_indices], y[: len(result.y)], result.notes)

    def compute_soft_labels(self, log_scores: np.ndarray) -> np.ndarray:
        """Return the soft labels, of shape (row_count, n_classes)."""
        return softmax(log_scores / max(self.temperature, _MIN_TEMPERATURE), axis=1).astype(np.float32)

    def compute_probabilities(self, log_scores: np.ndarray) -> np.ndarray:
        """Return the teacher's calibrated probabilities, of shape (row_count, n_classes)."""
        return softmax(log_scores - np.log(self.class_weights), axis=1)


def _requires_calibration(teacher: Teacher) -> bool:
    """Return whether the decision weights harm the metric because it scores the probabilities themselves."""
    metric = teacher.metric
    if metric.traits.response_method == "predict":
        return False
    predictions = teacher.validation_predictions
    weighted = predictions.probabilities * teacher.decision_weights
    weighted /= weighted.sum(axis=1, keepdims=True)
    score = compute_validated_score(predictions, metric)
    weighted_score = compute_validated_score(replace(predictions, probabilities=weighted), metric)
    if score is None or weighted_score is None:
        return False
    return metric.traits.sign * (score - weighted_score) > _SCORE_TOLERANCE
