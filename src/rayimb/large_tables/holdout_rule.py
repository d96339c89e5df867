"""The extension of a split of the sample to all rows of a large table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rayimb.config.split_rule import SplitRule
from rayimb.large_tables.hashing import draw_uniform, hash_columns, hash_values
from rayimb.large_tables.partition_parser import LabeledRows
from rayimb.leakage.columns import convert_to_floats
from rayimb.leakage.duplicates import RowClusters
from rayimb.leakage.split_keys import list_entities
from rayimb.splitters.base import Split


class HeldOutRows(NamedTuple):
    """Masks and keys for the rows of a partition.

    Attributes
    ----------
    is_assigned : ndarray
        The rows on the test side of the split.
    is_scored : ndarray
        Those of them that share no group with a training row.
    groups, times : ndarray or None
        A hash of the group and the time of every row, if the split rule has them.
    """

    is_assigned: np.ndarray
    is_scored: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None


@dataclass(frozen=True, eq=False)
class HoldoutRule:
    """Decides for any row of the table whether it is a test row of one split.

    A row has a key at each level: its entities, its copies, and last its position. A key that the sample has
    on only one side keeps that side, and an unsampled key is a test key if its random number is in
    `interval`. A split by time instead tests the rows whose time is in `interval`.

    Attributes
    ----------
    copy_key_names : sequence of str
        The columns in which copies are equal, if `split_rule` groups them.
    test_keys, other_keys : sequence of ndarray
        By level, the keys of the sample's test rows, and of the rows that must stay apart from them.
    """

    split_rule: SplitRule
    copy_key_names: Sequence[str]
    test_keys: Sequence[np.ndarray]
    other_keys: Sequence[np.ndarray]
    interval: tuple[float, float]
    seed: int

    @classmethod
    def from_split(
        cls,
        sample: LabeledRows,
        feature_names: Sequence[str],
        split_rule: SplitRule,
        split: Split,
        preceding_test_count: int,
        seed: int,
    ) -> Self:
        """Extend `split` of the rows `sample`.

        The folds of a cross-validation partition the table if they have the same `seed`, and
        `preceding_test_count` is the number of test rows in the earlier folds.
        """
        copy_key_names = (
            RowClusters(sample.frame, feature_names).key_names if split_rule.groups_duplicates else ()
        )
        row_count = len(sample.y)
        if split_rule.time_column is None:
            other_indices = np.setdiff1d(np.arange(row_count), split.test)
            interval = (
                preceding_test_count / row_count,
                (preceding_test_count + len(split.test)) / row_count,
            )
        else:
            other_indices = split.train
            times = convert_to_floats(sample.frame[split_rule.time_column])
            test_times = times[split.test]
            interval = (test_times.min(), times[times > test_times.max()].min(initial=np.inf))
        levels = _compute_keys(sample, split_rule, copy_key_names)
        test_keys = [np.unique(keys[split.test]) for keys in levels]
        other_keys = [np.unique(keys[other_indices]) for keys in levels]
        return cls(split_rule, copy_key_names, test_keys, other_keys, interval, seed)

    def select_rows(self, rows: LabeledRows) -> HeldOutRows:
        """Apply the split to `rows`."""
        start, end = self.interval
        levels = _compute_keys(rows, self.split_rule, self.copy_key_names)
        is_assigned = np.zeros(len(rows.y), dtype=bool)
        overlaps = np.zeros(len(rows.y), dtype=bool)
        groups = levels[-1]
        # A key on both sides is no group, such as that of a default row, so the next level decides.
        is_undecided = np.ones(len(rows.y), dtype=bool)
        for keys, test_keys, other_keys in zip(levels, self.test_keys, self.other_keys, strict=True):
            is_test_key = pd.Index(keys).isin(test_keys)
            is_other_key = pd.Index(keys).isin(other_keys)
            draws = draw_uniform(keys, self.seed)
            is_assigned |= is_undecided & ~is_other_key & (is_test_key | ((start <= draws) & (draws < end)))
            overlaps |= is_other_key & ~is_test_key
            groups = np.where(is_undecided, keys, groups)
            is_undecided &= is_test_key & is_other_key
        times = None
        if self.split_rule.time_column is not None:
            times = convert_to_floats(rows.frame[self.split_rule.time_column])
            is_assigned = (start <= times) & (times < end)
        return HeldOutRows(is_assigned, is_assigned & ~overlaps, groups if len(levels) > 1 else None, times)


def _compute_keys(
    rows: LabeledRows, split_rule: SplitRule, copy_key_names: Sequence[str]
) -> list[np.ndarray]:
    """Return the keys of `rows` by level. A row with a missing entity is a group of its own."""
    positions = rows.row_indices.astype(np.uint64)
    entity_ids = (entity.extract_ids(rows.frame) for entity in list_entities(split_rule))
    levels = [np.where(ids.isna(), positions, hash_values(ids)) for ids in entity_ids]
    if copy_key_names:
        levels.append(hash_columns(rows.frame, copy_key_names))
    return [*levels, positions]
