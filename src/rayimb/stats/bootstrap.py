"""The bootstrap of the test rows of a single split."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.stats.time_blocks import assign_time_blocks

# Maps one row of a run's scores to the predictions of that evaluation.
type PredictionLoader = Callable[[Mapping[str, Any]], Predictions]

_SEED = 0
_RESAMPLE_COUNT = 1000
_MAX_UNIT_COUNT = 4000
_MIN_UNITS_PER_STRATUM = 50
_MIN_STRATUM_SIZE = 5
_MAX_CROSSED_GROUP_COUNT = 100
# Groups are resampled as well as time blocks if this fraction of rows is outside its group's first block.
_MIN_CROSSED_ROW_FRACTION = 0.2


class Resamples(NamedTuple):
    """The unit index of every row `(row_count,)`, and the unit weights `(unit_count, resample_count)`."""

    units: np.ndarray
    weights: np.ndarray


class Bootstrap:
    """Rescores stored evaluations on bootstrap resamples, which are identical for identical test rows."""

    def __init__(self, load_predictions: PredictionLoader) -> None:
        self._load_predictions = load_predictions
        self._score_cache: dict[tuple[str, str, str], np.ndarray] = {}
        self._resample_cache: dict[bytes, Resamples] = {}

    def get_scores(self, evaluation: Mapping[str, Any], metric_name: str) -> np.ndarray:
        """Return the metric `metric_name` of `evaluation` in every resample, or NaN where it is undefined."""
        cache_key = (evaluation["method"], evaluation["classifier"], metric_name)
        if cache_key not in self._score_cache:
            self._score_cache[cache_key] = self._compute_scores(
                self._load_predictions(evaluation), metric_name
            )
        return self._score_cache[cache_key]

    def _compute_scores(self, predictions: Predictions, metric_name: str) -> np.ndarray:
        if metric_name not in STANDARD_METRICS:
            stored_scores = predictions.bootstrap_scores
            return np.array([np.nan]) if stored_scores is None else stored_scores
        predictions = _sort_rows(predictions)
        cache_key = predictions.y.tobytes()
        if cache_key not in self._resample_cache:
            # Only the latest entry is kept, because its weights take tens of megabytes.
            self._resample_cache = {cache_key: _sample_resamples(predictions)}
        units, weights = self._resample_cache[cache_key]
        return STANDARD_METRICS[metric_name].compute_resample_scores(predictions, weights, units)


def compute_bootstrap_scores(predictions: Predictions, metric: Metric) -> np.ndarray:
    """Score `predictions` with `metric` on the resamples that `Bootstrap` uses for the same test rows.

    An evaluation stores the result for a non-standard metric, so that reading a run does not need the object.
    """
    if not len(predictions.y):
        return np.array([np.nan])
    predictions = _sort_rows(predictions)
    units, weights = _sample_resamples(predictions)
    return np.asarray(metric.compute_resample_scores(predictions, weights, units), dtype=float)


def _sort_rows(predictions: Predictions) -> Predictions:
    if predictions.row_indices is None:
        return predictions
    return predictions.select_rows(np.argsort(predictions.row_indices, kind="stable"))


def _sample_resamples(predictions: Predictions) -> Resamples:
    if predictions.timestamps is None:
        return sample_unit_weights(predictions.y, predictions.groups)
    return sample_block_weights(predictions.y, predictions.timestamps, predictions.groups)


def sample_block_weights(y: np.ndarray, timestamps: np.ndarray, groups: np.ndarray | None) -> Resamples:
    """Sample the weights of a non-overlapping block bootstrap over `timestamps`, from a fixed seed.

    `groups` that span blocks are resampled independently, and a row has the product of both weights (the
    pigeonhole bootstrap of Owen, 2007, which is conservative).
    """
    rng = np.random.default_rng(_SEED)
    blocks = assign_time_blocks(y, timestamps).indices
    block_weights = _sample_stratum_weights(blocks.max() + 1, rng)
    if groups is None:
        return Resamples(blocks, block_weights)
    _, first_rows, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    if np.mean(blocks != blocks[first_rows][group_indices]) < _MIN_CROSSED_ROW_FRACTION:
        return Resamples(blocks, block_weights)
    group_count = min(len(first_rows), _MAX_CROSSED_GROUP_COUNT)
    merged_groups = rng.permutation(len(first_rows))[group_indices] % group_count
    weights = block_weights[:, None] * _sample_stratum_weights(group_count, rng)
    return Resamples(blocks * group_count + merged_groups, weights.reshape(-1, _RESAMPLE_COUNT))


def sample_unit_weights(y: np.ndarray, groups: np.ndarray | None) -> Resamples:
    """Sample the bootstrap weights of rows whose classes are `y`, from a fixed seed.

    A unit is a group if `groups` is not None, or else a row, which is resampled within its class. Excess
    units are merged into random blocks, which preserves the variance of a sum over them.
    """
    rng = np.random.default_rng(_SEED)
    if groups is None:
        class_sizes = np.bincount(y)
        # Resampling a few rows among themselves would underestimate their variance.
        strata = np.where(class_sizes[y] < _MIN_STRATUM_SIZE, class_sizes.argmax(), y)
        group_indices = np.arange(len(y))
    else:
        strata = np.zeros_like(y)
        group_indices = np.unique(groups, return_inverse=True)[1]
    distinct_strata = np.unique(strata)
    max_unit_count = max(_MIN_UNITS_PER_STRATUM, _MAX_UNIT_COUNT // len(distinct_strata))
    units = np.empty(len(y), dtype=np.int64)
    stratum_weights = []
    unit_offset = 0
    for stratum in distinct_strata:
        is_in_stratum = strata == stratum
        distinct_groups, local_indices = np.unique(group_indices[is_in_stratum], return_inverse=True)
        unit_count = min(len(distinct_groups), max_unit_count)
        units[is_in_stratum] = unit_offset + rng.permutation(len(distinct_groups))[local_indices] % unit_count
        stratum_weights.append(_sample_stratum_weights(unit_count, rng))
        unit_offset += unit_count
    return Resamples(units, np.concatenate(stratum_weights))


def _sample_stratum_weights(unit_count: int, rng: np.random.Generator) -> np.ndarray:
    # Sampling one unit fewer and rescaling makes the variance unbiased (Rao and Wu, 1988).
    sample_size = max(1, unit_count - 1)
    sampled_units = rng.integers(unit_count, size=(sample_size, _RESAMPLE_COUNT))
    flat_indices = (sampled_units * _RESAMPLE_COUNT + np.arange(_RESAMPLE_COUNT)).ravel()
    counts = np.bincount(flat_indices, minlength=unit_count * _RESAMPLE_COUNT)
    return counts.reshape(unit_count, _RESAMPLE_COUNT) * (unit_count / sample_size)
