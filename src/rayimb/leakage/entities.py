"""Detection of a column that identifies entities, such as patients, with several dependent rows each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from rayimb.leakage.columns import convert_to_floats, encode_column, has_fractions, is_ordered
from rayimb.leakage.correlation import (
    MIN_Z_SCORE,
    Correlations,
    correlate_adjacent_groups,
    correlate_within_groups,
    standardize_signals,
)
from rayimb.leakage.name_hints import EntityHint, get_entity_hint
from rayimb.leakage.sampling import RowSample, sample_by_value

# Manifests store these patterns. Each is valid for both Python's `re` and Arrow's RE2.
_PREFIX_PATTERNS = (
    r"^(.+)[-_./:# ][^-_./:# ]+$",
    r"^(.+)[-_./:# ][^-_./:# ]+[-_./:# ][^-_./:# ]+$",
    r"^([^-_./:# ]+)[-_./:# ]",
    r"^(.*[0-9])[A-Za-z]+[0-9]*$",
)
_PREFIX_PROBE_SIZE = 200
_MIN_PREFIX_MATCH_FRACTION = 0.8
_MIN_REPEATED_FRACTION = 0.03
_MIN_REPEATED_VALUE_COUNT = 5
_MAX_ENTITY_FRACTION = 0.3
_MIN_VALUE_COUNTS = {EntityHint.ENTITY: 8, EntityHint.NEUTRAL: 16, EntityHint.ATTRIBUTE: 50}
_MIN_NAMED_Z_SCORE = 3.5
_CONSTANT_CORRELATION = 0.9


@dataclass(frozen=True)
class Entity:
    """A column whose values, or whose prefixes that match `prefix_pattern`, identify entities.

    `label_correlation` is the intraclass correlation of the label, or 0 if that is not significant.
    """

    column: str
    prefix_pattern: str | None = None
    label_correlation: float = 0.0

    def encode_rows(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the entity code of every row of `frame`, with -1 if it is missing."""
        return encode_column(self.extract_ids(frame))

    def extract_ids(self, frame: pd.DataFrame) -> pd.Series:
        """Return the value that identifies the entity of every row of `frame`."""
        column = frame[self.column]
        if self.prefix_pattern is None:
            return column
        strings = pa.array(column.astype("string"), from_pandas=True)
        # Arrow extracts only named groups.
        matches = pc.extract_regex(strings, self.prefix_pattern.replace("(", "(?P<prefix>", 1))
        return pc.coalesce(pc.struct_field(matches, "prefix"), strings).to_pandas()


@dataclass(frozen=True)
class _Evidence:
    """The tests of one candidate. `labels` and `features` exclude what adjacent numbers explain."""

    candidate: Entity
    hint: EntityHint
    value_count: int
    rows_per_value: float
    has_id_format: bool
    labels: Correlations
    features: Correlations

    @property
    def label_correlation(self) -> float:
        min_z_score = _MIN_NAMED_Z_SCORE if self.hint == EntityHint.ENTITY else MIN_Z_SCORE
        return float(self.labels.coefficients[self.labels.find_significant(0.02, min_z_score)].max(initial=0))

    @property
    def is_entity(self) -> bool:
        """Whether the dependence within a value is stronger than that of a predictive category."""
        correlation = self.label_correlation
        if self.hint == EntityHint.ENTITY:
            return correlation > 0 or bool(self.features.find_significant(0.05).any())
        if self.hint == EntityHint.ATTRIBUTE:
            return self.has_id_format and correlation >= _CONSTANT_CORRELATION and self.rows_per_value <= 10
        if correlation >= _CONSTANT_CORRELATION:
            return self.has_id_format or self.rows_per_value <= 30
        is_similar = self.features.find_significant(0.25)
        has_similar_features = np.count_nonzero(is_similar) >= max(2, len(is_similar) / 2)
        if has_similar_features:
            return correlation >= (0.1 if self.has_id_format else 0.5)
        # The fewer rows a value has, the less a classifier could learn from it as a category.
        min_correlation = 0.2 if self.rows_per_value <= 12 else 0.5 if self.rows_per_value <= 30 else 0.7
        return self.has_id_format and correlation >= min_correlation


def find_entity(rows: RowSample, names: Sequence[str], copy_key_names: Sequence[str]) -> Entity | None:
    """Return the best supported entity among the columns `names` of `rows`, or None.

    Rows that are equal in the columns `copy_key_names` count once.
    """
    random_sample = rows.random_sample.drop_duplicates(copy_key_names)
    accepted = []
    for name in names:
        for candidate, sample, row_fraction in _generate_candidates(
            rows, random_sample, name, copy_key_names
        ):
            evidence = _collect_evidence(candidate, sample, row_fraction)
            if evidence is not None and evidence.is_entity:
                accepted.append(evidence)
    if not accepted:
        return None
    max_correlation = max(evidence.label_correlation for evidence in accepted)
    # Of nested entities, such as visits and patients, the coarser one keeps both together.
    best = max(
        (evidence for evidence in accepted if evidence.label_correlation >= max_correlation / 2),
        key=lambda evidence: (
            evidence.hint,
            evidence.has_id_format,
            -evidence.value_count if evidence.hint == EntityHint.ENTITY else evidence.labels.z_scores.max(),
        ),
    )
    return Entity(best.candidate.column, best.candidate.prefix_pattern, best.label_correlation)


def _generate_candidates(
    rows: RowSample, random_sample: RowSample, name: str, copy_key_names: Sequence[str]
) -> Iterator[tuple[Entity, RowSample, float]]:
    """Yield the candidates in the column `name`, each with a sample and its fraction of an entity's rows."""
    column = random_sample.frame[name]
    is_text = types.infer_dtype(column) in ("string", "categorical")
    if not is_text and (column.dtype.kind not in "iuf" or has_fractions(column)):
        return
    row_fraction = len(rows.random_sample) / len(rows)
    distinct_fraction = column.nunique() / max(column.count(), 1)
    if row_fraction == 1 or distinct_fraction < 0.75:
        yield Entity(name), random_sample, row_fraction
    elif not _is_strictly_increasing(rows.frame[name]):
        yield Entity(name), sample_by_value(rows, [name]).drop_duplicates(copy_key_names), 1.0
    if not is_text or distinct_fraction < 0.2:
        return
    probe = column.dropna().iloc[:_PREFIX_PROBE_SIZE].astype("string")
    for pattern in _PREFIX_PATTERNS:
        if probe.str.match(pattern).mean() >= _MIN_PREFIX_MATCH_FRACTION:
            yield Entity(name, pattern), random_sample, row_fraction


def _is_strictly_increasing(column: pd.Series) -> bool:
    return is_ordered(column) and bool((np.diff(convert_to_floats(column)) > 0).all())


def _collect_evidence(candidate: Entity, sample: RowSample, row_fraction: float) -> _Evidence | None:
    """Test the rows of `sample` that repeat a value of `candidate`. Return None if they are too few."""
    hint = get_entity_hint(candidate.column)
    codes = candidate.encode_rows(sample.frame)
    sizes = np.bincount(codes[codes >= 0])
    group_sizes = sizes[sizes > 1]
    if (
        len(sizes) < _MIN_VALUE_COUNTS[hint]
        or len(group_sizes) < _MIN_REPEATED_VALUE_COUNT
        or (group_sizes - 1).sum() < _MIN_REPEATED_FRACTION * row_fraction * len(sample)
        or sizes.max() > _MAX_ENTITY_FRACTION * len(sample)
    ):
        return None
    row_indices = np.flatnonzero((codes >= 0) & (sizes[codes] > 1))
    row_indices = row_indices[np.argsort(codes[row_indices], kind="stable")]
    column = sample.frame[candidate.column]
    # Adjacent values of a measurement are as similar as equal ones. Serial ids may be too, if the table was
    # sorted before they were assigned, so the name decides.
    is_measurement = is_ordered(column) and hint != EntityHint.ENTITY
    labels = _correlate_signals(sample.label_indicators[:, row_indices], group_sizes, is_measurement)
    features = Correlations(np.empty(0), np.empty(0))
    if hint == EntityHint.ENTITY or labels.find_significant(0.1).any():
        feature_ranks = sample.stack_feature_ranks([candidate.column])
        features = _correlate_signals(feature_ranks[:, row_indices], group_sizes, is_measurement)
    return _Evidence(
        candidate=candidate,
        hint=hint,
        value_count=len(sizes),
        rows_per_value=1 + float(np.median(sizes[codes[codes >= 0]]) - 1) / row_fraction,
        has_id_format=_has_id_format(column),
        labels=labels,
        features=features,
    )


def _correlate_signals(signals: np.ndarray, group_sizes: np.ndarray, is_measurement: bool) -> Correlations:
    """Correlate `signals` within groups. If `is_measurement`, discard what adjacent groups explain."""
    signals = standardize_signals(signals)
    correlations = correlate_within_groups(signals, group_sizes)
    if not is_measurement:
        return correlations
    baseline = correlate_adjacent_groups(signals, group_sizes)
    is_smooth = baseline >= correlations.coefficients / 2
    # Subtracting only beyond two standard errors keeps the coefficient of a constant label at 1.
    is_significant = baseline >= 2 / np.sqrt(len(group_sizes))
    return correlations.subtract_baseline(np.select([is_smooth, is_significant], [1, baseline]))


def _has_id_format(column: pd.Series) -> bool:
    """Return whether `column` has strings with digits, or integers that are uniform or equally long."""
    if not is_ordered(column):
        strings = column.dropna().iloc[:_PREFIX_PROBE_SIZE].astype("string")
        return bool(strings.str.contains("[0-9@]").mean() >= 0.8)
    values = np.unique(convert_to_floats(column.dropna()))
    # Distinct integers beyond 2**53 can be one float.
    if len(values) < 2 or values[1] < 0:
        return False
    if values[1] >= 1000 and int(np.log10(values[1])) == int(np.log10(values[-1])):
        return True
    # This is the Kolmogorov-Smirnov distance. Counts and amounts are sparser in their tails.
    positions = (values - values[0]) / (values[-1] - values[0])
    distance = np.abs(positions - np.linspace(0, 1, len(values))).max()
    return bool(distance <= max(0.1, 1.7 / np.sqrt(len(values))))
