"""The synthetic rows of `balance`, with the labels and the other columns of the table."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option
from rayimb.estimators.base import TableSampler
from rayimb.io.partitions import scale_row_count
from rayimb.methods.base import ALREADY_BALANCED_NOTE, ResampleResult
from rayimb.methods.sampling_strategy import (
    compute_added_counts,
    compute_sample_counts,
    find_class_index,
)
from rayimb.preprocessing.placeholder_columns import PlaceholderColumn
from rayimb.seeding import derive_seed


def count_requested_rows(dataset: Dataset, sampling_strategy: Any) -> np.ndarray:
    """Apply `compute_sample_counts` to the classes of the whole table, of which `dataset` may be a sample."""
    if dataset.population is None:
        return compute_sample_counts(dataset.y, dataset.classes, sampling_strategy)
    class_counts = np.array(list(dataset.class_counts.values()))
    return compute_added_counts(class_counts, dataset.classes, sampling_strategy)


@dataclass(eq=False)
class RowGenerator:
    """Generates rows for `dataset` with the fitted `sampler` of the method `method_name`.

    Attributes
    ----------
    sample_counts : ndarray
        The requested number of rows by class index.
    has_exact_counts : bool
        If false, `sampler` decides how many rows it adds.
    generated_counts, notes
        The number of rows by class index, and the notes of the method, from `generate_batches`.
    """

    dataset: Dataset
    sampler: TableSampler
    method_name: str
    sample_counts: np.ndarray
    has_exact_counts: bool
    seed: int
    generated_counts: np.ndarray = field(init=False)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.generated_counts = np.zeros_like(self.sample_counts)

    def generate_batches(self, further_ids: pd.DataFrame | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows with every column, in one batch unless the table is large.

        New identifiers avoid those of `dataset` and, by column, the real `further_ids`.
        """
        if self.has_exact_counts and not self.sample_counts.any():
            self.notes.append(ALREADY_BALANCED_NOTE)
            return
        # A saved sampler may order the classes differently.
        labels = self.sampler.classes_.tolist()
        class_indices = np.array([find_class_index(self.dataset.classes, label) for label in labels])
        placeholders = self._fit_placeholders(further_ids)
        for result in self._sample_results(self.sample_counts[class_indices]):
            self.notes += [note for note in result.notes if note not in self.notes]
            y = class_indices[result.y]
            if len(y):
                offset = int(self.generated_counts.sum())
                columns = dict(self.sampler.codec_.decode(result.matrix).items())
                columns |= {column.name: column.generate_values(len(y), offset) for column in placeholders}
                self.generated_counts += np.bincount(y, minlength=len(self.sample_counts))
                yield _complete_rows(columns, y, self.dataset)
        if (
            self.sample_counts.any()
            and not self.generated_counts.any()
            and ALREADY_BALANCED_NOTE not in self.notes
        ):
            reason = " ".join(self.notes) or f"The method {self.method_name!r} added no rows."
            raise InputError(f"{reason} Use another method, such as {format_option('method', 'smote')}.")

    def _sample_results(self, counts: np.ndarray) -> Iterator[ResampleResult]:
        if not self.has_exact_counts:
            yield self.sampler.resample_training_data()
        elif self.dataset.population is None:
            yield self.sampler.synthesize_rows(counts, self.seed)
        else:
            batch_size = scale_row_count("synthetic rows in a batch", len(self.dataset.kinds))
            boundaries = np.cumulative_sum(counts, include_initial=True)
            for start in range(0, boundaries[-1], batch_size):
                batch_counts = np.diff(boundaries.clip(start, start + batch_size))
                yield self.sampler.synthesize_rows(batch_counts, derive_seed(self.seed, start))

    def _fit_placeholders(self, further_ids: pd.DataFrame | None) -> list[PlaceholderColumn]:
        frame = self.dataset.frame
        excluded_names = [*(column.name for column in self.sampler.codec_.columns), self.dataset.target]
        placeholders = []
        # Placeholders are fitted on the whole frame: new identifiers must also avoid those of unlabeled rows.
        for name in frame.columns.difference(excluded_names, sort=False):
            column = frame[name]
            if further_ids is not None and name in further_ids:
                column = pd.concat([column, further_ids[name].dropna().astype(column.dtype)])
            placeholders.append(PlaceholderColumn.fit(name, column, self.dataset.kinds[name]))
        return placeholders


def _complete_rows(columns: dict[Any, pd.Series], y: np.ndarray, dataset: Dataset) -> pd.DataFrame:
    """Add the labels of the class indices `y`, and any weights, to the other `columns` of `dataset`."""
    _, first_indices = np.unique(dataset.y, return_index=True)
    first_row_by_class = dataset.labeled_row_indices[first_indices]
    columns[dataset.target] = dataset.frame[dataset.target].take(first_row_by_class[y]).reset_index(drop=True)
    if (weight_column := dataset.weight_column) is not None:
        source_rows = np.empty(len(y), dtype=np.intp)
        for class_index in np.unique(y):
            class_rows = np.random.default_rng(0).permutation(
                dataset.labeled_row_indices[dataset.y == class_index]
            )
            source_rows[y == class_index] = np.resize(class_rows, np.count_nonzero(y == class_index))
        columns[weight_column] = dataset.frame[weight_column].take(source_rows).reset_index(drop=True)
    return pd.DataFrame({name: columns[name] for name in dataset.frame}, copy=False)
