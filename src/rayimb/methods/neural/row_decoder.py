"""Decoding of generator logits into rows whose point masses have the frequencies of the real class.

A frequency is a property of many rows, so decoding has two stages:

1. `decode_candidates` decodes each row independently. A candidate holds a regular value for each column,
   then a logit margin for each point mass, then a value for each point mass.
2. `assign_point_masses` assigns each point mass to its quota of the candidates, in order of margin.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rayimb.methods.neural.column_modes import ColumnModes
from rayimb.methods.neural.gumbel import sample_gumbel
from rayimb.methods.neural.row_encoder import EncodedLayout


@dataclass(frozen=True)
class RowDecoder:
    """The modes of a table and the class-conditional frequencies of their point masses.

    A `mass_id` numbers the point masses of all columns consecutively.

    Attributes
    ----------
    columns : list of ColumnModes
    point_mass_fractions : ndarray of shape (classes, point_masses)
    infrequent_category_counts : ndarray of shape (entries, 4)
        Each entry is (mass_id, class index, category code, row count).
    """

    columns: list[ColumnModes]
    point_mass_fractions: np.ndarray
    infrequent_category_counts: np.ndarray

    @classmethod
    def fit(cls, columns: list[ColumnModes], matrix: np.ndarray, y: np.ndarray, n_classes: int) -> Self:
        """Count the point masses of `columns` by class in `matrix`, of shape (rows, columns)."""
        point_masses = _list_point_masses(columns)
        fractions = np.zeros((n_classes, len(point_masses)))
        category_entries = [np.empty((0, 4), dtype=np.int64)]
        class_counts = np.maximum(np.bincount(y, minlength=n_classes), 1)
        for mass_id, (column_index, mass_index) in enumerate(point_masses):
            column = columns[column_index]
            values = matrix[:, column_index]
            is_match = column.match_point_mass(mass_index, values)
            fractions[:, mass_id] = np.bincount(y[is_match], minlength=n_classes) / class_counts
            if column.is_infrequent_category(mass_index):
                pair_codes = values[is_match].astype(np.int64) * n_classes + y[is_match]
                unique_pair_codes, row_counts = np.unique(pair_codes, return_counts=True)
                category_codes, class_indices = np.divmod(unique_pair_codes, n_classes)
                mass_ids = np.full(len(row_counts), mass_id)
                category_entries.append(
                    np.column_stack([mass_ids, class_indices, category_codes, row_counts])
                )
        return cls(columns, fractions, np.concatenate(category_entries))

    def decode_candidates(self, logits: np.ndarray, class_index: int, rng: np.random.Generator) -> np.ndarray:
        """Sample candidates from `logits`, overwriting it: (width, rows) -> (rows, columns + 2 * masses)."""
        layout = EncodedLayout.from_columns(self.columns)
        row_count = logits.shape[1]
        offsets = dict(zip(layout.offset_columns, np.tanh(logits[: layout.offset_count]), strict=True))
        logits[layout.offset_count :] += sample_gumbel((sum(layout.one_hot_sizes), row_count), rng)
        one_hot_starts = dict(zip(layout.one_hot_columns, layout.one_hot_starts, strict=True))
        candidates = np.empty((len(self.columns) + 2 * self.point_mass_fractions.shape[1], row_count))
        values, margins, mass_values = self._split_candidates(candidates, axis=0)
        mass_id = 0
        for column_index, column in enumerate(self.columns):
            mode_indices = np.zeros(row_count, dtype=np.int64)
            if column_index in one_hot_starts:
                column_logits = logits[one_hot_starts[column_index] :][: column.mode_count]
                regular_logits, mass_logits = np.split(column_logits, [len(column.centers)])
                mode_indices = _find_maximum_indices(regular_logits)
                for mass_index, mass_value in enumerate(column.point_masses):
                    preceding_logits = column_logits[: len(column.centers) + mass_index]
                    margins[mass_id] = mass_logits[mass_index] - preceding_logits.max(axis=0)
                    mass_values[mass_id] = self._sample_mass_values(
                        mass_id, mass_value, class_index, row_count, rng
                    )
                    mass_id += 1
            values[column_index] = np.take(column.centers, mode_indices)
            if column.is_continuous:
                deviations = np.take(column.scales, mode_indices) * offsets[column_index]
                unclipped_values = values[column_index] + deviations
                values[column_index] = column.decompress_values(
                    np.clip(unclipped_values, column.min_value, column.max_value)
                )
        return candidates.T

    def assign_point_masses(self, candidates: np.ndarray, class_index: int) -> np.ndarray:
        """Convert `candidates` of `class_index` to rows: (rows, columns + 2 * masses) -> (rows, columns)."""
        values, margins, mass_values = self._split_candidates(candidates, axis=1)
        values = values.copy()
        row_count = len(candidates)
        first_mass_id = 0
        for column_index, column in enumerate(self.columns):
            if not column.point_masses:
                continue
            mass_ids = range(first_mass_id, first_mass_id + len(column.point_masses))
            first_mass_id = mass_ids.stop
            unassigned_rows = np.arange(row_count)
            cumulative_fraction = 0.0
            # The last point mass is assigned first, because a margin is relative to the preceding modes.
            for mass_id in reversed(mass_ids):
                cumulative_fraction += self.point_mass_fractions[class_index, mass_id]
                quota = round(cumulative_fraction * row_count) - (row_count - len(unassigned_rows))
                rows_by_margin = unassigned_rows[np.argsort(-margins[unassigned_rows, mass_id])]
                assigned_rows, unassigned_rows = np.split(rows_by_margin, [quota])
                values[assigned_rows, column_index] = mass_values[assigned_rows, mass_id]
        return values

    def _split_candidates(self, candidates: np.ndarray, axis: int) -> list[np.ndarray]:
        """Return views of the regular values, the margins and the point mass values along `axis`."""
        column_count = len(self.columns)
        return np.split(candidates, [column_count, column_count + self.point_mass_fractions.shape[1]], axis)

    def _sample_mass_values(
        self, mass_id: int, mass_value: float, class_index: int, row_count: int, rng: np.random.Generator
    ) -> np.ndarray | float:
        """Sample infrequent categories by class frequency, or return the constant `mass_value`."""
        entries = self.infrequent_category_counts
        _, _, category_codes, counts = entries[(entries[:, 0] == mass_id) & (entries[:, 1] == class_index)].T
        if not len(category_codes):
            return mass_value
        return rng.choice(category_codes, size=row_count, p=counts / counts.sum())


def _find_maximum_indices(logits: np.ndarray) -> np.ndarray:
    """Return the index of each column's maximum: (modes, rows) -> (rows,). `argmax` would transpose."""
    indices = np.arange(len(logits), dtype=np.min_scalar_type(len(logits)))
    return ((logits == logits.max(axis=0)) * indices[:, None]).max(axis=0)


def _list_point_masses(columns: list[ColumnModes]) -> list[tuple[int, int]]:
    """Return the (column index, index within the column) of each point mass, in `mass_id` order."""
    return [
        (column_index, mass_index)
        for column_index, column in enumerate(columns)
        for mass_index in range(len(column.point_masses))
    ]
