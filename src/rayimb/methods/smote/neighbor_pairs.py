"""Selection of the pairs of rows to interpolate, delegated to imbalanced-learn's oversamplers.

The oversamplers receive the identity matrix as `X`, so the nonzero entries of a row that they generate are
the indices and the weights of its two parent rows. Their neighbor search is replaced by one that looks up
the real features of the rows.
"""

import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from imblearn.over_sampling import ADASYN, SMOTE, BorderlineSMOTE, RandomOverSampler
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from rayimb.methods.training_data import TrainingData

type PairAlgorithm = Literal["ros", "smote", "borderline-smote", "adasyn"]

# A larger class is searched in random partitions of this size, which keeps the time linear in the rows.
MAX_PARTITION_ROWS = 25_000
_MAX_BLOCK_ELEMENTS = 2**24
_BORDERLINE_NEIGHBOR_COUNT = 10


class NeighborPairs(NamedTuple):
    """Synthetic row `i` is `(1 - weights[i]) * X[first_indices[i]] + weights[i] * X[second_indices[i]]`."""

    first_indices: np.ndarray
    second_indices: np.ndarray
    weights: np.ndarray


class NeighborPairSampler:
    """Samples the parent rows of the synthetic rows of one class. Neighbor searches are cached."""

    def __init__(
        self, algorithm: PairAlgorithm, data: TrainingData, class_index: int, k_neighbors: int
    ) -> None:
        self._binary_y = (data.y == class_index).astype(np.int8)
        self.class_size = int(self._binary_y.sum())
        self._algorithm = algorithm if self.class_size > 1 else "ros"
        # The neighbor counts include the query row itself.
        self._interpolation_search = _IndexedNeighborSearch(data, min(k_neighbors + 1, self.class_size))
        self._borderline_search = _IndexedNeighborSearch(
            data, min(_BORDERLINE_NEIGHBOR_COUNT + 1, len(data.y))
        )

    def sample_pairs(self, pair_count: int, seed: int) -> NeighborPairs:
        """Sample `pair_count` pairs, or none if the algorithm finds no eligible row in the class."""
        requested_count = pair_count
        if self._algorithm == "adasyn":
            # ADASYN rounds the quota of every row, so it can return up to one pair per row too few.
            requested_count += self.class_size
        oversampler = self._create_oversampler(
            sampling_strategy={1: self.class_size + requested_count}, random_state=seed % 2**32
        )
        row_count = len(self._binary_y)
        identity = sparse.identity(row_count, format="csr")
        try:
            parent_weights = oversampler.fit_resample(identity, self._binary_y)[0][row_count:]
        except RuntimeError:
            # ADASYN raises this if no row has a neighbor in another class.
            if self._algorithm != "adasyn":
                raise
            parent_weights = identity[:0]
        if parent_weights.shape[0] > pair_count:
            selected = np.random.default_rng(seed).choice(parent_weights.shape[0], pair_count, replace=False)
            parent_weights = parent_weights[np.sort(selected)]
        first_entries = parent_weights.indptr[:-1]
        last_entries = parent_weights.indptr[1:] - 1
        return NeighborPairs(
            first_indices=parent_weights.indices[first_entries],
            second_indices=parent_weights.indices[last_entries],
            weights=parent_weights.data[last_entries],
        )

    def _create_oversampler(self, **common_params: Any) -> Any:
        match self._algorithm:
            case "ros":
                return RandomOverSampler(**common_params)
            case "adasyn":
                return ADASYN(n_neighbors=self._interpolation_search, **common_params)
            case "borderline-smote":
                return BorderlineSMOTE(
                    k_neighbors=self._interpolation_search,
                    m_neighbors=self._borderline_search,
                    **common_params,
                )
        return SMOTE(k_neighbors=self._interpolation_search, **common_params)


class _IndexedNeighborSearch:
    """The subset of `NearestNeighbors` that imbalanced-learn calls, for rows of the identity matrix."""

    def __init__(self, data: TrainingData, n_neighbors: int) -> None:
        self.n_neighbors = n_neighbors
        self._data = data
        self._cache: dict[tuple[int, int], np.ndarray] = {}

    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, X: sparse.csr_matrix) -> Self:
        self._fitted_indices = X.indices
        return self

    def kneighbors(self, X: sparse.csr_matrix, return_distance: bool = False) -> np.ndarray:
        # For one algorithm and one class, the sizes of the fitted set and of the query identify the search.
        key = (len(self._fitted_indices), len(X.indices))
        if key not in self._cache:
            self._cache[key] = self._search_partitions(X.indices)
        return self._cache[key]

    def kneighbors_graph(self, X: sparse.csr_matrix) -> None:
        raise NotImplementedError("imbalanced-learn requires kneighbors_graph to exist but never calls it.")

    def _search_partitions(self, query_indices: np.ndarray) -> np.ndarray:
        partition_count = math.ceil(len(query_indices) / MAX_PARTITION_ROWS)
        rng = np.random.default_rng(self._data.seed)
        partition_by_row = rng.integers(partition_count, size=len(self._data.y))
        neighbors = np.empty((len(query_indices), self.n_neighbors), dtype=np.intp)
        for partition in range(partition_count):
            is_queried = partition_by_row[query_indices] == partition
            candidate_positions = np.flatnonzero(partition_by_row[self._fitted_indices] == partition)
            neighbors[is_queried] = self._search_blocks(query_indices[is_queried], candidate_positions)
        return neighbors

    def _search_blocks(self, query_indices: np.ndarray, candidate_positions: np.ndarray) -> np.ndarray:
        """Search `candidate_positions`, positions in the fitted set, in blocks that bound the memory."""
        query_features = self._compute_features(query_indices)
        max_block_rows = max(_MAX_BLOCK_ELEMENTS // query_features.shape[1], MAX_PARTITION_ROWS)
        block_count = math.ceil(len(candidate_positions) / max_block_rows)
        distances = []
        positions = []
        for block in np.array_split(candidate_positions, block_count):
            search = NearestNeighbors(n_neighbors=self.n_neighbors)
            search.fit(self._compute_features(self._fitted_indices[block]))
            block_distances, block_neighbors = search.kneighbors(query_features)
            distances.append(block_distances)
            positions.append(block[block_neighbors])
        nearest = np.argsort(np.hstack(distances), axis=1, kind="stable")[:, : self.n_neighbors]
        return np.take_along_axis(np.hstack(positions), nearest, axis=1)

    def _compute_features(self, row_indices: np.ndarray) -> np.ndarray:
        return self._data.feature_transformer.transform(self._data.matrix[row_indices])
