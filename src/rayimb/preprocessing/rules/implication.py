"""A value of a flag that implies a zero or a missing value, and columns that are missing together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import CategoryEncoder, FeatureEncoder
from rayimb.preprocessing.rules.base import Rule, format_encoded_value, format_name
from rayimb.preprocessing.rules.evidence import MAX_VIOLATION_RATIO, RuleSample

_MAX_FLAG_LEVELS = 12
_MIN_MODE_FRACTION = 0.3
_MAX_STATES = 3_000
_SCREENING_PRODUCTS = 10**10
_MIN_SCREENING_ROWS = 1_000
_MIN_EXPECTED_VIOLATIONS = 5
_MAX_CANDIDATES = 2_000
_MAX_RULES = 200
_REPLACEMENT_QUANTILES = np.linspace(0.025, 0.975, 20)
# From this attempt on, a repair may also change the condition.
_SYMMETRIC_ATTEMPT = 4

# A matrix column and one of its values, or None for a missing value.
type State = tuple[int, float | None]


@dataclass(frozen=True)
class ImplicationRule(Rule):
    """If the first column has `states[0]`, the second has `states[1]`, and conversely if `is_equivalence`.

    A state of None is a missing value. `replacements` are, for each column, real values outside its state.
    """

    kind: ClassVar[str] = "implication"
    states: Sequence[float | None]
    is_equivalence: bool
    replacements: Sequence[Sequence[float]] = ()

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        (has_condition, lacks_condition), (has_effect, lacks_effect) = map(
            _match_state, values.T, self.states, strict=True
        )
        return (has_condition & lacks_effect) | (lacks_condition & has_effect & self.is_equivalence)

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        changes_condition = (attempt >= _SYMMETRIC_ATTEMPT) & (rng.random(len(values)) < 0.5)
        for position, is_changed in enumerate((changes_condition, ~changes_condition)):
            state = self.states[position]
            has_state, _ = _match_state(values[is_changed, position], state)
            replacements = rng.choice(self.replacements[position], len(has_state))
            values[is_changed, position] = np.where(
                has_state, replacements, np.nan if state is None else state
            )

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        condition, effect = (
            f"{format_name(encoder)} is {format_encoded_value(encoder, np.nan if state is None else state)}"
            for encoder, state in zip(encoders, self.states, strict=True)
        )
        return f"{effect} {'exactly when' if self.is_equivalence else 'whenever'} {condition}"


def _match_state(values: np.ndarray, state: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return whether `values` have `state` and whether they lack it. NaN does neither for a number."""
    if state is None:
        return np.isnan(values), ~np.isnan(values)
    return values == state, (values < state) | (values > state)


def find_implication_rules(sample: RuleSample) -> Iterator[Rule]:
    """Yield equivalences of two states, then implications of a zero or a missing value by a flag."""
    states = _list_states(sample)
    if len(states) < 2:
        return
    columns = np.array([column for column, _ in states])
    is_missing = np.array([value is None for _, value in states])
    is_flag = (sample.cardinalities[columns] <= _MAX_FLAG_LEVELS) | is_missing
    is_absence = is_missing | [_is_zero(sample.encoders[column], value) for column, value in states]
    is_implied, is_converse, strengths = _screen_state_pairs(sample, states)
    is_implied &= ~sample.related[np.ix_(columns, columns)] | is_missing[:, None] | is_missing
    is_implied &= columns[:, None] != columns
    # In a group of equivalent states, the earliest represents the others.
    is_represented = np.zeros(len(states), dtype=bool)
    rules: list[Rule] = []
    linked_pairs = set()
    for is_equivalence in (True, False):
        if is_equivalence:
            pairs = np.argwhere(np.triu(is_implied & is_converse))
        else:
            is_candidate = is_implied & (is_flag & ~is_represented)[:, None] & is_absence & ~is_represented
            pairs = np.argwhere(is_candidate)[np.argsort(-strengths[is_candidate], kind="stable")]
        for first, second in pairs[:_MAX_CANDIDATES].tolist():
            # Flags with two levels would otherwise get the same rule again, or its contrapositive.
            link = frozenset((columns[index], is_missing[index]) for index in (first, second))
            is_redundant = (
                link in linked_pairs and (sample.cardinalities[columns[[first, second]]] <= 2).all()
            )
            if is_redundant or is_represented[first] or is_represented[second] or len(rules) >= _MAX_RULES:
                continue
            pair = (states[first], states[second])
            rule = ImplicationRule(
                [column for column, _ in pair], [value for _, value in pair], is_equivalence
            )
            if sample.supports_rule(rule, len(states) ** 2):
                is_represented[second] |= is_equivalence
                linked_pairs.add(link)
                replacements = [_list_replacements(sample, state) for state in pair]
                rules.append(replace(rule, replacements=replacements))
    yield from rules


def _list_states(sample: RuleSample) -> list[State]:
    """Return the states that a rule can refer to, those of the columns in ascending order of cardinality."""
    states: list[State] = []
    for column in np.argsort(sample.cardinalities, kind="stable").tolist():
        values, counts = sample.value_counts[column]
        if len(values) > _MAX_FLAG_LEVELS:
            is_zero = (values == 0) & sample.is_numeric[column] & (counts > 1)
            states += [
                (column, value)
                for value in values[is_zero | (counts >= _MIN_MODE_FRACTION * counts.sum())].tolist()
            ]
        elif len(values) > 1:
            states += [(column, value) for value in values.tolist()]
        if 0 < counts.sum() < len(sample.matrix):
            states.append((column, None))
    return states[:_MAX_STATES]


def _is_zero(encoder: FeatureEncoder, value: float | None) -> bool:
    if value is None or encoder.dtype.kind == "M":
        return False
    return (encoder.values[int(value)] if isinstance(encoder, CategoryEncoder) else value) in (0,)


def _screen_state_pairs(sample: RuleSample, states: list[State]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether state `i` seems to imply state `j`, whether the converse does, and the evidence."""
    rows = sample.matrix[: max(_SCREENING_PRODUCTS // len(states) ** 2, _MIN_SCREENING_ROWS)]
    masks = np.array([_match_state(rows[:, column], value) for column, value in states], dtype=np.float32)
    has_state, lacks_state = masks[:, 0], masks[:, 1]
    violation_counts = has_state @ lacks_state.T
    expected_counts = np.outer(has_state.sum(axis=1), lacks_state.sum(axis=1)) / len(rows)
    is_rare = violation_counts <= 1.5 * MAX_VIOLATION_RATIO * expected_counts
    # Two columns that are never present together say nothing about each other's values.
    is_implied = is_rare & (expected_counts >= _MIN_EXPECTED_VIOLATIONS) & (has_state @ has_state.T > 0)
    return is_implied, is_implied.T.copy(), expected_counts


def _list_replacements(sample: RuleSample, state: State) -> list[float]:
    values = sample.matrix[:, state[0]]
    _, lacks_state = _match_state(values, state[1])
    return np.quantile(values[lacks_state], _REPLACEMENT_QUANTILES, method="nearest").tolist()
