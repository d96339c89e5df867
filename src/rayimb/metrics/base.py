"""The `Metric` interface, and the predictions that a metric scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from rayimb.config.traits import MetricTraits
from rayimb.text import remove_addresses

# A metric without a vectorized implementation costs one `compute_score` call per bootstrap resample. The
# limit depends on the row count and not on elapsed time, so that intervals are reproducible.
_MAX_RESAMPLE_COUNT = 300
_MIN_RESAMPLE_COUNT = 50
_MAX_RESAMPLED_ROW_COUNT = 1_000_000


@dataclass(frozen=True, eq=False)
class Predictions:
    """The output of one classifier on one test set.

    Attributes
    ----------
    y, predicted : ndarray of shape (row_count,)
        True and predicted class indices.
    probabilities : ndarray of shape (row_count, n_classes)
        The predicted probability of each class.
    positive_class : int
        The index of the positive class.
    classes : sequence, optional
        The original label of every class index. By default the indices are the labels.
    row_indices : ndarray of shape (row_count,), optional
        Indices into the data set; -1 marks a synthetic row.
    groups : ndarray of shape (row_count,), optional
        Group codes, if the rows are grouped.
    bootstrap_scores : ndarray of shape (resample_count,), optional
        The run's metric on the bootstrap resamples, if it is not a standard metric.
    timestamps : ndarray of shape (row_count,), optional
        Integer ranks of the rows' times, if the rows are split by time. Equal times have equal ranks.
    weights : ndarray of shape (row_count,), optional
        The sample weights of `weight_column`, which a metric must apply.
    columns : mapping of str to ndarray of shape (row_count,)
        The values of the metric's `column_names`. They are not stored.
    """

    y: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    positive_class: int
    classes: Sequence[Any] | np.ndarray | None = None
    row_indices: np.ndarray | None = None
    groups: np.ndarray | None = None
    bootstrap_scores: np.ndarray | None = None
    timestamps: np.ndarray | None = None
    weights: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "y", np.asarray(self.y, dtype=np.int64))
        object.__setattr__(self, "probabilities", np.asarray(self.probabilities, dtype=float))
        object.__setattr__(self, "predicted", np.asarray(self.predicted, dtype=np.int64))

    @property
    def n_classes(self) -> int:
        """The number of classes, including those without test rows."""
        return self.probabilities.shape[1]

    @property
    def has_multiple_classes(self) -> bool:
        """Whether the true classes differ. No metric is defined on the rows of a single class."""
        return bool((self.y != self.y[:1]).any())

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Predictions]) -> Predictions:
        """Pool the labels, probabilities, decisions and weights of `parts`."""
        return cls(
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            parts[0].positive_class,
            weights=np.concatenate([part.get_weights() for part in parts]),
        )

    def select_rows(self, indices: np.ndarray) -> Predictions:
        """Return the predictions of the rows at `indices`, which may repeat."""
        return replace(
            self,
            y=self.y[indices],
            probabilities=self.probabilities[indices],
            predicted=self.predicted[indices],
            row_indices=None if self.row_indices is None else self.row_indices[indices],
            groups=None if self.groups is None else self.groups[indices],
            bootstrap_scores=None,
            timestamps=None if self.timestamps is None else self.timestamps[indices],
            weights=None if self.weights is None else self.weights[indices],
            columns={name: values[indices] for name, values in self.columns.items()},
        )

    def get_weights(self) -> np.ndarray:
        """Return `weights`, or ones."""
        return np.ones(len(self.y)) if self.weights is None else self.weights


class Metric(ABC):
    """A score computed from predictions. A subclass sets `name` and defines `compute_score`.

    Attributes
    ----------
    name : str
        The name of the score's column.
    traits : MetricTraits
        The default describes an unbounded score of the predicted classes, of which greater is better.
    column_names : tuple of str
        The columns of the table, with non-negative numbers, that the metric reads in `Predictions.columns`.

    Examples
    --------
    >>> class ErrorCount(Metric):
    ...     name = "error_count"
    ...     traits = MetricTraits(greater_is_better=False, bounds=(0, None))
    ...
    ...     def compute_score(self, predictions):
    ...         return float((predictions.y != predictions.predicted).sum())
    >>> ErrorCount().compute_score(Predictions([0, 1], [[1, 0], [1, 0]], [0, 0], positive_class=1))
    1.0
    """

    kind: ClassVar[str] = "metric"
    name: str
    traits: MetricTraits = MetricTraits()
    column_names: tuple[str, ...] = ()

    @abstractmethod
    def compute_score(self, predictions: Predictions) -> float | None:
        """Return the score of `predictions`, or None if it is undefined for their true classes."""

    def compute_weighted_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Return the score of `predictions` under every column of `weights`, or NaN where it is undefined.

        `(unit_count, resample_count) -> (resample_count,)`. Row `i` has the weights `weights[units[i]]`.
        This implementation repeats a row as many times as the integer part of its weight.
        """
        row_indices = np.arange(len(units))
        scores = np.full(weights.shape[1], np.nan)
        for resample_index, unit_weights in enumerate(weights.T):
            repeated_indices = np.repeat(row_indices, unit_weights.astype(np.int64)[units])
            resample = predictions.select_rows(repeated_indices)
            score = self.compute_score(resample) if resample.has_multiple_classes else None
            if score is not None and math.isfinite(score):
                scores[resample_index] = score
        return scores

    def compute_resample_scores(
        self, predictions: Predictions, weights: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Approximate `compute_weighted_scores` at a bounded cost, for a bootstrap standard error.

        The result may cover only the first columns of `weights`. Their number must depend on the shape of
        `predictions` alone, so that the scores of different methods stay paired.
        """
        affordable_count = _MAX_RESAMPLED_ROW_COUNT // max(len(units), 1)
        resample_count = min(max(affordable_count, _MIN_RESAMPLE_COUNT), _MAX_RESAMPLE_COUNT)
        return self.compute_weighted_scores(predictions, weights[:, :resample_count], units)

    def get_decision_metric(self) -> Metric | None:
        """Return the metric that a threshold optimizes, or None for macro F1."""
        return self if self.traits.response_method == "predict" else None

    def scale_row_count(self, factor: float) -> Self:
        """Return the equivalent metric for a test set with `factor` times as many rows."""
        return self

    def get_bounds(self, n_classes: int) -> tuple[float | None, float | None]:
        """Return the lowest and the highest possible score of a target with `n_classes` classes."""
        return self.traits.bounds

    def check_compatible(self, classes: Sequence[Any], positive_class: int) -> None:  # noqa: B027
        """Raise an `InputError` if the metric cannot score a target whose labels are `classes`."""

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_")
        return remove_addresses(f"{type(self).__name__}({arguments})")


def is_number(value: Any) -> bool:
    """Return whether `value`, the argument of a metric, is a real number and not a boolean."""
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
