"""The values of rows that are neither features nor labels: sample weights, and the columns of a metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option, format_suggestion


@dataclass(frozen=True, eq=False)
class RowValues:
    """Non-negative numbers, one per row. `weights` is None if all rows count equally.

    In the sample of a large table, `sampling_weights` is the factor of `weights` that corrects the sampling.
    """

    weights: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    sampling_weights: np.ndarray | None = None

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, y: np.ndarray | None, weight_column: str | None, column_names: Sequence[str]
    ) -> Self:
        """Read `weight_column` and the `column_names` of a metric from `frame`.

        Every class of `y` must have a positive weight, unless `y` is None.
        """
        columns = {name: _read_column(frame, name, "metric") for name in column_names}
        if weight_column is None:
            return cls(None, columns)
        weights = _read_column(frame, weight_column, "weight_column")
        if y is not None and not np.bincount(y, weights)[np.unique(y)].all():
            raise InputError(f"Column {weight_column!r} is 0 in every row of a class. Remove that class.")
        return cls(weights, columns)

    @classmethod
    def from_dataset(cls, dataset: Dataset, column_names: Sequence[str]) -> Self:
        """Read the weights and the `column_names` of a metric from the labeled rows of `dataset`."""
        values = cls()
        if dataset.weight_column is not None or column_names:
            frame = dataset.frame.iloc[dataset.labeled_row_indices]
            values = cls.from_frame(frame, dataset.y, dataset.weight_column, column_names)
        return values.apply_sampling_weights(dataset.labeled_sampling_weights)

    def apply_sampling_weights(self, factors: np.ndarray | None) -> Self:
        """Multiply `weights` and `sampling_weights` by `factors`, unless that is None."""
        if factors is None:
            return self
        return replace(
            self,
            weights=factors if self.weights is None else self.weights * factors,
            sampling_weights=factors if self.sampling_weights is None else self.sampling_weights * factors,
        )

    def select_rows(self, indices: np.ndarray | slice) -> RowValues:
        """Return the values of the rows at `indices`."""
        return self._map_arrays(lambda values: values[indices])

    def compute_class_means(self, y: np.ndarray) -> RowValues:
        """Return the means by class index of these rows, whose classes are `y`."""
        return self._map_arrays(lambda values: _compute_class_means(values, y))

    def append_class_means(self, y: np.ndarray, new_y: np.ndarray) -> RowValues:
        """Append rows of the classes `new_y`, each with the mean of its class among `y`."""
        appended = self._map_arrays(lambda values: np.r_[values, _compute_class_means(values, y)[new_y]])
        if self.sampling_weights is None:
            return appended
        majority_class = np.bincount(y, self.sampling_weights).argmax()
        if majority_class in new_y:
            return appended
        # An oversampler sets the ratio of row counts in the sample. It is also the ratio of total weights
        # only if the oversampled classes have the sampling weight of the majority class.
        class_weights = _compute_class_means(self.sampling_weights, y)
        factors = np.ones(len(class_weights))
        factors[new_y] = class_weights[majority_class] / class_weights[new_y]
        return appended.apply_sampling_weights(factors[np.r_[y, new_y]])

    def normalize_weights(self) -> np.ndarray | None:
        """Return the weights with a mean of 1, so that their unit does not change any regularization."""
        return None if self.weights is None else self.weights / self.weights.mean()

    def _map_arrays(self, function: Callable[[np.ndarray], np.ndarray]) -> RowValues:
        weights, sampling_weights = (
            None if values is None else function(values) for values in (self.weights, self.sampling_weights)
        )
        columns = {name: function(values) for name, values in self.columns.items()}
        return RowValues(weights, columns, sampling_weights)


def _compute_class_means(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.bincount(y, values) / np.maximum(np.bincount(y), 1)


def _read_column(frame: pd.DataFrame, name: str, option_name: str) -> np.ndarray:
    prefix = f"{format_option(option_name)} names the column {name!r}, which"
    if name not in frame:
        raise InputError(f"{prefix} does not exist. {format_suggestion(name, frame.columns)}")
    if frame[name].dtype.kind not in "biuf":
        raise InputError(f"{prefix} is not numeric. Choose a column of non-negative numbers.")
    values = frame[name].to_numpy(dtype=float, na_value=np.nan)
    if invalid_count := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
        raise InputError(
            f"{prefix} has missing or negative values (rows: {invalid_count:,}). Correct or remove them."
        )
    return values
