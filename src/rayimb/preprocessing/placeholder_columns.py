"""Values for the non-feature columns of synthetic rows, and concatenation with the real rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np
import pandas as pd

from rayimb.config.limits import LIMITS
from rayimb.preprocessing.column_encoders import get_numpy_dtype
from rayimb.schema.column_kinds import ColumnKind
from rayimb.schema.synthetic_marker import parse_marker

# Larger identifiers are rounded up to two significant digits, so that the largest one is not disclosed.
_MAX_DISCLOSED_ID = 9999


@dataclass(frozen=True)
class PlaceholderColumn:
    """A column that is not a feature.

    Synthetic rows repeat `value`, where None is a missing value. If `generates_ids`, they get consecutive
    unused identifiers instead, and `value` is the first number or date, or the string prefix.
    """

    name: Hashable
    dtype: Any
    value: Any = None
    generates_ids: bool = False

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series, kind: ColumnKind) -> Self:
        if kind == "constant":
            return cls(name, column.dtype, column.iloc[:1].tolist()[0])
        if kind == "marker":
            return cls._fit_marker(name, column)
        non_missing = column.dropna()
        if isinstance(column.dtype, pd.CategoricalDtype) and kind != "empty":
            # A categorical dtype would store the real identifiers or texts.
            non_missing = non_missing.astype(column.dtype.categories.dtype)
        if kind not in ("identifier", "group") or non_missing.empty or non_missing.dtype.kind == "b":
            return cls(name, _get_nullable_dtype(non_missing.dtype))
        return cls(name, non_missing.dtype, _find_id_start(non_missing), generates_ids=True)

    @classmethod
    def _fit_marker(cls, name: Hashable, column: pd.Series) -> Self:
        """Repeat the value with which `column` marks synthetic rows."""
        flags = parse_marker(column)
        if flags is not None and flags.any():
            return cls(name, column.dtype, column[flags].iloc[:1].tolist()[0])
        if column.dtype.kind in "biuf":
            return cls(name, column.dtype, True if column.dtype.kind == "b" else 1)
        return cls(name, np.dtype(object), True)

    def generate_values(self, row_count: int, offset: int = 0) -> pd.Series:
        """Return the values of this column for `row_count` synthetic rows that follow `offset` others."""
        if not self.generates_ids:
            return pd.Series([self.value], dtype=self.dtype).repeat(row_count).reset_index(drop=True)
        if isinstance(self.value, str):
            string_ids = [f"{self.value}{offset + number}" for number in range(1, row_count + 1)]
            return pd.Series(string_ids, dtype=self.dtype)
        if self.dtype.kind == "M":
            first_date = self.value + timedelta(seconds=offset)
            return pd.Series(pd.date_range(first_date, periods=row_count, freq="s")).astype(self.dtype)
        first_id = self.value + offset
        integer_type = np.uint64 if first_id >= 2**63 - row_count else np.int64
        ids = pd.Series(np.arange(row_count, dtype=integer_type) + integer_type(first_id))
        min_integer, max_integer = _get_exact_integer_range(self.dtype)
        fits_dtype = min_integer <= first_id and first_id + row_count - 1 <= max_integer
        return ids.astype(self.dtype) if fits_dtype else ids


def concat_real_and_synthetic(real: pd.DataFrame, synthetic: pd.DataFrame) -> pd.DataFrame:
    """Append `synthetic` to `real`. A dtype is widened only for missing values or new identifiers."""
    columns = {name: _concat_columns(column, synthetic[name]) for name, column in real.items()}
    return pd.DataFrame(columns, columns=real.columns, copy=False)


def _concat_columns(real: pd.Series, synthetic: pd.Series) -> pd.Series:
    if isinstance(real.dtype, pd.CategoricalDtype) and synthetic.dtype != real.dtype:
        new_categories = pd.Index(synthetic.dropna().unique()).difference(real.cat.categories)
        real = real.cat.add_categories(new_categories)
        synthetic = synthetic.astype(real.dtype)
    elif len(synthetic) and synthetic.dtype != real.dtype and synthetic.isna().all():
        real = real.astype(_get_nullable_dtype(real.dtype))
        synthetic = synthetic.astype(real.dtype)
    return pd.concat([real, synthetic] if len(synthetic) else [real], ignore_index=True)


def _get_nullable_dtype(dtype: Any) -> Any:
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def _get_exact_integer_range(dtype: Any) -> tuple[int, int]:
    """Return the bounds of the contiguous range of integers that `dtype` represents exactly."""
    numpy_dtype = get_numpy_dtype(dtype)
    if numpy_dtype.kind == "f":
        max_integer = 2 ** (int(np.finfo(numpy_dtype).nmant) + 1)
        return -max_integer, max_integer
    return int(np.iinfo(numpy_dtype).min), int(np.iinfo(numpy_dtype).max)


def _find_id_start(real_ids: pd.Series) -> Any:
    """Return the first number or date, or the prefix, of a sequence that contains none of `real_ids`."""
    if real_ids.dtype.kind == "M":
        return pd.Timestamp(real_ids.max()) + timedelta(days=1)
    if real_ids.dtype.kind in "iuf":
        return _find_unused_range_start(real_ids)
    return _find_unused_prefix(real_ids)


def _find_unused_range_start(real_ids: pd.Series) -> int:
    required_length = LIMITS["synthetic rows"]
    widest_dtype = np.dtype(f"{real_ids.dtype.kind}8")
    min_integer, max_integer = _get_exact_integer_range(widest_dtype)
    max_id = int(real_ids.max())
    step = 10 ** (len(str(max_id)) - 2) if max_id > _MAX_DISCLOSED_ID else 1
    start = (max_id // step + 1) * step
    if min_integer < max_id and start <= max_integer - required_length:
        return start
    # Hashes reach the maximum of their dtype, so use the first unused range that is long enough.
    start = 0
    for real_id in map(int, np.unique(real_ids[real_ids >= 0])):
        if real_id - start >= required_length:
            break
        # Aligning the start hides `real_id`.
        start = (real_id // required_length + 1) * required_length
    return start


def _find_unused_prefix(real_ids: pd.Series) -> str:
    id_strings = pd.Series(real_ids.unique()).astype(str)
    prefix = "synthetic-"
    attempt = 1
    while id_strings.str.startswith(prefix).any():
        attempt += 1
        prefix = f"synthetic{attempt}-"
    return prefix
