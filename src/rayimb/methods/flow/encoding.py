"""The GANs' row encoding with one mode per continuous column, whose offset is replaced by a normal score.

Tied values occupy an interval of scores. The flow learns a smooth density, and every score in the interval
decodes to the same value, so frequent values such as round amounts keep their frequencies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from rayimb.methods.neural.model import check_has_features
from rayimb.methods.neural.row_decoder import RowDecoder
from rayimb.methods.neural.row_encoder import EncodedLayout, encode_table
from rayimb.methods.training_data import TrainingData

_QUANTILE_COUNT = 64
# A value has an interval of its own if it occurs in this many rows and this fraction of the rows.
_MIN_TIE_ROWS = 3
_MIN_TIE_FRACTION = 0.001


@dataclass(frozen=True, eq=False)
class FlowTable:
    """Encoded training rows.

    Attributes
    ----------
    layout : EncodedLayout
    rank_bounds : ndarray of shape (rows, 2, offset_count)
        The fractions of a column's values that are below a value, and that are not above it. A point mass
        has the bounds 0 and 1.
    one_hot_indices : ndarray of shape (rows, one_hot_columns)
    quantiles : list of ndarray of shape (2, knot_count)
        For each continuous column, normal scores and the offsets to which they decode.
    decoder : RowDecoder
    """

    layout: EncodedLayout
    rank_bounds: np.ndarray
    one_hot_indices: np.ndarray
    quantiles: list[np.ndarray]
    decoder: RowDecoder

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        """Encode the rows of `data`."""
        matrix, category_counts = data.codec.rule_set.reduce_matrix(data.matrix, data.codec.category_counts)
        table = encode_table(
            matrix, category_counts, data.y, max_modes=0, include_class=False, seed=data.seed
        )
        rank_bounds = np.zeros((table.row_count, 2, table.layout.offset_count), dtype=np.float32)
        rank_bounds[:, 1] = 1
        quantiles = []
        for offset_index, column_index in enumerate(table.layout.offset_columns):
            column = table.columns[column_index]
            values = matrix[:, column_index]
            is_regular = ~np.isnan(values) & ~np.isin(values, column.point_masses)
            # The table's float32 offsets cannot resolve ordinary values beside an extreme one.
            offsets = (column.compress_values(values[is_regular]) - column.centers[0]) / column.scales[0]
            distinct_offsets, indices, counts = np.unique(offsets, return_inverse=True, return_counts=True)
            stops = counts.cumsum()
            bounds = np.column_stack([stops - counts, stops])
            rank_bounds[is_regular, :, offset_index] = bounds[indices] / len(offsets)
            quantiles.append(_compute_quantiles(distinct_offsets.repeat(counts), bounds))
        decoder = RowDecoder.fit(table.columns, matrix, data.y, data.n_classes)
        return cls(table.layout, rank_bounds, table.one_hot_indices, quantiles, decoder)


def get_flow_table(data: TrainingData) -> FlowTable:
    """Return the encoded rows of `data`, computing them only if they are not in its cache."""
    check_has_features(data)
    return data.get_or_compute("flow", lambda: FlowTable.fit(data))


def _compute_quantiles(sorted_offsets: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return evenly spaced scores and the ends of the ties, whose ranks are `bounds`, with their offsets."""
    row_count = len(sorted_offsets)
    is_tie = bounds[:, 1] - bounds[:, 0] >= max(_MIN_TIE_ROWS, _MIN_TIE_FRACTION * row_count)
    max_score = ndtri(1 - 0.5 / row_count)
    spaced_ranks = ndtr(np.linspace(-max_score, max_score, _QUANTILE_COUNT)) * row_count
    ranks = np.union1d(spaced_ranks, bounds[is_tie] + [0.5, -0.5])
    offsets = np.interp(ranks, np.arange(row_count) + 0.5, sorted_offsets)
    return np.stack([ndtri(ranks / row_count), offsets])
