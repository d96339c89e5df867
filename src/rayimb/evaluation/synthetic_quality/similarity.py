"""Similarity of real and synthetic rows: marginal distributions and column pairs."""

import numpy as np

MAX_COLUMN_PAIRS = 300
PAIR_BIN_COUNT = 10


def compute_column_similarity(real: np.ndarray, synthetic: np.ndarray, category_counts: np.ndarray) -> float:
    """Return 1 minus the mean distance between the marginal distributions of `real` and `synthetic`.

    The distance is Kolmogorov-Smirnov for numeric columns and total variation for categorical ones. A missing
    value counts as a value below all others.
    """
    distances = []
    for values, category_count in zip(np.vstack([real, synthetic]).T, category_counts, strict=True):
        differences = _compute_frequency_differences(np.where(np.isnan(values), -np.inf, values), len(real))
        if category_count:
            distances.append(np.abs(differences).sum() / 2)
        else:
            distances.append(np.abs(differences.cumsum()).max())
    return max(0.0, 1 - float(np.mean(distances)))


def compute_pair_similarity(
    real: np.ndarray, synthetic: np.ndarray, category_counts: np.ndarray, rng: np.random.Generator
) -> float | None:
    """Return 1 minus the mean distance over up to `MAX_COLUMN_PAIRS` column pairs, or None without a pair.

    The distance is half the difference in correlation for two numeric columns, and otherwise the total
    variation of the joint distribution.
    """
    column_pairs = np.column_stack(np.triu_indices(len(category_counts), k=1))
    pair_count = min(len(column_pairs), MAX_COLUMN_PAIRS)
    column_pairs = column_pairs[rng.choice(len(column_pairs), pair_count, replace=False)]
    all_rows = np.vstack([real, synthetic])
    codes = {
        index: _discretize_column(all_rows[:, index], category_counts[index])
        for index in np.unique(column_pairs)
    }
    distances = []
    for first, second in column_pairs:
        if category_counts[first] or category_counts[second]:
            joint_codes = codes[first] * len(all_rows) + codes[second]
            distances.append(np.abs(_compute_frequency_differences(joint_codes, len(real))).sum() / 2)
            continue
        real_correlation = _compute_correlation(real[:, first], real[:, second])
        if real_correlation is not None:
            synthetic_correlation = _compute_correlation(synthetic[:, first], synthetic[:, second]) or 0.0
            distances.append(abs(real_correlation - synthetic_correlation) / 2)
    return max(0.0, 1 - float(np.mean(distances))) if distances else None


def _compute_frequency_differences(values: np.ndarray, real_count: int) -> np.ndarray:
    """Return the frequency in `values[:real_count]` minus that in the remainder, by sorted value."""
    distinct_values, value_indices = np.unique(values, return_inverse=True)
    real_frequencies, synthetic_frequencies = compute_frequencies(
        value_indices, len(distinct_values), real_count
    )
    return real_frequencies - synthetic_frequencies


def compute_frequencies(bin_indices: np.ndarray, bin_count: int, real_count: int) -> list[np.ndarray]:
    """Return the relative bin frequencies of `bin_indices[:real_count]` and of the remainder."""
    return [
        np.bincount(indices, minlength=bin_count) / len(indices)
        for indices in np.split(bin_indices, [real_count])
    ]


def _discretize_column(values: np.ndarray, category_count: int) -> np.ndarray:
    """Return consecutive codes for `values`, after equal-width binning if `category_count` is 0."""
    is_missing = np.isnan(values)
    if not category_count and not is_missing.all():
        present_values = values[~is_missing]
        edges = np.linspace(present_values.min(), present_values.max(), PAIR_BIN_COUNT + 1)[1:-1]
        values = np.where(is_missing, -1, np.digitize(values, edges))
    return np.unique(values, return_inverse=True)[1]


def _compute_correlation(x: np.ndarray, y: np.ndarray) -> float | None:
    """Return Pearson's correlation over the complete rows, or None if `x` or `y` is constant on them."""
    is_complete = ~(np.isnan(x) | np.isnan(y))
    x = x[is_complete]
    y = y[is_complete]
    if not len(x) or not np.ptp(x) or not np.ptp(y):
        return None
    x = (x - x.mean()) / np.ptp(x)
    y = (y - y.mean()) / np.ptp(y)
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))
