"""Rules about one numeric column: fixed increments, and dates written as YYYYMMDD."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import FeatureEncoder, FloatEncoder, round_stochastically
from rayimb.preprocessing.rules.base import Rule, format_name
from rayimb.preprocessing.rules.evidence import MAX_DIRTY_FRACTION, SIGNIFICANCE_LEVEL, RuleSample
from rayimb.preprocessing.rules.units import get_unit_conversion

_YEAR_BOUNDS = (1800, 2200)
# About this fraction of the integers within those years are dates.
_DATE_DENSITY = 0.0365
_MAX_DATE_SENTINELS = 2
# The greatest common divisors of this many groups of this many values suggest the increment.
_GROUP_SHAPE = (24, 8)
# Longer fractions come from a limit on significant digits, which only resembles an increment.
_MAX_DECIMALS = 5
_MAX_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class IncrementRule(Rule):
    """The column is a multiple of `step`, within `tolerance` for its floating-point format."""

    kind: ClassVar[str] = "increment"
    step: float
    tolerance: float

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        return np.abs(values[:, 0] - np.rint(values[:, 0] / self.step) * self.step) > self.tolerance

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        values[:, 0] = round_stochastically(values[:, 0] / self.step, rng) * self.step

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        return f"{format_name(encoders[0])} is a multiple of {self.step:.15g}"


@dataclass(frozen=True)
class IntegerDateRule(Rule):
    """The column is a date written as YYYYMMDD, or one of the `sentinels` that stand for no date."""

    kind: ClassVar[str] = "integer_date"
    sentinels: Sequence[float]
    is_encoded: bool

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        return ~is_integer_date(values[:, 0]) & ~np.isin(values[:, 0], self.sentinels)

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        # Such a value lies between two months, so any day near that boundary is equally plausible.
        years, months, _ = _split_fields(values[:, 0])
        boundaries = _convert_to_days(years, months.clip(0, 12) + 1, np.ones_like(years))
        values[:, 0] = _format_days(boundaries + rng.integers(-15, 15, len(values)))

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        alternatives = "".join(f" or {value:.15g}" for value in self.sentinels)
        return f"{format_name(encoders[0])} is a date as YYYYMMDD{alternatives}"

    @property
    def derived_columns(self) -> Sequence[int]:
        return self.columns if self.is_encoded else ()

    def reduce_values(self, values: np.ndarray) -> None:
        """Convert the dates to days since 1970."""
        values[:, 0] = np.where(
            np.isnan(values[:, 0]), np.nan, _convert_to_days(*_split_fields(values[:, 0]))
        )

    def expand_values(self, values: np.ndarray) -> None:
        days = np.rint(np.nan_to_num(values[:, 0])).astype(np.int64)
        values[:, 0] = np.where(np.isnan(values[:, 0]), np.nan, _format_days(days))


def is_integer_date(values: np.ndarray) -> np.ndarray:
    """Return whether each of `values` is missing or a valid date as YYYYMMDD."""
    return np.isnan(values) | (_format_days(_convert_to_days(*_split_fields(values))) == values)


def _split_fields(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    min_year, max_year = _YEAR_BOUNDS
    integers = np.nan_to_num(values).clip(min_year * 10_000, max_year * 10_000).astype(np.int64)
    return integers // 10_000, integers // 100 % 100, integers % 100


def _convert_to_days(years: np.ndarray, months: np.ndarray, days: np.ndarray) -> np.ndarray:
    return ((years - 1970) * 12 + months - 1).astype("M8[M]").astype("M8[D]").astype(np.int64) + days - 1


def _format_days(days: np.ndarray) -> np.ndarray:
    months = days.astype("M8[D]").astype("M8[M]")
    years, month_indices = np.divmod(months.astype(np.int64), 12)
    day_numbers = days - months.astype("M8[D]").astype(np.int64) + 1
    return (years + 1970) * 10_000 + (month_indices + 1) * 100 + day_numbers


def find_single_column_rules(sample: RuleSample) -> Iterator[Rule]:
    """Yield at most one rule for each column of plain numbers."""
    for index in np.flatnonzero(sample.is_numeric & (sample.cardinalities > 2)).tolist():
        encoder = sample.encoders[index]
        decimals = encoder.decimals if isinstance(encoder, FloatEncoder) else 0
        if (
            decimals is None
            or decimals > _MAX_DECIMALS
            or encoder.dtype.kind == "M"
            or get_unit_conversion(encoder) != (1, 0)
        ):
            continue
        if rule := _fit_date_rule(sample, index) or _fit_increment_rule(sample, index, decimals):
            yield rule


def _is_beyond_chance(sample: RuleSample, probability: float, value_count: int) -> bool:
    """Return whether `value_count` distinct values that each match with `probability` are evidence."""
    return value_count * math.log(probability) < math.log(SIGNIFICANCE_LEVEL / len(sample.encoders))


def _fit_date_rule(sample: RuleSample, index: int) -> Rule | None:
    values, counts = sample.value_counts[index]
    if not is_integer_date(values[len(values) // 2, None])[0]:
        return None
    is_date = is_integer_date(values)
    is_sentinel = ~is_date & (counts > 1) & ((values < values[is_date][0]) | (values > values[is_date][-1]))
    if is_sentinel.sum() > _MAX_DATE_SENTINELS:
        return None
    rule = IntegerDateRule([index], values[is_sentinel].tolist(), is_encoded=bool(is_date.all()))
    is_valid = counts[~is_date & ~is_sentinel].sum() <= MAX_DIRTY_FRACTION * counts.sum()
    return rule if is_valid and _is_beyond_chance(sample, _DATE_DENSITY, int(is_date.sum())) else None


def _fit_increment_rule(sample: RuleSample, index: int, decimals: int) -> Rule | None:
    values, counts = sample.value_counts[index]
    if np.abs(values).max() >= _MAX_EXACT_INTEGER / 10**decimals:
        return None
    integers = np.rint(values * 10**decimals).astype(np.int64)
    groups = np.random.default_rng(0).choice(integers, _GROUP_SHAPE, p=counts / counts.sum())
    divisors = Counter(np.gcd.reduce(groups, axis=1).tolist())
    for step in sorted({*(divisor for divisor, _ in divisors.most_common(3)), int(np.gcd.reduce(integers))})[
        ::-1
    ]:
        if step < 2:
            break
        is_multiple = integers % step == 0
        rule = IncrementRule([index], step / 10**decimals, 0.4 / 10**decimals)
        # A frequent value, such as 0, is no evidence for the others.
        expected_count = (counts.sum() - counts.max()) * (1 - 1 / step)
        has_many_multiples = is_multiple.sum() > 4 * np.sum(~is_multiple) or is_multiple.sum() > 10
        if (
            has_many_multiples
            and _is_beyond_chance(sample, 1 / step, int(is_multiple.sum()) - 1)
            and sample.supports_rule(rule, len(sample.encoders), expected_count)
        ):
            return rule
    return None
