"""Interpolation between rows that contain categories, integers, point masses and missing values."""

import numpy as np

from rayimb.methods.smote.neighbor_pairs import NeighborPairs
from rayimb.methods.training_data import TrainingData

_MIN_POINT_MASS_FRACTION = 0.1
_MIN_POINT_MASS_ROWS = 3


def find_class_point_masses(data: TrainingData, class_index: int) -> list[np.ndarray]:
    """Return, by column, the values that are frequent in class `class_index` or in `data`, or sentinels."""
    table_masses = data.get_or_compute(
        "point masses",
        lambda: list(map(np.union1d, _find_point_masses(data.matrix), data.sentinels.T, strict=True)),
    )
    class_masses = _find_point_masses(data.matrix[data.y == class_index])
    return list(map(np.union1d, table_masses, class_masses, strict=True))


def interpolate_pairs(
    data: TrainingData, pairs: NeighborPairs, point_masses: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Return one valid row for every pair in `pairs`.

    Numbers are interpolated. A category, a missing value or one of `point_masses` is copied from one
    parent, which is selected with a probability equal to its weight.
    """
    if (pairs.first_indices == pairs.second_indices).all():
        return data.matrix[pairs.first_indices]
    row_count = len(pairs.weights)
    columns = np.empty((len(point_masses), row_count))
    # All missing values and point masses of a row come from the same parent, which keeps them correlated.
    inherits_from_second = rng.random(row_count) < pairs.weights
    for column_index, category_count in enumerate(data.codec.category_counts):
        first = data.matrix[pairs.first_indices, column_index]
        second = data.matrix[pairs.second_indices, column_index]
        is_inherited = np.isnan(first) | np.isnan(second)
        if category_count:
            interpolated = np.where(rng.random(row_count) < pairs.weights, second, first)
        else:
            interpolated = first + pairs.weights * (second - first)
            column_masses = point_masses[column_index]
            is_inherited |= np.isin(first, column_masses) | np.isin(second, column_masses)
        inherited = np.where(inherits_from_second, second, first)
        columns[column_index] = np.where(is_inherited, inherited, interpolated)
    return data.codec.round_to_valid_values(columns.T, rng)


def _find_point_masses(matrix: np.ndarray) -> list[np.ndarray]:
    point_masses = []
    for column in matrix.T:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        min_count = max(_MIN_POINT_MASS_FRACTION * counts.sum(), _MIN_POINT_MASS_ROWS)
        point_masses.append(values[counts >= min_count])
    return point_masses
