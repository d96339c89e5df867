"""Mode-specific normalization: the categories, Gaussian modes and point masses of each column."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from rayimb.methods.neural.gaussian_mixtures import compute_quantiles, fit_mixtures
from rayimb.preprocessing.sentinels import find_sentinels

# A numeric column with at most this many distinct values is modeled as categorical.
MAX_DISCRETE_VALUES = 12
MAX_CATEGORIES = 64
# With many categorical columns, each gets fewer categories, which bounds the width of the networks.
_MAX_TOTAL_CATEGORIES = 4096
_MIN_CATEGORIES = 4
# The point mass that represents all categories except the most frequent ones.
INFREQUENT_CATEGORY = -1.0
# A mode's scale in standard deviations (Xu et al. 2019, section 4.2).
STDS_PER_SCALE = 4

_MIN_POINT_MASS_FRACTION = 0.3
_MIN_POINT_MASS_ROWS = 5
_MAX_POINT_MASSES = 3
_SUBSAMPLE_ROWS = 4000
_MIN_SUBSAMPLE_ROWS_PER_CLASS = 50
# A mixture is fitted to the subsample only if that has more values than this.
_MIN_MIXTURE_ROWS = 100
# A column is compressed if its quantiles correlate with a Gaussian's by less than this.
_MIN_NORMALITY = 0.8
_NORMALITY_QUANTILE_COUNT = 200


@dataclass
class ColumnModes:
    """The modes of one column. A value is `centers[mode] + scales[mode] * offset`, with offset in [-1, 1].

    The column's one-hot encoding lists the regular modes first and the point masses after them.

    Attributes
    ----------
    centers : list of float
        The center of each regular mode: a category code, a discrete value or the mean of a Gaussian.
    scales, weights : list of float
        The scale and the mixture weight of each regular mode. Empty unless the column is continuous.
    point_masses : list of float
        Modes without a scale, whose frequencies the decoder matches to those of the class: frequent exact
        values, `INFREQUENT_CATEGORY`, and NaN for missing values.
    min_value, max_value : float
        The range of a continuous column, excluding its point masses.
    is_categorical : bool
    compression : list of float
        Empty, or the center and the scale of an inverse hyperbolic sine that shortens heavy tails. The
        regular modes and the range then refer to the compressed values.
    """

    centers: list[float]
    scales: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    point_masses: list[float] = field(default_factory=list)
    min_value: float = 0.0
    max_value: float = 0.0
    is_categorical: bool = False
    compression: list[float] = field(default_factory=list)

    @property
    def mode_count(self) -> int:
        """The number of regular modes and point masses."""
        return len(self.centers) + len(self.point_masses)

    @property
    def is_continuous(self) -> bool:
        """Whether the regular modes have a scale, so that a value is encoded with an offset."""
        return bool(self.scales)

    def compress_values(self, values: np.ndarray) -> np.ndarray:
        """Map `values` to the scale of the regular modes."""
        return _compress_values(values, self.compression)

    def decompress_values(self, values: np.ndarray) -> np.ndarray:
        """Invert `compress_values`."""
        return np.sinh(values) * self.compression[1] + self.compression[0] if self.compression else values

    def is_infrequent_category(self, mass_index: int) -> bool:
        """Return whether the point mass `mass_index` represents the infrequent categories."""
        return self.is_categorical and self.point_masses[mass_index] == INFREQUENT_CATEGORY

    def match_point_mass(self, mass_index: int, values: np.ndarray) -> np.ndarray:
        """Return the mask of the `values` that belong to the point mass `mass_index`: (rows,) -> (rows,)."""
        mass_value = self.point_masses[mass_index]
        if np.isnan(mass_value):
            return np.isnan(values)
        if self.is_infrequent_category(mass_index):
            return ~np.isnan(values) & ~np.isin(values, self.centers)
        return values == mass_value


def fit_column_modes(
    matrix: np.ndarray, category_counts: np.ndarray, y: np.ndarray, max_modes: int, rng: np.random.Generator
) -> list[ColumnModes]:
    """Fit the modes of every column of `matrix`, of shape (rows, columns).

    `category_counts[j]` is 0 if column `j` is numeric. A continuous column gets at most `max_modes`
    Gaussians, or one mode that spans its range if `max_modes` is 0.
    """
    subsample_indices = _subsample_balanced(y, rng)
    max_categories = MAX_CATEGORIES
    while (
        max_categories > _MIN_CATEGORIES
        and np.minimum(category_counts, max_categories).sum() > _MAX_TOTAL_CATEGORIES
    ):
        max_categories -= 1
    columns = []
    mixture_quantiles = []
    mixture_row_counts = []
    for column_index, category_count in enumerate(category_counts):
        values = np.ascontiguousarray(matrix[:, column_index])
        is_present = ~np.isnan(values)
        if not is_present.any():
            columns.append(ColumnModes([np.nan]))
            continue
        if category_count:
            column = _fit_categorical_column(values[is_present], y[is_present], max_categories)
        elif len(unique_values := np.unique(values[is_present])) <= MAX_DISCRETE_VALUES:
            column = _fit_discrete_column(unique_values, values[is_present])
        else:
            column, mixture_values = _fit_continuous_column(values, is_present, y, subsample_indices)
            mixture_quantiles.append(compute_quantiles(mixture_values))
            mixture_row_counts.append(len(mixture_values))
        if not is_present.all():
            column.point_masses.append(np.nan)
        columns.append(column)
    continuous_columns = [column for column in columns if column.is_continuous]
    if max_modes and continuous_columns:
        mixtures = fit_mixtures(np.array(mixture_quantiles), np.array(mixture_row_counts), max_modes)
        for column, mixture in zip(continuous_columns, mixtures, strict=True):
            column.weights = mixture.weights.tolist()
            column.centers = mixture.means.tolist()
            column.scales = (STDS_PER_SCALE * mixture.stds).tolist()
    return columns


def _subsample_balanced(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample row indices with the same cap for every class, so that the modes fit the minority classes."""
    class_indices = np.unique(y)
    rows_per_class = max(_SUBSAMPLE_ROWS // len(class_indices), _MIN_SUBSAMPLE_ROWS_PER_CLASS)
    return np.concatenate(
        [rng.permutation(np.flatnonzero(y == class_index))[:rows_per_class] for class_index in class_indices]
    )


def _fit_categorical_column(codes: np.ndarray, y: np.ndarray, max_categories: int) -> ColumnModes:
    # Every class has the same total weight in the category frequencies.
    frequencies = np.bincount(codes.astype(np.int64), weights=1 / np.bincount(y)[y])
    observed_count = np.count_nonzero(frequencies)
    frequent_codes = np.argsort(-frequencies, kind="stable")[: min(observed_count, max_categories)]
    return ColumnModes(
        np.sort(frequent_codes).astype(float).tolist(),
        point_masses=[INFREQUENT_CATEGORY] if observed_count > max_categories else [],
        is_categorical=True,
    )


def _fit_discrete_column(unique_values: np.ndarray, values: np.ndarray) -> ColumnModes:
    is_zero_inflated = len(unique_values) > 2 and np.mean(values == 0) > 0.5
    if is_zero_inflated:
        return ColumnModes(unique_values[unique_values != 0].tolist(), point_masses=[0.0])
    return ColumnModes(unique_values.tolist())


def _fit_continuous_column(
    values: np.ndarray, is_present: np.ndarray, y: np.ndarray, subsample_indices: np.ndarray
) -> tuple[ColumnModes, np.ndarray]:
    """Return a column with one mode that spans the range of `values`, and the values for its mixture."""
    present_indices = subsample_indices[is_present[subsample_indices]]
    point_masses = _find_point_masses(values[present_indices], y[present_indices])
    point_masses += [value for value in find_sentinels(values).tolist() if value not in point_masses]
    is_regular = is_present & ~np.isin(values, point_masses)
    compression = _select_compression(values[is_regular])
    values = _compress_values(values, compression)
    min_value = float(values[is_regular].min())
    max_value = float(values[is_regular].max())
    # Halving before adding avoids overflow.
    column = ColumnModes(
        centers=[min_value / 2 + max_value / 2],
        scales=[max_value / 2 - min_value / 2],
        weights=[1.0],
        point_masses=point_masses,
        min_value=min_value,
        max_value=max_value,
        compression=compression,
    )
    subsample_values = values[subsample_indices][is_regular[subsample_indices]]
    if len(subsample_values) > _MIN_MIXTURE_ROWS:
        return column, np.append(subsample_values, [min_value, max_value])
    return column, values[is_regular]


def _compress_values(values: np.ndarray, compression: list[float]) -> np.ndarray:
    return np.arcsinh((values - compression[0]) / compression[1]) if compression else values


def _select_compression(values: np.ndarray) -> list[float]:
    """Return the compression that makes heavy-tailed `values` most like a Gaussian, or none."""
    fractions = np.linspace(0, 1, _NORMALITY_QUANTILE_COUNT)
    quantiles = np.sort(values)[np.rint(fractions * (len(values) - 1)).astype(np.intp)]
    normal_scores = ndtri(fractions.clip(0.5 / len(fractions), 1 - 0.5 / len(fractions)))

    def measure_normality(compression: list[float]) -> float:
        compressed = _compress_values(quantiles, compression)
        return float(np.nan_to_num(np.corrcoef(compressed / np.abs(compressed).max(), normal_scores)[0, 1]))

    with np.errstate(all="ignore"):
        if measure_normality([]) >= _MIN_NORMALITY:
            return []
        candidates: list[list[float]] = [[]]
        for center in quantiles[[0, len(quantiles) // 2, -1]].tolist():
            distances = np.abs(quantiles - center)
            scales = np.quantile(distances[distances > 0], [0.02, 0.1, 0.3, 0.6]).tolist()
            candidates += [[center, scale] for scale in scales]
        return max(candidates, key=measure_normality)


def _find_point_masses(values: np.ndarray, y: np.ndarray) -> list[float]:
    """Return the exact values that are frequent in at least one class, such as the zeros of an amount."""
    if not len(values):
        return []
    unique_values, value_indices = np.unique(values, return_inverse=True)
    counts = np.zeros((len(unique_values), y.max() + 1), dtype=np.int32)
    np.add.at(counts, (value_indices, y), 1)
    min_counts = np.maximum(_MIN_POINT_MASS_FRACTION * counts.sum(axis=0), _MIN_POINT_MASS_ROWS)
    is_frequent = (counts >= min_counts).any(axis=1)
    frequency_order = np.argsort(-counts[is_frequent].sum(axis=1), kind="stable")
    return unique_values[is_frequent][frequency_order[:_MAX_POINT_MASSES]].tolist()
