"""The choice of one pipeline from noisy paired scores, and the bias of choosing the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_TIE_DECIMALS = 9
_CLEAR_GAIN_ERRORS = 1.5


@dataclass(frozen=True, eq=False)
class PairedScores:
    """The scores of candidates on the same rows. Greater is better.

    Attributes
    ----------
    means : ndarray of shape (candidate_count,)
    replicates : ndarray of shape (candidate_count, replicate_count)
        The scores by fold or by bootstrap resample.
    repeats : ndarray of shape (replicate_count,) or None
        The repeat of every fold, or None for bootstrap resamples.
    """

    means: np.ndarray
    replicates: np.ndarray
    repeats: np.ndarray | None = None

    @classmethod
    def from_folds(cls, scores: np.ndarray, repeats: np.ndarray | None = None) -> Self:
        """Use the folds of `scores`, of shape (candidate_count, fold_count), as replicates."""
        return cls(scores.mean(axis=1), scores, np.zeros(scores.shape[1]) if repeats is None else repeats)

    def compute_standard_errors(self, index: int) -> np.ndarray:
        """Return the standard error of every candidate's difference from the candidate `index`."""
        if self.replicates.shape[1] < 2:
            return np.zeros_like(self.means)
        deviations = (self.replicates - self.replicates[index]).std(axis=1, ddof=1)
        # Further repeats score the same rows again, and do not reduce the error.
        return (
            deviations
            if self.repeats is None
            else deviations / math.sqrt(np.sum(self.repeats == self.repeats[0]))
        )

    def find_clear_gains(self, index: int) -> np.ndarray:
        """Return whether each candidate beats the candidate `index` by more than chance would."""
        errors = self.compute_standard_errors(index)
        # Among many errors from a few folds, some are small by chance.
        min_gains: np.ndarray = _CLEAR_GAIN_ERRORS * np.maximum(errors, _compute_typical_error(errors))
        gains: np.ndarray = self.means - self.means[index]
        return gains > min_gains


def _compute_typical_error(errors: np.ndarray) -> float:
    return float(np.median(errors[errors > 0])) if errors.any() else 0.0


def select_candidate(
    scores: PairedScores, default_indices: Sequence[int], get_brier: Callable[[int], float]
) -> int:
    """Return the index of the best candidate. The earliest wins an exact tie.

    A gain over the best of `default_indices` counts minus its standard error. Among the candidates within
    one standard error of the leader, the lowest Brier score wins.
    """
    utilities = scores.means
    if default_indices:
        default_index = max(default_indices, key=lambda index: scores.means[index])
        utilities = utilities - scores.compute_standard_errors(default_index)
    leader = int(utilities.argmax())
    # An imprecise difference is no evidence of equality, so a tie is never wider than the typical error.
    errors = scores.compute_standard_errors(leader)
    tolerances: np.ndarray = np.minimum(errors, _compute_typical_error(errors))
    tied_indices = np.flatnonzero(scores.means + tolerances >= scores.means[leader]).tolist()
    if len(tied_indices) == 1:
        return leader
    return min(
        tied_indices,
        key=lambda index: (round(get_brier(index), _TIE_DECIMALS), -round(utilities[index], _TIE_DECIMALS)),
    )


def estimate_selected_score(scores: PairedScores) -> float:
    """Return the score of choosing the best mean, without the optimism of that choice.

    Each fold scores the leader of the other folds of its repeat. Resamples use Efron's optimism bootstrap.
    """
    replicates, repeats = scores.replicates, scores.repeats
    if replicates.shape[1] < 2:
        return float(scores.means.max())
    if repeats is None:
        centers = replicates.mean(axis=1)[replicates.argmax(axis=0)]
        return float(scores.means.max() - np.mean(replicates.max(axis=0) - centers))
    selected_scores = []
    for fold, repeat in enumerate(repeats):
        is_other = np.arange(len(repeats)) != fold
        if (is_other & (repeats == repeat)).any():
            is_other &= repeats == repeat
        selected_scores.append(replicates[replicates[:, is_other].mean(axis=1).argmax(), fold])
    return float(np.mean(selected_scores))
