"""The records of a run summary, and their stored form in `summary.json`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from rayimb.config.search_space import ParamValues
from rayimb.config.traits import MetricTraits
from rayimb.stats.significance_tests import ALPHA, get_significance_sign

type Outcome = Literal["better", "no_gain", "too_few", "none_finished", "pending", "target_leak"]
type JsonObject = dict[str, Any]

# Attribute name -> stored key.
_RESULT_KEYS = {
    "method": "method",
    "mean": "mean",
    "low": "low",
    "high": "high",
    "difference": "difference",
    "difference_low": "difference_low",
    "difference_high": "difference_high",
    "p_value": "p",
    "rank": "rank",
    "seconds": "seconds",
    "metric_means": "metrics",
    "failed_count": "failed",
    "notes": "notes",
}
_TABLE_KEYS = {
    "protocol": "protocol",
    "ratio": "ratio",
    "is_leaky": "leaky",
    "baseline": "baseline",
    "verdict": "verdict",
}
_SUMMARY_KEYS = {"metric": "metric", "test_description": "test", "verdict": "verdict", "outcome": "outcome"}
_RECOMMENDATION_KEYS = {"method": "method", "classifier": "classifier"}
_ESTIMATE_KEYS = {
    "score": "score",
    "low": "low",
    "high": "high",
    "precision": "precision",
    "recall": "recall",
    "specificity": "specificity",
    "brier": "brier",
}
_TEST_KEYS = {
    "classifier": "classifier",
    "baseline_method": "baseline",
    "baseline_classifier": "baseline_classifier",
    "difference": "difference",
    "low": "low",
    "high": "high",
    "p_value": "p",
}
_BEST_TRIAL_KEYS = {"trial": "trial", "method": "method", "params": "params", "score": "score"}


@dataclass(frozen=True)
class MethodResult:
    """The statistics of one method, over all classifiers or for one. None is an undefined value.

    Attributes
    ----------
    mean, low, high : float or None
        The mean of the run's metric, and its 95% confidence interval.
    difference, difference_low, difference_high : float or None
        The paired difference from the best baseline, and its 95% confidence interval.
    p_value : float or None
        The two-sided p-value of `difference`, after Holm's correction.
    rank, seconds : float or None
        The mean rank, and the mean duration of resampling and scoring, per evaluation.
    metric_means : dict
        The mean of every standard metric and of the run's metric.
    failed_count : int
        The number of failed evaluations.
    classifier : str or None
        None in a result over all classifiers.
    leak_free : MethodResult or None
        In a leaky table, the result of the same method and classifier with resampling inside the folds.
    """

    method: str
    mean: float | None
    low: float | None
    high: float | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p_value: float | None
    rank: float | None
    seconds: float | None
    metric_means: dict[str, float | None]
    failed_count: int
    notes: list[str]
    classifier: str | None = None
    leak_free: MethodResult | None = None

    @property
    def leak_free_mean(self) -> float | None:
        """The mean of `leak_free`, if there is one."""
        return None if self.leak_free is None else self.leak_free.mean

    @property
    def is_significant(self) -> bool:
        """Whether the difference from the best baseline is significant."""
        return self.p_value is not None and self.p_value < ALPHA

    def get_sign(self, metric_traits: MetricTraits) -> int:
        """Return 1 if the method is significantly better than the best baseline, -1 if worse, or else 0."""
        if self.difference is None or self.p_value is None:
            return 0
        return get_significance_sign(self.difference, self.p_value, metric_traits)


@dataclass(frozen=True)
class ComparisonTable:
    """The results of one protocol at one imbalance ratio.

    Attributes
    ----------
    is_leaky : bool
        Whether the rows were resampled before the split.
    baseline : str or None
        The best baseline.
    method_results : list of MethodResult
        One per method, best first.
    classifier_results : list of MethodResult
        One per classifier and method.
    """

    protocol: str
    ratio: float | None
    is_leaky: bool
    baseline: str | None
    verdict: str
    method_results: list[MethodResult]
    classifier_results: list[MethodResult]

    @property
    def classifiers(self) -> list[str]:
        """The names of the classifiers."""
        return list(dict.fromkeys(str(result.classifier) for result in self.classifier_results))

    def find_result(self, method: str, classifier: str | None = None) -> MethodResult | None:
        """Return the result of `method` for `classifier`, or over all classifiers if that is None."""
        for result in self.method_results if classifier is None else self.classifier_results:
            if result.method == method and result.classifier == classifier:
                return result
        return None


@dataclass(frozen=True)
class Recommendation:
    """The recommended method and classifier, and the classifier's searched hyperparameters."""

    method: str
    classifier: str
    classifier_params: ParamValues = field(default_factory=dict)


@dataclass(frozen=True)
class PipelineEstimate:
    """What the recommended pipeline is expected to score on new rows. None is an undefined value.

    `score`, `low` and `high` are the run's metric with its 95% interval. `precision`, `recall` and
    `specificity` are those of the positive class, and `brier` is that of calibrated probabilities.
    """

    score: float | None
    low: float | None
    high: float | None
    precision: float | None
    recall: float | None
    specificity: float | None
    brier: float | None


@dataclass(frozen=True)
class PipelineTest:
    """The best trial with `classifier` minus the best baseline pipeline, with the 95% interval."""

    classifier: str
    baseline_method: str
    baseline_classifier: str
    difference: float | None
    low: float | None
    high: float | None
    p_value: float | None


@dataclass(frozen=True)
class BestTrial:
    """The number, method, hyperparameters and validation score of the best trial of a search."""

    trial: int
    method: str
    params: ParamValues
    score: float | None


@dataclass(frozen=True)
class RunSummary:
    """The statistics of a run.

    `tables` lists leak-free tables first, by increasing ratio. `test_description`, `verdict`, `outcome`,
    `recommendation` and `estimate` describe the first one. A run of format 1 has no `estimate`.
    """

    metric: str
    test_description: str
    verdict: str
    outcome: Outcome
    recommendation: Recommendation | None
    tables: list[ComparisonTable]
    best_trial: BestTrial | None = None
    estimate: PipelineEstimate | None = None
    pipeline_test: PipelineTest | None = None


def link_leak_free_results(tables: Sequence[ComparisonTable]) -> list[ComparisonTable]:
    """Return `tables` with `leak_free` set in the results of the leaky ones."""
    leak_free_tables = {table.ratio: table for table in tables if not table.is_leaky}
    linked_tables = []
    for table in tables:
        if table.is_leaky and (leak_free_table := leak_free_tables.get(table.ratio)):
            table = replace(
                table,
                method_results=_link_results(table.method_results, leak_free_table),
                classifier_results=_link_results(table.classifier_results, leak_free_table),
            )
        linked_tables.append(table)
    return linked_tables


def _link_results(results: list[MethodResult], leak_free_table: ComparisonTable) -> list[MethodResult]:
    return [
        replace(result, leak_free=leak_free_table.find_result(result.method, result.classifier))
        for result in results
    ]


def summary_to_json(summary: RunSummary) -> JsonObject:
    """Convert `summary` to the content of `summary.json`."""
    stored = _dump_fields(summary, _SUMMARY_KEYS)
    stored["recommended"] = None
    if summary.recommendation is not None:
        stored["recommended"] = _dump_fields(summary.recommendation, _RECOMMENDATION_KEYS)
        if summary.recommendation.classifier_params:
            stored["recommended"]["classifier_params"] = summary.recommendation.classifier_params
    if summary.estimate is not None:
        stored["expected"] = _dump_fields(summary.estimate, _ESTIMATE_KEYS)
    if summary.pipeline_test is not None:
        stored["comparison"] = _dump_fields(summary.pipeline_test, _TEST_KEYS)
    stored["tables"] = [table_to_json(table) for table in summary.tables]
    if summary.best_trial is not None:
        stored["winner"] = _dump_fields(summary.best_trial, _BEST_TRIAL_KEYS)
    return stored


def table_to_json(table: ComparisonTable) -> JsonObject:
    """Convert `table` to an element of `tables` in `summary.json`."""
    stored = _dump_fields(table, _TABLE_KEYS)
    stored["methods"] = [_dump_result(result, table.is_leaky) for result in table.method_results]
    stored["cells"] = [_dump_result(result, table.is_leaky) for result in table.classifier_results]
    return stored


def summary_from_json(stored: Mapping[str, Any]) -> RunSummary:
    """Convert `stored`, the content of `summary.json`, to a `RunSummary`."""
    recommendation = None
    if stored["recommended"] is not None:
        recommendation = Recommendation(
            **_load_fields(stored["recommended"], _RECOMMENDATION_KEYS),
            classifier_params=stored["recommended"].get("classifier_params", {}),
        )
    estimate, test = stored.get("expected"), stored.get("comparison")
    best_trial = None
    if "winner" in stored:
        best_trial = BestTrial(**_load_fields(stored["winner"], _BEST_TRIAL_KEYS))
    return RunSummary(
        **_load_fields(stored, _SUMMARY_KEYS),
        recommendation=recommendation,
        tables=link_leak_free_results([_load_table(table) for table in stored["tables"]]),
        best_trial=best_trial,
        estimate=PipelineEstimate(**_load_fields(estimate, _ESTIMATE_KEYS)) if estimate else None,
        pipeline_test=PipelineTest(**_load_fields(test, _TEST_KEYS)) if test else None,
    )


def _dump_result(result: MethodResult, is_leaky: bool) -> JsonObject:
    stored = _dump_fields(result, _RESULT_KEYS)
    if result.classifier is not None:
        stored["classifier"] = result.classifier
    if is_leaky:
        stored["honest"] = result.leak_free_mean
    return stored


def _load_table(stored: Mapping[str, Any]) -> ComparisonTable:
    return ComparisonTable(
        **_load_fields(stored, _TABLE_KEYS),
        method_results=[_load_result(result) for result in stored["methods"]],
        classifier_results=[_load_result(result) for result in stored["cells"]],
    )


def _load_result(stored: Mapping[str, Any]) -> MethodResult:
    return MethodResult(**_load_fields(stored, _RESULT_KEYS), classifier=stored.get("classifier"))


def _dump_fields(record: object, stored_keys: Mapping[str, str]) -> JsonObject:
    return {key: getattr(record, attribute) for attribute, key in stored_keys.items()}


def _load_fields(stored: Mapping[str, Any], stored_keys: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: stored[key] for attribute, key in stored_keys.items()}


def to_finite_float(value: Any) -> float | None:
    """Return `value` as a JSON number, or None if it is missing or infinite."""
    return None if value is None or not math.isfinite(value) else float(value)
