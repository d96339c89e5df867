"""Means, ranks and paired differences of the methods in one table of scores."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from rayimb.config.traits import TUNED_METHOD, SignificanceTest
from rayimb.metrics.base import Predictions
from rayimb.metrics.ranking import ROC_AUC
from rayimb.stats.bootstrap import Bootstrap
from rayimb.stats.constant_pairs import find_constant_pairs
from rayimb.stats.minority_support import MinoritySupport, count_minority_support
from rayimb.stats.selection import PairedScores
from rayimb.stats.significance_tests import (
    ALPHA,
    Estimate,
    apply_holm_correction,
    compute_nan_mean,
    estimate_corrected_mean,
    get_significance_sign,
)
from rayimb.stats.summary_context import SummaryContext

# Scores that are equal after rounding to this many decimals are tied.
_TIE_DECIMALS = 12
_CHANCE_ROC_AUC = 0.5


class Difference(NamedTuple):
    """One method minus another. `sign` is 1 if the first is significantly better, -1 if worse, or else 0."""

    estimate: Estimate
    p_value: float
    sign: int


class MethodComparison:
    """The table `scores` as an array of shape `(method_count, classifier_count, split_count)`.

    A constant decision is never a gain. In rankings and differences, a constant pair of a method and a
    classifier therefore scores no better than the control with that classifier. `means` are not adjusted.

    Attributes
    ----------
    methods : list of str
        All methods, in order of increasing cost.
    complete_methods : list of str
        The methods that completed every evaluation that any method completed.
    scored_methods : list of str
        The methods whose mean is defined, best first.
    baseline : str or None
        The best baseline, or None while baselines are pending.
    constant_pairs : set of (str, str)
        The method and the classifier of every pair whose decisions are practically constant.
    excluded_pairs : set of (str, str)
        `constant_pairs` if the metric scores decisions. Empty for a metric of probabilities.
    test : {"corrected_t", "bootstrap"} or None
        The source of standard errors. None if the splitter rules out the test that fits the split count.
    """

    def __init__(
        self, scores: pd.DataFrame, context: SummaryContext, parent: MethodComparison | None = None
    ) -> None:
        self.scores = scores
        self.context = context
        self.metric_name = context.metric_name
        self.methods: list[str] = sorted(scores["method"].unique(), key=context.get_cost_key)
        self.classifiers: list[str] = sorted(scores["classifier"].unique())
        scores_by_split = scores.groupby(["repeat", "fold"])
        self.support: MinoritySupport = parent.support if parent else count_minority_support(scores, context)
        self.test: SignificanceTest | None = (
            parent.test if parent else _select_test(scores_by_split.ngroups, context)
        )
        self.constant_pairs: set[tuple[str, str]] = (
            parent.constant_pairs if parent else find_constant_pairs(scores, context)
        )
        scores_decisions = context.metric_traits.response_method == "predict"
        self.excluded_pairs = self.constant_pairs if scores_decisions else set()
        self._bootstrap: Bootstrap = parent._bootstrap if parent else Bootstrap(context.load_predictions)

        self._shape = (len(self.methods), len(self.classifiers), scores_by_split.ngroups)
        self._method_indices = pd.Index(self.methods).get_indexer(scores["method"])
        self._classifier_indices = pd.Index(self.classifiers).get_indexer(scores["classifier"])
        self._array_indices = (
            self._method_indices,
            self._classifier_indices,
            scores_by_split.ngroup().to_numpy(),
        )
        self._is_complete_row = (scores["status"] == "complete").to_numpy(dtype=bool)
        self._array_cache: dict[str, np.ndarray] = {}
        self._is_complete_method = self._find_complete_methods()
        self._test_train_ratio: float = (
            parent._test_train_ratio if parent else self._compute_test_train_ratio()
        )

        self.complete_methods = [self.methods[index] for index in np.flatnonzero(self._is_complete_method)]
        self.means = {method: self.compute_mean(method, self.metric_name) for method in self.methods}
        self._source_indices = self._find_score_sources()
        ranking = self.sort_best_first(self.methods)
        self.scored_methods = [method for method in ranking if not math.isnan(self.means[method])]
        baselines = [method for method in self.scored_methods if self._is_valid_baseline(method)]
        self.baseline = baselines[0] if baselines and not context.pending_baselines else None

    def select_classifier(self, classifier: str) -> MethodComparison:
        """Return the comparison of the evaluations of `classifier`."""
        return MethodComparison(self.scores[self.scores["classifier"] == classifier], self.context, self)

    def sort_best_first(self, methods: Iterable[str]) -> list[str]:
        """Sort `methods` by mean, with incomplete methods last and ties in order of increasing cost."""
        capped_scores = self._get_capped_scores()

        def get_sort_key(method: str) -> tuple[bool, float, tuple[bool, float, str]]:
            mean = self._average_method(capped_scores, method)
            loss = np.nan_to_num(-self.context.metric_traits.sign * mean, nan=np.inf)
            is_incomplete = method not in self.complete_methods
            return is_incomplete, round(float(loss), _TIE_DECIMALS), self.context.get_cost_key(method)

        return sorted(methods, key=get_sort_key)

    def compute_mean(self, method: str, column: str) -> float:
        """Average `column` of `method` over classifiers and then over splits.

        The mean of an incomplete method is adjusted for the difficulty of the evaluations that it lacks.
        """
        return self._average_method(self._get_array(column), method)

    def _average_method(self, array: np.ndarray, method: str) -> float:
        method_values = array[self.methods.index(method)]
        if method in self.complete_methods:
            return _average_splits(method_values)
        reference_array = array[self._is_complete_method] if self.complete_methods else array
        reference_values = compute_nan_mean(reference_array, axis=0)
        return _average_splits(method_values - reference_values) + _average_splits(reference_values)

    def estimate_mean(self, method: str) -> Estimate:
        """Return the mean of `method` with its standard error."""
        return replace(self._compute_estimate(self.metric_name, method), mean=self.means[method])

    def compare_with(self, reference: str) -> dict[str, Difference]:
        """Test every other method against `reference`, with Holm's correction."""
        estimates = self.estimate_differences(reference)
        p_values = {
            method: self.compute_p_value(estimate, method, reference)
            for method, estimate in estimates.items()
        }
        return self.apply_significance(estimates, apply_holm_correction(p_values))

    def estimate_differences(self, reference: str) -> dict[str, Estimate]:
        """Estimate every other method minus `reference` on the evaluations that both completed."""
        other_methods = [method for method in self.methods if method != reference]
        return {
            method: self._compute_estimate(self.metric_name, method, reference) for method in other_methods
        }

    def compute_p_value(self, difference: Estimate, method: str, reference: str | None) -> float:
        """Return the p-value of `difference`, but at least that of a unanimous sign test of the support.

        If `method` or `reference` is the best trial, Bonferroni's correction covers the best trials that
        were scored before it.
        """
        test_count = self.context.scored_trial_count if TUNED_METHOD in (method, reference) else 1
        min_p_value = min(1.0, 2.0 ** (1 - self.support.unit_count))
        return float(np.minimum(test_count * np.maximum(difference.p_value, min_p_value), 1))

    def apply_significance(
        self, estimates: dict[str, Estimate], p_values: dict[str, float]
    ) -> dict[str, Difference]:
        """Combine `estimates` with their corrected `p_values`."""
        differences = {}
        for method, estimate in estimates.items():
            sign = get_significance_sign(estimate.mean, p_values[method], self.context.metric_traits)
            differences[method] = Difference(estimate, p_values[method], sign)
        return differences

    def is_chance_level(self, method: str, alpha: float = ALPHA) -> bool:
        """Return whether the ROC AUC of `method` is defined and not above 0.5, one-sided at `alpha`."""
        roc_auc = self._compute_estimate(ROC_AUC.name, method)
        return replace(roc_auc, mean=max(roc_auc.mean - _CHANCE_ROC_AUC, 0.0)).p_value >= 2 * alpha

    def compute_ranks(self) -> dict[str, float]:
        """Average the ranks over classifiers and splits. Ties share a rank; a missing score ranks last."""
        scores = self._get_capped_scores().reshape(len(self.methods), -1)
        losses = -self.context.metric_traits.sign * scores
        ranks = pd.DataFrame(losses.round(_TIE_DECIMALS)).dropna(axis=1, how="all").rank(na_option="bottom")
        return dict(zip(self.methods, ranks.mean(axis=1), strict=True))

    def list_usable_classifiers(self, method: str) -> list[str]:
        """Return the classifiers that have a score with `method` and are not excluded as constant."""
        has_score = ~np.isnan(self._get_array(self.metric_name)[self.methods.index(method)]).all(axis=1)
        classifiers = compress(self.classifiers, has_score)
        return [classifier for classifier in classifiers if (method, classifier) not in self.excluded_pairs]

    def list_capped_classifiers(self, method: str) -> list[str]:
        """Return the classifiers whose constant decisions with `method` count for less than their score."""
        method_index = self.methods.index(method)
        return list(compress(self.classifiers, self._source_indices[method_index] != method_index))

    def get_paired_scores(self, pairs: Sequence[tuple[str, str]]) -> PairedScores:
        """Return the scores of the methods and classifiers `pairs` on the splits that all of them have."""
        sign = self.context.metric_traits.sign
        array = self._get_array(self.metric_name)
        indices = [(self.methods.index(method), self.classifiers.index(name)) for method, name in pairs]
        scores = sign * np.array([array[index] for index in indices])
        is_shared = ~np.isnan(scores).any(axis=0)
        if not is_shared.any():
            means = compute_nan_mean(scores, axis=1)
            return PairedScores(means, means[:, None])
        if self.test != "bootstrap" or self.support.unit_count < 2:
            repeats = self.scores.groupby(["repeat", "fold"])["repeat"].first().to_numpy()
            return PairedScores.from_folds(scores[:, is_shared], repeats[is_shared])
        replicates = sign * np.array(
            [
                self._average_resample_scores(self.metric_name, method, np.array([index[1]]), is_capped=False)
                for (method, _), index in zip(pairs, indices, strict=True)
            ]
        )
        return PairedScores(scores[:, 0], replicates[:, ~np.isnan(replicates).any(axis=0)])

    def select_pair(self, method: str, classifier: str) -> MethodComparison:
        """Return the comparison of the evaluations of `method` with `classifier`."""
        is_selected = (self.scores["method"] == method) & (self.scores["classifier"] == classifier)
        return MethodComparison(self.scores[is_selected], self.context, self)

    def load_pooled_predictions(self, method: str) -> Predictions:
        """Return the predictions of the complete evaluations of `method` in its first repeat."""
        scores = self.scores[(self.scores["method"] == method) & self._is_complete_row]
        evaluations = (
            scores[scores["repeat"] == scores["repeat"].min()].sort_values("fold").to_dict("records")
        )
        return Predictions.concatenate_parts([self.context.load_predictions(item) for item in evaluations])

    def _is_valid_baseline(self, method: str) -> bool:
        # The control counts even if it is constant, because a method that scores worse than it has no gain.
        traits = self.context.method_traits[method]
        return traits.is_baseline and (traits.is_control or bool(self.list_usable_classifiers(method)))

    def _find_score_sources(self) -> np.ndarray:
        """Return the index of the method whose scores count for a pair: `(method_count, classifier_count)`.

        The cap of an excluded pair is the control, or the worst method if no control is complete.
        """
        means = compute_nan_mean(self._get_array(self.metric_name), axis=2)
        utilities = self.context.metric_traits.sign * means
        method_indices = np.indices(utilities.shape)[0]
        is_control = np.array([self.context.method_traits[method].is_control for method in self.methods])
        is_cap = self._is_complete_method & is_control
        if not is_cap.any():
            is_cap = self._is_complete_method
        cap_utilities = np.where(is_cap[:, None] & ~np.isnan(utilities), utilities, np.inf)
        is_excluded = np.array(
            [[(method, name) in self.excluded_pairs for name in self.classifiers] for method in self.methods]
        )
        is_capped = is_excluded & (utilities > cap_utilities.min(axis=0))
        return np.where(is_capped, cap_utilities.argmin(axis=0), method_indices)

    def _get_capped_scores(self) -> np.ndarray:
        scores = self._get_array(self.metric_name)
        capped_scores = scores[self._source_indices, np.arange(len(self.classifiers))]
        return np.where(np.isnan(scores), np.nan, capped_scores)

    def _find_complete_methods(self) -> np.ndarray:
        is_complete = np.zeros(self._shape, dtype=bool)
        is_complete[self._array_indices] = self._is_complete_row
        # An evaluation that all methods failed is excluded for all of them, unless there is only one method.
        is_required = is_complete.any(axis=0) | (len(self.methods) == 1)
        return (is_complete == is_required).all(axis=(1, 2)) & is_complete.any(axis=(1, 2))

    def _compute_test_train_ratio(self) -> float:
        # The sizes of a split are the smallest over the methods that remove no rows, which excludes both
        # the synthetic rows of a leaky table and the effect of undersampling. Forward-chaining folds
        # have growing training sets, and the mean of their ratios exceeds that of k-fold cross-validation,
        # which widens the intervals.
        retains_rows = np.array(
            [not self.context.method_traits[method].removes_rows for method in self.methods]
        )
        if np.isnan(self._get_array("n_train")[retains_rows]).all():
            retains_rows[:] = True
        test_sizes = np.fmin.reduce(self._get_array("n_test")[retains_rows], axis=(0, 1))
        train_sizes = np.fmin.reduce(self._get_array("n_train")[retains_rows], axis=(0, 1))
        return float(compute_nan_mean(test_sizes / train_sizes))

    def _get_array(self, column: str) -> np.ndarray:
        """Return `column` of the scores as a three-dimensional array, with NaN for failed evaluations."""
        if column not in self._array_cache:
            array = np.full(self._shape, np.nan)
            if column in self.scores:
                values = self.scores[column].to_numpy(dtype=float, na_value=np.nan)
                array[self._array_indices] = np.where(self._is_complete_row, values, np.nan)
            self._array_cache[column] = array
        return self._array_cache[column]

    def _compute_estimate(self, metric_name: str, method: str, reference: str | None = None) -> Estimate:
        """Estimate the mean of `metric_name` for `method`, minus that of `reference` if it is not None."""
        is_difference = reference is not None
        array = self._get_capped_scores() if is_difference else self._get_array(metric_name)
        values = array[self.methods.index(method)]
        if reference is not None:
            values = values - array[self.methods.index(reference)]
        split_means = compute_nan_mean(values, axis=0)
        estimate = estimate_corrected_mean(split_means[~np.isnan(split_means)], self._test_train_ratio)
        if self.test == "corrected_t":
            return estimate
        if self.test is None or math.isnan(estimate.mean) or self.support.unit_count < 2:
            return Estimate(estimate.mean)
        classifier_indices = np.flatnonzero(~np.isnan(values[:, 0]))
        resample_scores = self._average_resample_scores(
            metric_name, method, classifier_indices, is_capped=is_difference
        )
        if reference is not None:
            reference_scores = self._average_resample_scores(
                metric_name, reference, classifier_indices, is_capped=True
            )
            resample_scores = resample_scores - reference_scores
        return Estimate(estimate.mean, float(pd.Series(resample_scores).std()), self.support.unit_count - 1)

    def _average_resample_scores(
        self, metric_name: str, method: str, classifier_indices: np.ndarray, *, is_capped: bool
    ) -> np.ndarray:
        method_index = self.methods.index(method)
        sources = self._source_indices[method_index, self._classifier_indices] if is_capped else method_index
        is_source = self._method_indices == sources
        evaluations = self.scores[is_source & np.isin(self._classifier_indices, classifier_indices)]
        resample_scores = [
            self._bootstrap.get_scores(evaluation, metric_name)
            for evaluation in evaluations.to_dict("records")
        ]
        return np.mean(resample_scores, axis=0)


def _select_test(split_count: int, context: SummaryContext) -> SignificanceTest | None:
    test: SignificanceTest = "bootstrap" if split_count == 1 else "corrected_t"
    return test if test in context.splitter_traits.significance_tests else None


def _average_splits(values: np.ndarray) -> float:
    """Average `values`, shaped `(classifier_count, split_count)`, over classifiers and then over splits."""
    return float(compute_nan_mean(compute_nan_mean(values, axis=0)))
