"""The choice of one method and one classifier from a table, and its score corrected for that choice."""

from rayimb.metrics.calibration import compute_calibrated_brier
from rayimb.stats.comparison import MethodComparison
from rayimb.stats.pipeline_estimate import estimate_pipeline
from rayimb.stats.selection import estimate_selected_score, select_candidate
from rayimb.stats.summary_records import PipelineEstimate, Recommendation
from rayimb.stats.verdict_text import CONSTANT_DECISION_TEXT

_SCORE_TOLERANCE = 1e-9


def _list_pairs(comparison: MethodComparison, methods: list[str]) -> list[tuple[str, str]]:
    """Return the usable pairs of `methods` that have the most scores, in order of increasing cost."""
    counts = comparison.scores.groupby(["method", "classifier"])[comparison.metric_name].count()
    pairs = [
        (method, classifier)
        for method in comparison.methods
        if method in methods
        for classifier in comparison.list_usable_classifiers(method)
    ]
    max_count = max(counts[pair] for pair in pairs)
    return [pair for pair in pairs if counts[pair] == max_count]


def select_recommendation(comparison: MethodComparison, methods: list[str]) -> tuple[Recommendation, str]:
    """Select a pair among `methods`. Return it with a clause that qualifies it, which may be empty."""
    pairs = _list_pairs(comparison, methods)
    traits = comparison.context.method_traits

    def get_brier(index: int) -> float:
        pair = comparison.select_pair(*pairs[index])
        return compute_calibrated_brier(pair.load_pooled_predictions(pairs[index][0]))

    control_indices = [index for index, (method, _) in enumerate(pairs) if traits[method].is_control]
    method, classifier = pairs[
        select_candidate(comparison.get_paired_scores(pairs), control_indices, get_brier)
    ]
    reason = ""
    # Only a metric of probabilities leaves a constant pair usable.
    if (method, classifier) in comparison.constant_pairs:
        if substitute := _find_nonconstant_baseline(comparison, method, classifier):
            reason = f", which scores as well as {method} without predicting {CONSTANT_DECISION_TEXT}"
            method = substitute
        else:
            reason = f", but only for its probabilities: it predicts {CONSTANT_DECISION_TEXT}"
    return Recommendation(method, classifier), reason


def estimate_recommendation(
    comparison: MethodComparison, recommendation: Recommendation, methods: list[str]
) -> PipelineEstimate:
    """Estimate `recommendation`, but no higher than the selection of the best pair of `methods` scores."""
    pair = comparison.select_pair(recommendation.method, recommendation.classifier)
    selected_score = estimate_selected_score(comparison.get_paired_scores(_list_pairs(comparison, methods)))
    mean = comparison.context.metric_traits.sign * pair.means[recommendation.method]
    return estimate_pipeline(pair, recommendation.method, optimism=max(mean - selected_score, 0.0))


def _find_nonconstant_baseline(comparison: MethodComparison, method: str, classifier: str) -> str | None:
    """Return the cheapest baseline that is not constant with `classifier` and scores as well as `method`."""
    context = comparison.context
    means = comparison.select_classifier(classifier).means
    for baseline in comparison.complete_methods:
        is_constant = (baseline, classifier) in comparison.constant_pairs
        is_adequate = context.metric_traits.sign * (means[baseline] - means[method]) > -_SCORE_TOLERANCE
        if context.method_traits[baseline].is_baseline and is_adequate and not is_constant:
            return baseline
    return None
