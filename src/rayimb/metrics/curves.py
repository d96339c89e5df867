"""ROC, precision-recall and calibration curves, downsampled for plotting."""

from dataclasses import dataclass, field

import numpy as np

from rayimb.metrics.base import Predictions

_MAX_POINT_COUNT = 100
_CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class Curve:
    """The coordinates of a curve's points. A calibration curve also has the row count of every bin."""

    x: list[float] = field(default_factory=list)
    y: list[float] = field(default_factory=list)
    row_counts: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Curves:
    """The curves of the positive class against the rest.

    Attributes
    ----------
    roc : Curve
        True positive rate over false positive rate. Empty unless there are positive and negative rows.
    precision_recall : Curve
        Precision over recall. Empty unless there are positive and negative rows.
    calibration : Curve
        The fraction of positive rows over the mean probability, in ten bins of equal width.
    """

    roc: Curve
    precision_recall: Curve
    calibration: Curve


def compute_curves(predictions: Predictions) -> Curves:
    """Compute the curves of `predictions`, with at most 100 points per curve."""
    is_positive = predictions.y == predictions.positive_class
    scores = predictions.probabilities[:, predictions.positive_class]
    weights = predictions.get_weights()
    is_positive, scores, weights = (values[weights > 0] for values in (is_positive, scores, weights))
    calibration = _compute_calibration_curve(is_positive, scores, weights)
    if is_positive.all() or not is_positive.any():
        return Curves(Curve(), Curve(), calibration)
    threshold_indices = np.unique(-scores, return_inverse=True)[1]
    true_positives = np.bincount(threshold_indices, weights * is_positive).cumsum()
    predicted_counts = np.bincount(threshold_indices, weights).cumsum()
    recall = np.append(0.0, true_positives / true_positives[-1])
    precision = np.append(1.0, true_positives / predicted_counts)
    false_positive_rate = np.append(0.0, (predicted_counts - true_positives) / weights[~is_positive].sum())
    return Curves(
        roc=_downsample_curve(false_positive_rate, recall),
        precision_recall=_downsample_curve(recall, precision),
        calibration=calibration,
    )


def _downsample_curve(x: np.ndarray, y: np.ndarray) -> Curve:
    """Select points of `x` and `y` at equal arc lengths, so that steep segments keep their shape."""
    if len(x) <= _MAX_POINT_COUNT:
        return Curve(x.tolist(), y.tolist())
    arc_lengths = np.append(0.0, np.hypot(np.diff(x), np.diff(y)).cumsum())
    target_lengths = np.linspace(0, arc_lengths[-1], _MAX_POINT_COUNT)[:-1]
    point_indices = np.unique(np.append(np.searchsorted(arc_lengths, target_lengths), len(x) - 1))
    return Curve(x[point_indices].tolist(), y[point_indices].tolist())


def _compute_calibration_curve(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Curve:
    bin_indices = np.searchsorted(np.linspace(0, 1, _CALIBRATION_BIN_COUNT + 1)[1:-1], scores)
    row_counts = np.bincount(bin_indices)
    has_rows = row_counts > 0
    totals = np.bincount(bin_indices, weights)[has_rows]
    return Curve(
        x=(np.bincount(bin_indices, weights * scores)[has_rows] / totals).tolist(),
        y=(np.bincount(bin_indices, weights * is_positive)[has_rows] / totals).tolist(),
        row_counts=row_counts[has_rows].tolist(),
    )
