"""The verdict of a search: one test of its pipeline against its best baseline pipeline."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from rayimb.config.traits import TUNED_METHOD, MethodTraits
from rayimb.stats.comparison import Difference, MethodComparison
from rayimb.stats.pipeline_estimate import describe_expected_score, estimate_pipeline
from rayimb.stats.recommendation import Verdict, describe_recommendation, has_insufficient_support
from rayimb.stats.summary_context import SearchChoice
from rayimb.stats.summary_records import Outcome, PipelineTest, Recommendation, to_finite_float
from rayimb.stats.verdict_text import (
    CONSTANT_DECISION_TEXT,
    describe_difference,
    describe_gain,
    describe_insufficient_support,
    describe_test_set_reuse,
    join_sentences,
)

_BASELINE = "baseline"
# A pipeline is withdrawn if its ROC AUC is within about one standard error of 0.5.
_WITHDRAWAL_ALPHA = 0.2


def compute_search_verdict(table: MethodComparison) -> Verdict | None:
    """Test the pipelines that the search chose. Return None unless `table` has all their scores."""
    context = table.context
    choice = context.choice
    if choice is None or context.pending_baselines:
        return None
    comparison = _compare_pipelines(table)
    if comparison is None:
        return None
    difference = comparison.compare_with(_BASELINE)[TUNED_METHOD]
    outcome, conclusion = _compute_conclusion(comparison, choice, difference)
    sentences = [conclusion]
    if context.scored_trial_count > 1:
        sentences.append(describe_test_set_reuse(context.scored_trial_count))

    method, reason = _select_method(comparison, choice, difference, outcome)
    recommendation = choice.searched if method == TUNED_METHOD else choice.baseline
    estimate = estimate_pipeline(comparison, method)
    sentences += [
        describe_recommendation(comparison, recommendation, reason),
        describe_expected_score(estimate, comparison.metric_name),
    ]
    mean, margin = difference.estimate.mean, difference.estimate.margin
    values = (*map(context.clip_difference, (mean, mean - margin, mean + margin)), difference.p_value)
    test = PipelineTest(
        choice.searched.classifier,
        choice.baseline.method,
        choice.baseline.classifier,
        *map(to_finite_float, values),
    )
    return Verdict(outcome, join_sentences(sentences), recommendation, estimate, test)


def _compare_pipelines(table: MethodComparison) -> MethodComparison | None:
    """Return the comparison of two methods, each of which has in every fold the pipeline chosen for it."""
    choices = table.context.fold_choices
    scores = table.scores[table.scores["status"] == "complete"]

    def select_rows(get_pipeline: Callable[[SearchChoice], Recommendation]) -> pd.DataFrame:
        keys = [
            (fold, get_pipeline(item).method, get_pipeline(item).classifier) for fold, item in choices.items()
        ]
        return scores[pd.MultiIndex.from_frame(scores[["fold", "method", "classifier"]]).isin(keys)]

    searched_rows = select_rows(lambda choice: choice.searched)
    baseline_rows = select_rows(lambda choice: choice.baseline).assign(method=_BASELINE)
    if not len(searched_rows) == len(baseline_rows) == table.scores["fold"].nunique():
        return None
    traits = {
        TUNED_METHOD: table.context.method_traits[TUNED_METHOD],
        _BASELINE: MethodTraits(is_baseline=True, is_control=True),
    }
    comparison = MethodComparison(
        pd.concat([searched_rows, baseline_rows]).assign(classifier=""),
        replace(table.context, method_traits=traits),
    )
    is_usable = any(comparison.list_usable_classifiers(method) for method in traits)
    return comparison if is_usable and len(comparison.scored_methods) == len(traits) else None


def _compute_conclusion(
    comparison: MethodComparison, choice: SearchChoice, difference: Difference
) -> tuple[Outcome, str]:
    searched_text = f"The best trial with {choice.searched.classifier}"
    baseline_text = f"the best baseline ({choice.baseline.method} with {choice.baseline.classifier})"
    text = f"{searched_text} differs from {baseline_text} by {describe_difference(comparison, difference)}"
    if comparison.test is None:
        return "no_gain", (
            f"{text}. No significance test is "
            f"valid for {comparison.context.splitter_traits.description}, so no gain can be claimed"
        )
    if difference.sign > 0 and not comparison.is_chance_level(TUNED_METHOD):
        return "better", f"{searched_text} beats {baseline_text} by {describe_gain(comparison, difference)}"
    if difference.sign > 0:
        return "no_gain", f"{text}, but its ROC AUC could come from guessing"
    if difference.sign < 0:
        return "no_gain", f"{text}, which is significantly worse"
    if has_insufficient_support(comparison, [difference]):
        return "too_few", f"{text}. {describe_insufficient_support(comparison)}"
    return "no_gain", f"The search shows no gain. {text}, which is within noise"


def _select_method(
    comparison: MethodComparison, choice: SearchChoice, difference: Difference, outcome: Outcome
) -> tuple[str, str]:
    """Return the preferred pipeline of the search folds unless the test refutes it, and a clause on why."""
    usable_methods = [method for method in comparison.methods if comparison.list_usable_classifiers(method)]
    if len(usable_methods) == 1:
        return usable_methods[0], f", because the other predicts {CONSTANT_DECISION_TEXT}"
    if outcome == "better":
        return TUNED_METHOD, ""
    if comparison.is_chance_level(TUNED_METHOD, _WITHDRAWAL_ALPHA):
        is_guessing = comparison.is_chance_level(_BASELINE, _WITHDRAWAL_ALPHA)
        return _BASELINE, ", although neither is clearly better than guessing" if is_guessing else ""
    if difference.sign < 0:
        return _BASELINE, ""
    return _BASELINE if choice.prefers_baseline else TUNED_METHOD, ", which led on the search folds"
