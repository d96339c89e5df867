"""Groups of flags of which one is set in each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import Rule, format_name
from rayimb.preprocessing.rules.evidence import MAX_DIRTY_FRACTION, MAX_VIOLATION_RATIO, RuleSample

_MAX_SEARCH_ROWS = 5_000


@dataclass(frozen=True)
class OneHotRule(Rule):
    """Exactly one of the flags is 1, or at most one if the reference level `is_optional`."""

    kind: ClassVar[str] = "one_hot"
    is_optional: bool
    frequencies: Sequence[float]
    is_encoded: bool

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        sums = values.sum(axis=1)
        return (sums > 1) | ((sums == 0) & (not self.is_optional))

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        # Among the flags that are set, or else among all, one is drawn by its frequency.
        weights = np.where(values.any(axis=1, keepdims=True) & (attempt == 0), values, 1) * self.frequencies
        selected = (weights / rng.exponential(size=values.shape)).argmax(axis=1)
        values[:] = selected[:, None] == np.arange(values.shape[1])

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        amount = "at most" if self.is_optional else "exactly"
        return f"{amount} one of {', '.join(map(format_name, encoders))} is set"

    @property
    def derived_columns(self) -> Sequence[int]:
        return self.columns if self.is_encoded else ()

    def reduce_values(self, values: np.ndarray) -> None:
        """Store the index of the set flag, or the flag count if none is set, in the first column."""
        values[:, 0] = np.where(values.any(axis=1), values.argmax(axis=1), values.shape[1])
        values[:, 1:] = np.nan

    def expand_values(self, values: np.ndarray) -> None:
        values[:] = values[:, :1] == np.arange(values.shape[1])


def find_one_hot_rules(sample: RuleSample) -> Iterator[Rule]:
    """Yield groups of adjacent flags, and complete groups of flags in any position."""
    columns = [index for index, (values, _) in enumerate(sample.value_counts) if values.tolist() == [0, 1]]
    flags = np.nan_to_num(sample.matrix[:_MAX_SEARCH_ROWS, columns]).astype(np.float32)
    overlaps = flags.T @ flags
    counts = overlaps.diagonal()
    max_dirty_count = MAX_DIRTY_FRACTION * len(flags)
    chance_overlaps = np.outer(counts, counts) / len(flags)
    is_exclusive = overlaps <= np.minimum(np.ceil(2 * MAX_VIOLATION_RATIO * chance_overlaps), max_dirty_count)
    np.fill_diagonal(is_exclusive, False)
    is_free = np.ones(len(columns), dtype=bool)
    frequency_order = np.argsort(-counts, kind="stable")
    passes = ((np.arange(len(columns)), True, False), (frequency_order, False, False))
    for order, is_adjacent, is_optional in (*passes, (np.arange(len(columns)), True, True)):
        for start in np.flatnonzero(is_free[order]).tolist():
            if not is_free[order[start]]:
                continue
            group = _grow_group(order[start:], is_free, is_exclusive, overlaps, len(flags), is_adjacent)
            if len(group) < 2 or not (is_optional or counts[group].sum() >= len(flags) - max_dirty_count):
                continue
            members = [columns[index] for index in group]
            frequencies = (counts[group] / len(flags)).clip(1e-6).tolist()
            rule = OneHotRule(members, is_optional, frequencies, sample.is_complete(members))
            if sample.supports_rule(rule, len(columns) ** 2):
                is_free[group] = False
                yield rule


def _grow_group(
    candidates: np.ndarray,
    is_free: np.ndarray,
    is_exclusive: np.ndarray,
    overlaps: np.ndarray,
    row_count: int,
    is_adjacent: bool,
) -> list[int]:
    """Add to the first of `candidates` those that exclude all members and mostly cover other rows."""
    group = [int(candidates[0])]
    covered_count = overlaps[group[0], group[0]]
    is_eligible = is_free & is_exclusive[group[0]]
    for index in candidates[1:] if is_adjacent else candidates[is_eligible[candidates]]:
        count = overlaps[index, index]
        overlap = overlaps[index, group].sum()
        if is_eligible[index] and overlap <= count * covered_count / row_count / 2:
            group.append(int(index))
            covered_count += count - overlap
            is_eligible &= is_exclusive[index]
        elif is_adjacent:
            break
    return sorted(group)
