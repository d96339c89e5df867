"""Scoring of all held-out rows of a large table, with a bounded summary of the predictions.

Every classifier predicts every held-out row. The confusion matrices are summed exactly. Of the predictions
themselves an importance sample is retained, with the same rows for every classifier, so that the bootstrap
stays paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rayimb.backend.calls import Failure, create_failure
from rayimb.classifiers.fitted import FittedClassifier
from rayimb.io.partitions import PartitionRows
from rayimb.large_tables.holdout_rule import HoldoutRule
from rayimb.large_tables.partition_parser import PartitionParser
from rayimb.methods.objective import Objective
from rayimb.metrics.base import Predictions
from rayimb.metrics.tally import divide_safely
from rayimb.preprocessing.table_codec import TableCodec

# These bound the one-hot features or the kernel matrix of a batch, and the probabilities of all classifiers.
_MAX_BATCH_ROW_COUNT = 32_768
_MAX_BATCH_PROBABILITY_COUNT = 2**24
_SCALING_ITERATION_COUNT = 8


@dataclass(frozen=True, eq=False)
class HoldoutScorer:
    """Everything that a task needs to score a partition.

    `retention_rates` is the fraction of every class whose predictions are retained.
    """

    parser: PartitionParser
    rule: HoldoutRule
    codec: TableCodec
    classifiers: Sequence[FittedClassifier]
    column_names: Sequence[str]
    retention_rates: np.ndarray


class _BatchPredictions(NamedTuple):
    """One classifier's retained predictions, and the row count and total weight of every confusion cell."""

    probabilities: np.ndarray
    predicted: np.ndarray
    cell_counts: np.ndarray
    cell_weights: np.ndarray


class _ScoredBatch(NamedTuple):
    """The retained `rows` of a batch, the values of the metric's `columns`, and one result per classifier."""

    rows: pd.DataFrame
    columns: pd.DataFrame
    results: list[_BatchPredictions | Failure]


class ScoredPartition(NamedTuple):
    """The scored `batches`, and the total weight by class of the rows that the split assigns to the test."""

    batches: list[_ScoredBatch]
    assigned_weights: np.ndarray


def score_partition(rows: PartitionRows, row_offset: int, scorer: HoldoutScorer) -> ScoredPartition:
    """Predict the held-out rows among `rows`, which start at the position `row_offset`."""
    parser = scorer.parser
    class_count = len(scorer.retention_rates)
    dataset = parser.parse_rows(rows)
    if dataset is None:
        return ScoredPartition([], np.zeros(class_count))
    labeled = parser.select_labeled_rows(dataset, row_offset)
    held_out = scorer.rule.select_rows(labeled)
    values = parser.read_row_values(labeled.frame, scorer.column_names)
    weights = np.ones(len(labeled.y)) if values.weights is None else values.weights
    fields = {"y": labeled.y, "index": labeled.row_indices, "weight": weights}
    keys = {"group": held_out.groups, "time": held_out.times}
    table = pd.DataFrame(fields | {name: key for name, key in keys.items() if key is not None})
    columns = pd.DataFrame(dict(values.columns), index=table.index)

    scored_indices = np.flatnonzero(held_out.is_scored)
    batch_size = min(
        _MAX_BATCH_PROBABILITY_COUNT // (class_count * len(scorer.classifiers)), _MAX_BATCH_ROW_COUNT
    )
    batches = []
    for start in range(0, len(scored_indices), batch_size):
        indices = scored_indices[start : start + batch_size]
        matrix = scorer.codec.encode(labeled.frame.take(indices))
        batches.append(_score_batch(matrix, table.take(indices), columns.take(indices), scorer))
    return ScoredPartition(batches, np.bincount(labeled.y, weights * held_out.is_assigned, class_count))


def _score_batch(
    matrix: np.ndarray, rows: pd.DataFrame, columns: pd.DataFrame, scorer: HoldoutScorer
) -> _ScoredBatch:
    y = rows["y"].to_numpy()
    weights = rows["weight"].to_numpy()
    class_count = len(scorer.retention_rates)
    results: list[_BatchPredictions | Failure] = []
    best_ranks = np.full(len(y), len(y))
    for classifier in scorer.classifiers:
        try:
            probabilities, predicted = classifier.predict(matrix)
        except Exception as error:
            results.append(create_failure(error))
            continue
        cells = y * class_count + predicted
        cell_totals = (np.bincount(cells, values, class_count**2) for values in (None, weights))
        results.append(_BatchPredictions(probabilities, predicted, *cell_totals))
        ranks = _rank_within_classes(probabilities[np.arange(len(y)), y], y)
        # A cell must retain a row, which can then take the cell's total weight.
        ranks[~pd.Index(cells).duplicated()] = 0
        best_ranks = np.minimum(best_ranks, ranks)
    rates = _compute_retention_probabilities(best_ranks, y, scorer.retention_rates)
    rng = np.random.default_rng([scorer.rule.seed, rows["index"].iloc[0]])
    retained = np.flatnonzero(rng.random(len(y)) < rates)
    return _ScoredBatch(
        rows.assign(weight=weights / rates).take(retained),
        columns.take(retained),
        [
            result
            if isinstance(result, Failure)
            else result._replace(
                probabilities=result.probabilities[retained], predicted=result.predicted[retained]
            )
            for result in results
        ],
    )


def _rank_within_classes(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the rank, from 0, of each of `values` among those of its class."""
    ranks = np.empty(len(y), dtype=np.int64)
    for class_index in np.unique(y):
        indices = np.flatnonzero(y == class_index)
        ranks[indices[np.argsort(values[indices])]] = np.arange(len(indices))
    return ranks


def _compute_retention_probabilities(ranks: np.ndarray, y: np.ndarray, class_rates: np.ndarray) -> np.ndarray:
    """Return probabilities `min(1, scale / rank)` whose mean in each class is about its `class_rates`.

    The rows of low rank are the worst errors of some classifier. They decide precision at a low class rate.
    """
    target_counts = class_rates * np.bincount(y, minlength=len(class_rates))
    scales = np.maximum(target_counts, 1)
    for _ in range(_SCALING_ITERATION_COUNT):
        expected_counts = np.bincount(y, np.minimum(scales[y] / (ranks + 1), 1), len(class_rates))
        scales = np.maximum(scales * divide_safely(target_counts, expected_counts, 1.0), 1)
    return np.where(class_rates[y] < 1, np.minimum(scales[y] / (ranks + 1), 1), 1.0)


class HoldoutPredictions:
    """The results of `score_partition` for all `partitions` of a table."""

    def __init__(self, partitions: Sequence[ScoredPartition], objective: Objective) -> None:
        self._batches = [batch for partition in partitions for batch in partition.batches]
        self._assigned_weights = np.sum([partition.assigned_weights for partition in partitions], axis=0)
        rows = pd.concat([batch.rows for batch in self._batches])
        columns = pd.concat([batch.columns for batch in self._batches])
        y = rows["y"].to_numpy()
        self._template = Predictions(
            y=y,
            probabilities=np.empty((len(y), 0)),
            predicted=y,
            positive_class=objective.positive_class,
            classes=objective.classes,
            row_indices=rows["index"].to_numpy(),
            groups=pd.factorize(rows["group"])[0] if "group" in rows else None,
            timestamps=pd.factorize(rows["time"], sort=True)[0] if "time" in rows else None,
            weights=rows["weight"].to_numpy(),
            columns={str(name): column.to_numpy() for name, column in columns.items()},
        )

    def merge_batches(self, classifier_index: int) -> tuple[Predictions, np.ndarray] | Failure:
        """Return the weighted predictions and the exact confusion matrix of one classifier."""
        parts = []
        for batch in self._batches:
            if isinstance(result := batch.results[classifier_index], Failure):
                return result
            parts.append(result)
        class_count = len(self._assigned_weights)
        cell_counts = np.sum([part.cell_counts for part in parts], axis=0).reshape(class_count, -1)
        cell_weights = np.sum([part.cell_weights for part in parts], axis=0).reshape(class_count, -1)
        # Rows that overlap the training rows are not scored, which must not change the class rates.
        cell_weights *= divide_safely(self._assigned_weights, cell_weights.sum(axis=1), 1.0)[:, None]
        predicted = np.concatenate([part.predicted for part in parts])
        cells = self._template.y * class_count + predicted
        weights = self._template.get_weights()
        # With the exact total in every cell, every metric of decisions is that of all held-out rows.
        factors = divide_safely(cell_weights.ravel(), np.bincount(cells, weights, class_count**2), 1.0)
        predictions = replace(
            self._template,
            probabilities=np.concatenate([part.probabilities for part in parts]),
            predicted=predicted,
            weights=weights * factors[cells],
        )
        return predictions, cell_counts
