"""Pairs of a method and a classifier whose decisions are constant, found in the confusion matrices."""

import numpy as np
import pandas as pd

from rayimb.metrics.constant_decisions import has_constant_decisions
from rayimb.metrics.decision import is_one_vs_rest
from rayimb.stats.summary_context import SummaryContext


def find_constant_pairs(scores: pd.DataFrame, context: SummaryContext) -> set[tuple[str, str]]:
    """Return the method and the classifier of every practically constant pair in the table `scores`."""
    is_binary = is_one_vs_rest(context.metric_name, context.metric_traits)
    positive_class = context.positive_class if is_binary else None
    matrices_by_pair: dict[tuple[str, str], list[np.ndarray]] = {}
    evaluations = scores.loc[scores["status"] == "complete", ["method", "classifier", "confusion"]]
    for method, classifier, matrix in evaluations.itertuples(index=False, name=None):
        matrices_by_pair.setdefault((method, classifier), []).append(np.array(matrix))
    return {
        pair
        for pair, matrices in matrices_by_pair.items()
        if has_constant_decisions(matrices, positive_class)
    }
