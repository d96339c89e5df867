"""Exact linear relations, such as a total."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.rules.base import DependentColumnRule, Rule, format_name
from rayimb.preprocessing.rules.evidence import MAX_DIRTY_FRACTION, RuleSample
from rayimb.preprocessing.rules.units import get_resolution, get_unit_conversion

_MIN_SEARCH_ROWS = 1_500
_ROWS_PER_COLUMN = 4
_MAX_CANDIDATES = 48
_MAX_INPUTS = 40
_MAX_UNEXPLAINED_VARIANCE = 0.5
_TRIMMING_ROUNDS = 5
# Relative to the standard deviation of the dependent column.
_MAX_RESIDUAL = 0.01
_MAX_COEFFICIENT_DECIMALS = 8
_RELATIVE_TOLERANCE = 1e-12
# An input is dropped if the squared error grows by less than this many residual variances.
_MIN_INPUT_GAIN = 30


@dataclass(frozen=True)
class LinearRule(DependentColumnRule):
    """The first column is `others @ coefficients + intercept`, within `tolerance` for rounding."""

    kind: ClassVar[str] = "linear"
    coefficients: Sequence[float]
    intercept: float
    tolerance: float
    is_encoded: bool

    def find_violations(self, values: np.ndarray) -> np.ndarray:
        return np.abs(self._compute_residuals(values)) > self.tolerance

    def repair_values(self, values: np.ndarray, attempt: int, rng: np.random.Generator) -> None:
        positions = rng.integers(values.shape[1] if attempt else 1, size=len(values))
        slopes = np.r_[1.0, np.negative(self.coefficients)]
        values[np.arange(len(values)), positions] -= self._compute_residuals(values) / slopes[positions]

    def format_statement(self, encoders: Sequence[FeatureEncoder]) -> str:
        scales, offsets = np.array([get_unit_conversion(encoder) for encoder in encoders]).T
        coefficients = np.array(self.coefficients) * scales[0] / scales[1:]
        intercept = round(self.intercept * scales[0] + offsets[0] - coefficients @ offsets[1:], 9)
        terms = [
            f"{coefficient:.9g} * {format_name(encoder)}"
            for coefficient, encoder in zip(coefficients, encoders[1:], strict=True)
        ]
        text = " + ".join([*terms, f"{intercept:.9g}"] if intercept else terms).replace("+ -", "- ")
        return f"{format_name(encoders[0])} == {text}".replace(" 1 * ", " ")

    def expand_values(self, values: np.ndarray) -> None:
        values[:, 0] = values[:, 1:] @ self.coefficients + self.intercept

    def _compute_residuals(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] - values[:, 1:] @ self.coefficients - self.intercept


def find_linear_rules(sample: RuleSample) -> Iterator[Rule]:
    """Yield relations among the numeric columns that are in no earlier rule."""
    columns = np.flatnonzero(
        sample.is_numeric & (sample.cardinalities > 1) & (sample.related.sum(axis=1) == 1)
    )
    rows = sample.matrix[: max(_MIN_SEARCH_ROWS, _ROWS_PER_COLUMN * len(columns))]
    # With too few rows for all columns, overlapping blocks of adjacent ones are searched.
    block_size = max(len(rows) // _ROWS_PER_COLUMN, 2)
    dependents: set[int] = set()
    for start in range(0, max(len(columns) - block_size // 2, 1), block_size // 2):
        block = columns[start : start + block_size]
        for candidate, inputs in _list_candidates(rows[:, block]) if len(block) > 1 else ():
            involved = [index for index in block[[candidate, *inputs]].tolist() if index not in dependents]
            if block[candidate] in dependents or len(involved) < 2:
                continue
            rule = _fit_rule(sample, rows, involved)
            if rule is not None and sample.supports_rule(
                rule, float(len(columns)) ** min(len(rule.columns), 4)
            ):
                dependents.add(rule.columns[0])
                yield rule


def _standardize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with zero mean and unit variance, and the scales. A missing value becomes 0."""
    # Dividing first keeps the squares of extreme values finite.
    magnitudes = np.fmax(np.fmax.reduce(np.abs(values)), np.finfo(float).tiny)
    scaled = values / magnitudes
    is_present = ~np.isnan(values)
    centered = np.nan_to_num(scaled - np.nansum(scaled, axis=0) / np.maximum(is_present.sum(axis=0), 1))
    deviations = np.maximum(centered.std(axis=0), 1e-12)
    return centered / deviations, deviations * magnitudes


def _mask_outliers(values: np.ndarray) -> np.ndarray:
    """Return `values` with NaN in place of each value far outside the central range of its column."""
    sorted_values = np.sort(values, axis=0)
    ranks = np.outer([0.02, 0.98], np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)).round().astype(np.intp)
    low, high = np.take_along_axis(sorted_values, ranks, axis=0) / 16
    span = np.where(high > low, 3 * (high - low), np.inf)
    return np.where((values / 16 < low - span) | (values / 16 > high + span), np.nan, values)


def _list_candidates(values: np.ndarray) -> list[tuple[int, list[int]]]:
    """Return the columns that the others predict best, last first, each with its most likely inputs."""
    standardized, _ = _standardize_columns(_mask_outliers(values))
    precision = np.linalg.inv(standardized.T @ standardized / len(values) + 1e-10 * np.eye(values.shape[1]))
    unexplained = 1 / precision.diagonal()
    candidates = np.flatnonzero(unexplained < _MAX_UNEXPLAINED_VARIANCE)
    typical_residuals = np.median(np.abs(standardized @ precision[:, candidates]), axis=0)
    candidates = candidates[np.argsort(typical_residuals * unexplained[candidates])[:_MAX_CANDIDATES]]
    results = []
    for candidate in sorted(candidates.tolist(), reverse=True):
        order = np.argsort(-np.abs(precision[candidate]) * np.sqrt(np.abs(unexplained)), kind="stable")
        results.append((candidate, sorted(order[order != candidate][:_MAX_INPUTS].tolist())))
    return results


def _fit_rule(sample: RuleSample, rows: np.ndarray, columns: list[int]) -> LinearRule | None:
    """Return the relation that `columns[0]` has with some of the other `columns`, or None."""
    values = _mask_outliers(rows[:, columns])
    # Inputs with the most missing values are left out until enough rows are complete.
    order = np.r_[0, 1 + np.argsort(np.isnan(values[:, 1:]).sum(axis=0), kind="stable")]
    complete_counts = np.logical_and.accumulate(~np.isnan(values[:, order]), axis=1).sum(axis=0)
    positions = np.sort(order[complete_counts >= _ROWS_PER_COLUMN * np.arange(5, len(order) + 5)])
    if len(positions) < 2:
        return None
    values = values[:, positions][~np.isnan(values[:, positions]).any(axis=1)]
    standardized, scales = _standardize_columns(values)
    is_clean = _find_clean_rows(standardized)
    if is_clean is None:
        return None
    standardized = standardized[is_clean] - standardized[is_clean].mean(axis=0)
    inputs = _select_inputs(standardized)
    if not inputs:
        return None
    slopes = np.r_[1.0, -np.linalg.lstsq(standardized[:, inputs], standardized[:, 0])[0]]
    involved = np.array([0, *inputs])
    # A total is the only column on its side of the equation.
    is_alone = np.array([np.sum(np.sign(slopes) == sign) == 1 for sign in np.sign(slopes)])
    order = np.roll(np.arange(len(involved)), -is_alone.argmax())
    order[1:] = sorted(order[1:], key=lambda index: columns[positions[involved[index]]])
    slopes = (slopes / scales[involved])[order]
    rule_columns = np.array(columns)[positions][involved[order]].tolist()
    return _round_coefficients(sample, rule_columns, values[:, involved[order]], -slopes[1:] / slopes[0])


def _find_clean_rows(standardized: np.ndarray) -> np.ndarray | None:
    """Return the rows in which the first column is linear in the others, by trimmed least squares."""
    design = np.column_stack([np.ones(len(standardized)), standardized[:, 1:]])
    is_clean = np.ones(len(design), dtype=bool)
    previous_cutoff = np.inf
    for _ in range(_TRIMMING_ROUNDS):
        clean_design = design[is_clean]
        gram = clean_design.T @ clean_design + 1e-9 * np.eye(design.shape[1])
        fitted = design @ np.linalg.solve(gram, clean_design.T @ standardized[is_clean, 0])
        residuals = np.abs(standardized[:, 0] - fitted)
        cutoff = max(2 * np.quantile(residuals, 1 - 2 * MAX_DIRTY_FRACTION), 1e-7)
        is_clean = residuals <= cutoff
        if is_clean.all() or cutoff > 0.9 * previous_cutoff:
            break
        previous_cutoff = cutoff
    return is_clean if cutoff < 4 * _MAX_RESIDUAL else None


def _select_inputs(centered: np.ndarray) -> list[int]:
    """Return the positions of the columns that the first column needs, by backward elimination."""
    gram = centered.T @ centered / len(centered)
    inputs = list(range(1, len(gram)))
    while inputs:
        precision = np.linalg.inv(gram[np.ix_(inputs, inputs)] + 1e-13 * np.eye(len(inputs)))
        coefficients = precision @ gram[inputs, 0]
        variance = np.mean((centered[:, 0] - centered[:, inputs] @ coefficients) ** 2)
        gains = coefficients**2 / np.abs(precision.diagonal())
        if gains.min() > max(_MIN_INPUT_GAIN * variance / len(centered), 1e-11):
            break
        del inputs[gains.argmin()]
    return inputs


def _round_coefficients(
    sample: RuleSample, columns: list[int], values: np.ndarray, coefficients: np.ndarray
) -> LinearRule | None:
    """Return the rule with the shortest coefficients that holds exactly, or else up to rounding."""
    weights = np.abs(np.r_[1.0, coefficients])
    exact_tolerance = float(_RELATIVE_TOLERANCE * np.abs(values).max(axis=0) @ weights)
    rounding_tolerance = (
        exact_tolerance + weights @ [get_resolution(sample.encoders[index]) for index in columns] / 2
    )
    tolerances = [exact_tolerance]
    if rounding_tolerance < _MAX_RESIDUAL * np.ptp(values[:, 0]):
        tolerances.append(float(rounding_tolerance))
    for tolerance, decimals in product(tolerances, (*range(_MAX_COEFFICIENT_DECIMALS), 15)):
        rounded = coefficients.round(decimals)
        intercept = round(float(np.median(values[:, 0] - values[:, 1:] @ rounded)), decimals)
        rule = LinearRule(columns, rounded.tolist(), intercept, tolerance, sample.is_complete(columns))
        if rounded.all() and rule.find_violations(values).mean() <= MAX_DIRTY_FRACTION:
            return rule
    return None
