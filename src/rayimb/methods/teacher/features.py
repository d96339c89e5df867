"""The representations of the standardized features on which the members of the teacher train."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.spatial.distance import cdist

from rayimb.methods.teacher.normal_scores import NormalScores

type ViewName = Literal["original", "ranks", "scaled", "combined", "piecewise", "gaussian", "laplacian"]

_MAX_MAGNITUDE = 1e12
_KNOT_COUNT = 128
# `scaled` approaches this many standard deviations asymptotically (Holzmueller et al. 2024).
_SOFT_CLIP = 3.0
# The standard deviation that scales a column ignores this fraction of the rows at either end.
_WINSORIZED_FRACTION = 0.005
_MAX_PIECES_PER_COLUMN = 6
_MAX_TOTAL_PIECES = 600
_LANDMARK_COUNT = 256
_GAUSSIAN_GAMMA = 1.5
_MIN_EIGENVALUE = 1e-3


@dataclass(eq=False)
class FeatureEncoder:
    """The fitted statistics behind `FeatureViews`. Only columns with more than two values are transformed.

    Attributes
    ----------
    numeric_columns : ndarray
    center, scale : ndarray of shape (numeric_column_count,)
    normal_scores : list of NormalScores
    piece_edges : list of ndarray
        The quantiles between which a column is encoded piecewise linearly (Gorishniy et al. 2022).
    landmark_rows : ndarray of shape (landmark_count, feature_count)
        The rows at which the kernels are evaluated, in the Nystroem approximation.
    kernels : list of KernelMap
        A Gaussian kernel on the view "scaled", and a Laplacian one on the view "combined".
    """

    numeric_columns: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    normal_scores: list[NormalScores]
    piece_edges: list[np.ndarray]
    landmark_rows: np.ndarray
    kernels: list[KernelMap]

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Self:
        """Fit on the finite features `X`. The classes `y` raise the minority's share of the landmarks."""
        is_interior = np.greater(X, X.min(axis=0)) & np.less(X, X.max(axis=0))
        numeric_columns = np.flatnonzero(is_interior.any(axis=0))
        numeric = X[:, numeric_columns]
        winsorized = numeric.clip(*np.quantile(numeric, [_WINSORIZED_FRACTION, 1 - _WINSORIZED_FRACTION], 0))
        scale = np.where(np.ptp(winsorized, axis=0) > 0, winsorized.std(axis=0), numeric.std(axis=0))
        piece_count = int(
            np.clip(_MAX_TOTAL_PIECES // max(len(numeric_columns), 1), 1, _MAX_PIECES_PER_COLUMN)
        )
        edges = np.quantile(numeric, np.linspace(0, 1, piece_count + 1), axis=0)
        weights = np.bincount(y)[y] ** -0.5
        landmarks = rng.choice(len(y), min(len(y), _LANDMARK_COUNT), replace=False, p=weights / weights.sum())
        encoder = cls(
            numeric_columns,
            center=winsorized.mean(axis=0),
            scale=scale,
            normal_scores=[NormalScores.fit(column, _KNOT_COUNT) for column in numeric.T],
            piece_edges=[np.unique(column_edges) for column_edges in edges.T],
            landmark_rows=X[landmarks],
            kernels=[],
        )
        views = FeatureViews(encoder.landmark_rows, encoder)
        encoder.kernels += [
            KernelMap.fit(views.scaled, power=2, gamma=_GAUSSIAN_GAMMA),
            KernelMap.fit(views.combined, power=1, gamma=1.0),
        ]
        return encoder


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Features whose inner products approximate `exp(-gamma * (distance / bandwidth) ** power)`."""

    landmarks: np.ndarray
    power: int
    gamma: float
    bandwidth: float
    projection: np.ndarray

    @classmethod
    def fit(cls, landmarks: np.ndarray, *, power: int, gamma: float) -> Self:
        """Fit on `landmarks`. The bandwidth is the median distance between different ones."""
        distances = cdist(landmarks, landmarks)
        bandwidth = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        eigenvalues, eigenvectors = np.linalg.eigh(np.exp(-gamma * (distances / bandwidth) ** power))
        is_retained = eigenvalues > _MIN_EIGENVALUE
        projection = eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
        return cls(landmarks, power, gamma, bandwidth, projection.astype(np.float32))

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Map `(row_count, feature_count) -> (row_count, component_count)`."""
        squared_norms = (X**2).sum(axis=1, keepdims=True) + (self.landmarks**2).sum(axis=1)
        squared_distances = np.maximum(squared_norms - 2 * X @ self.landmarks.T, 0) / self.bandwidth**2
        return np.exp(-self.gamma * squared_distances ** (self.power / 2)) @ self.projection


class FeatureViews:
    """Representations of the rows `X`, each computed on first use. All but `original` are float32."""

    def __init__(self, X: np.ndarray, encoder: FeatureEncoder) -> None:
        self.original = X
        self._encoder = encoder

    def get_view(self, name: ViewName) -> np.ndarray:
        """Return the view `name`, of shape (row_count, view_width)."""
        return getattr(self, name)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The features with the numeric columns replaced by their normal scores."""
        ranks = self._convert_to_float32()
        for index, scores in zip(self._encoder.numeric_columns, self._encoder.normal_scores, strict=True):
            ranks[:, index] = scores.transform(self.original[:, index])
        return ranks

    @cached_property
    def scaled(self) -> np.ndarray:
        """The features with the numeric columns scaled robustly and clipped softly."""
        encoder = self._encoder
        z_scores = (self.original[:, encoder.numeric_columns] - encoder.center) / encoder.scale
        z_scores = z_scores.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        scaled = self._convert_to_float32()
        scaled[:, encoder.numeric_columns] = z_scores / np.sqrt(1 + (z_scores / _SOFT_CLIP) ** 2)
        return scaled

    @cached_property
    def combined(self) -> np.ndarray:
        """The view `scaled`, followed by the numeric columns of `ranks`."""
        return np.hstack([self.scaled, self.ranks[:, self._encoder.numeric_columns]])

    @cached_property
    def piecewise(self) -> np.ndarray:
        """The view `scaled`, followed by one ramp for each quantile interval of each numeric column."""
        ramps = [
            ((self.original[:, index, None] - edges[:-1]) / np.diff(edges)).clip(0, 1) - 0.5
            for index, edges in zip(self._encoder.numeric_columns, self._encoder.piece_edges, strict=True)
        ]
        return np.hstack([self.scaled, *ramps], dtype=np.float32)

    @cached_property
    def gaussian(self) -> np.ndarray:
        """The features of the Gaussian kernel."""
        return self._encoder.kernels[0].transform(self.scaled)

    @cached_property
    def laplacian(self) -> np.ndarray:
        """The features of the Laplacian kernel."""
        return self._encoder.kernels[1].transform(self.combined)

    def _convert_to_float32(self) -> np.ndarray:
        # A standardized column with two values reaches the square root of the row count.
        return self.original.clip(-_SOFT_CLIP, _SOFT_CLIP).astype(np.float32)
