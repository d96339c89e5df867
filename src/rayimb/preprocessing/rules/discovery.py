"""The search for all rules that the rows of a table support."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from rayimb.preprocessing.column_encoders import FeatureEncoder
from rayimb.preprocessing.row_hashing import hash_rows
from rayimb.preprocessing.rules.base import Rule
from rayimb.preprocessing.rules.evidence import RuleSample
from rayimb.preprocessing.rules.implication import find_implication_rules
from rayimb.preprocessing.rules.linear import find_linear_rules
from rayimb.preprocessing.rules.mapping import find_mapping_rules
from rayimb.preprocessing.rules.one_hot import find_one_hot_rules
from rayimb.preprocessing.rules.order import find_order_rules
from rayimb.preprocessing.rules.single_column import find_single_column_rules

_SAMPLE_ELEMENTS = 5_000_000
_SAMPLE_ROW_BOUNDS = (4_000, 20_000)
_MIN_ROWS = 20


def select_sample_rows(y: np.ndarray, column_count: int) -> np.ndarray:
    """Return the sorted indices of the rows to search. The largest classes are cut first."""
    row_count = int(np.clip(_SAMPLE_ELEMENTS // max(column_count, 1), *_SAMPLE_ROW_BOUNDS))
    if len(y) <= row_count:
        return np.arange(len(y))
    order = np.random.default_rng(0).permutation(len(y))
    ranks = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(ranks, kind="stable")[:row_count]])


def discover_rules(matrix: np.ndarray, y: np.ndarray, encoders: Sequence[FeatureEncoder]) -> list[Rule]:
    """Return the rules that `matrix`, with the classes `y`, supports, in the order of their repair."""
    if len(y) < _MIN_ROWS or not encoders:
        return []
    indices = select_sample_rows(y, len(encoders))
    indices = np.random.default_rng(0).permutation(_drop_copies(matrix, indices))
    if len(indices) < _MIN_ROWS:
        return []
    sample = RuleSample(matrix[indices], y[indices], encoders)
    rules: list[Rule] = []
    # Extreme values overflow in some candidates, which then fail their test.
    with np.errstate(all="ignore"):
        for find_rules in (find_one_hot_rules, find_linear_rules, partial(find_mapping_rules, matrix=matrix)):
            for rule in list(find_rules(sample)):
                sample.mark_related(rule)
                rules.append(rule)
        for find_rules in (find_implication_rules, find_single_column_rules, find_order_rules):
            rules += find_rules(sample)
    return rules


def _drop_copies(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `indices` without repeated rows, which are no further evidence, unless they repeat by chance."""
    rows = matrix[indices]
    _, positions = np.unique(hash_rows(rows), return_index=True)
    has_copies = len(positions) < len(rows) and any(
        2 * len(np.unique(column)) > len(positions) for column in rows[positions].T
    )
    return indices[np.sort(positions)] if has_copies else indices
