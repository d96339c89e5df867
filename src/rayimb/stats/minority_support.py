"""The number of minority-class test rows behind the statistics of a table."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rayimb.schema.class_labels import find_minority_class
from rayimb.stats.summary_context import SummaryContext
from rayimb.stats.time_blocks import assign_time_blocks


@dataclass(frozen=True)
class MinoritySupport:
    """The sample size of a table.

    Attributes
    ----------
    label : str
        The minority class.
    row_count : int
        Its distinct test rows.
    unit_count : int
        The independent rows, or groups if `is_grouped`, that limit the precision of the metric. Rows
        that are split by time count as at most their time blocks.
    episode_count : int or None
        If the rows are split by time, the number of independent rows that would be as informative.
    """

    label: str = ""
    row_count: int = 0
    unit_count: int = 0
    is_grouped: bool = False
    episode_count: int | None = None

    @property
    def is_temporal(self) -> bool:
        """Whether the rows are split by time."""
        return self.episode_count is not None

    @property
    def effective_count(self) -> int:
        """The number of independent minority rows, groups or episodes."""
        return min(self.row_count, self.unit_count if self.episode_count is None else self.episode_count)


def count_minority_support(scores: pd.DataFrame, context: SummaryContext) -> MinoritySupport:
    """Count the test rows of the table `scores` from the predictions of one complete evaluation per split."""
    evaluations = scores[scores["status"] == "complete"].drop_duplicates(["repeat", "fold"])
    split_predictions = [
        context.load_predictions(evaluation) for evaluation in evaluations.to_dict("records")
    ]
    if not split_predictions:
        return MinoritySupport()
    y = np.concatenate([predictions.y for predictions in split_predictions])
    row_indices = np.concatenate([np.asarray(predictions.row_indices) for predictions in split_predictions])
    groups = [predictions.groups for predictions in split_predictions if predictions.groups is not None]
    # The synthetic test rows of a leaky table all have the index -1, but count as distinct units.
    is_synthetic = row_indices < 0
    synthetic_ids = -1 - np.arange(len(y))
    row_ids = np.where(is_synthetic, synthetic_ids, row_indices)
    unit_ids = np.where(is_synthetic, synthetic_ids, np.concatenate(groups)) if groups else row_ids

    first_occurrences = np.unique(row_ids, return_index=True)[1]
    class_sizes = np.bincount(y[first_occurrences], minlength=len(context.labels))
    positive_class = context.positive_class
    if len(context.labels) == 2:
        minority_class = (
            positive_class if class_sizes[positive_class] == class_sizes.min() else 1 - positive_class
        )
        is_counted = y == minority_class
    elif context.metric_traits.class_scope == "positive":
        minority_class = positive_class
        is_counted = y == positive_class
    else:
        minority_class = find_minority_class(class_sizes) if len(y) else positive_class
        is_counted = y != class_sizes.argmax()
    support = MinoritySupport(
        label=context.labels[minority_class],
        row_count=int(class_sizes[minority_class]),
        unit_count=len(np.unique(unit_ids[is_counted])),
        is_grouped=bool(groups),
    )
    timestamps = [item.timestamps for item in split_predictions if item.timestamps is not None]
    if not timestamps or not len(y):
        return support
    blocks = assign_time_blocks(y[first_occurrences], np.concatenate(timestamps)[first_occurrences])
    counted_blocks = blocks.indices[is_counted[first_occurrences]]
    episode_count = min(support.unit_count, math.ceil(len(counted_blocks) / blocks.correlation_length))
    unit_count = min(episode_count, len(np.unique(counted_blocks)))
    return replace(support, unit_count=unit_count, episode_count=episode_count)
