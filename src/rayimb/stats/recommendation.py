"""The verdict on a leak-free table, and the recommended method and classifier."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rayimb.config.traits import TUNED_METHOD
from rayimb.metrics.ranking import ROC_AUC
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.stats.comparison import Difference, MethodComparison
from rayimb.stats.pair_selection import estimate_recommendation, select_recommendation
from rayimb.stats.pipeline_estimate import describe_expected_score
from rayimb.stats.summary_records import Outcome, PipelineEstimate, PipelineTest, Recommendation
from rayimb.stats.verdict_text import (
    CONSTANT_DECISION_TEXT,
    describe_baseline,
    describe_difference,
    describe_gain,
    describe_insufficient_support,
    describe_mean,
    describe_test_set_reuse,
    join_names,
    join_sentences,
)

# The minority support below which the absence of a significant gain is inconclusive.
_MIN_SUPPORT_WITH_NARROW_INTERVALS = 20
_MIN_SUPPORT_WITH_WIDE_INTERVALS = 100
# The largest margin of a narrow interval, on a scale from 0 to 1.
_MAX_NARROW_MARGIN = 0.05


class Verdict(NamedTuple):
    """The outcome of a table, its explanation, and any recommendation with its evidence."""

    outcome: Outcome
    text: str
    recommendation: Recommendation | None = None
    estimate: PipelineEstimate | None = None
    pipeline_test: PipelineTest | None = None


class _Conclusion(NamedTuple):
    """The first sentence of a verdict, and the methods that are eligible for the recommendation."""

    outcome: Outcome
    text: str
    candidates: list[str]


def compute_verdict(comparison: MethodComparison) -> Verdict:
    """Conclude whether any method in `comparison` has a gain, and recommend a method and a classifier."""
    context = comparison.context
    if context.pending_baselines:
        names = join_names(context.pending_baselines)
        return Verdict("pending", f"No recommendation yet: the baselines are not all scored ({names}).")
    eligible_methods = [
        method for method in comparison.scored_methods if method in comparison.complete_methods
    ]
    if not eligible_methods:
        return _explain_missing_scores(comparison)
    conclusion = _compute_conclusion(comparison, eligible_methods)
    sentences = [conclusion.text]
    if context.scored_trial_count > 1 and TUNED_METHOD in comparison.scored_methods:
        sentences.append(describe_test_set_reuse(context.scored_trial_count))
    usable_methods = [method for method in eligible_methods if comparison.list_usable_classifiers(method)]
    # A baseline adds no rows and costs little, so it needs no significant gain to be a candidate.
    candidates = [
        method
        for method in usable_methods
        if method in conclusion.candidates
        or context.method_traits[method].is_control
        or (
            context.method_traits[method].is_baseline
            and comparison.test
            and not comparison.is_chance_level(method)
        )
    ]
    if not usable_methods:
        sentences.append(
            f"Nothing is recommended, because every method predicts {CONSTANT_DECISION_TEXT} "
            "with every classifier"
        )
        return Verdict(conclusion.outcome, join_sentences(sentences))
    recommendation, reason = select_recommendation(comparison, candidates or usable_methods)
    estimate = estimate_recommendation(comparison, recommendation, usable_methods)
    sentences += [
        _describe_constant_pairs(comparison, eligible_methods, conclusion.candidates),
        describe_recommendation(comparison, recommendation, reason),
        describe_expected_score(estimate, comparison.metric_name),
    ]
    return Verdict(conclusion.outcome, join_sentences(sentences), recommendation, estimate)


def _describe_constant_pairs(
    comparison: MethodComparison, eligible_methods: list[str], candidates: list[str]
) -> str:
    """Name the constant pairs that would have raised a method's mean or were among `candidates`."""
    names = []
    for method in eligible_methods:
        classifiers = comparison.list_capped_classifiers(method)
        if not comparison.list_usable_classifiers(method):
            if classifiers or method in candidates:
                names.append(method)
        elif classifiers:
            names.append(f"{method} with {join_names(classifiers, 'or')}")
    if not names:
        return ""
    return f"Predicting {CONSTANT_DECISION_TEXT} is never a gain, which rules out {'; '.join(names)}"


def describe_recommendation(comparison: MethodComparison, recommendation: Recommendation, reason: str) -> str:
    """State `recommendation` with the clause `reason`, and name the incomplete methods of `comparison`."""
    prefix = "Only if there is no leak, the choice is" if comparison.context.target_leaks else "Use"
    text = f"{prefix} {recommendation.method} with {recommendation.classifier}{reason}"
    incomplete_methods = [
        method for method in comparison.methods if method not in comparison.complete_methods
    ]
    if incomplete_methods:
        text += (
            f"; {join_names(incomplete_methods)} did not finish every evaluation and cannot be recommended"
        )
    return text


def _explain_missing_scores(comparison: MethodComparison) -> Verdict:
    metric_name = comparison.metric_name
    if comparison.complete_methods:
        if metric_name not in STANDARD_METRICS and comparison.support.row_count:
            return Verdict("none_finished", f"{metric_name} is undefined in every evaluation.")
        text = f"{describe_insufficient_support(comparison)}, which leaves {metric_name} undefined."
        return Verdict("too_few", text)
    text = "No method finished every evaluation, so none can be recommended."
    if errors := [error for error in comparison.scores["error"].dropna() if error]:
        text += f" The first failure: {str(errors[0]).rstrip('.')}."
    return Verdict("none_finished", text)


def _compute_conclusion(comparison: MethodComparison, eligible_methods: list[str]) -> _Conclusion:
    """Apply the first rule that holds. `eligible_methods` are complete and sorted best first."""
    baseline = comparison.baseline
    if baseline is None or baseline not in eligible_methods:
        return _conclude_without_baseline(comparison, eligible_methods)
    if len(eligible_methods) == 1:
        text = f"There is nothing to compare: {describe_mean(comparison, baseline)}"
        return _Conclusion("no_gain", text, eligible_methods)
    method_traits = comparison.context.method_traits
    control = next((method for method in eligible_methods if method_traits[method].is_control), baseline)
    if comparison.test is None:
        return _conclude_without_test(comparison, eligible_methods, control)

    baseline_text = describe_baseline(comparison, baseline)
    baseline_differences = comparison.compare_with(baseline)
    if better_methods := _find_better_methods(comparison, baseline_differences, eligible_methods):
        gain_text = describe_gain(comparison, baseline_differences[better_methods[0]])
        return _Conclusion(
            "better", f"{better_methods[0]} beats {baseline_text} by {gain_text}", better_methods
        )

    control_differences = comparison.compare_with(control)
    if better_methods := _find_better_methods(comparison, control_differences, eligible_methods):
        best_method = baseline if baseline in better_methods else better_methods[0]
        gain_text = describe_gain(comparison, control_differences[best_method])
        text = f"{best_method} beats {describe_baseline(comparison, control)} by {gain_text}"
        if best_method == baseline:
            return _Conclusion("better", f"{text}, and no other method clearly beats it", better_methods)
        return _Conclusion("better", f"{text}, but not clearly {baseline_text}", [*better_methods, baseline])

    differences = {method: control_differences[method] for method in eligible_methods if method != control}
    return _conclude_no_gain(comparison, control, differences)


def _conclude_without_baseline(comparison: MethodComparison, eligible_methods: list[str]) -> _Conclusion:
    baselines = {
        method for method in comparison.methods if comparison.context.method_traits[method].is_baseline
    }
    predicate = "finished" if baselines else "was run"
    if baselines and baselines <= set(eligible_methods):
        predicate = "predicts more than one class"
    text = f"No baseline {predicate}, so whether resampling helps is unknown; "
    text += describe_mean(comparison, eligible_methods[0])
    if len(eligible_methods) > 1:
        text += " and leads"
    if comparison.test is None:
        return _Conclusion("no_gain", f"{text}. {_describe_missing_test(comparison)}", eligible_methods[:1])
    return _Conclusion("no_gain", text, eligible_methods)


def _conclude_without_test(
    comparison: MethodComparison, eligible_methods: list[str], control: str
) -> _Conclusion:
    text = (
        f"{_describe_missing_test(comparison)}, so no gain over {describe_baseline(comparison, control)} "
        f"can be claimed; {describe_mean(comparison, eligible_methods[0])} and leads"
    )
    return _Conclusion("no_gain", text, [control])


def _describe_missing_test(comparison: MethodComparison) -> str:
    return f"No significance test is valid for {comparison.context.splitter_traits.description}"


def _conclude_no_gain(
    comparison: MethodComparison, control: str, differences: dict[str, Difference]
) -> _Conclusion:
    """Explain why no method beats `control`. `differences` has the other methods, best first."""
    control_text = describe_baseline(comparison, control)
    if chance_level_methods := [method for method, difference in differences.items() if difference.sign > 0]:
        method = chance_level_methods[0]
        roc_auc = comparison.compute_mean(method, ROC_AUC.name)
        reason = f"{method} scores better, but its ROC AUC of {roc_auc:.2f} could come from guessing"
        return _Conclusion("no_gain", f"No method beats {control_text}: {reason}", [control])

    best_method, best_difference = next(iter(differences.items()))
    if best_difference.sign == 0 and has_insufficient_support(comparison, differences.values()):
        text = f"{describe_insufficient_support(comparison)}, and no gain over {control_text} is significant"
        return _Conclusion("too_few", text, [control])

    has_better_mean = comparison.context.metric_traits.sign * best_difference.estimate.mean > 0
    qualifier = " by more than noise" if has_better_mean else ""
    text = (
        f"No method beats {control_text}{qualifier}: the best of the others, {best_method}, "
        f"differs by {describe_difference(comparison, best_difference)}"
    )
    return _Conclusion("no_gain", text, [control])


def has_insufficient_support(comparison: MethodComparison, differences: Iterable[Difference]) -> bool:
    """Return whether the minority rows are too few for the absence of significance to be conclusive."""
    is_narrow = _has_narrow_intervals(comparison, differences)
    min_support = _MIN_SUPPORT_WITH_NARROW_INTERVALS if is_narrow else _MIN_SUPPORT_WITH_WIDE_INTERVALS
    return comparison.support.effective_count < min_support


def _has_narrow_intervals(comparison: MethodComparison, differences: Iterable[Difference]) -> bool:
    """Return whether the median margin of `differences` is small. An unbounded metric has no such scale."""
    low, high = comparison.context.get_bounds(comparison.metric_name)
    if low is None or high is None:
        return False
    scale = 1 if comparison.metric_name in STANDARD_METRICS else high - low
    median_margin = np.median([difference.estimate.margin for difference in differences])
    return bool(median_margin <= _MAX_NARROW_MARGIN * scale)


def _find_better_methods(
    comparison: MethodComparison, differences: dict[str, Difference], eligible_methods: list[str]
) -> list[str]:
    """Return the `eligible_methods` that are significantly better in `differences` and above chance level.

    Predicting the minority class more often at random also raises F1, which is not a gain.
    """
    return [
        method
        for method in eligible_methods
        if method in differences and differences[method].sign > 0 and not comparison.is_chance_level(method)
    ]
