"""A user's constraint: a tree of conditions on arithmetic terms, and its repair."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import Rule

_RELATIVE_TOLERANCE = 1e-13


def _compute_remainder(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Return the remainder, which is 0 and not almost `divisor` for 0.15 % 0.05."""
    return dividend - np.floor(dividend / divisor + 1e-9) * divisor


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "%": _compute_remainder,
}


@dataclass(frozen=True)
class Column:
    """The column at `position` of the rule's values, as `scale * value + offset`."""

    position: int
    scale: float
    offset: float
    resolution: float


@dataclass(frozen=True)
class Operation:
    """The arithmetic operator `symbol`, applied to two terms."""

    symbol: str
    left: Term
    right: Term


type Term = float | Column | Operation


def evaluate_term(term: Term, values: np.ndarray) -> np.ndarray:
    """Return `term` for each row of `values`."""
    if isinstance(term, Column):
        return values[:, term.position] * term.scale + term.offset
    if isinstance(term, Operation):
        with np.errstate(all="ignore"):
            return _OPERATIONS[term.symbol](
                evaluate_term(term.left, values), evaluate_term(term.right, values)
            )
    return np.full(len(values), term)


def list_term_columns(term: Term) -> list[Column]:
    """Return the columns in `term`, from left to right."""
    if isinstance(term, Operation):
        return list_term_columns(term.left) + list_term_columns(term.right)
    return [term] if isinstance(term, Column) else []


@dataclass(frozen=True)
class Comparison:
    """`left` and `right`, which contain at least one column, are related by `symbol`."""

    symbol: str
    left: Term
    right: Term

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        left, right = evaluate_term(self.left, values), evaluate_term(self.right, values)
        with np.errstate(all="ignore"):
            differences = (right - left) if "<" in self.symbol else (left - right)
        tolerances = _RELATIVE_TOLERANCE * np.nan_to_num(np.abs(left), posinf=0)
        if self.symbol in ("<", ">"):
            return differences <= tolerances
        if self.symbol in ("<=", ">="):
            return differences < -tolerances
        # The first column is equal to a term if it is that term, rounded.
        first = self._list_columns()[0]
        tolerances += first.resolution * first.scale / 2
        return np.abs(differences) > tolerances if self.symbol == "==" else np.abs(differences) <= tolerances

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        """Move one column of each row by a secant step, which is exact if the terms are linear in it."""
        columns = self._list_columns()
        choices = rng.integers(len(columns) if attempt else 1, size=len(values))
        selected = (np.arange(len(values)), np.array([column.position for column in columns])[choices])
        steps = np.maximum(
            np.array([column.resolution for column in columns])[choices], 1e-7 * np.abs(values[selected])
        )
        moved = values.copy()
        moved[selected] += steps
        with np.errstate(all="ignore"):
            differences = self._compute_differences(values)
            changes = self._compute_differences(moved) - differences
            shifts = -differences / changes * steps
            if self.symbol == "!=":
                shifts = rng.choice([-1, 1], len(values)) * steps * 2**attempt
            elif self.symbol != "==":
                # Reflecting a row at the bound avoids a point mass on it.
                direction = np.sign(changes) * (1 if ">" in self.symbol else -1)
                shifts += shifts * rng.random(len(values)) + direction * steps * ("=" not in self.symbol)
        values[selected] += np.nan_to_num(shifts, posinf=0, neginf=0)

    def _compute_differences(self, values: np.ndarray) -> np.ndarray:
        return evaluate_term(self.left, values) - evaluate_term(self.right, values)

    def _list_columns(self) -> list[Column]:
        return list_term_columns(self.left) + list_term_columns(self.right)


@dataclass(frozen=True)
class Membership:
    """The categorical column at `position` has one of the category `codes`."""

    position: int
    codes: Sequence[int]

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values[:, self.position]) & ~np.isin(values[:, self.position], self.codes)

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        if self.codes:
            values[:, self.position] = rng.choice(self.codes, len(values))


@dataclass(frozen=True)
class Combination:
    """All of `conditions` hold if `requires_all`, and otherwise at least one."""

    requires_all: bool
    conditions: Sequence[Condition]

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        violations = np.array([condition.find_violations(values) for condition in self.conditions])
        return violations.any(axis=0) if self.requires_all else violations.all(axis=0)

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        # The last alternative of "if ... then ..." is its consequence.
        choices = rng.integers(len(self.conditions) if attempt > 1 else 1, size=len(values))
        for index, condition in enumerate(reversed(self.conditions)):
            is_selected = condition.find_violations(values) & (self.requires_all | (choices == index))
            part = values[is_selected]
            condition.repair_values(part, attempt, rng)
            values[is_selected] = part


type Condition = Comparison | Membership | Combination


@dataclass(frozen=True)
class ConstraintRule(Rule):
    """The `condition` that the user wrote as `text`."""

    kind: ClassVar[str] = "constraint"
    text: str
    condition: Condition

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        return self.condition.find_violations(values)

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        self.condition.repair_values(values, attempt, rng)

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        return self.text
