"""Selection, from surplus candidates, of the rows that the screener finds typical of their class."""

from collections.abc import Callable

import numpy as np

from rayimb.methods.filtering.ensemble import ScreeningEnsemble

_MAX_BATCH_ELEMENTS = 2**23
_MAX_BATCH_ROWS = 2**18
# The number of candidates per selected row falls from the maximum to the minimum above this size.
_CANDIDATE_ELEMENT_BUDGET = 2**21
_MIN_CANDIDATES_PER_ROW = 4
_MAX_CANDIDATES_PER_ROW = 8
_MAX_EXPONENT = 30
_MIN_WEIGHT = 1e-12
_MIN_ZERO_FRACTION = 0.02
_MAX_RAKING_ITERATIONS = 30
_RAKING_TOLERANCE = 0.002


def filter_candidates(
    sample_candidates: Callable[[int], np.ndarray],
    row_count: int,
    class_index: int,
    screener: ScreeningEnsemble,
    rng: np.random.Generator,
) -> np.ndarray:
    """Select `row_count` rows, without replacement, from four to eight times as many candidates.

    The weight of a candidate is a power of the screener's probability of `class_index`. The exponent grows
    with the imbalance ratio, because the synthetic rows of a smaller class move a decision boundary further.
    Missing values and zeros often separate the classes, so the weights are raked to preserve their
    frequencies among the candidates.

    Parameters
    ----------
    sample_candidates : callable
        Takes a row count and returns a matrix of that many valid rows. It is called once per batch.
    row_count : int
    class_index : int
        The class of the candidates.
    screener : ScreeningEnsemble
    rng : numpy.random.Generator
    """
    column_count = len(screener.category_counts)
    selected_rows = np.empty((row_count, column_count))
    imbalance_ratio = screener.class_counts.max() / screener.class_counts[class_index]
    exponent = min(2.5 * np.sqrt(imbalance_ratio), _MAX_EXPONENT)
    affordable_candidates = _CANDIDATE_ELEMENT_BUDGET // max(selected_rows.size, 1)
    if screener.boosting is None:
        # This request is one of many, one for each class.
        affordable_candidates //= len(screener.class_counts)
    candidates_per_row = int(np.clip(affordable_candidates, _MIN_CANDIDATES_PER_ROW, _MAX_CANDIDATES_PER_ROW))
    max_candidate_count = min(_MAX_BATCH_ELEMENTS // column_count, _MAX_BATCH_ROWS)
    max_batch_size = max(max_candidate_count // candidates_per_row, 1)
    for start in range(0, row_count, max_batch_size):
        batch_size = min(max_batch_size, row_count - start)
        candidates = sample_candidates(batch_size * candidates_per_row)
        class_probabilities = np.maximum(
            screener.predict_class_probability(candidates, class_index), _MIN_WEIGHT
        )
        weights = np.maximum((class_probabilities / class_probabilities.max()) ** exponent, _MIN_WEIGHT)
        margins = _find_raking_margins(candidates, screener.category_counts)
        probabilities = _rake_inclusion_probabilities(weights, batch_size, margins)
        selected_indices = _sample_without_replacement(probabilities, batch_size, rng)
        selected_rows[start : start + batch_size] = candidates[selected_indices]
    return selected_rows


def _find_raking_margins(candidates: np.ndarray, category_counts: np.ndarray) -> list[np.ndarray]:
    """Return the sets of row indices whose fraction of the rows the selection must preserve."""
    is_missing = np.isnan(candidates)
    is_zero = candidates == 0
    # The zeros of a binary column are an ordinary category, not a point mass.
    is_binary_column = (is_missing | is_zero | (candidates == 1)).all(axis=0)
    is_zero_inflated_column = (
        (category_counts == 0) & ~is_binary_column & (is_zero.mean(axis=0) >= _MIN_ZERO_FRACTION)
    )
    masks = [*is_missing.T[is_missing.any(axis=0)], *is_zero.T[is_zero_inflated_column]]
    # A set and its complement are the same constraint, and the smaller one is faster to index.
    return [np.flatnonzero(mask if mask.mean() < 0.5 else ~mask) for mask in masks if not mask.all()]


def _rake_inclusion_probabilities(
    weights: np.ndarray, sample_size: int, margins: list[np.ndarray]
) -> np.ndarray:
    """Return inclusion probabilities that preserve `margins`, by iterative proportional fitting."""
    candidate_count = len(weights)
    probabilities = _compute_inclusion_probabilities(weights, sample_size)
    for _ in range(_MAX_RAKING_ITERATIONS):
        errors = (probabilities[rows].sum() / sample_size - len(rows) / candidate_count for rows in margins)
        if all(abs(error) < _RAKING_TOLERANCE for error in errors):
            break
        for rows in margins:
            margin_mass = probabilities[rows].sum()
            complement_mass = max(probabilities.sum() - margin_mass, _MIN_WEIGHT)
            target_odds = len(rows) / (candidate_count - len(rows))
            factor = np.clip(target_odds * complement_mass / margin_mass, 1e-3, 1e3)
            weights[rows] *= factor
            probabilities[rows] *= factor
        weights = np.maximum(weights / weights.max(), 1e-100)
        probabilities = _compute_inclusion_probabilities(weights, sample_size)
    return probabilities


def _compute_inclusion_probabilities(weights: np.ndarray, sample_size: int) -> np.ndarray:
    """Return probabilities that are proportional to `weights`, capped at 1, and sum to `sample_size`."""
    sorted_weights = np.sort(weights)
    # If the k largest weights are capped, the others sum to sample_size - k. The solution is the smallest k
    # whose scale takes no other weight above 1.
    scales = (sample_size - np.arange(sample_size)) / np.cumsum(sorted_weights)[::-1][:sample_size]
    is_feasible = scales * sorted_weights[::-1][:sample_size] <= 1 + 1e-12
    return np.minimum(weights * scales[is_feasible.argmax()], 1)


def _sample_without_replacement(
    probabilities: np.ndarray, sample_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample `sample_size` indices with approximately `probabilities`, by Pareto sampling (Rosen 1997)."""
    with np.errstate(divide="ignore"):
        ranks = rng.logistic(size=len(probabilities)) - np.log(probabilities) + np.log1p(-probabilities)
    return np.sort(np.argpartition(ranks, sample_size - 1)[:sample_size])
