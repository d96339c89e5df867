"""The facts about a run that its statistics need besides the scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rayimb.config.defaults import DEFAULT_METRIC
from rayimb.config.split_rule import TargetLeak
from rayimb.config.traits import TUNED_METHOD, MethodTraits, MetricTraits, SplitterTraits
from rayimb.metrics.base import Metric
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.stats.bootstrap import PredictionLoader
from rayimb.stats.summary_records import Recommendation


@dataclass(frozen=True)
class SearchChoice:
    """The two pipelines that a search chose for the test, and whether it prefers `baseline`."""

    searched: Recommendation
    baseline: Recommendation
    prefers_baseline: bool


@dataclass(frozen=True, kw_only=True)
class SummaryContext:
    """The traits of a run's parts, its classes and access to its predictions.

    Attributes
    ----------
    metric_name : str
        The column of the scores by which methods are compared.
    decision_metric : Metric
        The objective of an exported model's threshold, if the run's metric scores probabilities.
    method_traits : mapping
        The traits of every method in the scores.
    labels : sequence of str
        The label of every class index.
    choice : SearchChoice or None
        The final choice of a search.
    fold_choices : mapping
        The choice that each test fold scores, which never saw that fold's scores.
    pending_baselines : sequence of str
        The baselines that have planned evaluations left. No method is compared while there are any.
    scored_trial_count : int
        The most choices that were scored on one test set. An extended search can have several.
    """

    metric_name: str
    metric_traits: MetricTraits
    method_traits: Mapping[str, MethodTraits]
    splitter_traits: SplitterTraits
    labels: Sequence[str]
    positive_class: int
    load_predictions: PredictionLoader
    decision_metric: Metric = STANDARD_METRICS[DEFAULT_METRIC]
    choice: SearchChoice | None = None
    fold_choices: Mapping[int, SearchChoice] = field(default_factory=dict)
    pending_baselines: Sequence[str] = ()
    scored_trial_count: int = 1
    target_leaks: Sequence[TargetLeak] = ()

    def get_cost_key(self, method: str) -> tuple[bool, float, str]:
        """Return the sort key of `method` in order of increasing cost. The best trial is the most costly."""
        return method == TUNED_METHOD, self.method_traits[method].cost_rank, method

    def get_bounds(self, metric_name: str) -> tuple[float | None, float | None]:
        """Return the bounds of `metric_name`, which is a standard metric or the run's metric."""
        if metric_name in STANDARD_METRICS:
            return STANDARD_METRICS[metric_name].get_bounds(len(self.labels))
        return self.metric_traits.bounds

    def clip_difference(self, difference: float) -> float:
        """Clip `difference` between two scores to plus or minus the range of the run's metric."""
        low, high = self.get_bounds(self.metric_name)
        if low is None or high is None or math.isnan(difference):
            return difference
        return min(max(difference, low - high), high - low)
