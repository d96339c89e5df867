"""The intraclass correlation of signals within groups of rows, and its significance.

A signal is a class indicator or the ranks of a feature. Matrices of signals have the shape
`(signal_count, row_count)`, and the rows of each group are consecutive.
"""

from dataclasses import dataclass

import numpy as np

# One-sided p = 3e-6, which allows for the hundreds of tests on one table.
MIN_Z_SCORE = 4.5


@dataclass(frozen=True, eq=False)
class Correlations:
    """A correlation coefficient and the z-score of its test against zero, for every signal."""

    coefficients: np.ndarray
    z_scores: np.ndarray

    def find_significant(self, min_coefficient: float, min_z_score: float = MIN_Z_SCORE) -> np.ndarray:
        """Return a mask of the signals that reach both `min_coefficient` and `min_z_score`."""
        return (self.coefficients >= min_coefficient) & (self.z_scores >= min_z_score)

    def subtract_baseline(self, baseline: np.ndarray) -> Correlations:
        """Return the part of the correlations that exceeds the coefficients `baseline`."""
        excess = np.maximum(self.coefficients - np.maximum(baseline, 0), 0)
        return Correlations(excess, self.z_scores * excess / np.maximum(self.coefficients, 1e-12))


def standardize_signals(signals: np.ndarray, group_sizes: np.ndarray | None = None) -> np.ndarray:
    """Scale `signals` to mean 0 and variance 1, within each group if `group_sizes` is not None."""
    sizes = np.array([signals.shape[1]]) if group_sizes is None else group_sizes
    centered = signals - np.repeat(_sum_groups(signals, sizes) / sizes, sizes, axis=1)
    deviations = np.sqrt(_sum_groups(centered**2, sizes) / sizes)
    return centered / np.repeat(np.where(deviations > 1e-9, deviations, np.inf), sizes, axis=1)


def correlate_within_groups(signals: np.ndarray, group_sizes: np.ndarray) -> Correlations:
    """Correlate all pairs of rows of a group. `signals` are standardized, and a group has several rows.

    The statistic is skewed for small classes and for few, large groups. Its z-score therefore comes from
    the gamma distribution with the same three moments (Wilson and Hilferty 1931).
    """
    sizes = group_sizes.astype(np.float64)
    # These weights make the influence of a group linear in its size, not quadratic.
    weights = 1 / sizes
    pair_counts = sizes * (sizes - 1) / 2
    squares = signals**2
    pair_sums = (_sum_groups(signals, group_sizes) ** 2 - _sum_groups(squares, group_sizes)) / 2
    statistics = (pair_sums * weights).sum(axis=1)
    deviation = np.sqrt((weights**2 * pair_counts).sum())
    # The third moment has a term for every pair (kurtosis - 1 bounds its value) and for every triangle.
    pair_moments = np.maximum((squares**2).mean(axis=1) - 1, 1)
    triangle_moment = (weights**3 * pair_counts * 2 * (sizes - 2)).sum()
    skewness = (pair_moments * (weights**3 * pair_counts).sum() + triangle_moment) / deviation**3
    z_scores = 6 / skewness * (np.cbrt(1 + skewness * statistics / deviation / 2) - 1) + skewness / 6
    # The variance under the same weights makes the coefficient exactly 1 for a constant within every group.
    square_sums = (_sum_groups(squares, group_sizes) * (sizes - 1) / 2 * weights).sum(axis=1)
    return Correlations(statistics / np.maximum(square_sums, 1e-12), z_scores)


def correlate_adjacent_groups(signals: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    """Correlate the rows of each group with those of the next one. `signals` are standardized."""
    means = _sum_groups(signals, group_sizes) / group_sizes
    weights = np.minimum(group_sizes[:-1], group_sizes[1:])
    mean_squares = _sum_groups(signals**2, group_sizes) / group_sizes
    covariances = (means[:, :-1] * means[:, 1:] * weights).sum(axis=1)
    variances = ((mean_squares[:, :-1] + mean_squares[:, 1:]) / 2 * weights).sum(axis=1)
    return covariances / np.maximum(variances, 1e-12)


def _sum_groups(signals: np.ndarray, group_sizes: np.ndarray) -> np.ndarray:
    return np.add.reduceat(signals, np.cumsum(group_sizes) - group_sizes, axis=1)
