"""Training-by-sampling: sample a condition, then a real row that satisfies it (Xu et al. 2019, sec. 4.3)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.hyperparameters import MAX_CONDITIONS
from rayimb.methods.neural.row_encoder import EncodedTable


@dataclass(frozen=True)
class ConditionSampler:
    """An index of the training rows by condition. A condition is a (column, category) pair.

    The class is the last conditioning column, and the only one unless the generator outputs the class.

    Attributes
    ----------
    column_sizes : list of int
        The number of categories of each conditioning column.
    row_counts : ndarray of shape (conditions,)
        The number of rows that satisfy each condition.
    row_indices : ndarray of shape (rows * conditioning_columns,)
        The indices of those rows, grouped by condition.
    output_units : ndarray of shape (conditions,) or (0,)
        The generator's output unit for each condition. Empty if the class is the only conditioning input.
    class_indices : ndarray
        The classes that have training rows, in the order of the last conditions.
    """

    column_sizes: list[int]
    row_counts: np.ndarray
    row_indices: np.ndarray
    output_units: np.ndarray
    class_indices: np.ndarray

    @classmethod
    def from_table(cls, table: EncodedTable, y: np.ndarray, config: GanConfig) -> Self:
        """Index the rows of `table`, whose classes are `y`, by the conditions that `config` uses."""
        class_indices, class_codes = np.unique(y, return_inverse=True)
        column_codes = []
        column_sizes: list[int] = []
        output_units: list[int] = []
        if config.generates_class and len(class_indices) > 1:
            layout = table.layout
            segments = zip(layout.one_hot_columns, layout.one_hot_starts, layout.one_hot_sizes, strict=True)
            for segment_index, (column_index, start, size) in enumerate(segments):
                is_class = column_index == len(table.columns) - 1
                is_affordable = sum(column_sizes) + size + len(class_indices) <= MAX_CONDITIONS
                if table.columns[column_index].is_categorical and (is_class or is_affordable):
                    column_codes.append(table.one_hot_indices[:, segment_index] - start)
                    column_sizes.append(size)
                    output_units += range(start, start + size)
        else:
            column_codes.append(class_codes)
            column_sizes.append(len(class_indices))
        row_counts = [
            np.bincount(codes, minlength=size) for codes, size in zip(column_codes, column_sizes, strict=True)
        ]
        row_indices = [np.argsort(codes, kind="stable").astype(np.int32) for codes in column_codes]
        return cls(
            column_sizes=column_sizes,
            row_counts=np.concatenate(row_counts),
            row_indices=np.concatenate(row_indices),
            output_units=np.array(output_units, dtype=np.int64),
            class_indices=class_indices,
        )

    @property
    def condition_count(self) -> int:
        """The number of conditions, which is the size of the one-hot condition vector."""
        return len(self.row_counts)

    def sample_conditions(
        self, shape: tuple[int, ...], log_frequency: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return condition indices and the index of a matching row for each, both of `shape`.

        The column is sampled uniformly. Its category is sampled by frequency, or by the logarithm of the
        frequency if `log_frequency` is true.
        """
        weights = np.log1p(self.row_counts) if log_frequency else self.row_counts
        column_count = len(self.column_sizes)
        condition_columns = np.repeat(np.arange(column_count), self.column_sizes)
        column_weights = np.bincount(condition_columns, weights=weights)
        probabilities = weights / column_weights[condition_columns] / column_count
        condition_indices = rng.choice(len(probabilities), size=shape, p=probabilities)
        group_starts = self.row_counts.cumsum() - self.row_counts
        group_offsets = rng.integers(self.row_counts[condition_indices])
        return condition_indices, self.row_indices[group_starts[condition_indices] + group_offsets]
