"""Application of a configured sampler to training data, one pipeline step at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rayimb.errors import TrainingError
from rayimb.methods.base import ResampleResult
from rayimb.methods.imblearn_adapter.encodings import prepare_encoding
from rayimb.methods.imblearn_adapter.introspection import list_steps
from rayimb.methods.imblearn_adapter.row_matching import SYNTHETIC, match_rows
from rayimb.methods.imblearn_adapter.strategies import create_step_labels, resolve_strategies
from rayimb.methods.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class _StepRows:
    """The rows between two steps. `source_indices` are training row indices, or `SYNTHETIC`."""

    matrix: np.ndarray
    y: np.ndarray
    source_indices: np.ndarray
    notes: tuple[str, ...] = ()


def apply_sampler(sampler: Any, data: TrainingData) -> ResampleResult:
    """Call `fit_resample` of every step of `sampler`, which is modified, and map the output back to `data`.

    If the output has several copies of a real row, the first is retained and the others are synthetic.
    """
    rng = np.random.default_rng(data.seed)
    all_indices = np.arange(len(data.y))
    rows = _StepRows(data.matrix, data.y, all_indices)
    for _, step in list_steps(sampler):
        rows = _apply_step(step, rows, data, rng)

    is_first_copy = np.zeros(len(rows.y), dtype=bool)
    is_first_copy[np.unique(rows.source_indices, return_index=True)[1]] = True
    is_retained = is_first_copy & (rows.source_indices != SYNTHETIC)
    retained_indices = rows.source_indices[is_retained]
    return ResampleResult(
        rows.matrix[~is_retained],
        rows.y[~is_retained],
        rows.notes,
        None if np.array_equal(retained_indices, all_indices) else retained_indices,
    )


def _apply_step(step: Any, rows: _StepRows, data: TrainingData, rng: np.random.Generator) -> _StepRows:
    resolve_strategies(step, rows.y, data.classes, rows.matrix.shape[1])
    encoding = prepare_encoding(step, data, rows.matrix)
    labels = create_step_labels(step, data.classes)
    output = step.fit_resample(encoding.create_input(), labels[rows.y])
    try:
        if not isinstance(output, tuple | list) or len(output) < 2:
            raise TrainingError(f"Expected the tuple (X, y), got {type(output).__name__}.")
        features = encoding.parse_output(output[0])
        y = _parse_output_labels(output[1], labels, len(features))
        if len(emptied_classes := np.setdiff1d(rows.y, y)):
            raise TrainingError(
                f"No rows of class {data.labels[emptied_classes[0]]!r} remain. Exclude that class with the "
                "sampler's sampling_strategy, or use another method."
            )
    except TrainingError as error:
        raise TrainingError(f"{type(step).__name__}.fit_resample returned invalid output. {error}") from None

    input_indices = match_rows(encoding.features, rows.y, features, y, getattr(step, "sample_indices_", None))
    is_synthetic = input_indices == SYNTHETIC
    matrix = rows.matrix[input_indices]
    if is_synthetic.any():
        synthetic_matrix = encoding.decode(features[is_synthetic].astype(float), y[is_synthetic], rng)
        matrix[is_synthetic] = data.codec.round_to_valid_values(synthetic_matrix, rng)
    source_indices = np.where(is_synthetic, SYNTHETIC, rows.source_indices[input_indices])
    return _StepRows(matrix, y, source_indices, (*rows.notes, *encoding.notes))


def _parse_output_labels(output_y: Any, labels: np.ndarray, row_count: int) -> np.ndarray:
    """Convert the sampler's output `output_y` to indices into `labels`, or raise a `TrainingError`."""
    values = np.asarray(output_y)
    if values.shape not in ((row_count,), (row_count, 1)):
        raise TrainingError(f"y has shape {values.shape}, but X has {row_count:,} rows.")
    codes, distinct_labels = pd.factorize(values.ravel(), use_na_sentinel=False)
    class_index_by_label = {label: index for index, label in enumerate(labels.tolist())}
    class_indices = []
    for label in distinct_labels.tolist():
        if label not in class_index_by_label:
            raise TrainingError(f"y contains the unknown label {label!r}. The labels are {labels.tolist()}.")
        class_indices.append(class_index_by_label[label])
    return np.array(class_indices, dtype=np.int64)[codes]
