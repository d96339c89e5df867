"""The parsed dataset that is the input of every command."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rayimb.config.limits import check_limit
from rayimb.config.read_options import ReadOptions
from rayimb.errors import InputError, format_option, format_suggestion
from rayimb.io.source_format import SourceFormat
from rayimb.schema.column_kinds import CATEGORICAL_KINDS, FEATURE_KINDS, ColumnKind
from rayimb.schema.column_names import make_unique_name
from rayimb.schema.string_column import format_value
from rayimb.schema.synthetic_marker import MARKER_NAME

_DATE_ORDERS_BY_DIRECTIVE = {"%d": "dmy", "%m": "mdy"}


@dataclass(frozen=True)
class ColumnSummary:
    """The name, the kind and the number of missing values of a column."""

    name: str
    kind: ColumnKind
    missing_count: int


@dataclass(frozen=True)
class DatasetSummary:
    """The size, the classes (largest first) and the columns of a dataset."""

    row_count: int
    target: str | None
    unlabeled_row_count: int
    class_counts: dict[str, int]
    columns: list[ColumnSummary]
    notes: list[str]

    @property
    def imbalance_ratio(self) -> float | None:
        """The size of the majority class divided by that of the minority class, or None without classes."""
        counts = self.class_counts.values()
        return max(counts) / min(counts) if counts else None


@dataclass(frozen=True, eq=False)
class Population:
    """The real rows of a large table, of which a `Dataset` holds a sample.

    Attributes
    ----------
    partitions, row_offsets : sequence
        The partitions of the source, and the position of the first row of each.
    class_counts : dict
        The row count by label. It is empty without a target.
    missing_counts : dict
        The number of missing values by column. It is estimated for a column from which nothing is learned.
    """

    partitions: Sequence[Any] = field(repr=False)
    row_offsets: Sequence[int] = field(repr=False)
    fingerprint: str
    row_count: int
    class_counts: dict[str, int]
    missing_counts: dict[str, int]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A parsed table. `X`, `y` and `groups` cover only the labeled rows: those with a target value.

    Attributes
    ----------
    frame : DataFrame
        All data rows and columns, in source order, without the rows that `balance` marked as synthetic.
    kinds : dict
        The kind of every column.
    target, group : str or None
        The names of the target column and the group column.
    notes : list of str
        Descriptions of inferred settings, skipped rows and excluded columns.
    source_format : SourceFormat
        The unparsed values and the text format of the source.
    path : Path or None
        The local file or directory that was read.
    time_column : str or None
        The name of the column that the option `time_column` selects. It contains dates or numbers.
    source_row_indices : ndarray or None
        The position of every row of `frame` in its source. None if they are the rows of one whole source.
    constraints : tuple of str
        The user's rules for synthetic rows.
    population : Population or None
        The large table of which `frame` is a sample. The counts and the fingerprint then describe that table.
    sampling_weights : ndarray or None
        The number of rows of `population` that every row of `frame` represents.
    """

    frame: pd.DataFrame
    kinds: dict[str, ColumnKind]
    target: str | None = None
    group: str | None = None
    notes: list[str] = field(default_factory=list)
    source_format: SourceFormat = field(default_factory=SourceFormat, repr=False)
    path: Path | None = None
    time_column: str | None = None
    source_row_indices: np.ndarray | None = field(default=None, repr=False)
    constraints: tuple[str, ...] = ()
    population: Population | None = None
    sampling_weights: np.ndarray | None = field(default=None, repr=False)

    @property
    def row_count(self) -> int:
        """The number of rows in the table, with or without a target value."""
        return self.population.row_count if self.population else len(self.frame)

    @property
    def labeled_row_count(self) -> int:
        """The number of rows in the table with a target value, or of all rows if `target` is None."""
        return self.row_count if self.target is None else sum(self.class_counts.values())

    @property
    def labeled_sampling_weights(self) -> np.ndarray | None:
        """The `sampling_weights` of the labeled rows."""
        return None if self.sampling_weights is None else self.sampling_weights[self.labeled_row_indices]

    @cached_property
    def labeled_row_indices(self) -> np.ndarray:
        """The positions in `frame` of the rows with a target value, or of all rows if `target` is None."""
        if self.target is None:
            return np.arange(len(self.frame))
        return np.flatnonzero(self.frame[self.target].notna())

    @cached_property
    def labeled_source_indices(self) -> np.ndarray:
        """The position of every labeled row in its source."""
        return self.get_source_row_indices()[self.labeled_row_indices]

    @cached_property
    def X(self) -> pd.DataFrame:
        """The feature columns of the labeled rows."""
        features = {name: self._get_labeled_values(name) for name in self._feature_kinds}
        return pd.DataFrame(features, index=pd.RangeIndex(len(self.labeled_row_indices)))

    @cached_property
    def y(self) -> np.ndarray:
        """The index into `classes` of every labeled row."""
        class_indices, _ = self._encoded_target
        return class_indices

    @cached_property
    def classes(self) -> list[Any]:
        """The distinct target values, sorted."""
        _, classes = self._encoded_target
        return classes

    @cached_property
    def labels(self) -> list[str]:
        """`classes` as strings."""
        return [format_value(label) for label in self.classes]

    @cached_property
    def class_counts(self) -> dict[str, int]:
        """The row count of every label, in the order of `labels`."""
        if self.population:
            return self.population.class_counts
        return dict(zip(self.labels, np.bincount(self.y).tolist(), strict=True))

    @cached_property
    def groups(self) -> np.ndarray | None:
        """The group index of every labeled row, or None if `group` is None."""
        if self.group is None:
            return None
        group_indices, _ = pd.factorize(self._get_labeled_values(self.group))
        return group_indices.astype(np.int64)

    @property
    def weight_column(self) -> str | None:
        """The name of the column of sample weights."""
        return next((name for name, kind in self.kinds.items() if kind == "weight"), None)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the features, labels, groups and weights, independent of file format and dtypes."""
        if self.population:
            return self.population.fingerprint
        # Runs store this hash and verify it on resume, so the hashed bytes must never change.
        feature_kinds = list(self._feature_kinds.items())
        digest = hashlib.sha256(json.dumps([feature_kinds, self.labels]).encode())
        for name, kind in feature_kinds:
            digest.update(_serialize_column(self._get_labeled_values(name), kind))
        digest.update(self.y.tobytes())
        if self.groups is not None:
            digest.update(self.groups.tobytes())
        if self.weight_column is not None:
            digest.update(_serialize_column(self._get_labeled_values(self.weight_column), "weight"))
        return digest.hexdigest()

    @cached_property
    def parse_options(self) -> ReadOptions:
        """The decimal mark and the date order on which all columns agree, for `conform_to_schema`."""
        decimals = set(self.source_format.column_decimals.values())
        leading_directives = {date_format[:2] for date_format in self.source_format.date_formats.values()}
        date_orders = {_DATE_ORDERS_BY_DIRECTIVE.get(directive) for directive in leading_directives} - {None}
        return ReadOptions.parse_values(
            decimal=decimals.pop() if len(decimals) == 1 else None,
            date_order=date_orders.pop() if len(date_orders) == 1 else None,
        )

    @property
    def marker_column(self) -> str:
        """The name of the output column that marks synthetic rows: "synthetic", made unique in `frame`."""
        return make_unique_name(MARKER_NAME, self.frame.columns)

    def drop_markers(self) -> Dataset:
        """Return the dataset without the columns that marked the synthetic rows of an earlier `balance`."""
        is_retained = [self.kinds[name] != "marker" for name in self.frame]
        if all(is_retained):
            return self
        header = self.source_format.header
        return replace(
            self,
            frame=self.frame.loc[:, is_retained],
            kinds={name: kind for name, kind in self.kinds.items() if kind != "marker"},
            source_format=replace(self.source_format, header=header and list(compress(header, is_retained))),
        )

    def get_source_row_indices(self) -> np.ndarray:
        """Return the position in the source of every row of `frame`."""
        return np.arange(len(self.frame)) if self.source_row_indices is None else self.source_row_indices

    def compute_summary(self) -> DatasetSummary:
        """Count the rows, the classes and the missing values."""
        missing_counts = (
            self.population.missing_counts
            if self.population
            else {name: int(self.frame[name].isna().sum()) for name in self.kinds}
        )
        return DatasetSummary(
            row_count=self.row_count,
            target=self.target,
            unlabeled_row_count=self.row_count - self.labeled_row_count,
            class_counts=dict(sorted(self.class_counts.items(), key=lambda item: -item[1])),
            columns=[ColumnSummary(name, kind, missing_counts[name]) for name, kind in self.kinds.items()],
            notes=self.notes,
        )

    def build_inspection_document(self) -> dict[str, Any]:
        """Return the JSON document that `rayimb inspect --json` prints. Its keys are public."""
        summary = self.compute_summary()
        return {
            "rows": summary.row_count,
            "target": summary.target,
            "rows_without_target": summary.unlabeled_row_count,
            "classes": summary.class_counts,
            "imbalance_ratio": summary.imbalance_ratio,
            "columns": [
                {"name": column.name, "kind": column.kind, "missing": column.missing_count}
                for column in summary.columns
            ],
            "notes": summary.notes,
        }

    def validate_classes(self) -> None:
        """Raise an `InputError` unless there are a target with at least two classes and a feature."""
        if self.target is None:
            raise InputError(
                f"Set {format_option('target')} to the column of class labels. "
                f"{format_suggestion('', self.kinds)}"
            )
        self.validate_target()
        if len(self.labels) < 2:
            description = f"only the class {self.labels[0]!r}" if self.labels else "no values"
            raise InputError(
                f"The target {self.target!r} has {description}. Choose a column with two or more classes."
            )
        if not self._feature_kinds:
            raise InputError(
                "The table has no feature columns: all are identifiers, text, constant, empty or dropped. "
                f"Include one with {format_option('numeric')} or {format_option('categorical')}, "
                "or add features."
            )

    def validate_target(self) -> None:
        """Raise an `InputError` if the target contains continuous values or identifiers."""
        class_count = len(self.classes)
        row_count = len(self.labeled_row_indices)
        hint = (
            f"The target {self.target!r} looks continuous or like an identifier. Choose a column of classes."
        )
        check_limit("classes", class_count, hint)
        has_fractions = any(isinstance(label, float) and not label.is_integer() for label in self.classes)
        is_continuous = has_fractions and class_count > 20
        is_identifier = class_count > 10 and 2 * class_count > row_count
        if is_continuous or is_identifier:
            raise InputError(f"{class_count:,} classes in {row_count:,} rows are too many. {hint}")

    @property
    def _feature_kinds(self) -> dict[str, ColumnKind]:
        return {name: kind for name, kind in self.kinds.items() if kind in FEATURE_KINDS}

    @cached_property
    def _encoded_target(self) -> tuple[np.ndarray, list[Any]]:
        """The class index of every labeled row, and the sorted classes."""
        if self.target is None:
            return np.empty(0, dtype=np.int64), []
        codes, unique_values = pd.factorize(self._get_labeled_values(self.target))
        values = unique_values.tolist()
        has_mixed_types = len({type(value) for value in values}) > 1
        sort_keys = [format_value(value) for value in values] if has_mixed_types else values
        sort_order = sorted(range(len(values)), key=sort_keys.__getitem__)
        class_indices = np.argsort(sort_order).astype(np.int64)[codes]
        return class_indices, [values[index] for index in sort_order]

    def _get_labeled_values(self, name: str) -> pd.Series:
        column = self.frame[name]
        if len(self.labeled_row_indices) == len(column):
            return column
        return column.take(self.labeled_row_indices).reset_index(drop=True)


def _serialize_column(column: pd.Series, kind: ColumnKind) -> bytes:
    """Serialize `column` for the fingerprint, so that equal values in different dtypes give equal bytes."""
    if kind in CATEGORICAL_KINDS:
        codes, categories = pd.factorize(column)
        category_json = json.dumps([format_value(category) for category in categories])
        return codes.astype(np.int64).tobytes() + category_json.encode()
    if kind == "datetime":
        microseconds = pa.array(column).cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return microseconds.fill_null(-1).to_numpy().tobytes()
    values = pa.array(column, from_pandas=True)
    if values.type == pa.float32():
        # Cast through the shortest decimal representation, as a round trip through a text file does.
        values = values.cast(pa.string())
    floats = values.cast(pa.float64(), safe=False).fill_null(np.inf).to_numpy()
    # Adding 0.0 converts -0.0 to 0.0.
    return (floats + 0.0).tobytes()
