"""The order between two numbers or dates, such as a start before its end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import Rule, format_name
from rayimb.preprocessing.rules.evidence import MAX_DIRTY_FRACTION, RuleSample
from rayimb.preprocessing.rules.single_column import is_integer_date
from rayimb.preprocessing.rules.units import get_unit_conversion

_SCREENING_COMPARISONS = 60_000_000
_SCREENING_ROW_BOUNDS = (100, 5_000)
_MAX_CANDIDATES = 200
_MAX_RULES = 50
_GAP_QUANTILES = (0.0, 0.05, 0.15, 0.3, 0.5)
# From this attempt on, only the upper column rises, so that a chain of rules converges.
_MONOTONE_ATTEMPT = 6
_RELATIVE_TOLERANCE = 1e-13
# A generator learns the gap if its spread is below this fraction of the upper column's.
_MAX_ENCODED_SPREAD = 0.7
_MAX_ENCODED_MODE_FRACTION = 0.3


@dataclass(frozen=True)
class OrderRule(Rule):
    """The first column is at least, or `is_strict`ly above, `scale * second + offset`.

    `gaps` are small real differences, in increasing order, of which a repair uses one.
    """

    kind: ClassVar[str] = "order"
    scale: float
    offset: float
    is_strict: bool = False
    gaps: Sequence[float] = (0.0,)
    is_encoded: bool = False

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        gaps = self.compute_gaps(values)
        tolerances = _RELATIVE_TOLERANCE * (np.abs(values[:, 0]) + abs(self.offset))
        return gaps <= tolerances if self.is_strict else gaps < -tolerances

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        is_monotone = attempt >= _MONOTONE_ATTEMPT and attempt % 4 != 3
        shifts = rng.choice(self.gaps[:1] if is_monotone else self.gaps, len(values)) - self.compute_gaps(
            values
        )
        is_raised = is_monotone | (rng.random(len(values)) < 0.5)
        values[is_raised, 0] += shifts[is_raised]
        values[~is_raised, 1] -= shifts[~is_raised] / self.scale

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        return f"{format_name(encoders[1])} {'<' if self.is_strict else '<='} {format_name(encoders[0])}"

    @property
    def derived_columns(self) -> Sequence[int]:
        return self.columns[:1] if self.is_encoded else ()

    def reduce_values(self, values: np.ndarray) -> None:
        """Replace the upper column by the gap."""
        values[:, 0] = np.maximum(self.compute_gaps(values), self.gaps[0]).astype(np.float32)

    def expand_values(self, values: np.ndarray) -> None:
        values[:, 0] += self.scale * values[:, 1] + self.offset

    def compute_gaps(self, values: np.ndarray) -> np.ndarray:
        """Return how far the first column exceeds the second, in the first one's units."""
        return values[:, 0] - self.scale * values[:, 1] - self.offset


def find_order_rules(sample: RuleSample) -> Iterator[Rule]:
    """Yield the orders that follow neither from the columns' ranges nor from other orders, highest first."""
    columns = np.flatnonzero(sample.is_numeric & (sample.cardinalities > 2))
    rules: dict[tuple[int, int], OrderRule] = {}
    for upper, lower in _list_candidates(sample, columns) if len(columns) > 1 else ():
        if (lower, upper) not in rules and (rule := _fit_rule(sample, upper, lower, len(columns) ** 2)):
            rules[upper, lower] = rule
    middles = {lower for _, lower in rules}
    direct_rules = [
        rule
        for (upper, lower), rule in rules.items()
        if not any((upper, middle) in rules and (middle, lower) in rules for middle in middles)
    ]
    # A column must be reduced to a gap before the column below it is.
    yield from sorted(direct_rules[:_MAX_RULES], key=lambda rule: -_compute_median(sample, rule.columns[0]))


def _compute_median(sample: RuleSample, column: int) -> float:
    scale, offset = get_unit_conversion(sample.encoders[column])
    return float(np.nanmedian(sample.matrix[:, column]) * scale + offset)


def _list_candidates(sample: RuleSample, columns: np.ndarray) -> list[tuple[int, int]]:
    """Return (upper, lower) pairs that are rarely inverted within a row but often across rows."""
    row_count = int(np.clip(_SCREENING_COMPARISONS // len(columns) ** 2, *_SCREENING_ROW_BOUNDS))
    scales, offsets = np.array([get_unit_conversion(sample.encoders[index]) for index in columns]).T
    values = np.ascontiguousarray((sample.matrix[:row_count, columns] * scales + offsets).T)
    shifted = np.roll(values, 1, axis=1)
    inversions = np.array([np.count_nonzero(upper < values, axis=1) for upper in values])
    chance_inversions = np.array([np.count_nonzero(upper < shifted, axis=1) for upper in values])
    is_date = np.array([sample.encoders[index].dtype.kind == "M" for index in columns])
    is_candidate = (
        (inversions <= 2 * MAX_DIRTY_FRACTION * values.shape[1])
        & (chance_inversions > 4 * inversions)
        & (is_date[:, None] == is_date)
        & ~sample.related[np.ix_(columns, columns)]
    )
    order = np.argsort((4 * inversions - chance_inversions)[is_candidate], kind="stable")[:_MAX_CANDIDATES]
    return [(upper, lower) for upper, lower in columns[np.argwhere(is_candidate)[order]].tolist()]


def _fit_rule(sample: RuleSample, upper: int, lower: int, test_count: int) -> OrderRule | None:
    upper_scale, upper_offset = get_unit_conversion(sample.encoders[upper])
    lower_scale, lower_offset = get_unit_conversion(sample.encoders[lower])
    offset = round((lower_offset - upper_offset) / upper_scale, 4)
    rule = OrderRule([upper, lower], lower_scale / upper_scale, offset)
    if not sample.supports_rule(rule, test_count):
        return None
    values = sample.matrix[:, rule.columns]
    is_violation = rule.find_violations(values)
    is_strict = replace(rule, is_strict=True).find_violations(values).sum() == is_violation.sum()
    gaps = rule.compute_gaps(values[~is_violation])
    gaps = np.maximum(gaps[~np.isnan(gaps)], 0)
    _, upper_counts = sample.value_counts[upper]
    is_encoded = (
        sample.is_complete([lower])
        and upper_counts.max() < _MAX_ENCODED_MODE_FRACTION * upper_counts.sum()
        and np.ptp(np.quantile(gaps, [0.1, 0.9]))
        < _MAX_ENCODED_SPREAD * np.ptp(np.nanquantile(values[:, 0], [0.1, 0.9]))
        and is_integer_date(values[:, 0]).all() == is_integer_date(values[:, 1]).all()
    )
    gap_values = np.quantile(gaps, _GAP_QUANTILES, method="lower").tolist()
    return replace(rule, is_strict=bool(is_strict), gaps=gap_values, is_encoded=bool(is_encoded))
