"""Identification of the input rows in a sampler's output."""

from typing import Any

import numpy as np

SYNTHETIC = -1


def match_rows(
    input_features: np.ndarray,
    input_y: np.ndarray,
    output_features: np.ndarray,
    output_y: np.ndarray,
    sample_indices: Any = None,
) -> np.ndarray:
    """Return, for every output row, the index of an equal input row of the same class, or `SYNTHETIC`.

    Equal output rows are assigned to equal input rows in order, so that an index repeats only if the output
    has more copies of a row than the input. `sample_indices`, the sampler's `sample_indices_`, is returned
    instead if it reproduces the output.

    Examples
    --------
    >>> X = np.array([[1.0], [1.0], [2.0]])
    >>> match_rows(X, np.zeros(3), np.array([[1.0], [1.5], [1.0], [1.0]]), np.zeros(4)).tolist()
    [0, -1, 1, 0]
    """
    # A sampler may have converted its input to float32.
    input_features = input_features.astype(output_features.dtype, copy=False)
    input_keys = _compute_row_keys(input_features, input_y)
    output_keys = _compute_row_keys(output_features, output_y)
    indices = np.asarray(sample_indices)
    is_index_array = indices.dtype.kind in "iu" and indices.shape == output_y.shape
    is_in_bounds = is_index_array and ((indices >= 0) & (indices < len(input_y))).all()
    if is_in_bounds and np.array_equal(input_keys[indices], output_keys):
        return indices.astype(np.intp)
    return _match_keys(input_keys, output_keys)


def _compute_row_keys(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the bytes of every row and its class as one sortable element."""
    rows = np.empty((len(y), features.shape[1] + 1))
    rows[:, 0] = y
    rows[:, 1:] = features
    # Equal values must have equal bytes, so -0.0 and NaN are canonicalized.
    rows += 0.0
    rows[np.isnan(rows)] = np.nan
    return rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()


def _match_keys(input_keys: np.ndarray, output_keys: np.ndarray) -> np.ndarray:
    input_order = np.argsort(input_keys, kind="stable")
    sorted_input_keys = input_keys[input_order]
    group_starts = np.searchsorted(sorted_input_keys, output_keys, side="left")
    group_sizes = np.searchsorted(sorted_input_keys, output_keys, side="right") - group_starts

    matched_rows = np.flatnonzero(group_sizes)
    matched_rows = matched_rows[np.argsort(group_starts[matched_rows], kind="stable")]
    matched_starts = group_starts[matched_rows]
    occurrence_numbers = np.arange(len(matched_rows)) - np.searchsorted(matched_starts, matched_starts)

    source_indices = np.full(len(output_keys), SYNTHETIC, dtype=np.intp)
    source_indices[matched_rows] = input_order[
        matched_starts + occurrence_numbers % group_sizes[matched_rows]
    ]
    return source_indices
