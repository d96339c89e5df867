"""Functional dependencies: one column determines another, as a code does its name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import DependentColumnRule, Rule, format_name
from rayimb.preprocessing.rules.evidence import MAX_VIOLATION_RATIO, RuleSample

# With fewer rows for each key, the mapping would store the values of individuals.
_MIN_ROWS_PER_KEY = 5
_PAIR_COUNT = 100
_MAX_UNEQUAL_PAIR_FRACTION = 0.12
_MAX_ATTEMPTS_PER_COLUMN = 3


@dataclass(frozen=True)
class MappingRule(DependentColumnRule):
    """If the second column is `keys[i]`, the first is `targets[i]`. No other key is valid."""

    kind: ClassVar[str] = "mapping"
    keys: Sequence[float]
    targets: Sequence[float]
    is_encoded: bool

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        keys, targets = self._look_up(values[:, 1])
        return ~np.isnan(values).any(axis=1) & ((keys != values[:, 1]) | (targets != values[:, 0]))

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        values[:, 1], values[:, 0] = self._look_up(values[:, 1])

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        return f"{format_name(encoders[1])} determines {format_name(encoders[0])}"

    def expand_values(self, values: np.ndarray) -> None:
        values[:, 1], values[:, 0] = self._look_up(values[:, 1])

    def _look_up(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest key to each of `values`, and its target."""
        keys = np.array(self.keys)
        indices = np.searchsorted(keys[:-1] / 2 + keys[1:] / 2, values)
        return keys[indices], np.array(self.targets)[indices]


def find_mapping_rules(sample: RuleSample, matrix: np.ndarray) -> Iterator[Rule]:
    """Yield for each column the coarsest column that determines it. `matrix`, all rows, supplies the keys."""
    cardinalities = sample.cardinalities
    # A determinant precedes its dependents in this order, which rules out cycles.
    ranks = np.argsort(np.lexsort([sample.is_numeric, -cardinalities]))
    candidates: dict[int, list[int]] = {}
    rows = np.ascontiguousarray(sample.matrix)
    for key_column in np.argsort(-ranks).tolist():
        _, counts = sample.value_counts[key_column]
        if 3 <= len(counts) <= counts.sum() / _MIN_ROWS_PER_KEY:
            is_eligible = (ranks > ranks[key_column]) & (cardinalities > 1) & ~sample.related[key_column]
            for column in np.flatnonzero(is_eligible & _screen_dependents(sample, rows, key_column)).tolist():
                candidates.setdefault(column, []).append(key_column)
    # A column must be reduced before its determinant is.
    for column in sorted(candidates, key=lambda index: -ranks[index]):
        for key_column in candidates[column][:_MAX_ATTEMPTS_PER_COLUMN]:
            if _is_supported(sample, [column, key_column]):
                yield _fit_rule(matrix, [column, key_column])
                break


def _screen_dependents(sample: RuleSample, rows: np.ndarray, key_column: int) -> np.ndarray:
    """Return whether each column agrees in pairs of `rows` with the same key, more than in other pairs."""
    values, counts = sample.value_counts[key_column]
    keys = sample.matrix[:, key_column]
    indices = np.flatnonzero(keys != values[counts.argmax()])[: 4 * _PAIR_COUNT + len(values)]
    indices = indices[np.argsort(keys[indices], kind="stable")]
    pair_starts = np.flatnonzero(keys[indices[:-1]] == keys[indices[1:]])
    pair_starts = pair_starts[:: max(len(pair_starts) // _PAIR_COUNT, 1)]
    first_rows = rows[indices[pair_starts]]
    second_rows = rows[indices[pair_starts + 1]]
    other_rows = np.roll(second_rows, len(second_rows) // 2, axis=0)
    unequal_counts = np.sum((first_rows < second_rows) | (first_rows > second_rows), axis=0)
    chance_counts = np.sum((first_rows < other_rows) | (first_rows > other_rows), axis=0)
    return (unequal_counts <= _MAX_UNEQUAL_PAIR_FRACTION * len(pair_starts)) & (
        chance_counts > 4 * unequal_counts
    )


def _fit_rule(matrix: np.ndarray, columns: list[int]) -> MappingRule:
    pairs = pd.DataFrame(matrix[:, columns], columns=["target", "key"])
    modes = pairs.value_counts().reset_index().drop_duplicates("key").sort_values("key")
    is_encoded = bool(pairs.notna().all(axis=None))
    return MappingRule(columns, modes["key"].tolist(), modes["target"].tolist(), is_encoded)


def _is_supported(sample: RuleSample, columns: list[int]) -> bool:
    """Test the mapping without its most frequent key, which alone would only show an implication."""
    rule = _fit_rule(sample.matrix, columns)
    keys, counts = sample.value_counts[columns[1]]
    values = sample.matrix[:, columns]
    values = values[(values[:, 1] != keys[counts.argmax()]) & ~np.isnan(values).any(axis=1)]
    if len(values) <= len(keys):
        return False
    _, target_counts = np.unique(values[:, 0], return_counts=True)
    # The first row of each key defines its target and is no evidence.
    expected_count = (len(values) - len(keys)) * (1 - target_counts.max() / len(values))
    is_rare = rule.find_violations(values).sum() <= MAX_VIOLATION_RATIO * expected_count
    return bool(is_rare) and sample.supports_rule(rule, len(sample.encoders) ** 2, expected_count)
