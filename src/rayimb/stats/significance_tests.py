"""Estimates with standard errors, and the correction for multiple comparisons."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from rayimb.config.traits import MetricTraits

ALPHA = 0.05
_ZERO_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A mean whose error follows Student's t distribution. A value that cannot be estimated is NaN."""

    mean: float = math.nan
    standard_error: float = math.nan
    degrees_of_freedom: float = math.nan

    @property
    def margin(self) -> float:
        """Half the width of the 95% confidence interval."""
        return float(special.stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2) * self.standard_error)

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the null hypothesis that the mean is zero."""
        if math.isnan(self.margin):
            return math.nan
        if abs(self.mean) < _ZERO_TOLERANCE:
            return 1.0
        if not self.standard_error:
            return 0.0
        return float(2 * special.stdtr(self.degrees_of_freedom, -abs(self.mean) / self.standard_error))


def estimate_corrected_mean(values: np.ndarray, test_train_ratio: float) -> Estimate:
    """Estimate the mean of `values`, one per split, with Nadeau and Bengio's variance correction.

    `test_train_ratio` is the number of test rows per training row. The correction accounts for the overlap
    of the training sets.

    Examples
    --------
    >>> round(estimate_corrected_mean(np.array([0.02, 0.04, 0.03, 0.05, 0.01]), 1 / 4).p_value, 3)
    0.047
    """
    if len(values) < 2:
        return Estimate(float(values[0])) if len(values) else Estimate()
    variance = (1 / len(values) + test_train_ratio) * values.var(ddof=1)
    return Estimate(float(values.mean()), math.sqrt(variance), len(values) - 1)


def apply_holm_correction[Key](p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Apply Holm's step-down correction to `p_values`. A NaN stays NaN and is not counted as a test."""
    tested_keys = [key for key, p_value in p_values.items() if not math.isnan(p_value)]
    tested_keys.sort(key=p_values.__getitem__)
    scaled_values = [
        min(1.0, p_values[key] * (len(tested_keys) - index)) for index, key in enumerate(tested_keys)
    ]
    adjusted_values = np.maximum.accumulate(scaled_values).tolist()
    return {**p_values, **dict(zip(tested_keys, adjusted_values, strict=True))}


def get_significance_sign(difference: float, p_value: float, metric_traits: MetricTraits) -> int:
    """Return 1 if `difference` is a significant improvement, -1 if a significant degradation, or else 0."""
    return int(np.sign(metric_traits.sign * difference)) if p_value < ALPHA else 0


def compute_nan_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Compute `np.nanmean(values, axis)` without the warning about slices that contain only NaN."""
    valid_counts = np.sum(~np.isnan(values), axis=axis)
    return np.nansum(values, axis=axis) / np.where(valid_counts > 0, valid_counts, np.nan)
