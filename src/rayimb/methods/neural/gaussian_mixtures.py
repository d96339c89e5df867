"""One-dimensional variational Gaussian mixtures, fitted to all columns in one vectorized computation."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

QUANTILE_COUNT = 256
MIN_MODE_WEIGHT = 0.005

_EM_ITERATIONS = 50
_DIRICHLET_CONCENTRATION = 1e-3
# The pseudo-count of a prior with unit variance.
_VARIANCE_PRIOR_COUNT = 0.1


class Mixture(NamedTuple):
    """The Gaussians of one column. Every array has shape (modes,)."""

    weights: np.ndarray
    means: np.ndarray
    stds: np.ndarray


def compute_quantiles(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced order statistics of `values`, extremes included: (rows,) -> (QUANTILE_COUNT,)."""
    return np.sort(values)[np.linspace(0, len(values) - 1, QUANTILE_COUNT).round().astype(int)]


def fit_mixtures(quantiles: np.ndarray, row_counts: np.ndarray, max_modes: int) -> list[Mixture]:
    """Fit at most `max_modes` Gaussians to each column.

    The sparse Dirichlet prior drives the weights of redundant modes to zero. The variance prior prevents
    a mode from collapsing onto one repeated value.

    Parameters
    ----------
    quantiles : ndarray of shape (columns, QUANTILE_COUNT)
    row_counts : ndarray of shape (columns,)
        The number of values that each column's quantiles summarize.
    max_modes : int
    """
    # Dividing by the largest magnitude first keeps the squares of extreme values finite.
    magnitudes = np.maximum(np.abs(quantiles).max(axis=1, keepdims=True), np.finfo(float).tiny)
    scaled_quantiles = quantiles / magnitudes
    column_means = scaled_quantiles.mean(axis=1, keepdims=True)
    column_stds = np.maximum(scaled_quantiles.std(axis=1, keepdims=True), 1e-15)
    standardized = ((scaled_quantiles - column_means) / column_stds).astype(np.float32)
    rows_per_quantile = (row_counts / QUANTILE_COUNT).astype(np.float32)

    counts, means, variances = _run_em(standardized[:, None, :], rows_per_quantile[:, None, None], max_modes)

    weights = counts[:, :, 0] / row_counts[:, None]
    means = (means[:, :, 0] * column_stds + column_means) * magnitudes
    stds = np.sqrt(variances[:, :, 0]) * column_stds * magnitudes
    return [
        Mixture(weights[index, is_retained], means[index, is_retained], stds[index, is_retained])
        for index, is_retained in enumerate(weights > MIN_MODE_WEIGHT)
    ]


def sample_modes(values: np.ndarray, mixture: Mixture, rng: np.random.Generator) -> np.ndarray:
    """Sample a mode index for each of `values` from its posterior under `mixture`: (rows,) -> (rows,)."""
    z_scores = (values - mixture.means[:, None]) / mixture.stds[:, None]
    log_weights = np.log(mixture.weights) - np.log(mixture.stds)
    posterior = _compute_posterior(log_weights[:, None] - np.clip(z_scores, -1e6, 1e6) ** 2 / 2, axis=0)
    return (posterior[:-1].cumsum(axis=0) < rng.random(len(values))).sum(axis=0)


def _run_em(
    points: np.ndarray, point_weights: np.ndarray, mode_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row counts, means and variances of the modes, each of shape (columns, mode_count, 1).

    `points` is sorted and has shape (columns, 1, QUANTILE_COUNT). `point_weights` has shape (columns, 1, 1).
    """
    means = _initialize_means(points, mode_count)
    variances = np.full_like(means, 1 / mode_count**2)
    counts = np.ones_like(means)
    for _ in range(_EM_ITERATIONS if mode_count > 1 else 1):
        log_weights = digamma(counts + _DIRICHLET_CONCENTRATION) - np.log(variances) / 2
        log_densities = log_weights - (points - means) ** 2 / (2 * variances)
        responsibilities = _compute_posterior(log_densities, axis=1) * point_weights
        counts = responsibilities.sum(axis=2, keepdims=True)
        means = (responsibilities * points).sum(axis=2, keepdims=True) / (counts + 1e-9)
        squared_errors = (responsibilities * (points - means) ** 2).sum(axis=2, keepdims=True)
        variances = (squared_errors + _VARIANCE_PRIOR_COUNT) / (counts + _VARIANCE_PRIOR_COUNT)
    return counts, means, variances


def _initialize_means(points: np.ndarray, mode_count: int) -> np.ndarray:
    """Average two grids, uniform in rank and uniform in value, so that both center and tails get modes."""
    fractions = (np.arange(mode_count, dtype=np.float32) + 0.5) / mode_count
    uniform_in_rank = points[:, :, (fractions * QUANTILE_COUNT).astype(int)]
    uniform_in_value = points[:, :, :1] + (points[:, :, -1:] - points[:, :, :1]) * fractions
    return ((uniform_in_rank + uniform_in_value) / 2).transpose(0, 2, 1)


def _compute_posterior(log_densities: np.ndarray, axis: int) -> np.ndarray:
    # The lower bound avoids subnormal numbers, which are slow to sum.
    densities = np.exp(np.maximum(log_densities - log_densities.max(axis=axis, keepdims=True), -40))
    return densities / densities.sum(axis=axis, keepdims=True)
