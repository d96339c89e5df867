"""The comparison of methods over the data sets of a suite, by the rules in `docs/suites.md`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from rayimb.config.traits import MethodTraits, MetricTraits
from rayimb.errors import InputError, format_suggestion
from rayimb.stats import rank_tests
from rayimb.stats.significance_tests import ALPHA, apply_holm_correction
from rayimb.stats.verdict_text import join_names
from rayimb.text import format_count


class PairResult(NamedTuple):
    """One method against another, on the data sets where both have a score.

    Attributes
    ----------
    gain : float
        The mean improvement of the score. It is positive if the method is better, also for a loss.
    p_value, holm_p_value : float
        Of the Wilcoxon signed-rank test, before and after Holm's correction over all pairs.
    sign : int
        1 if the method is significantly better, -1 if significantly worse, or else 0.
    """

    gain: float
    win_count: int
    tie_count: int
    loss_count: int
    p_value: float
    holm_p_value: float
    sign: int


@dataclass(frozen=True, eq=False)
class SuiteComparison:
    """The statistics of `scores`, which has a row for each data set and a column for each method."""

    scores: pd.DataFrame
    metric_name: str
    metric_traits: MetricTraits
    method_traits: Mapping[str, MethodTraits]

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """The rank of each method on each data set."""
        return rank_tests.rank_methods(self.metric_traits.sign * self.scores)

    @cached_property
    def mean_ranks(self) -> pd.Series:
        """The mean rank by method, best first."""
        return self.ranks.mean().sort_values(kind="stable")

    @cached_property
    def methods(self) -> list[str]:
        """The method names, best first."""
        return list(self.mean_ranks.index)

    @cached_property
    def baseline(self) -> str:
        """The baseline with the best mean rank or, without any baseline, the cheapest method."""
        baselines = [method for method in self.methods if self.method_traits[method].is_baseline]
        cheapest_method = min(self.methods, key=lambda method: self.method_traits[method].cost_rank)
        return baselines[0] if baselines else cheapest_method

    @cached_property
    def friedman_test(self) -> rank_tests.FriedmanTest | None:
        return rank_tests.compute_friedman_test(self.ranks.to_numpy())

    @cached_property
    def pairs(self) -> dict[tuple[str, str], PairResult]:
        """The result of each method against each other method."""
        gains = {pair: self.compute_gains(*pair).to_numpy() for pair in combinations(self.methods, 2)}
        p_values = {pair: rank_tests.compute_wilcoxon_p_value(values) for pair, values in gains.items()}
        holm_p_values = apply_holm_correction(p_values)
        results = {}
        for pair, values in gains.items():
            for key, signed_values in (pair, values), (pair[::-1], -values):
                results[key] = self._create_pair_result(signed_values, p_values[pair], holm_p_values[pair])
        return results

    @cached_property
    def cliques(self) -> list[list[str]]:
        """The groups of methods with adjacent ranks and no significant difference."""
        significant_pairs = {frozenset(pair) for pair, result in self.pairs.items() if result.sign}
        return rank_tests.find_cliques(self.methods, significant_pairs)

    def select_baseline(self, baseline: str | None) -> str:
        """Validate and return `baseline`, which may be any method. The default is `self.baseline`."""
        if baseline is not None and baseline not in self.methods:
            raise InputError(
                f"The suite has no method {baseline!r}. {format_suggestion(baseline, self.methods)}"
            )
        return baseline or self.baseline

    def compute_gains(self, method: str, other: str) -> pd.Series:
        """Return the improvement of `method` over `other` on each data set where both have a score."""
        differences = (self.scores[method] - self.scores[other]).dropna()
        return (self.metric_traits.sign * differences).round(rank_tests.TIE_DECIMALS)

    def list_opponents(self, method: str, sign: int) -> list[str]:
        """Return the methods against which the result of `method` has `sign`, best first."""
        return [other for other in self.methods if other != method and self.pairs[method, other].sign == sign]

    def format_verdict(self) -> str:
        """State the best method, and which methods differ from it and from the baseline."""
        datasets = format_count(len(self.scores), "data set")
        if len(self.methods) < 2:
            return f"Only {self.methods[0]} has scores on the {datasets}, so there is nothing to compare."
        best_rank = self.mean_ranks.min()
        leaders = [method for method in self.methods if self.mean_ranks[method] == best_rank]
        sentences = [
            f"{join_names(leaders)} {'share' if leaders[1:] else 'has'} the best mean rank, {best_rank:.2f} "
            f"of {len(self.methods)}, by {self.metric_name} on {datasets}."
        ]
        if not any(result.sign for result in self.pairs.values()):
            return " ".join([*sentences, self._explain_no_difference()])
        best_method = self.methods[0]
        if beaten_methods := self.list_opponents(best_method, 1):
            sentences.append(f"{best_method} is significantly better than {join_names(beaten_methods)}.")
        if similar_methods := self.list_opponents(best_method, 0):
            sentences.append(
                f"{best_method} does not differ significantly from {join_names(similar_methods)}."
            )
        if self.method_traits[self.baseline].is_baseline:
            winners = self.list_opponents(self.baseline, -1)
            verb = "beat" if winners[1:] else "beats"
            sentences.append(
                f"{join_names(winners or ['No method'])} {verb} the best baseline, {self.baseline}."
            )
        return " ".join(sentences)

    def _explain_no_difference(self) -> str:
        required_count = rank_tests.count_required_datasets(math.comb(len(self.methods), 2))
        if len(self.scores) < required_count:
            return (
                f"That is too few to tell: with {len(self.methods)} methods, a significant difference needs "
                f"at least {required_count} data sets."
            )
        return "No two methods differ significantly."

    def _create_pair_result(self, gains: np.ndarray, p_value: float, holm_p_value: float) -> PairResult:
        is_significant = holm_p_value < ALPHA and self.friedman_test and self.friedman_test.p_value < ALPHA
        # The test is about the signed ranks, whose sum can have another sign than the mean gain.
        signed_ranks = np.sign(gains) * pd.Series(np.abs(gains)).where(gains != 0).rank()
        return PairResult(
            gain=float(gains.mean()) if len(gains) else math.nan,
            win_count=int((gains > 0).sum()),
            tie_count=int((gains == 0).sum()),
            loss_count=int((gains < 0).sum()),
            p_value=p_value,
            holm_p_value=holm_p_value,
            sign=int(np.sign(signed_ranks.sum())) if is_significant else 0,
        )
