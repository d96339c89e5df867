"""A monotone map of a numeric column to an approximately standard normal one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A piecewise linear map from `knots` to `scores`, both strictly increasing. It is constant beyond them.

    Tied values share the score of their middle rank. scikit-learn's `QuantileTransformer` instead maps a tie
    at the minimum, such as the zeros of an amount, to an outlier.

    Examples
    --------
    >>> NormalScores.fit(np.array([0, 0, 1, 1e9]), 16).transform(np.array([0, 1e9])).round(2).tolist()
    [-0.67, 1.15]
    """

    knots: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, max_knot_count: int) -> Self:
        """Fit on `values`, which must be finite. The knots are evenly spaced in score."""
        knots, counts = np.unique(values, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(values))
        if len(knots) <= max_knot_count:
            return cls(knots, scores)
        indices = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], max_knot_count)))
        return cls(knots[indices], scores[indices])

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the score of each of `values`."""
        return np.interp(values, self.knots, self.scores)
