"""Detection of copied rows, as opposed to rows that are equal by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rayimb.leakage.columns import find_first_indices, has_fractions, hash_column, hash_feature_rows, mix_bits
from rayimb.leakage.sampling import RowSample, sample_by_value, sample_indices
from rayimb.schema.column_kinds import has_text_dtype

# Fewer copies than these fractions of the table and of every class move a score by about 0.01 or less.
_MIN_TABLE_FRACTION = 0.03
_MIN_CLASS_FRACTION = 0.1
_MIN_COPY_COUNT = 5
_MIN_RATIO_TO_CHANCE = 4
_MAX_CHANCE_COUNT = 0.1
_MAX_NEIGHBOR_COUNT = 0.25
_MIN_DESIGN_CHANCE_COUNT = 50
_MAX_LABEL_DISAGREEMENT = 0.3
# Values this frequent, such as the zeros of one-hot columns, depend on each other too much to be evidence.
_MAX_INFORMATIVE_FREQUENCY = 0.55
_MAX_SMALL_CLUSTER_SIZE = 10
_MAX_SMALL_CLUSTER_FRACTION = 0.01
_MAX_CLUSTER_FRACTION = 0.1
_MIN_REPLICATED_CLUSTER_COUNT = 20
_DISTINCT_COUNT_SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class Duplicates:
    """The rows that repeat an earlier row in the columns `key_names`.

    `row_count` is extrapolated from a sample if `is_estimate`. `are_copies` is whether the rows are too
    many for chance, and enough to change a score.
    """

    row_count: int = 0
    is_estimate: bool = False
    are_copies: bool = False
    key_names: tuple[str, ...] = ()


class RowClusters:
    """The clusters of the rows of `frame` that are equal in `feature_names`, ignoring unique identifiers."""

    def __init__(self, frame: pd.DataFrame, feature_names: Sequence[str]) -> None:
        self._frame = frame
        self.key_names = tuple(name for name in feature_names if not _is_unique_identifier(frame[name]))
        hashes = hash_feature_rows(frame, self.key_names) if self.key_names else np.arange(len(frame))
        self.codes, _ = pd.factorize(hashes)
        self.sizes = np.bincount(self.codes)
        self.first_indices = find_first_indices(self.codes)

    @cached_property
    def chance_counts(self) -> np.ndarray:
        """For every cluster, the expected number of other equal rows if the columns are independent."""
        counts = np.full(len(self.sizes), float(len(self.codes)))
        for name in self.key_names:
            frequencies = self._compute_frequencies(hash_column(self._frame[name]))
            counts *= np.where(frequencies > _MAX_INFORMATIVE_FREQUENCY, 1, frequencies)
        return counts

    @cached_property
    def is_oversized(self) -> np.ndarray:
        """A mask of the clusters that are default rows, such as all zeros, and would unbalance the folds."""
        row_count = len(self.codes)
        is_large = self.sizes > max(_MAX_SMALL_CLUSTER_SIZE, _MAX_SMALL_CLUSTER_FRACTION * row_count)
        if not is_large.any():
            return is_large
        # Oversampling a small class also gives large clusters, but several of a similar size.
        fifth_largest_size = int(np.sort(self.sizes)[-5:].min())
        is_outlier = self.sizes > min(5 * fifth_largest_size, _MAX_CLUSTER_FRACTION * row_count)
        return is_large & (is_outlier | (self.chance_counts > _MAX_CHANCE_COUNT))

    @property
    def is_replicated(self) -> bool:
        """Whether all cluster sizes have a common factor, as they do if every row was repeated."""
        has_enough_clusters = np.count_nonzero(~self.is_oversized) >= _MIN_REPLICATED_CLUSTER_COUNT
        return bool(has_enough_clusters and np.gcd.reduce(self.sizes) > 1)

    @cached_property
    def neighbor_counts(self) -> np.ndarray:
        """`(column_count, cluster_count)`: the clusters that differ only in a column, times its value's odds.

        Every entry estimates `chance_counts` without assuming that the other columns are independent.
        """
        column_hashes = [hash_column(self._frame[name]) for name in self.key_names]
        terms = np.array(
            [
                mix_bits(hashes[self.first_indices] + np.uint64(index))
                for index, hashes in enumerate(column_hashes)
            ]
        )
        counts = np.empty(terms.shape)
        for index, partial_hashes in enumerate(terms.sum(axis=0) - terms):
            codes, _ = pd.factorize(partial_hashes)
            frequencies = np.minimum(self._compute_frequencies(column_hashes[index]), 0.5)
            counts[index] = (np.bincount(codes)[codes] - 1) * frequencies / (1 - frequencies)
        return counts

    def _compute_frequencies(self, column_hashes: np.ndarray) -> np.ndarray:
        """Return the frequency of the value of every cluster in a column, without the cluster's copies."""
        codes, _ = pd.factorize(column_hashes)
        return (np.bincount(codes)[codes[self.first_indices]] - self.sizes + 1) / len(codes)


def find_duplicates(rows: RowSample) -> Duplicates:
    """Count the duplicates among `rows` and decide whether they are copies."""
    sample = rows if rows.random_sample is rows else sample_by_value(rows, _order_sampling_columns(rows))
    clusters = RowClusters(sample.frame, sample.feature_names)
    duplicate_count = len(sample) - len(clusters.sizes)
    return Duplicates(
        row_count=round(duplicate_count * len(rows) / len(sample)),
        is_estimate=sample is not rows,
        are_copies=duplicate_count >= _MIN_COPY_COUNT and _has_copies(clusters, sample.y),
        key_names=clusters.key_names,
    )


def group_copies(frame: pd.DataFrame, feature_names: Sequence[str], *, only_improbable: bool) -> np.ndarray:
    """Return a code for every row of `frame`, equal for copies and -1 for a row of an oversized cluster.

    With `only_improbable`, the rows of a cluster whose size chance explains get -1 too.
    """
    clusters = RowClusters(frame, feature_names)
    is_grouped = ~clusters.is_oversized
    if only_improbable:
        # This bounds the Poisson probability of the cluster size, for chance counts below 1.
        is_grouped &= np.minimum(clusters.chance_counts, 1) ** (clusters.sizes - 1) < _MAX_CHANCE_COUNT
    return np.where(is_grouped[clusters.codes], clusters.codes, -1)


def _has_copies(clusters: RowClusters, y: np.ndarray) -> bool:
    """Return whether the table or one of the classes `y` has many more duplicates than chance explains."""
    if clusters.is_replicated or _is_oversampled_design(clusters, y):
        return True
    is_improbable = (clusters.chance_counts <= _MAX_CHANCE_COUNT) & ~clusters.is_oversized
    if not _find_affected_subsets(clusters, y, is_improbable):
        return False
    # Dependent columns make chance duplicates frequent, but only in regions with many similar rows.
    is_improbable &= clusters.neighbor_counts.sum(axis=0) <= _MAX_NEIGHBOR_COUNT
    for cluster_mask in _find_affected_subsets(clusters, y, is_improbable):
        copy_counts = np.where(cluster_mask, clusters.sizes - 1, 0)
        neighbor_estimate = clusters.neighbor_counts[:, cluster_mask].sum(axis=1).max()
        chance_pair_count = max(clusters.chance_counts[cluster_mask].sum(), neighbor_estimate) / 2
        exceeds_chance = copy_counts.sum() >= _MIN_RATIO_TO_CHANCE * chance_pair_count + _MIN_COPY_COUNT - 1
        if exceeds_chance and _have_equal_labels(clusters, y, copy_counts):
            return True
    return False


def _is_oversampled_design(clusters: RowClusters, y: np.ndarray) -> bool:
    """Return whether a small class has many duplicates while the largest has none, although chance would.

    Such rows are distinct by design, as in a full factorial table, so every duplicate is a copy.
    """
    cluster_classes = y[clusters.first_indices]
    is_majority = cluster_classes == np.bincount(cluster_classes).argmax()
    if (clusters.sizes[is_majority] > 1).any():
        return False
    is_dense = np.minimum(clusters.chance_counts[is_majority], 1).sum() >= _MIN_DESIGN_CHANCE_COUNT
    return bool(is_dense and _find_affected_subsets(clusters, y, ~clusters.is_oversized))


def _find_affected_subsets(
    clusters: RowClusters, y: np.ndarray, cluster_mask: np.ndarray
) -> list[np.ndarray]:
    """Return `cluster_mask` and its part in each class of `y`, where the duplicates could change a score."""
    cluster_classes = y[clusters.first_indices]
    subsets = [(cluster_mask, _MIN_TABLE_FRACTION * len(y))]
    for class_index, class_size in enumerate(np.bincount(y)):
        subsets.append((cluster_mask & (cluster_classes == class_index), _MIN_CLASS_FRACTION * class_size))
    return [
        mask
        for mask, min_count in subsets
        if (clusters.sizes[mask] - 1).sum() >= max(min_count, _MIN_COPY_COUNT)
    ]


def _have_equal_labels(clusters: RowClusters, y: np.ndarray, copy_counts: np.ndarray) -> bool:
    """Return whether the labels `y` of suspected copies differ much less often than those of random rows."""
    is_suspected = copy_counts[clusters.codes] > 0
    first_labels = y[clusters.first_indices]
    disagreement_count = np.count_nonzero(is_suspected & (y != first_labels[clusters.codes]))
    class_frequencies = np.bincount(y) / len(y)
    expected_count = (copy_counts * (1 - class_frequencies[first_labels])).sum()
    return bool(disagreement_count <= _MAX_LABEL_DISAGREEMENT * expected_count)


def _is_unique_identifier(column: pd.Series) -> bool:
    """Return whether `column` has a different integer, date or string in every row."""
    first_rows = column.iloc[:_DISTINCT_COUNT_SAMPLE_SIZE]
    return not has_fractions(first_rows) and first_rows.is_unique and column.is_unique


def _order_sampling_columns(rows: RowSample) -> list[str]:
    """Return the features in which copies are equal, those with the most distinct values first."""
    frame = rows.random_sample.frame
    frame = frame.take(sample_indices(len(frame), _DISTINCT_COUNT_SAMPLE_SIZE))
    distinct_counts = {name: frame[name].nunique() for name in rows.feature_names}

    def is_unsuitable(name: str) -> bool:
        # Copies may differ in a column that looks like an identifier, and strings are slow to hash.
        may_be_identifier = distinct_counts[name] > 0.95 * len(frame) and not has_fractions(frame[name])
        return may_be_identifier or has_text_dtype(frame[name])

    return sorted(rows.feature_names, key=lambda name: (is_unsuitable(name), -distinct_counts[name]))
