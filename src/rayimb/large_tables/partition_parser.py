"""Parsing of a partition with the column kinds and value formats that were inferred from the sample."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rayimb.config.read_options import ReadOptions
from rayimb.dataset import Dataset
from rayimb.dataset_loading import conform_dataset
from rayimb.io.loader import SourceColumns, read_source_columns
from rayimb.io.partitions import PartitionRows
from rayimb.preprocessing.row_values import RowValues
from rayimb.schema.synthetic_marker import read_markers

_ROLE_KINDS = ("target", "group", "weight")


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """The labeled real rows of a partition, their class indices, and their positions in the table."""

    frame: pd.DataFrame
    y: np.ndarray
    row_indices: np.ndarray


@dataclass(frozen=True, eq=False)
class PartitionParser:
    """Parses the columns of `reference.frame`, as the user's test rows are parsed."""

    reference: Dataset
    options: ReadOptions

    @classmethod
    def from_sample(cls, sample: Dataset, options: ReadOptions, names: Collection[str]) -> Self:
        """Create a parser for the columns `names` of `sample`, and for those that have a role."""
        parsed_names = [
            name
            for name, kind in sample.kinds.items()
            if name in names or kind in _ROLE_KINDS or name == sample.time_column
        ]
        reference = Dataset(
            sample.frame[parsed_names],
            sample.kinds,
            sample.target,
            source_format=replace(sample.source_format, original_columns={}),
            time_column=sample.time_column,
        )
        return cls(reference, options)

    def parse_rows(self, rows: PartitionRows) -> Dataset | None:
        """Return the real rows among `rows`, or None if an earlier `balance` generated all of them."""
        return self.parse_columns(read_source_columns(rows, self.options))

    def parse_columns(self, source: SourceColumns) -> Dataset | None:
        """Apply `parse_rows` to the columns `source` of a partition."""
        synthetic_rows = read_markers(source.columns, self.reference.kinds)
        if synthetic_rows is not None and synthetic_rows.mask.all():
            return None
        return conform_dataset(source, self.reference, self.options)

    def select_labeled_rows(self, dataset: Dataset, row_offset: int) -> LabeledRows:
        """Return the labeled rows of `dataset`, which is the partition that starts at `row_offset`."""
        class_indices = np.array([self.reference.labels.index(label) for label in dataset.labels], np.int64)
        frame = dataset.frame
        if len(dataset.y) < len(frame):
            frame = frame.take(dataset.labeled_row_indices)
        return LabeledRows(frame, class_indices[dataset.y], row_offset + dataset.labeled_source_indices)

    def read_row_values(self, frame: pd.DataFrame, column_names: Collection[str] = ()) -> RowValues:
        """Validate and return the weights and the metric's `column_names` in `frame`."""
        # The sample has shown that no class lacks weight, which one partition may.
        return RowValues.from_frame(frame, None, self.reference.weight_column, list(column_names))
