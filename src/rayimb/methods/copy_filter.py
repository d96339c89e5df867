"""Detect synthetic rows that equal a real row, and perturb them until they do not.

Rejecting copies would bias the rows: those with missing values and zeros are the most likely to be copies.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rayimb.methods.base import ResampleResult
from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.row_hashing import hash_rows
from rayimb.preprocessing.sentinels import match_sentinels
from rayimb.preprocessing.table_codec import TableCodec

# Copies are unavoidable if the real rows are at least this fraction of all possible rows.
_SATURATED_FRACTION = 1 / 3
# A numeric column with more distinct values can also take the values between them.
_MAX_DISCRETE_VALUE_COUNT = 20
_MIN_POINT_MASS_FRACTION = 0.3
_MIN_POINT_MASS_ROWS = 5
_STATISTICS_ROW_COUNT = 20_000
# A truncated hash also matches one of about 2 ** _SPARE_HASH_BITS rows that are not real.
_SPARE_HASH_BITS = 7
# The first rounds add growing noise to the numbers, within the range of the row's class. The next rounds also
# change one discrete value, and the last rounds repeat the noise within the range of the table.
_NOISE_ROUND_COUNT = 15
_CLASS_RANGE_ROUND_COUNT = 30
_ROUND_COUNT = 60
_INITIAL_NOISE_FRACTION = 0.05
_NOISE_GROWTH = 1.3


@dataclass(frozen=True, eq=False)
class CopyFilter:
    """Recognizes the training rows by their hashes, without holding them.

    Attributes
    ----------
    hashes : ndarray
        The sorted hashes of the real rows, shifted right by `shift` bits. Empty if copies are unavoidable.
    shift : ndarray of shape (1,)
    scales : ndarray of shape (column_count,)
        The noise scale of each column: 0 for a category or a column with at most two values.
    point_masses : ndarray of shape (column_count,)
        The frequent value of each column, which noise leaves unchanged, or NaN.
    sentinels : ndarray of shape (sentinel_count, column_count)
        Extreme values that noise also leaves unchanged.
    """

    hashes: np.ndarray
    shift: np.ndarray
    scales: np.ndarray
    point_masses: np.ndarray
    sentinels: np.ndarray

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        """Create the filter of the rows of `data`."""
        hashes = np.unique(hash_rows(data.matrix))
        sample = data.matrix[:: max(len(data.matrix) // _STATISTICS_ROW_COUNT, 1)]
        scales = np.zeros(sample.shape[1])
        point_masses = np.full(sample.shape[1], np.nan)
        log_possible_row_count = 0.0
        for index, category_count in enumerate(data.codec.category_counts):
            column = sample[:, index]
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            possible_count = category_count or _count_possible_numbers(values)
            log_possible_row_count += math.log(possible_count + np.isnan(column).any())
            if not category_count and len(values) > 2:
                # Halving before subtracting prevents an overflow.
                scales[index] = values[3 * len(values) // 4] / 2 - values[len(values) // 4] / 2
                if counts.max() >= max(_MIN_POINT_MASS_FRACTION * counts.sum(), _MIN_POINT_MASS_ROWS):
                    point_masses[index] = values[counts.argmax()]
        is_saturated = math.log(len(hashes) / _SATURATED_FRACTION) >= log_possible_row_count
        return cls(
            hashes[:0] if is_saturated else hashes,
            np.zeros(1, np.uint64),
            scales,
            point_masses,
            data.sentinels,
        )

    def truncate_hashes(self) -> Self:
        """Return a filter that also matches other rows, so that a saved one does not prove membership."""
        shift = np.array([64 - len(self.hashes).bit_length() - _SPARE_HASH_BITS], dtype=np.uint64)
        return replace(self, hashes=np.unique(self.hashes >> shift), shift=shift)

    def find_copies(self, matrix: np.ndarray) -> np.ndarray:
        """Return for each row of `matrix` whether it matches a real row."""
        if not len(self.hashes):
            return np.zeros(len(matrix), dtype=bool)
        hashes = hash_rows(matrix) >> self.shift
        return self.hashes[np.searchsorted(self.hashes, hashes) % len(self.hashes)] == hashes

    def perturb_copies(self, result: ResampleResult, codec: TableCodec, seed: int) -> ResampleResult:
        """Return `result` with each copy moved to a nearby valid row. Missing values stay missing."""
        copy_indices = np.flatnonzero(self.find_copies(result.matrix))
        if not len(copy_indices):
            return result
        matrix = result.matrix.copy()
        minima, maxima = _compute_class_bounds(result, copy_indices)
        rng = np.random.default_rng([seed, 1])
        for round_index in range(_ROUND_COUNT):
            rows = matrix[copy_indices]
            noise_fraction = _INITIAL_NOISE_FRACTION * _NOISE_GROWTH ** (round_index % _NOISE_ROUND_COUNT)
            noise = rng.normal(size=rows.shape) * noise_fraction * self.scales
            rows += np.where(
                (rows == 0) | (rows == self.point_masses) | match_sentinels(rows, self.sentinels), 0, noise
            )
            if round_index % _CLASS_RANGE_ROUND_COUNT >= _NOISE_ROUND_COUNT:
                self._change_discrete_value(rows, codec, rng)
            if round_index < _CLASS_RANGE_ROUND_COUNT:
                rows = rows.clip(minima, maxima)
            rows = codec.round_to_valid_values(rows, rng)
            is_copy = self.find_copies(rows) | codec.rule_set.find_violations(rows)
            matrix[copy_indices[~is_copy]] = rows[~is_copy]
            copy_indices = copy_indices[is_copy]
            minima = minima[is_copy]
            maxima = maxima[is_copy]
            if not len(copy_indices):
                return replace(result, matrix=matrix)
        note = (
            f"{len(copy_indices):,} synthetic rows equal a real row, because too few other rows are possible."
        )
        return replace(result, matrix=matrix, notes=(*result.notes, note))

    def _change_discrete_value(self, rows: np.ndarray, codec: TableCodec, rng: np.random.Generator) -> None:
        """Give one category or two-valued column of each of `rows` a random value, in place."""
        discrete_columns = np.flatnonzero(self.scales == 0)
        if not len(discrete_columns):
            return
        columns = rng.choice(discrete_columns, len(rows))
        category_counts = codec.category_counts[columns]
        # Rounding clips an infinite number to one of the column's two values.
        extremes = rng.choice([-np.inf, np.inf], len(rows))
        values = np.where(category_counts > 0, rng.integers(np.maximum(category_counts, 1)), extremes)
        selected = (np.arange(len(rows)), columns)
        rows[selected] = np.where(np.isnan(rows[selected]), np.nan, values)


def get_copy_filter(data: TrainingData) -> CopyFilter:
    """Return the filter of `data`, fitting it only if it is not in the cache."""
    return data.get_or_compute("copy filter", lambda: CopyFilter.fit(data))


def _compute_class_bounds(result: ResampleResult, row_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column minima and maxima of the synthetic rows in the class of each of `row_indices`."""
    classes, class_positions = np.unique(result.y[row_indices], return_inverse=True)
    matrices = (result.matrix.compress(result.y == index, axis=0) for index in classes)
    minima, maxima = np.stack([(np.fmin.reduce(rows), np.fmax.reduce(rows)) for rows in matrices], axis=1)
    return minima[class_positions], maxima[class_positions]


def _count_possible_numbers(distinct_values: np.ndarray) -> float:
    if len(distinct_values) <= 2:
        return max(len(distinct_values), 1)
    if not np.array_equal(distinct_values, distinct_values.round()):
        return math.inf
    is_discrete = len(distinct_values) <= _MAX_DISCRETE_VALUE_COUNT
    return len(distinct_values) if is_discrete else distinct_values[-1] - distinct_values[0] + 1
