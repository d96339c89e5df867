"""Encoders that convert one feature column to floats and back, and round floats to valid values."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rayimb.schema.identifiers import count_values, find_identifying_values

POOLED_CATEGORY = "(other)"

_MAX_EXACT_FLOAT_INTEGER = 2**53
_MAX_LOW_CARDINALITY = 20
_MAX_DISCRETE_VALUES = 4096
_MAX_SINGLETON_FRACTION = 0.05
_MAX_DECIMALS = 15
# Testing every 97th value first rejects a wrong number of decimals without a pass over the whole column.
_PRECHECK_STRIDE = 97


@dataclass(frozen=True)
class CategoryEncoder:
    """Encode a categorical column as indices into `values`. An unseen category is encoded as -1."""

    name: Hashable
    dtype: Any
    values: list[Any]

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series) -> Self:
        categories = column.dropna().drop_duplicates()
        try:
            categories = categories.sort_values()
        except TypeError:
            categories = categories.sort_values(key=lambda values: values.map(str))
        return cls(name, column.dtype, categories.tolist())

    def encode(self, column: pd.Series) -> np.ndarray:
        unique_indices, unique_values = pd.factorize(column)
        code_by_value = {value: code for code, value in enumerate(self.values)}
        unique_codes = [code_by_value.get(value, -1) for value in unique_values.tolist()]
        # `factorize` marks a missing value with the index -1, which selects the trailing NaN.
        return np.array([*unique_codes, np.nan])[unique_indices]

    def round_to_valid_values(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.values:
            return np.full_like(encoded, np.nan)
        return np.rint(encoded).clip(0, len(self.values) - 1)

    def decode(self, encoded: np.ndarray) -> pd.Series:
        codes = np.nan_to_num(encoded, nan=-1).astype(np.intp)
        categories = pd.Series(self.values, dtype=self.dtype)
        return categories.reindex(codes).reset_index(drop=True)


@dataclass(frozen=True)
class PooledCategoryEncoder(CategoryEncoder):
    """Encode identifying and unseen categories as `POOLED_CATEGORY`, the last of `values`."""

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series) -> Self:
        counts = count_values(column)
        categories = counts.index[~find_identifying_values(counts)].tolist()
        values = sorted((value for value in categories if value != POOLED_CATEGORY), key=str)
        # A categorical dtype would store the identifying values.
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        dtype = column.dtype.categories.dtype if is_categorical else column.dtype
        return cls(name, dtype, [*values, POOLED_CATEGORY])

    def encode(self, column: pd.Series) -> np.ndarray:
        codes = super().encode(column)
        return np.where(codes == -1, len(self.values) - 1, codes)


@dataclass(frozen=True)
class FloatEncoder:
    """Encode a floating-point column unchanged.

    `min_value` and `max_value` are None if every value is missing. `decimals` is None at full precision.
    `values` lists the valid values of a discrete column and is empty otherwise.
    """

    name: Hashable
    dtype: Any
    min_value: float | None
    max_value: float | None
    decimals: int | None
    values: list[float]

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series) -> Self:
        unique_values, counts = np.unique(column.dropna().to_numpy(dtype=float), return_counts=True)
        if not len(unique_values):
            return cls(name, column.dtype, None, None, None, [])
        decimals = _infer_decimals(unique_values, get_numpy_dtype(column.dtype))
        values = unique_values.tolist() if _is_discrete(counts, is_integral=decimals == 0) else []
        return cls(name, column.dtype, float(unique_values[0]), float(unique_values[-1]), decimals, values)

    def encode(self, column: pd.Series) -> np.ndarray:
        return column.to_numpy(dtype=float, na_value=np.nan)

    def round_to_valid_values(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.min_value is None:
            return np.full_like(encoded, np.nan)
        encoded = encoded.clip(self.min_value, self.max_value)
        if self.values:
            return _round_to_grid(encoded, np.array(self.values), rng)
        numpy_dtype = get_numpy_dtype(self.dtype)
        if self.decimals is not None:
            scale = 10.0**self.decimals
            is_rounded = (np.rint(encoded * scale) / scale).astype(numpy_dtype) == encoded
            encoded = np.where(is_rounded, encoded, round_stochastically(encoded * scale, rng) / scale)
        representable = encoded.astype(numpy_dtype).astype(float)
        # Adding 0.0 converts -0.0 to 0.0.
        return representable.clip(self.min_value, self.max_value) + 0.0

    def decode(self, encoded: np.ndarray) -> pd.Series:
        return pd.Series(encoded).astype(self.dtype)


@dataclass(frozen=True)
class IntegerEncoder:
    """Encode an integer, boolean or datetime column as `(value - origin) / step`.

    Integers that float64 represents exactly are unchanged. Datetimes are counted in ticks of their dtype's
    unit: in local time if `uses_local_time`, so that midnight survives daylight saving transitions, and
    otherwise in UTC. `values` lists the valid values of a discrete column and is empty otherwise.
    """

    name: Hashable
    dtype: Any
    min_value: int | None
    max_value: int | None
    values: list[int]
    origin: int = 0
    step: int = 1
    uses_local_time: bool = False

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series) -> Self:
        non_missing = column.dropna()
        if non_missing.empty:
            return cls(name, column.dtype, None, None, [])
        is_datetime = column.dtype.kind == "M"
        uses_local_time = is_datetime and _is_all_midnight(non_missing)
        integers = _convert_to_integers(non_missing, column.dtype, uses_local_time)
        unique_values, counts = np.unique(integers, return_counts=True)
        min_value = int(unique_values[0])
        max_value = int(unique_values[-1])
        needs_origin = is_datetime or max(-min_value, max_value) > _MAX_EXACT_FLOAT_INTEGER
        origin = min_value if needs_origin else 0
        step = _infer_step(unique_values) if is_datetime else 1
        values = unique_values.tolist() if _is_discrete(counts, is_integral=True) else []
        return cls(name, column.dtype, min_value, max_value, values, origin, step, uses_local_time)

    def encode(self, column: pd.Series) -> np.ndarray:
        is_present = column.notna().to_numpy()
        integers = _convert_to_integers(column[is_present], self.dtype, self.uses_local_time)
        encoded = np.full(len(column), np.nan)
        encoded[is_present] = self._encode_integers(integers)
        return encoded

    def round_to_valid_values(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.min_value is None:
            return np.full_like(encoded, np.nan)
        encoded_support = self._encode_integers(self._get_support())
        encoded = encoded.clip(encoded_support[0], encoded_support[-1])
        if self.values:
            return _round_to_grid(encoded, np.unique(encoded_support), rng)
        # Adding 0.0 converts -0.0 to 0.0.
        return round_stochastically(encoded, rng) + 0.0

    def decode(self, encoded: np.ndarray) -> pd.Series:
        is_missing = np.isnan(encoded)
        support = self._get_support()
        encoded_support = self._encode_integers(support)
        encoded_min = encoded_support[0]
        encoded_max = encoded_support[-1]
        encoded = np.where(is_missing, encoded_min, np.rint(encoded)).clip(encoded_min, encoded_max)
        if self.values:
            integers = support[np.searchsorted(encoded_support, encoded)]
        else:
            # Unsigned arithmetic wraps, so it covers the whole int64 range. The maximum is assigned
            # directly, because its float representation can exceed it.
            is_max = encoded == encoded_max
            offsets = np.where(is_max, 0, encoded - encoded_min).astype(np.uint64) * np.uint64(self.step)
            integers = (offsets + support[:1].view(np.uint64)).view(support.dtype)
            integers = np.where(is_max, support[-1], integers)
        column = self._convert_to_datetimes(integers) if self.dtype.kind == "M" else pd.Series(integers)
        return column.astype(self.dtype).mask(is_missing)

    def _get_support(self) -> np.ndarray:
        """Return `values` for a discrete column, and otherwise the minimum and the maximum."""
        support = self.values or [self.min_value or 0, self.max_value or 0]
        return np.array(support, dtype=_get_64_bit_dtype(self.dtype))

    def _encode_integers(self, integers: np.ndarray) -> np.ndarray:
        origin = np.array([self.origin], dtype=integers.dtype)
        distance = (np.maximum(integers, origin) - np.minimum(integers, origin)).view(np.uint64)
        quotient, remainder = np.divmod(distance, np.uint64(self.step))
        return np.where(integers < origin, -1.0, 1.0) * (quotient + remainder / self.step)

    def _convert_to_datetimes(self, ticks: np.ndarray) -> pd.Series:
        unit, time_zone = get_unit_and_time_zone(self.dtype)
        datetimes = pd.Series(ticks.view(f"M8[{unit}]"))
        if time_zone is None:
            return datetimes
        if self.uses_local_time:
            is_daylight_saving = np.ones(len(datetimes), bool)
            return datetimes.dt.tz_localize(
                time_zone, ambiguous=is_daylight_saving, nonexistent="shift_forward"
            )
        return datetimes.dt.tz_localize("UTC").dt.tz_convert(time_zone)


type FeatureEncoder = CategoryEncoder | FloatEncoder | IntegerEncoder


def get_numpy_dtype(dtype: Any) -> np.dtype:
    """Return the NumPy dtype that stores the values of the NumPy, nullable or Arrow `dtype`."""
    return np.dtype(getattr(dtype, "numpy_dtype", dtype))


def _get_64_bit_dtype(dtype: Any) -> type:
    return np.uint64 if dtype.kind == "u" else np.int64


def get_unit_and_time_zone(datetime_dtype: Any) -> tuple[str, Any]:
    """Return the unit, such as "ns", and the time zone or None of `datetime_dtype`."""
    if isinstance(datetime_dtype, np.dtype):
        return np.datetime_data(datetime_dtype)[0], None
    datetime_dtype = getattr(datetime_dtype, "pyarrow_dtype", datetime_dtype)
    return getattr(datetime_dtype, "unit", "s"), getattr(datetime_dtype, "tz", None)


def _is_all_midnight(datetimes: pd.Series) -> bool:
    local_times = pd.DatetimeIndex(datetimes).tz_localize(None)
    return bool((local_times == local_times.normalize()).all())


def _convert_to_integers(non_missing: pd.Series, dtype: Any, uses_local_time: bool) -> np.ndarray:
    if dtype.kind != "M":
        return non_missing.to_numpy(dtype=_get_64_bit_dtype(dtype))
    datetimes = pd.DatetimeIndex(non_missing)
    if uses_local_time:
        datetimes = datetimes.tz_localize(None)
    unit, _ = get_unit_and_time_zone(dtype)
    return datetimes.as_unit(unit).astype(np.int64).to_numpy()


def _infer_step(sorted_integers: np.ndarray) -> int:
    """Return the greatest common divisor of the differences between `sorted_integers`, at least 1."""
    differences = np.diff(sorted_integers.view(np.uint64))
    return max(int(np.gcd.reduce(differences)), 1)


def _infer_decimals(unique_values: np.ndarray, dtype: np.dtype) -> int | None:
    """Return the number of decimals in `unique_values`, or None if they use the full precision of `dtype`."""
    if not (unique_values % 1).any():
        return 0
    max_magnitude = np.abs(unique_values).max()
    significant_digits = 7 if dtype == np.float32 else np.finfo(dtype).precision
    for decimals in range(1, _MAX_DECIMALS + 1):
        if max_magnitude * 10.0**decimals >= 10.0**significant_digits:
            break
        subsets = (unique_values[::_PRECHECK_STRIDE], unique_values)
        if all((subset.round(decimals).astype(dtype) == subset).all() for subset in subsets):
            return decimals
    return None


def _is_discrete(value_counts: np.ndarray, *, is_integral: bool) -> bool:
    """Return whether the observed values, with frequencies `value_counts`, are likely the only valid ones."""
    row_count = value_counts.sum()
    cardinality = len(value_counts)
    max_cardinality = row_count - 1 if is_integral else row_count / 2
    if cardinality <= min(_MAX_LOW_CARDINALITY, max_cardinality):
        return True
    if not is_integral or cardinality > _MAX_DISCRETE_VALUES:
        return False
    # Good-Turing estimate: the fraction of singletons is the probability that the next value is unseen.
    return bool((value_counts == 1).sum() <= _MAX_SINGLETON_FRACTION * row_count)


def round_stochastically(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round `values` up or down at random, preserving their expected value."""
    floor = np.floor(values)
    return floor + (rng.random(len(values)) < values - floor)


def _round_to_grid(values: np.ndarray, grid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round `values` stochastically to an adjacent element of the sorted `grid`."""
    grid_indices = round_stochastically(np.interp(values, grid, np.arange(len(grid))), rng)
    return np.where(np.isnan(values), np.nan, grid[np.nan_to_num(grid_indices).astype(np.intp)])
