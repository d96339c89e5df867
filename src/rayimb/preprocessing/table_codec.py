"""Conversion between a typed DataFrame and the float matrix that methods operate on."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from rayimb.preprocessing.column_encoders import (
    CategoryEncoder,
    FeatureEncoder,
    FloatEncoder,
    IntegerEncoder,
    PooledCategoryEncoder,
)
from rayimb.preprocessing.column_serialization import (
    CodecColumn,
    deserialize_column,
    serialize_column,
)
from rayimb.preprocessing.placeholder_columns import PlaceholderColumn
from rayimb.preprocessing.rules.base import Rule
from rayimb.preprocessing.rules.constraint_parser import UnknownColumnError, parse_constraint
from rayimb.preprocessing.rules.discovery import discover_rules
from rayimb.preprocessing.rules.rule_set import RuleSet
from rayimb.preprocessing.rules.serialization import deserialize_rule, serialize_rule
from rayimb.schema.column_kinds import FEATURE_KINDS, ColumnKind, infer_column_kinds
from rayimb.schema.string_column import format_value


@dataclass(frozen=True)
class TableCodec:
    """Encode a DataFrame as a float64 matrix, and decode a matrix to valid rows.

    The matrix has one column per feature. Numbers are unchanged, dates are numbers, categories are the codes
    0..k-1 and missing values are NaN. The codec stores per-column statistics and the `rules` between
    columns: no rows, identifiers or free text.

    Examples
    --------
    >>> X = pd.DataFrame({"age": [31, 58], "ward": ["b", "a"], "site": ["x", "x"]})
    >>> codec = TableCodec.fit(X)
    >>> codec.encode(X).tolist()
    [[31.0, 1.0], [58.0, 0.0]]
    >>> codec.decode(np.array([[40.0, 0.0]])).to_dict("records")
    [{'age': 40, 'ward': 'a', 'site': 'x'}]
    """

    columns: tuple[CodecColumn, ...]
    rules: tuple[Rule, ...] = ()

    @classmethod
    def fit(cls, X: pd.DataFrame, kinds: Mapping[Any, ColumnKind] | None = None) -> Self:
        """Fit on the columns of `X`. `kinds` maps column names to kinds, and is inferred if None."""
        kinds = infer_column_kinds(X) if kinds is None else kinds
        return cls(tuple(_fit_column(name, column, kinds[name]) for name, column in X.items()))

    def refit_placeholders(self, X: pd.DataFrame, kinds: Mapping[Any, ColumnKind]) -> TableCodec:
        """Return a codec with the same feature encoders, whose other columns are fitted on `X`."""
        columns = (
            _fit_column(column.name, X[column.name], kinds[column.name])
            if isinstance(column, PlaceholderColumn)
            else column
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    def fit_rules(self, matrix: np.ndarray, y: np.ndarray, constraints: Sequence[str] = ()) -> TableCodec:
        """Return a codec with the rules that `matrix` supports, and the `constraints` on its columns."""
        rules = discover_rules(matrix, y, self.feature_encoders)
        for text in constraints:
            with suppress(UnknownColumnError):
                rules.append(parse_constraint(text, self.feature_encoders))
        return replace(self, rules=tuple(rules))

    @cached_property
    def rule_set(self) -> RuleSet:
        """The `rules`, with the encoders that their enforcement needs."""
        return RuleSet(self.rules, self.feature_encoders)

    @cached_property
    def feature_encoders(self) -> list[FeatureEncoder]:
        """The encoder of every matrix column."""
        return [column for column in self.columns if not isinstance(column, PlaceholderColumn)]

    @property
    def feature_names(self) -> list[Hashable]:
        """The name of every matrix column."""
        return [encoder.name for encoder in self.feature_encoders]

    @property
    def category_counts(self) -> np.ndarray:
        """The number of categories of every matrix column: at least 1 if categorical, and 0 if numeric."""
        counts = [
            max(len(encoder.values), 1) if isinstance(encoder, CategoryEncoder) else 0
            for encoder in self.feature_encoders
        ]
        return np.array(counts, dtype=np.int64)

    def get_category_names(self, column_index: int) -> list[str]:
        """Return the formatted categories of the matrix column `column_index`; none if it is numeric."""
        encoder = self.feature_encoders[column_index]
        if not isinstance(encoder, CategoryEncoder):
            return []
        return [format_value(value) for value in encoder.values] or [""]

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        """Return the matrix of `X`. An unseen category is encoded as -1."""
        matrix = np.empty((len(X), len(self.feature_encoders)))
        for column_index, encoder in enumerate(self.feature_encoders):
            matrix[:, column_index] = encoder.encode(X[encoder.name])
        return matrix

    def round_to_valid_values(self, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Round `matrix` without bias to adjacent valid values, and repair the rows that break a rule."""
        rounded = np.empty(matrix.shape)
        for column_index, encoder in enumerate(self.feature_encoders):
            values = np.ascontiguousarray(matrix[:, column_index], dtype=float)
            rounded[:, column_index] = encoder.round_to_valid_values(values, rng)
        self.rule_set.repair_rows(rounded, rng)
        return rounded

    def decode(self, matrix: np.ndarray, rng: np.random.Generator | None = None) -> pd.DataFrame:
        """Return `matrix` as rows with all fitted columns. With `rng`, round it to valid values first."""
        if rng is not None:
            matrix = self.round_to_valid_values(matrix, rng)
        matrix_columns = iter(matrix.T)
        decoded_columns = {}
        for column in self.columns:
            if isinstance(column, PlaceholderColumn):
                decoded_columns[column.name] = column.generate_values(len(matrix))
            else:
                decoded_columns[column.name] = column.decode(next(matrix_columns))
        return pd.DataFrame(decoded_columns, index=pd.RangeIndex(len(matrix)), copy=False)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON document that `from_json` reads."""
        return {
            "columns": [serialize_column(column) for column in self.columns],
            "rules": [serialize_rule(rule) for rule in self.rules],
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Return the codec stored in `document`."""
        codec = cls(tuple(map(deserialize_column, document["columns"])))
        rules = (deserialize_rule(rule, codec.feature_encoders) for rule in document.get("rules", ()))
        return replace(codec, rules=tuple(rules))


def _fit_column(name: Hashable, column: pd.Series, kind: ColumnKind) -> CodecColumn:
    if kind not in FEATURE_KINDS:
        return PlaceholderColumn.fit(name, column, kind)
    if kind == "categorical":
        return CategoryEncoder.fit(name, column)
    if kind == "pooled":
        return PooledCategoryEncoder.fit(name, column)
    if column.dtype.kind == "f":
        return FloatEncoder.fit(name, column)
    return IntegerEncoder.fit(name, column)
