"""The groups and the timestamps that a split rule assigns to the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rayimb.config.split_rule import SplitRule
from rayimb.errors import InputError, format_option
from rayimb.leakage.columns import isolate_missing_codes
from rayimb.leakage.duplicates import group_copies
from rayimb.leakage.entities import Entity


@dataclass(frozen=True, eq=False)
class SplitKeys:
    """The keys of every row, each None if the rule has no such part.

    Attributes
    ----------
    groups : ndarray or None
        Dense int64 codes in order of first occurrence. Rows with an equal code stay on one side of a split.
    timestamps : ndarray or None
        Dense int64 ranks of the times.
    """

    groups: np.ndarray | None = None
    timestamps: np.ndarray | None = None


def compute_split_keys(frame: pd.DataFrame, feature_names: Sequence[str], rule: SplitRule) -> SplitKeys:
    """Compute the keys that `rule` assigns to `frame`, the labeled rows with all columns.

    Duplicates are equal in `feature_names`. Entities that share a duplicate become one group, and a row
    with a missing entity is a group of its own.

    Examples
    --------
    >>> frame = pd.DataFrame({"patient": ["a", "b", "a", None], "day": [9, 2, 2, 5]})
    >>> compute_split_keys(frame, [], SplitRule(group_columns=("patient",), time_column="day"))
    SplitKeys(groups=array([0, 1, 0, 2]), timestamps=array([2, 0, 0, 1]))
    """
    entities = list_entities(rule)
    partitions = [entity.encode_rows(frame) for entity in entities]
    if rule.groups_duplicates:
        # Chance duplicates would link all entities into one group.
        partitions.append(group_copies(frame, feature_names, only_improbable=bool(entities)))
    groups = _merge_partitions([isolate_missing_codes(codes) for codes in partitions]) if partitions else None
    return SplitKeys(groups, None if rule.time_column is None else _rank_times(frame, rule.time_column))


def list_entities(rule: SplitRule) -> list[Entity]:
    """Return the entities whose rows `rule` keeps together."""
    entities = [Entity(name) for name in rule.group_columns]
    if rule.prefix_column is not None:
        entities.append(Entity(rule.prefix_column, rule.prefix_pattern))
    return entities


def _merge_partitions(partitions: Sequence[np.ndarray]) -> np.ndarray:
    """Return the connected components of the rows that have an equal code in one of `partitions`."""
    components = partitions[0]
    if len(partitions) > 1:
        # Only runs get here, and `inspect` must not pay for this import.
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        offsets = np.cumsum([codes.max() + 1 for codes in partitions])
        sources = np.tile(partitions[0], len(partitions) - 1)
        targets = np.concatenate(
            [codes + offset for codes, offset in zip(partitions[1:], offsets, strict=False)]
        )
        graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(offsets[-1], offsets[-1]))
        _, node_components = connected_components(graph, directed=False)
        components = node_components[partitions[0]]
    codes, _ = pd.factorize(components)
    return codes.astype(np.int64)


def _rank_times(frame: pd.DataFrame, name: str) -> np.ndarray:
    ranks, _ = pd.factorize(frame[name], sort=True)
    if missing_count := np.count_nonzero(ranks < 0):
        raise InputError(
            f"The time column {name!r} has missing values (rows: {missing_count:,}). Add the values, remove "
            f"the rows or change {format_option('time_column')}."
        )
    return ranks.astype(np.int64)
