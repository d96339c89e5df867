"""The network encoding of a row: an offset for each continuous column, then a one-hot mode per column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rayimb.methods.neural.column_modes import STDS_PER_SCALE, ColumnModes, fit_column_modes
from rayimb.methods.neural.gaussian_mixtures import Mixture, sample_modes

_CHUNK_ROWS = 65_536


@dataclass(frozen=True)
class EncodedLayout:
    """The positions of the columns among the units of an encoded row.

    Attributes
    ----------
    offset_columns : list of int
        The indices of the continuous columns. Their offsets are the first units.
    one_hot_columns : list of int
        The indices of the columns with more than one mode. Their one-hot segments follow the offsets.
    one_hot_sizes : list of int
        The size of each one-hot segment.
    """

    offset_columns: list[int]
    one_hot_columns: list[int]
    one_hot_sizes: list[int]

    @classmethod
    def from_columns(cls, columns: list[ColumnModes]) -> Self:
        """Return the layout of `columns`."""
        offset_columns = [index for index, column in enumerate(columns) if column.is_continuous]
        one_hot_columns = [index for index, column in enumerate(columns) if column.mode_count > 1]
        if not offset_columns and not one_hot_columns:
            # The networks need at least one unit, even if all columns are constant.
            one_hot_columns = [0]
        return cls(offset_columns, one_hot_columns, [columns[index].mode_count for index in one_hot_columns])

    @property
    def offset_count(self) -> int:
        """The number of offset units."""
        return len(self.offset_columns)

    @property
    def one_hot_starts(self) -> np.ndarray:
        """The index of the first unit of each one-hot segment."""
        return self.offset_count + np.cumsum([0, *self.one_hot_sizes])[:-1]

    @property
    def width(self) -> int:
        """The total number of units."""
        return self.offset_count + sum(self.one_hot_sizes)


@dataclass(frozen=True)
class EncodedTable:
    """Encoded training rows, with the one-hot segments in sparse form.

    Attributes
    ----------
    columns : list of ColumnModes
        If the class is encoded, it is the last column.
    layout : EncodedLayout
    offsets : ndarray of shape (rows, offset_count)
    one_hot_indices : ndarray of shape (rows, one_hot_columns)
        For each segment, the index in the encoded row of the unit that is 1.
    """

    columns: list[ColumnModes]
    layout: EncodedLayout
    offsets: np.ndarray
    one_hot_indices: np.ndarray

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.offsets)


def encode_table(
    matrix: np.ndarray,
    category_counts: np.ndarray,
    y: np.ndarray,
    *,
    max_modes: int,
    include_class: bool,
    seed: int,
) -> EncodedTable:
    """Fit the modes of every column of `matrix`, of shape (rows, columns), and encode its rows.

    `max_modes` is as in `fit_column_modes`. `include_class` appends `y` as a categorical column.
    """
    rng = np.random.default_rng(seed)
    columns = fit_column_modes(matrix, category_counts, y, max_modes, rng)
    if include_class:
        columns.append(ColumnModes(np.unique(y).astype(float).tolist(), is_categorical=True))
    layout = EncodedLayout.from_columns(columns)
    offset_positions = {column_index: index for index, column_index in enumerate(layout.offset_columns)}
    one_hot_positions = {column_index: index for index, column_index in enumerate(layout.one_hot_columns)}
    offsets = np.empty((len(y), layout.offset_count), dtype=np.float32)
    one_hot_indices = np.empty((len(y), len(layout.one_hot_columns)), dtype=np.int32)
    for start in range(0, len(y), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        for column_index, column in enumerate(columns):
            values = matrix[chunk, column_index] if column_index < len(category_counts) else y[chunk]
            mode_indices, mode_offsets = _encode_column(
                column, np.ascontiguousarray(values, dtype=float), rng
            )
            if column_index in offset_positions:
                offsets[chunk, offset_positions[column_index]] = mode_offsets
            if column_index in one_hot_positions:
                one_hot_indices[chunk, one_hot_positions[column_index]] = mode_indices
    one_hot_indices += layout.one_hot_starts.astype(np.int32)
    return EncodedTable(columns, layout, offsets, one_hot_indices)


def _encode_column(
    column: ColumnModes, values: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mode index and the offset of each of `values`: (rows,) -> (rows,), (rows,)."""
    mode_indices = np.full(len(values), -1)
    offsets = np.zeros(len(values))
    for mass_index in range(len(column.point_masses)):
        mode_indices[column.match_point_mass(mass_index, values)] = len(column.centers) + mass_index
    is_regular = mode_indices < 0
    regular_values = column.compress_values(values[is_regular])
    centers = np.array(column.centers)
    if column.is_continuous:
        scales = np.array(column.scales)
        mixture = Mixture(np.array(column.weights), centers, scales / STDS_PER_SCALE)
        sampled_modes = sample_modes(regular_values, mixture, rng)
        mode_indices[is_regular] = sampled_modes
        offsets[is_regular] = np.clip(
            (regular_values - centers[sampled_modes]) / scales[sampled_modes], -1, 1
        )
    else:
        mode_indices[is_regular] = np.searchsorted(centers, regular_values)
    return mode_indices, offsets
