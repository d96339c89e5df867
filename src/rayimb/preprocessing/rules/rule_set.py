"""The rules of a table, and their enforcement in encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rayimb.errors import TrainingError
from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import Rule
from rayimb.preprocessing.rules.one_hot import OneHotRule
from rayimb.preprocessing.rules.single_column import IntegerDateRule

_MAX_REPAIR_ATTEMPTS = 16


@dataclass(frozen=True)
class RuleSet:
    """`rules` about the matrix whose columns have the `encoders`."""

    rules: Sequence[Rule]
    encoders: Sequence[FeatureEncoder]

    def describe_rules(self) -> list[str]:
        """State every rule."""
        return [
            rule.format_statement([self.encoders[index] for index in rule.columns]) for rule in self.rules
        ]

    def find_violations(self, matrix: np.ndarray) -> np.ndarray:
        """Return for each row of `matrix` whether it breaks any rule."""
        is_violation = np.zeros(len(matrix), dtype=bool)
        for rule in self.rules:
            is_violation |= rule.find_violations(matrix[:, rule.columns])
        return is_violation

    def check_rows(self, matrix: np.ndarray) -> None:
        """Raise a `TrainingError` if a row of `matrix` breaks a rule even after its repair."""
        for rule in self.rules:
            if rule.find_violations(matrix[:, rule.columns]).any():
                (text,) = RuleSet([rule], self.encoders).describe_rules()
                raise TrainingError(
                    f"No row satisfies {text!r} together with the other rules. Relax the constraints."
                )

    def repair_rows(
        self, matrix: np.ndarray, rng: np.random.Generator, donors: np.ndarray | None = None
    ) -> None:
        """Make the rows of `matrix` satisfy the rules, in place. A valid row is unchanged.

        A row that resists repair takes the values in question from a valid row of `donors`, by default of
        `matrix`. It stays invalid only if there is none.
        """
        indices = np.flatnonzero(self.find_violations(matrix))
        for attempt in range(_MAX_REPAIR_ATTEMPTS):
            if not len(indices):
                return
            rows = np.asfortranarray(matrix[indices])
            for rule in self.rules:
                self._repair_rule(rows, rule, attempt, rng)
            matrix[indices] = rows
            indices = indices[self.find_violations(rows)]
        donors = matrix if donors is None else donors
        donor_indices = np.flatnonzero(~self.find_violations(donors))
        if len(donor_indices):
            matrix[indices] = self._copy_values(
                matrix[indices], donors[rng.choice(donor_indices, len(indices))]
            )

    def reduce_matrix(self, matrix: np.ndarray, category_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix that a generator learns, of the same shape, and its category counts.

        A column that follows from others is all NaN in it, and an upper bound is its gap to the lower one.
        """
        if not self._encoded_rules:
            return matrix, category_counts
        reduced = matrix.copy()
        category_counts = category_counts.copy()
        for rule in self._encoded_rules:
            values = reduced[:, rule.columns]
            rule.reduce_values(values)
            reduced[:, rule.columns] = values
            if isinstance(rule, OneHotRule):
                category_counts[rule.columns[0]] = len(rule.columns) + 1
        return reduced, category_counts

    def expand_matrix(self, reduced: np.ndarray) -> np.ndarray:
        """Invert `reduce_matrix` in place, and return the matrix."""
        for rule in reversed(self._encoded_rules):
            values = reduced[:, rule.columns]
            rule.expand_values(values)
            reduced[:, rule.columns] = values
        return reduced

    @cached_property
    def _encoded_rules(self) -> list[Rule]:
        """The rules that can be reduced in sequence, because none reads a column that an earlier replaced."""
        rules = []
        replaced_columns: set[int] = set()
        for rule in self.rules:
            if rule.derived_columns and replaced_columns.isdisjoint(rule.columns):
                rules.append(rule)
                # Dates that became days can still be subtracted.
                if not isinstance(rule, IntegerDateRule):
                    replaced_columns.update(rule.derived_columns)
        return rules

    def _repair_rule(self, rows: np.ndarray, rule: Rule, attempt: int, rng: np.random.Generator) -> None:
        indices = np.flatnonzero(rule.find_violations(rows[:, rule.columns]))
        if not len(indices):
            return
        values = rows[np.ix_(indices, rule.columns)]
        rule.repair_values(values, attempt, rng)
        for position, column in enumerate(rule.columns):
            rows[indices, column] = self.encoders[column].round_to_valid_values(values[:, position], rng)

    def _copy_values(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Copy the columns of each broken rule from `donors` until `rows` are valid, as `donors` are."""
        while self.find_violations(rows).any():
            for rule in self.rules:
                selected = np.ix_(rule.find_violations(rows[:, rule.columns]), rule.columns)
                rows[selected] = donors[selected]
        return rows
