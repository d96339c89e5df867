"""The phrases of a verdict."""

import math
from collections.abc import Sequence

from rayimb.config.split_rule import TargetLeak
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import format_option
from rayimb.stats.comparison import Difference, MethodComparison
from rayimb.text import format_count

CONSTANT_DECISION_TEXT = "one class for nearly every row"
# Three decimals would hide most digits of a smaller score of an unbounded metric.
_MIN_FIXED_POINT_SCORE = 0.01


def format_score(comparison: MethodComparison, score: float, sign_option: str = "") -> str:
    """Format `score`, a mean or a difference. `sign_option` is that of Python's format specification."""
    is_unbounded = None in comparison.context.get_bounds(comparison.metric_name)
    if is_unbounded and 0 < abs(score) < _MIN_FIXED_POINT_SCORE:
        return f"{score:{sign_option}.3g}"
    return f"{score:{sign_option}.3f}"


def join_names(names: Sequence[str], conjunction: str = "and") -> str:
    """Join `names` with commas, and with `conjunction` before the last one."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def join_sentences(sentences: Sequence[str]) -> str:
    """End each of the non-empty `sentences` with a period, and join them."""
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def describe_baseline(comparison: MethodComparison, baseline: str) -> str:
    """Describe `baseline` as the object of "beats"."""
    is_control = comparison.context.method_traits[baseline].is_control
    return "doing nothing" if is_control else f"the best baseline ({baseline})"


def describe_mean(comparison: MethodComparison, method: str) -> str:
    """State the mean score of `method`."""
    return f"{method} scores {format_score(comparison, comparison.means[method])} {comparison.metric_name}"


def describe_gain(comparison: MethodComparison, gain: Difference) -> str:
    """State `gain` and its interval as positive numbers, whatever the direction of the metric."""
    interval = _describe_interval(comparison, gain, comparison.context.metric_traits.sign)
    return f"{format_score(comparison, abs(gain.estimate.mean))} {comparison.metric_name}{interval}"


def describe_difference(comparison: MethodComparison, difference: Difference) -> str:
    """State `difference` and its interval with their signs."""
    interval = _describe_interval(comparison, difference, 1)
    return f"{format_score(comparison, difference.estimate.mean, '+')} {comparison.metric_name}{interval}"


def describe_insufficient_support(comparison: MethodComparison) -> str:
    """State that the minority class has too few test rows, and their count."""
    support = comparison.support
    verb = "was" if support.row_count == 1 else "were"
    groups = f", in {format_count(support.unit_count, 'group')}" if support.is_grouped else ""
    if support.episode_count is not None:
        groups = f", in about {format_count(support.episode_count, 'independent episode')}"
    return (
        f"Too few minority rows to tell: {format_count(support.row_count, 'row')} of class "
        f"{support.label!r} {verb} scored{groups}"
    )


def describe_target_leaks(target_leaks: Sequence[TargetLeak]) -> str:
    """Name every column of `target_leaks`, and the option that excludes them."""
    columns = join_names([f"{leak.column!r} (balanced accuracy {leak.score:.3f})" for leak in target_leaks])
    option = format_option("drop", ",".join(leak.column for leak in target_leaks))
    predicate = "alone predicts" if len(target_leaks) == 1 else "each predict"
    return (
        f"Likely target leak: {columns} {predicate} the target, so these scores may not hold on new rows. "
        f"Exclude what is unknown at prediction time with {option}, and run again."
    )


def describe_test_set_reuse(scored_trial_count: int) -> str:
    """State that `scored_trial_count` best trials were scored on the same test rows."""
    return (
        f"The search was extended, so {scored_trial_count} best trials were scored on the same test rows; "
        f"the p-values of {TUNED_METHOD} are multiplied by {scored_trial_count}"
    )


def _describe_interval(comparison: MethodComparison, difference: Difference, sign: int) -> str:
    mean = sign * difference.estimate.mean
    margin = difference.estimate.margin
    if math.isnan(margin):
        return ""
    caveat = ""
    if difference.sign == 0 and abs(mean) > margin:
        caveat = ", but not significant among all the comparisons"
    low = format_score(comparison, comparison.context.clip_difference(mean - margin))
    high = format_score(comparison, comparison.context.clip_difference(mean + margin))
    return f" (95% interval {low} to {high}{caveat})"
