"""Load the table of a command, and the user's test rows, as datasets."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rayimb.config.read_options import ReadOptions
from rayimb.dataset import Dataset
from rayimb.errors import InputError, format_option, prefix_input_errors
from rayimb.io.holdout_table import load_holdout_table
from rayimb.io.loader import ParsedTable, SourceColumns, load_table, read_source_columns
from rayimb.io.sources import resolve_local_path
from rayimb.schema.column_kinds import ColumnKind


def load_dataset(
    source: Any, options: ReadOptions | None = None, stored_kinds: Mapping[str, ColumnKind] | None = None
) -> Dataset:
    """Read `source`, parse its columns and infer their kinds.

    Parameters
    ----------
    source : path, URI, "openml:NAME_OR_ID", DataFrame, Arrow table, NumPy array or Ray Dataset
        The table to read.
    options : ReadOptions, optional
        Column roles and file format options.
    stored_kinds : mapping, optional
        The kinds that a run stored. They replace inference, so that the run resumes with the same data.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": ["31", "?", "58"], "Ill": ["no", "no", "yes"]})
    >>> load_dataset(frame, ReadOptions(target="ill")).class_counts
    {'no': 2, 'yes': 1}
    """
    options = options or ReadOptions()
    dataset = _create_dataset(load_table(source, options, stored_kinds), source)
    return replace(dataset, constraints=options.constraints) if options.constraints else dataset


def load_test_dataset(source: Any, training: Dataset, options: ReadOptions) -> Dataset:
    """Read the real rows of `source` with the columns, kinds, value formats and classes of `training`.

    `options` are those with which `training` was loaded. Nothing is inferred from the values of `source`.
    """
    with prefix_input_errors(f"In {format_option('test_data')}"):
        dataset = conform_dataset(read_source_columns(source, options), training, options)
        if not len(dataset.labeled_row_indices):
            raise InputError(f"The target {dataset.target!r} has no values. Use labeled rows.")
    return replace(dataset, path=resolve_local_path(source))


def conform_dataset(source_columns: SourceColumns, training: Dataset, options: ReadOptions) -> Dataset:
    """Parse the real rows of `source_columns` as `load_test_dataset` does. They may all be unlabeled."""
    training_table = ParsedTable(
        training.frame, training.kinds, training.notes, training.source_format, training.time_column
    )
    options = options.model_copy(
        update={"date_order": options.date_order or training.parse_options.date_order}
    )
    return _create_dataset(
        load_holdout_table(source_columns, training_table, options, training.classes), None
    )


def concat_datasets(training: Dataset, test: Dataset) -> Dataset:
    """Append `test`, a result of `load_test_dataset`, to `training`. Rows keep their source positions."""
    columns = {}
    for name, column in training.frame.items():
        test_column = test.frame[name]
        # The categories of the test column start with those of the training column.
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        training_column = column.astype(test_column.dtype) if is_categorical else column
        columns[name] = pd.concat([training_column, test_column], ignore_index=True)
    weights = training.sampling_weights
    return replace(
        training,
        sampling_weights=None if weights is None else np.append(weights, np.ones(len(test.frame))),
        frame=pd.DataFrame(columns, copy=False),
        notes=[*training.notes, *(f"In the test data: {note}" for note in test.notes)],
        source_format=replace(training.source_format, original_columns={}),
        source_row_indices=np.append(training.get_source_row_indices(), test.get_source_row_indices()),
    )


def _create_dataset(table: ParsedTable, source: Any) -> Dataset:
    dataset = Dataset(
        frame=table.frame,
        kinds=table.kinds,
        target=_find_column(table.kinds, "target"),
        group=_find_column(table.kinds, "group"),
        notes=table.notes,
        source_format=table.source_format,
        path=resolve_local_path(source),
        time_column=table.time_column,
        source_row_indices=table.source_row_indices,
    )
    if unlabeled_row_count := len(dataset.frame) - len(dataset.labeled_row_indices):
        dataset.notes.append(
            f"Rows with a missing target, excluded from training and scoring: {unlabeled_row_count:,}."
        )
    _validate_groups(dataset)
    _validate_time_column(dataset)
    if dataset.weight_column is not None and dataset.frame[dataset.weight_column].dtype.kind not in "biuf":
        raise InputError(
            f"The weight column {dataset.weight_column!r} is not numeric. "
            f"Set {format_option('weight_column')} to a column of non-negative numbers."
        )
    return dataset


def _find_column(kinds: dict[str, ColumnKind], role: ColumnKind) -> str | None:
    return next((name for name, kind in kinds.items() if kind == role), None)


def _validate_groups(dataset: Dataset) -> None:
    """Raise an `InputError` if a labeled row of `dataset` has a missing group value."""
    if dataset.group is None:
        return
    if row_number := _find_missing_row_number(dataset, dataset.group):
        raise InputError(
            f"The group column {dataset.group!r} has a missing value in data row {row_number:,}, so a split "
            "could separate that row from its group. Add the value or remove the row."
        )


def _validate_time_column(dataset: Dataset) -> None:
    """Raise an `InputError` unless every labeled row of `dataset` has a date or a number as its time."""
    name = dataset.time_column
    if name is None:
        return
    if dataset.frame[name].dtype.kind not in "Miuf":
        raise InputError(
            f"The time column {name!r} contains neither dates nor numbers. "
            f"Set {format_option('time_column')} to another column, "
            "or write its values as dates such as 2024-03-31 or 2024-03-31 14:30."
        )
    if row_number := _find_missing_row_number(dataset, name):
        raise InputError(
            f"The time column {name!r} has a missing value in data row {row_number:,}, so that row cannot "
            "be ordered. Add the value or remove the row."
        )


def _find_missing_row_number(dataset: Dataset, name: str) -> int | None:
    """Return the 1-based number of the first labeled row with a missing value in the column `name`."""
    is_missing = dataset.frame[name].isna().to_numpy()[dataset.labeled_row_indices]
    return int(dataset.labeled_source_indices[is_missing.argmax()]) + 1 if is_missing.any() else None
