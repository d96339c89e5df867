"""The rows in which rules are searched, and the test of whether they support a rule beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rayimb.preprocessing.column_encoders import CategoryEncoder, FeatureEncoder
from rayimb.preprocessing.rules.base import Rule

MAX_DIRTY_FRACTION = 0.02
# The violations of a rule are at most this fraction of those that independent columns would have.
MAX_VIOLATION_RATIO = 0.1
# The probability of any false rule of one kind.
SIGNIFICANCE_LEVEL = 1e-4
_CLASS_SIGNIFICANCE_LEVEL = 0.01


@dataclass(eq=False)
class RuleSample:
    """Distinct encoded rows in random order, with their classes.

    Attributes
    ----------
    matrix : ndarray of shape (row_count, column_count)
    related : ndarray of shape (column_count, column_count)
        Whether two columns are in an accepted rule, so that weaker rules about them are redundant.
    """

    matrix: np.ndarray
    y: np.ndarray
    encoders: Sequence[FeatureEncoder]
    related: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.matrix = np.asfortranarray(self.matrix)
        self.related = np.eye(len(self.encoders), dtype=bool)

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """Whether each column holds numbers or dates, and not category codes."""
        return np.array([not isinstance(encoder, CategoryEncoder) for encoder in self.encoders])

    @cached_property
    def value_counts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each column, its distinct present values and their row counts."""
        return [np.unique(column[~np.isnan(column)], return_counts=True) for column in self.matrix.T]

    @cached_property
    def cardinalities(self) -> np.ndarray:
        """The number of distinct present values of each column."""
        return np.array([len(values) for values, _ in self.value_counts])

    def is_complete(self, columns: Sequence[int]) -> bool:
        """Return whether none of `columns` has a missing value."""
        return not np.isnan(self.matrix[:, columns]).any()

    def mark_related(self, rule: Rule) -> None:
        """Record that the columns of the accepted `rule` need no further rule among them."""
        self.related[np.ix_(rule.columns, rule.columns)] = True

    def supports_rule(self, rule: Rule, test_count: float, expected_count: float | None = None) -> bool:
        """Return whether the rows break `rule` rarely, and far less often than chance would.

        `test_count` is the number of rules that were considered. `expected_count`, the violations of
        independent columns, is by default counted on shuffled columns.
        """
        values = self.matrix[:, rule.columns]
        is_violation = rule.find_violations(values)
        count = int(is_violation.sum())
        if count > MAX_DIRTY_FRACTION * len(values):
            return False
        if expected_count is None:
            expected_count = rule.find_violations(np.random.default_rng(0).permuted(values, axis=0)).sum()
        return (
            count <= MAX_VIOLATION_RATIO * expected_count
            and _compute_poisson_cdf(count, expected_count) * test_count < SIGNIFICANCE_LEVEL
            and not self._is_class_signal(is_violation)
        )

    def _is_class_signal(self, is_violation: np.ndarray) -> bool:
        """Return whether the violations are typical of a class, as in fraud. A repair would erase that."""
        class_counts = np.bincount(self.y)
        counts = np.bincount(self.y[is_violation], minlength=len(class_counts))
        expected_counts = counts.sum() * class_counts / len(self.y)
        return any(
            1 - _compute_poisson_cdf(int(counts[index]) - 1, expected_counts[index])
            < _CLASS_SIGNIFICANCE_LEVEL
            for index in np.flatnonzero(counts > MAX_DIRTY_FRACTION * class_counts)
        )


def _compute_poisson_cdf(count: int, mean: float) -> float:
    """Return the probability of at most `count` events. Importing SciPy would slow down `inspect`."""
    with np.errstate(divide="ignore"):
        log_terms = np.r_[0, np.log(mean / np.arange(1, count + 1))].cumsum() - mean
    return float(np.exp(log_terms).sum())
