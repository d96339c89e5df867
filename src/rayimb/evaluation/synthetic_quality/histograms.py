"""Histograms of real and synthetic columns that disclose no individual row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from rayimb.evaluation.synthetic_quality.similarity import compute_frequencies
from rayimb.preprocessing.table_codec import TableCodec

MIN_REAL_ROWS = 5
MAX_SAMPLED_ROWS = 20_000
MAX_CATEGORY_BINS = 20
TARGET_BIN_COUNT = 16
MIN_DATE_BINS = 6
RANGE_QUANTILES = (0.01, 0.99)
MISSING_BIN_LABEL = "(missing)"

# The bin index of each value, and the label of each bin.
type Binning = tuple[np.ndarray, list[str]]


@dataclass(frozen=True)
class ColumnHistogram:
    """The fractions of the `real` and of the `synthetic` rows in each of the labeled `bins` of `column`."""

    column: str
    kind: Literal["numeric", "categorical"]
    bins: list[str]
    real: list[float]
    synthetic: list[float]


def compute_histograms(
    real: np.ndarray, synthetic: np.ndarray, codec: TableCodec, *, max_columns: int = 24
) -> list[ColumnHistogram]:
    """Compute a histogram of `real` and `synthetic` for each column.

    Bin edges are round numbers, the outer bins are unbounded, and categories with fewer than `MIN_REAL_ROWS`
    real rows are merged.

    Parameters
    ----------
    real, synthetic : ndarray
        Matrices encoded by `codec`.
    codec : TableCodec
    max_columns : int
        A wider table is reduced to the columns with the largest differences, in table order.

    Returns
    -------
    list of ColumnHistogram
        Empty if `real` has fewer than `MIN_REAL_ROWS` rows or `synthetic` has none.
    """
    if len(real) < MIN_REAL_ROWS or not len(synthetic):
        return []
    rng = np.random.default_rng(0)
    real = _subsample_rows(real, rng)
    synthetic = _subsample_rows(synthetic, rng)
    histograms = [
        _compute_histogram(real[:, index], synthetic[:, index], codec, index)
        for index in range(real.shape[1])
    ]
    distances = np.array(
        [np.abs(np.subtract(histogram.real, histogram.synthetic)).sum() for histogram in histograms]
    )
    top_indices = np.argsort(-distances, kind="stable")[:max_columns]
    return [histograms[index] for index in np.sort(top_indices)]


def _subsample_rows(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix[rng.choice(len(matrix), min(len(matrix), MAX_SAMPLED_ROWS), replace=False)]


def _compute_histogram(
    real: np.ndarray, synthetic: np.ndarray, codec: TableCodec, column_index: int
) -> ColumnHistogram:
    encoder = codec.feature_encoders[column_index]
    category_names = codec.get_category_names(column_index)
    values = np.concatenate([real, synthetic])
    is_present = ~np.isnan(values)
    present_values = values[is_present]
    real_count = int(is_present[: len(real)].sum())
    if real_count < MIN_REAL_ROWS:
        present_bins = np.zeros(len(present_values), dtype=int)
        labels = ["(any value)"]
    elif category_names:
        present_bins, labels = _bin_categories(present_values.astype(int), real_count, category_names)
    elif encoder.dtype.kind == "b":
        present_bins, labels = _bin_categories(present_values.astype(int), real_count, ["False", "True"])
    elif encoder.dtype.kind == "M":
        present_bins, labels = _bin_dates(encoder.decode(present_values), real_count)
    else:
        present_bins, labels = _bin_numbers(present_values, real_count, _format_number)
    bin_indices = np.full(len(values), len(labels))
    bin_indices[is_present] = present_bins
    if not is_present.all():
        labels = [*labels, MISSING_BIN_LABEL]
    real_frequencies, synthetic_frequencies = compute_frequencies(bin_indices, len(labels), len(real))
    return ColumnHistogram(
        column=str(encoder.name),
        kind="categorical" if category_names else "numeric",
        bins=labels,
        real=real_frequencies.tolist(),
        synthetic=synthetic_frequencies.tolist(),
    )


def _format_number(value: float) -> str:
    # Adding 0.0 converts -0.0 to 0.0.
    return f"{value + 0.0:.15g}"


def _bin_categories(codes: np.ndarray, real_count: int, names: list[str]) -> Binning:
    """Give each category that is frequent in `codes[:real_count]` a bin, and merge the others."""
    # The additional last entry is for code -1, an unknown category.
    code_count = len(names) + 1
    real_counts = np.bincount(codes[:real_count] % code_count, minlength=code_count)[:-1]
    frequent_count = min(MAX_CATEGORY_BINS, int((real_counts >= MIN_REAL_ROWS).sum()))
    frequent_codes = np.argsort(-real_counts, kind="stable")[:frequent_count]
    bins_by_code = np.full(code_count, frequent_count)
    bins_by_code[frequent_codes] = np.arange(frequent_count)
    bin_indices = bins_by_code[codes]
    labels = [names[code] for code in frequent_codes]
    if (bin_indices == frequent_count).any():
        labels.append("(other)")
    return bin_indices, labels


def _bin_dates(dates: pd.Series, real_count: int) -> Binning:
    """Bin `dates` in the coarsest calendar unit in which the real rows span `MIN_DATE_BINS` units."""
    local_times = pd.DatetimeIndex(dates).tz_localize(None).to_numpy()
    has_time_of_day = (local_times != local_times.astype("M8[D]")).any()
    for unit in "YMDh" if has_time_of_day else "YMD":
        ticks = local_times.astype(f"M8[{unit}]").astype(np.int64).astype(float)
        if np.ptp(np.quantile(ticks[:real_count], RANGE_QUANTILES)) >= MIN_DATE_BINS:
            break

    def format_tick(tick: float) -> str:
        text = str(np.int64(tick).astype(f"M8[{unit}]")).replace("T", " ")
        return f"{text}:00" if unit == "h" else text

    return _bin_numbers(ticks, real_count, format_tick)


def _bin_numbers(values: np.ndarray, real_count: int, format_edge: Callable[[float], str]) -> Binning:
    """Bin `values` in left-closed intervals whose width is 1, 2 or 5 times a power of ten."""
    low, high = np.quantile(values[:real_count], RANGE_QUANTILES).tolist()
    magnitude = max(abs(low), abs(high))
    is_integer = not (values % 1).any()
    # Dividing first avoids overflow. The fallbacks apply to a constant column.
    target_width = high / TARGET_BIN_COUNT - low / TARGET_BIN_COUNT or magnitude / 2 or 1.0
    min_width = max(target_width, magnitude * 1e-12, 1.0 if is_integer else 1e-300)
    exponent = math.floor(math.log10(min_width))
    mantissa = next(mantissa for mantissa in (1, 2, 5, 10) if mantissa * 10.0**exponent >= min_width)
    width = mantissa * 10.0**exponent
    multiples = range(math.floor(low / width), math.floor(high / width) + 2)
    edges = [float(f"{multiple * mantissa}e{exponent}") for multiple in multiples]
    if is_integer and width == 1:
        inner_labels = [format_edge(edge) for edge in edges[:-1]]
    else:
        inner_labels = [f"{format_edge(lower)} to {format_edge(upper)}" for lower, upper in pairwise(edges)]
    labels = [f"< {format_edge(edges[0])}", *inner_labels, f"≥ {format_edge(edges[-1])}"]
    bin_indices = np.digitize(values, edges)
    return bin_indices - bin_indices.min(), labels[bin_indices.min() : bin_indices.max() + 1]
