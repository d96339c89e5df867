"""The decisions of the recommended pipeline on its test rows, at a range of thresholds."""

from dataclasses import dataclass

import numpy as np

from rayimb.analysis.run_summary import get_decision_metric, get_run_summary
from rayimb.metrics.base import Predictions
from rayimb.metrics.calibration import Calibrator
from rayimb.metrics.threshold_tuning import apply_class_weights, tune_class_weights
from rayimb.storage.run_reader import RunReader

_QUANTILE_COUNT = 150
# A threshold is rounded, so that the value that a user reads selects exactly the rows that were counted.
_THRESHOLD_FORMAT = ".5g"


@dataclass(frozen=True, eq=False)
class ThresholdSweep:
    """The outcomes of predicting the positive class from each of the increasing `thresholds`.

    Attributes
    ----------
    thresholds : ndarray of shape (threshold_count,)
        Calibrated probabilities, as `rayimb export --threshold` takes them.
    true_positives, false_positives : ndarray of shape (threshold_count,)
    positive_count, negative_count : float
        Like the outcomes, these are sums of sample weights if the run has any.
    default_index : int
        The threshold at which as many rows are predicted positive as by the pipeline's own decision.
    """

    thresholds: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray
    positive_count: float
    negative_count: float
    default_index: int


def compute_threshold_sweep(reader: RunReader) -> ThresholdSweep | None:
    """Sweep the pooled test folds of the first repeat. Return None if `reader` recommends no pipeline."""
    summary = get_run_summary(reader)
    if summary is None or summary.recommendation is None:
        return None
    table = summary.tables[0]
    pipeline = (summary.recommendation.method, summary.recommendation.classifier)
    folds = [
        reader.read_predictions(record.digest)
        for record in reader.state.get_evaluations()
        if record.status == "complete"
        and (record.key.method, record.key.classifier) == pipeline
        and (record.key.protocol, record.key.ratio, record.key.repeat) == (table.protocol, table.ratio, 0)
    ]
    if not folds:
        return None
    predictions = Predictions.concatenate_parts(folds)
    if reader.manifest.metric.traits.response_method != "predict":
        # Under a metric of probabilities, an exported model has a threshold of its own.
        class_weights = tune_class_weights(predictions, get_decision_metric(reader.manifest))
        predictions = apply_class_weights(predictions, class_weights)
    return _sweep_predictions(predictions)


def _sweep_predictions(predictions: Predictions) -> ThresholdSweep | None:
    positive_class = predictions.positive_class
    is_positive = predictions.y == positive_class
    if is_positive.all() or not is_positive.any():
        return None
    scores = Calibrator.fit(predictions).transform(predictions.probabilities)[:, positive_class]
    default_count = int(np.count_nonzero(predictions.predicted == positive_class))
    thresholds = _select_thresholds(scores, is_positive, default_count)
    # A row is predicted positive at the thresholds whose index is below its bin index.
    bin_indices = np.searchsorted(thresholds, scores, side="right")

    def sum_predicted_positive(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(bin_indices, weights, len(thresholds) + 1)[::-1].cumsum()[::-1][1:]

    weights = predictions.get_weights()
    return ThresholdSweep(
        thresholds=thresholds,
        true_positives=sum_predicted_positive(weights * is_positive),
        false_positives=sum_predicted_positive(weights * ~is_positive),
        positive_count=float(weights[is_positive].sum()),
        negative_count=float(weights[~is_positive].sum()),
        default_index=int(np.abs(sum_predicted_positive(None) - default_count).argmin()),
    )


def _select_thresholds(scores: np.ndarray, is_positive: np.ndarray, default_count: int) -> np.ndarray:
    """Return 0, 1, and thresholds just below quantiles of `scores` and below the top `default_count`."""
    levels = np.linspace(0, 1, _QUANTILE_COUNT)
    lowest_scores = np.concatenate(
        [
            np.quantile(scores, levels, method="lower"),
            np.quantile(scores[is_positive], levels, method="lower"),
            [np.sort(scores)[-max(default_count, 1)]],
        ]
    )
    distinct_scores = np.unique(scores)
    # The midpoint to the next lower score is robust to rounding. Below the lowest score, 0 serves.
    indices = np.setdiff1d(np.searchsorted(distinct_scores, lowest_scores), [0])
    midpoints = (distinct_scores[indices - 1] + distinct_scores[indices]) / 2
    return np.unique([0.0, 1.0, *(float(format(midpoint, _THRESHOLD_FORMAT)) for midpoint in midpoints)])
