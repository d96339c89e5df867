"""The summary of a run's scores: its tables, its verdict and its recommendation."""

import math

import numpy as np
import pandas as pd

from rayimb.metrics.constant_decisions import CONSTANT_RATE
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.stats.comparison import Difference, MethodComparison
from rayimb.stats.recommendation import Verdict, compute_verdict
from rayimb.stats.search_verdict import compute_search_verdict
from rayimb.stats.significance_tests import Estimate, apply_holm_correction
from rayimb.stats.summary_context import SummaryContext
from rayimb.stats.summary_records import (
    ComparisonTable,
    MethodResult,
    RunSummary,
    link_leak_free_results,
    to_finite_float,
)
from rayimb.stats.verdict_text import describe_target_leaks, join_names

_LEAK_FREE_PROTOCOL = "honest"
_NO_TEST = "none"
_MAX_NOTE_COUNT = 5
_NO_DIFFERENCE = Difference(Estimate(), math.nan, 0)
_LEAKY_VERDICT = Verdict(
    "no_gain",
    "These figures are leaky: the table was balanced before it was split, so synthetic rows were scored and "
    "test rows shaped the training rows. They support no comparison and no recommendation.",
)


def summarize_scores(scores: pd.DataFrame, context: SummaryContext) -> RunSummary:
    """Compute one table per protocol and ratio, by the rules in `docs/statistics.md`.

    Parameters
    ----------
    scores : DataFrame
        One row per method, classifier, protocol, ratio, repeat and fold.
    context : SummaryContext
        The metric, the traits of the parts, and the loader of predictions.
    """
    if scores.empty:
        return RunSummary(
            context.metric_name, _NO_TEST, "Nothing has been scored.", "none_finished", None, []
        )
    scores = _mask_single_class_scores(scores, context)
    tables = []
    verdicts = []
    test_descriptions = []
    for (protocol, ratio), table_scores in scores.groupby(["protocol", "ratio"], dropna=False):
        comparison = MethodComparison(table_scores, context)
        is_leaky = protocol != _LEAK_FREE_PROTOCOL
        if is_leaky and comparison.scored_methods:
            verdict = _LEAKY_VERDICT
        else:
            verdict = compute_search_verdict(comparison) or compute_verdict(comparison)
        verdicts.append(verdict)
        test_descriptions.append(_describe_test(comparison, is_leaky))
        tables.append(
            ComparisonTable(
                protocol=protocol,
                ratio=to_finite_float(ratio),
                is_leaky=is_leaky,
                baseline=comparison.baseline,
                verdict=verdict.text,
                method_results=_compute_method_results(comparison, is_leaky),
                classifier_results=_compute_classifier_results(comparison, is_leaky),
            )
        )
    verdict_text = verdicts[0].text
    if len({table.ratio for table in tables}) > 1 and tables[0].ratio is not None:
        verdict_text = f"At imbalance ratio {tables[0].ratio:.4g}: {verdict_text}"
    outcome = verdicts[0].outcome
    if context.target_leaks:
        verdict_text = f"{describe_target_leaks(context.target_leaks)} {verdict_text}"
        if outcome not in ("pending", "none_finished"):
            outcome = "target_leak"
    return RunSummary(
        metric=context.metric_name,
        test_description=test_descriptions[0],
        verdict=verdict_text,
        outcome=outcome,
        recommendation=verdicts[0].recommendation,
        tables=link_leak_free_results(tables),
        estimate=verdicts[0].estimate,
        pipeline_test=verdicts[0].pipeline_test,
    )


def _mask_single_class_scores(scores: pd.DataFrame, context: SummaryContext) -> pd.DataFrame:
    """Remove the scores of test sets that have one class, which a run of format 1 may have stored."""
    has_single_class = [
        status == "complete" and sum(map(any, matrix)) < 2
        for status, matrix in zip(scores["status"], scores["confusion"], strict=True)
    ]
    if not any(has_single_class):
        return scores
    scores = scores.copy()
    metric_columns = scores.columns.intersection([*STANDARD_METRICS, context.metric_name])
    scores.loc[np.array(has_single_class), metric_columns] = np.nan
    return scores


def _describe_test(comparison: MethodComparison, is_leaky: bool) -> str:
    units = "groups" if comparison.support.is_grouped else "rows"
    match comparison.test:
        case "bootstrap" if comparison.support.is_temporal:
            return "paired block bootstrap of the test rows over time, with Holm's correction"
        case "corrected_t" if comparison.support.is_temporal:
            return "corrected resampled t-test over consecutive test periods, with Holm's correction"
        case "bootstrap" if is_leaky:
            return f"bootstrap intervals over the test {units}"
        case "bootstrap":
            return f"paired bootstrap of the test {units}, with Holm's correction"
        case "corrected_t" if is_leaky:
            return "corrected t intervals"
        case "corrected_t":
            return "corrected resampled t-test, with Holm's correction"
    return _NO_TEST


def _compute_method_results(comparison: MethodComparison, is_leaky: bool) -> list[MethodResult]:
    """Compute one result per method. Together they are one family of tests for Holm's correction."""
    differences = comparison.compare_with(comparison.baseline) if comparison.baseline and not is_leaky else {}
    return _create_results(comparison, differences)


def _compute_classifier_results(comparison: MethodComparison, is_leaky: bool) -> list[MethodResult]:
    """Compute one result per classifier and method. Together they are a second family of tests."""
    comparisons = {
        classifier: comparison.select_classifier(classifier) for classifier in comparison.classifiers
    }
    estimates: dict[str, dict[str, Estimate]] = {classifier: {} for classifier in comparisons}
    for classifier, subset in comparisons.items():
        if subset.baseline and not is_leaky:
            estimates[classifier] = subset.estimate_differences(subset.baseline)
    p_values = apply_holm_correction(
        {
            (classifier, method): comparison.compute_p_value(estimate, method, subset.baseline)
            for classifier, subset in comparisons.items()
            for method, estimate in estimates[classifier].items()
        }
    )
    results = []
    for classifier, subset in comparisons.items():
        classifier_p_values = {method: p_values[classifier, method] for method in estimates[classifier]}
        differences = subset.apply_significance(estimates[classifier], classifier_p_values)
        results += _create_results(subset, differences, classifier)
    return results


def _create_results(
    comparison: MethodComparison, differences: dict[str, Difference], classifier: str | None = None
) -> list[MethodResult]:
    def clip_score(score: float, metric_name: str = comparison.metric_name) -> float | None:
        low, high = comparison.context.get_bounds(metric_name)
        return to_finite_float(np.clip(score, low, high))

    clip_difference = comparison.context.clip_difference
    ranks = comparison.compute_ranks()
    metric_names = [name for name in (*STANDARD_METRICS, comparison.metric_name) if name in comparison.scores]
    results = []
    for method in comparison.sort_best_first(comparison.methods):
        method_scores = comparison.scores[comparison.scores["method"] == method]
        estimate = comparison.estimate_mean(method)
        difference, p_value, _ = differences.get(method, _NO_DIFFERENCE)
        results.append(
            MethodResult(
                method=method,
                classifier=classifier,
                mean=clip_score(estimate.mean),
                low=clip_score(estimate.mean - estimate.margin),
                high=clip_score(estimate.mean + estimate.margin),
                difference=to_finite_float(difference.mean),
                difference_low=to_finite_float(clip_difference(difference.mean - difference.margin)),
                difference_high=to_finite_float(clip_difference(difference.mean + difference.margin)),
                p_value=to_finite_float(p_value),
                rank=to_finite_float(ranks[method]),
                seconds=_compute_mean_seconds(method_scores),
                metric_means={
                    name: clip_score(comparison.compute_mean(method, name), name) for name in metric_names
                },
                failed_count=_count_failures(method_scores),
                notes=_collect_notes(comparison, method, method_scores),
            )
        )
    return results


def _compute_mean_seconds(method_scores: pd.DataFrame) -> float | None:
    is_complete = (method_scores["status"] == "complete").to_numpy(dtype=bool)
    seconds = method_scores[["seconds", "resample_seconds"]].to_numpy(dtype=float, na_value=0.0)[is_complete]
    return to_finite_float(seconds.sum(axis=1).mean()) if is_complete.any() else None


def _count_failures(method_scores: pd.DataFrame) -> int:
    return int((method_scores["status"] == "failed").sum())


def _collect_notes(comparison: MethodComparison, method: str, method_scores: pd.DataFrame) -> list[str]:
    metric_name = comparison.metric_name
    evaluation_count = len(method_scores)
    notes = []
    if failed_count := _count_failures(method_scores):
        errors = sorted(filter(None, method_scores["error"].dropna()))
        reason = f": {errors[0]}" if errors else "."
        notes.append(f"{failed_count} of {evaluation_count} evaluations failed{reason}")
    if method in comparison.scored_methods and method not in comparison.complete_methods:
        notes.append(
            "Compared on the evaluations that it finished; its means are adjusted for the difficulty of "
            "the others."
        )
    complete_scores = method_scores.loc[method_scores["status"] == "complete", metric_name]
    if undefined_count := int(complete_scores.isna().sum()):
        reason = ": a class had no test rows." if metric_name in STANDARD_METRICS else "."
        notes.append(
            f"{metric_name} is undefined in {undefined_count} of {evaluation_count} evaluations{reason}"
        )
    notes += _describe_constant_decisions(comparison, method)
    stored_notes = sorted(set(filter(None, method_scores["note"].dropna())))
    notes += stored_notes[:_MAX_NOTE_COUNT]
    if len(stored_notes) > _MAX_NOTE_COUNT:
        notes.append(f"The scores have {len(stored_notes) - _MAX_NOTE_COUNT} more notes.")
    return notes


def _describe_constant_decisions(comparison: MethodComparison, method: str) -> list[str]:
    classifiers = [name for name in comparison.classifiers if (method, name) in comparison.excluded_pairs]
    if not classifiers:
        return []
    note = (
        f"With {join_names(classifiers)}, at least {CONSTANT_RATE:.0%} of every class gets the same "
        "prediction, which is never recommended."
    )
    if comparison.list_capped_classifiers(method):
        note += " Differences and ranks count such a score as no gain."
    return [note]
