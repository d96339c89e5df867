"""Nonparametric tests of methods over several data sets (Demšar 2006; Benavoli et al. 2016)."""

import math
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from rayimb.stats.significance_tests import ALPHA

# Scores that agree to this many decimals are tied. Smaller differences are rounding errors of the means.
TIE_DECIMALS = 12
_MIN_CORRELATION_SIZE = 3


class FriedmanTest(NamedTuple):
    """The chi-squared statistic of the null hypothesis that all methods have the same mean rank."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


def rank_methods(scores: pd.DataFrame) -> pd.DataFrame:
    """Rank each row of `scores` from 1 for the greatest. Ties share their mean rank, and NaN ranks last."""
    return scores.round(TIE_DECIMALS).rank(axis="columns", ascending=False, na_option="bottom")


def compute_friedman_test(ranks: np.ndarray) -> FriedmanTest | None:
    """Test `ranks` of shape `(dataset_count, method_count)`. Return None if either count is below 2.

    The statistic is corrected for ties. Unlike `scipy.stats.friedmanchisquare`, it accepts two methods.
    """
    if min(ranks.shape) < 2:
        return None
    degrees_of_freedom = ranks.shape[1] - 1
    deviations = ranks - ranks.mean()
    if not deviations.any():
        return FriedmanTest(0.0, degrees_of_freedom, 1.0)
    statistic = float(degrees_of_freedom * (deviations.sum(axis=0) ** 2).sum() / (deviations**2).sum())
    return FriedmanTest(statistic, degrees_of_freedom, float(special.chdtrc(degrees_of_freedom, statistic)))


def compute_wilcoxon_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value of the signed-rank test without the zeros, or NaN for no `differences`."""
    if not len(differences):
        return math.nan
    nonzero_differences = differences[differences != 0]
    return float(stats.wilcoxon(nonzero_differences).pvalue) if len(nonzero_differences) > 1 else 1.0


def count_required_datasets(pair_count: int) -> int:
    """Return the minimum data set count at which one of `pair_count` signed-rank tests can be significant.

    Examples
    --------
    >>> count_required_datasets(1), count_required_datasets(15)
    (6, 10)
    """
    # The smallest p-value on n data sets is 2 ** (1 - n), and Holm's correction multiplies it by the count.
    return math.floor(math.log2(pair_count / ALPHA)) + 2


def find_cliques(methods: Sequence[str], significant_pairs: Collection[frozenset[str]]) -> list[list[str]]:
    """Return the maximal groups of two or more consecutive `methods` that contain no significant pair.

    Examples
    --------
    >>> find_cliques(["a", "b", "c", "d"], [frozenset("ac"), frozenset("ad")])
    [['a', 'b'], ['b', 'c', 'd']]
    """
    cliques = []
    previous_end = 0
    for start in range(len(methods)):
        end = len(methods)
        while any(frozenset(pair) in significant_pairs for pair in combinations(methods[start:end], 2)):
            end -= 1
        if end > max(previous_end, start + 1):
            cliques.append(list(methods[start:end]))
        previous_end = end
    return cliques


def compute_spearman_correlation(first: pd.Series, second: pd.Series) -> float:
    """Return the rank correlation on the shared labels, or NaN if they are too few or a side is constant."""
    pairs = pd.concat([first, second], axis="columns", ignore_index=True).dropna()
    return float(pairs.corr("spearman", min_periods=_MIN_CORRELATION_SIZE).iloc[0, 1])
