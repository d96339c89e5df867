"""Detection of a time column along which the labels or the features depend on each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rayimb.leakage.columns import (
    encode_column,
    find_first_indices,
    has_fractions,
    is_ordered,
    isolate_missing_codes,
)
from rayimb.leakage.correlation import MIN_Z_SCORE, Correlations, correlate_within_groups, standardize_signals
from rayimb.leakage.entities import Entity
from rayimb.leakage.name_hints import EntityHint, get_entity_hint, is_attribute_date_name, is_time_name
from rayimb.leakage.sampling import RowSample, rank_column, sample_indices, sample_time_windows
from rayimb.leakage.time_kinds import TimeKind, classify_time_column, convert_to_seconds, is_monotonic

_MIN_ROW_COUNT = 40
_MIN_LABEL_CORRELATION = 0.01
_MIN_FEATURE_CORRELATION = 0.1
_MIN_LOCAL_LABEL_CORRELATION = 0.15
_MIN_LOCAL_FEATURE_CORRELATION = 0.4
_MIN_COMPATIBLE_CORRELATION = 0.9
_MIN_DERIVED_CORRELATION = 0.98
_MIN_SERIES_ROW_COUNT = 20
_MAX_SERIES_KEY_COUNT = 4
_MAX_TESTED_COLUMN_COUNT = 16
_MAX_FEATURE_ROW_COUNT = 4000
_CALENDAR_FIELDS = ("hour", "dayofweek", "day", "month", "year")


@dataclass(frozen=True)
class TimeOrder:
    """A time `column` with the `z_score` of the dependence along it, and its number of missing values."""

    column: str
    z_score: float
    missing_count: int


def find_time_orders(
    rows: RowSample, names: Sequence[str], entity: Entity | None, copy_key_names: Sequence[str]
) -> list[TimeOrder]:
    """Return the columns in `names` with a dependence over time, the strongest first.

    The dependence within an `entity` does not count, and neither do rows that are equal in the columns
    `copy_key_names`. Counters are tested only if no date qualifies.
    """
    kinds = {name: classify_time_column(rows.random_sample, name) for name in names}
    for tested_kinds in ((TimeKind.EVENT, TimeKind.ATTRIBUTE), (TimeKind.COUNTER,)):
        orders = []
        tested_columns = [(name, kind) for name, kind in kinds.items() if kind and kind in tested_kinds]
        for name, kind in tested_columns[:_MAX_TESTED_COLUMN_COUNT]:
            sample = sample_time_windows(rows, name).drop_duplicates(copy_key_names)
            if z_score := _test_dependence(sample, name, kind, entity):
                orders.append(TimeOrder(name, z_score, int(rows.frame[name].isna().sum())))
        if orders:
            return sorted(orders, key=lambda order: -order.z_score)
    return []


def reinterpret_as_time(rows: RowSample, entity: Entity, copy_key_names: Sequence[str]) -> TimeOrder | None:
    """Return the time order of `entity` if its column is a numeric timestamp with ties, and not an id."""
    name = entity.column
    if not is_ordered(rows.frame[name]) or get_entity_hint(name) == EntityHint.ENTITY:
        return None
    if is_time_name(name) and not is_attribute_date_name(name):
        # The test for an entity has already shown that rows with an equal time depend on each other.
        return TimeOrder(name, MIN_Z_SCORE, int(rows.frame[name].isna().sum()))
    return next(iter(find_time_orders(rows, [name], None, copy_key_names)), None)


def have_compatible_order(rows: RowSample, first_name: str, second_name: str) -> bool:
    """Return whether the columns `first_name` and `second_name` order `rows` almost equally."""
    frame = rows.random_sample.frame[[first_name, second_name]].dropna()
    correlation = _compute_correlation(rank_column(frame[first_name]), rank_column(frame[second_name]))
    return correlation >= _MIN_COMPATIBLE_CORRELATION


def _test_dependence(sample: RowSample, name: str, kind: TimeKind, entity: Entity | None) -> float:
    """Return the z-score of the dependence of `sample` along the column `name`, or 0 if there is none."""
    time_codes = encode_column(sample.frame[name])
    # Ties are shuffled, because their order in the source says nothing about this column.
    row_indices = np.random.default_rng(0).permutation(np.flatnonzero(time_codes >= 0))
    if entity is not None:
        entity_codes = isolate_missing_codes(entity.encode_rows(sample.frame))[row_indices]
        if not _spans_time_range(entity_codes, time_codes[row_indices]):
            row_indices = row_indices[find_first_indices(entity_codes)]
    if kind != TimeKind.EVENT:
        # Rows with an equal birth date or an equal number may be those of one entity.
        row_indices = row_indices[find_first_indices(time_codes[row_indices])]
    if len(row_indices) < _MIN_ROW_COUNT:
        return 0.0
    row_indices = row_indices[np.argsort(time_codes[row_indices], kind="stable")]
    labels = sample.label_indicators[:, row_indices]
    if kind == TimeKind.ATTRIBUTE:
        return _test_local_dependence(labels, _MIN_LOCAL_LABEL_CORRELATION).max(initial=0)
    if kind == TimeKind.COUNTER:
        return _test_counter(sample, name, row_indices)
    if z_score := _test_blocks(labels, _MIN_LABEL_CORRELATION):
        return z_score
    features = sample.stack_feature_ranks(_find_derived_features(sample, name, row_indices))[:, row_indices]
    if z_score := _test_blocks(features, _MIN_FEATURE_CORRELATION):
        return z_score
    for series_codes in _generate_series_codes(sample, name, entity, row_indices):
        series_order = np.argsort(series_codes, kind="stable")
        sizes = np.bincount(series_codes)
        for signals, min_correlation in ((labels, 0.1), (features, _MIN_LOCAL_FEATURE_CORRELATION)):
            if z_score := _test_series(signals[:, series_order], sizes, min_correlation):
                return z_score
    return 0.0


def _spans_time_range(entity_codes: np.ndarray, time_codes: np.ndarray) -> bool:
    """Return whether the entity of a typical row has rows over at least half of the range of `time_codes`."""
    times_by_entity = pd.Series(time_codes).groupby(entity_codes)
    spans = times_by_entity.transform("max") - times_by_entity.transform("min")
    return bool(spans.median() >= np.ptp(time_codes) / 2)


def _test_blocks(signals: np.ndarray, min_correlation: float) -> float:
    """Test `signals` in blocks of consecutive rows: small ones for episodes and large ones for drift."""
    signals = standardize_signals(signals)
    row_count = signals.shape[1]
    z_scores = [0.0]
    block_count = 3
    while block_count < row_count * 2:
        correlations = _correlate_blocks(signals, min(block_count, row_count // 2))
        z_scores.extend(correlations.z_scores[correlations.find_significant(min_correlation)])
        block_count *= 4
    return float(max(z_scores))


def _test_series(signals: np.ndarray, series_sizes: np.ndarray, min_correlation: float) -> float:
    """Test consecutive rows of `signals` within each series, such as one of several interleaved sensors."""
    signals = standardize_signals(signals, series_sizes)
    correlations = _correlate_blocks(signals, signals.shape[1] // 2)
    return float(correlations.z_scores[correlations.find_significant(min_correlation)].max(initial=0))


def _test_local_dependence(signals: np.ndarray, min_correlation: float) -> np.ndarray:
    """Return, for every signal, the z-score of the dependence that no smooth trend explains, or 0.

    A threshold effect or a steep tail is local too, so both halves of the rows must show the dependence.
    """
    margin = signals.shape[1] // 20
    z_scores = []
    for half in np.array_split(signals[:, margin:-margin], 2, axis=1):
        half = standardize_signals(half)
        trend = _correlate_blocks(half, max(1, min(12, half.shape[1] // 16)))
        local = _correlate_blocks(half, half.shape[1] // 3).subtract_baseline(trend.coefficients)
        z_scores.append(np.where(local.find_significant(min_correlation, 3), local.z_scores, 0))
    return np.sqrt(2) * np.minimum(*z_scores)


def _test_counter(sample: RowSample, name: str, row_indices: np.ndarray) -> float:
    """Test the rows at `row_indices`, which are in the order of the numeric column `name`."""
    y = sample.y[row_indices]
    class_count = len(np.unique(y))
    # A training and a test file that are sorted by class and concatenated have two runs of every class.
    is_sorted_by_class = class_count > 1 and np.count_nonzero(np.diff(y)) < 2 * class_count
    has_time_name = is_time_name(name)
    if not has_time_name and (is_sorted_by_class or _is_sorted_by_feature(sample, name, row_indices)):
        return 0.0
    z_scores = _test_local_dependence(sample.label_indicators[:, row_indices], _MIN_LOCAL_LABEL_CORRELATION)
    if z_scores.any() and not is_sorted_by_class:
        return float(z_scores.max())
    if not has_time_name:
        return 0.0
    features = sample.stack_feature_ranks([name])[:, row_indices]
    z_scores = _test_local_dependence(features, _MIN_LOCAL_FEATURE_CORRELATION)
    return float(z_scores.max()) if np.count_nonzero(z_scores) >= max(2, len(z_scores) / 2) else 0.0


def _is_sorted_by_feature(sample: RowSample, name: str, row_indices: np.ndarray) -> bool:
    """Return whether a feature other than `name` has one run of every value in the rows at `row_indices`."""
    for feature_name, ranks in sample.feature_ranks.items():
        ordered_ranks = ranks[row_indices]
        change_count = np.count_nonzero(np.diff(ordered_ranks))
        has_runs = 0 < change_count < len(row_indices) / 2
        if feature_name != name and has_runs and change_count < len(np.unique(ordered_ranks)):
            return True
    return False


def _correlate_blocks(signals: np.ndarray, block_count: int) -> Correlations:
    boundaries = np.arange(block_count + 1) * signals.shape[1] // block_count
    return correlate_within_groups(signals, np.diff(boundaries))


def _find_derived_features(sample: RowSample, name: str, row_indices: np.ndarray) -> list[str]:
    """Return the features that are computed from the time column `name`, such as an age or a weekday."""
    row_indices = row_indices[sample_indices(len(row_indices), _MAX_FEATURE_ROW_COUNT)]
    column = sample.frame[name].take(row_indices)
    if column.dtype.kind == "M":
        dates = pd.DatetimeIndex(column)
    else:
        dates = pd.to_datetime(convert_to_seconds(column), unit="s")
    fields = [getattr(dates, field).to_numpy() for field in _CALENDAR_FIELDS]
    fields += [dates.dayofyear.to_numpy(), dates.isocalendar().week.to_numpy(dtype=np.int64)]
    # A field with few rows for each value would determine any feature.
    fields = [field for field in fields if np.count_nonzero(np.bincount(field)) <= len(field) / 2]
    time_ranks = rank_column(column)
    derived_names = [name]
    for feature_name, all_ranks in sample.feature_ranks.items():
        ranks = all_ranks[row_indices]
        is_trend = (
            is_monotonic(ranks) or abs(_compute_correlation(ranks, time_ranks)) >= _MIN_DERIVED_CORRELATION
        )
        if is_trend or any(_is_function(ranks, field) for field in fields):
            derived_names.append(feature_name)
    return derived_names


def _generate_series_codes(
    sample: RowSample, name: str, entity: Entity | None, row_indices: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield dense codes of the rows at `row_indices` for the columns that may identify interleaved series."""
    frame = sample.frame
    names = [
        column_name
        for column_name, column in frame.items()
        if column_name != name and column.dtype.kind != "M" and _may_identify_series(column, sample.y)
    ]
    names.sort(key=lambda column_name: (-get_entity_hint(column_name), -frame[column_name].nunique()))
    keys = [Entity(column_name) for column_name in names[:_MAX_SERIES_KEY_COUNT]]
    if entity is not None and entity.prefix_pattern is not None:
        keys.append(entity)
    for key in keys:
        codes, values = pd.factorize(key.encode_rows(frame)[row_indices])
        if len(values) * _MIN_SERIES_ROW_COUNT <= len(codes):
            yield codes


def _may_identify_series(column: pd.Series, y: np.ndarray) -> bool:
    """Return whether `column` is discrete, has many rows for each value and is not the target `y`."""
    if has_fractions(column) or (column.dtype == object and pd.api.types.infer_dtype(column) != "string"):
        return False
    codes = encode_column(column) + 1
    return 2 <= codes.max() <= len(codes) / _MIN_SERIES_ROW_COUNT and not _is_function(codes, y)


def _is_function(values: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether rows with equal non-negative `codes` have equal `values`."""
    lookup_table = np.empty(codes.max() + 1, dtype=values.dtype)
    lookup_table[codes] = values
    return np.array_equal(lookup_table[codes], values)


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Pearson correlation of `first` and `second`, or 0 if one is constant or empty."""
    if len(first) == 0:
        return 0.0
    return float(standardize_signals(np.array([first, second])).prod(axis=0).mean())
