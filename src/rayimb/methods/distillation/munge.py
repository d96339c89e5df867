"""MUNGE (Bucila et al. 2006): a real row in which some values are replaced by those of a neighbor."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.neighbors import NearestNeighbors

from rayimb.methods.base import ResampleResult
from rayimb.methods.copy_filter import CopyFilter, get_copy_filter
from rayimb.methods.teacher.features import FeatureEncoder, FeatureViews
from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.sentinels import match_sentinels
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.splitters.subsampling import cap_class_sizes

_NEIGHBOR_COUNT = 10
_SWAP_PROBABILITY = 0.5
# Bounds the cost of the neighbor search, which is quadratic.
_MAX_ROW_COUNT = 12_000


@dataclass(frozen=True, eq=False)
class MungeGenerator:
    """Training rows with their classes, and for each the indices of its nearest neighbors in any class."""

    matrix: np.ndarray
    y: np.ndarray
    neighbor_indices: np.ndarray
    codec: TableCodec
    copy_filter: CopyFilter

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        """Find the neighbors of the rows of `data`, subsampled if it is large."""
        rng = np.random.default_rng(data.seed)
        rows = cap_class_sizes(data.y, _MAX_ROW_COUNT, rng)
        X = data.feature_transformer.transform(data.matrix[rows])
        features = FeatureViews(X, FeatureEncoder.fit(X, data.y[rows], rng)).scaled
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOR_COUNT, len(rows) - 1), algorithm="brute")
        neighbor_indices = search.fit(features).kneighbors(return_distance=False)
        return cls(
            data.matrix[rows],
            data.y[rows],
            neighbor_indices,
            data.codec,
            get_copy_filter(data),
        )

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` valid rows from the real rows of each class index `c`."""
        rng = np.random.default_rng(seed)
        # Every row of a class is used equally often.
        row_indices = np.concatenate(
            [
                np.resize(rng.permutation(np.flatnonzero(self.y == class_index)), count)
                for class_index, count in enumerate(counts)
            ]
        )
        neighbor_ranks = rng.integers(self.neighbor_indices.shape[1], size=len(row_indices))
        rows = self.matrix[row_indices]
        neighbors = self.matrix[self.neighbor_indices[row_indices, neighbor_ranks]]
        # The standard deviation is half the difference. Halving before subtracting prevents an overflow.
        noise = np.nan_to_num(rows / 2 - neighbors / 2) * rng.standard_normal(rows.shape)
        is_exact = (
            (self.copy_filter.scales == 0) | (neighbors == 0) | (neighbors == self.copy_filter.point_masses)
        )
        for values in (rows, neighbors):
            is_exact |= match_sentinels(values, self.copy_filter.sentinels)
        is_swapped = rng.random(rows.shape) < _SWAP_PROBABILITY
        matrix = np.where(is_swapped, neighbors + np.where(is_exact, 0, noise), rows)
        result = ResampleResult(self.codec.round_to_valid_values(matrix, rng), self.y[row_indices])
        return self.copy_filter.perturb_copies(result, self.codec, seed)


def get_munge_generator(data: TrainingData) -> MungeGenerator:
    """Return the MUNGE generator of `data`, fitting it only if it is not in the cache."""
    return data.get_or_compute("munge", lambda: MungeGenerator.fit(data))
