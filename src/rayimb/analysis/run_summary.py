"""The summary of a stored run, and look-ups of its tables."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rayimb.config.defaults import DEFAULT_METRIC
from rayimb.config.search_space import get_classifier_values
from rayimb.config.settings import REFERENCE_METHODS, TuneSettings
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import InputError, format_resume_call, format_suggestion
from rayimb.metrics.base import Metric
from rayimb.registry import get_part
from rayimb.stats.summary import summarize_scores
from rayimb.stats.summary_context import SearchChoice, SummaryContext
from rayimb.stats.summary_records import BestTrial, ComparisonTable, Recommendation, RunSummary
from rayimb.storage.frames import create_scores_frame
from rayimb.storage.manifest import RunManifest
from rayimb.storage.records import FINAL_STAGE, BestTrialRecord
from rayimb.storage.run_reader import PredictionsUnavailableError, RunReader
from rayimb.storage.run_state import RunState
from rayimb.text import format_count

# Titles show a ratio with three significant digits, and a look-up accepts that rounded value.
_RATIO_TOLERANCE = 0.01


class _CacheEntry(NamedTuple):
    run_version: tuple[str, list[float]]
    summary: RunSummary | None


# A page requests the summary once per figure, and it changes only with the status or the evaluations.
_summary_cache: WeakKeyDictionary[RunReader, _CacheEntry] = WeakKeyDictionary()


def compute_summary(reader: RunReader) -> RunSummary:
    """Compute the summary from the evaluations that `reader` has read so far."""
    manifest, state = reader.manifest, reader.state
    context = SummaryContext(
        metric_name=manifest.metric.name,
        metric_traits=manifest.metric.traits,
        decision_metric=get_decision_metric(manifest),
        method_traits={name: method.traits for name, method in manifest.methods.items()},
        splitter_traits=manifest.splitter.traits,
        labels=manifest.dataset.labels,
        positive_class=manifest.dataset.positive_class,
        load_predictions=lambda evaluation: reader.read_predictions(evaluation["key"]),
        choice=_convert_selection(state, state.selections.get(manifest.settings.search_count - 1)),
        fold_choices={
            fold: choice
            for fold in {*state.selections, *state.fold_selections}
            if (choice := _convert_selection(state, state.get_tested_selection(fold)))
        },
        pending_baselines=list_pending_baselines(reader),
        scored_trial_count=count_scored_best_trials(reader),
        target_leaks=manifest.target_leaks,
    )
    summary = summarize_scores(create_scores_frame(reader), context)
    if trial := reader.find_best_trial():
        return replace(summary, best_trial=BestTrial(trial.index, trial.method, trial.params, trial.score))
    return summary


def get_decision_metric(manifest: RunManifest) -> Metric:
    """Return the run's metric, or the default one in place of a custom metric, which is not stored."""
    metric: Metric = get_part(
        "metric", DEFAULT_METRIC if manifest.metric.is_custom else manifest.settings.metric
    )
    return metric


def _convert_selection(state: RunState, selection: BestTrialRecord | None) -> SearchChoice | None:
    if not (
        selection and selection.classifier and selection.baseline_method and selection.baseline_classifier
    ):
        return None

    def create_recommendation(method: str, classifier: str) -> Recommendation:
        trial_index = selection.get_trial_index(method)
        trial_params = {} if trial_index is None else state.trials[trial_index].params
        return Recommendation(method, classifier, get_classifier_values(trial_params, classifier))

    return SearchChoice(
        create_recommendation(TUNED_METHOD, selection.classifier),
        create_recommendation(selection.baseline_method, selection.baseline_classifier),
        selection.prefers_baseline,
    )


def list_pending_baselines(reader: RunReader) -> list[str]:
    """Return the baselines of `reader` that have final evaluations left. A failed one is not pending."""
    manifest = reader.manifest
    settings = manifest.settings
    evaluation_counts = Counter(record.key.method for record in reader.state.get_evaluations())
    if manifest.status == "complete" or evaluation_counts.total() >= manifest.evaluation_count:
        return []
    methods = settings.methods
    planned_count = manifest.evaluation_count // len(methods)
    if isinstance(settings, TuneSettings):
        methods = REFERENCE_METHODS
        planned_count = manifest.evaluation_count // len({TUNED_METHOD, settings.methods[0], *methods})
    return [
        method
        for method in methods
        if manifest.methods[method].traits.is_baseline and evaluation_counts[method] < planned_count
    ]


def count_scored_best_trials(reader: RunReader) -> int:
    """Return the most distinct best trials that were scored on one test set of `reader`, and at least 1."""
    scored_trials = {
        (key.fold, key.trial_index)
        for key, record in reader.state.evaluations.items()
        if key.stage == FINAL_STAGE and key.method == TUNED_METHOD and record.status == "complete"
    }
    return max(Counter(fold for fold, _ in scored_trials).values(), default=1)


def format_search_rows(manifest: RunManifest, search_index: int) -> str:
    """Name the rows of the search `search_index`, or return "" if the run has only one search."""
    search_count = manifest.settings.search_count
    if search_count < 2:
        return ""
    return "all rows" if search_index == search_count - 1 else f"outer fold {search_index}"


def get_run_summary(reader: RunReader) -> RunSummary | None:
    """Return the stored summary of `reader`, or else a provisional one.

    The result is None without final evaluations, or without the predictions that a provisional one needs.
    """
    evaluations = reader.state.get_evaluations()
    run_version = (reader.manifest.status, [evaluation.timestamp for evaluation in evaluations])
    entry = _summary_cache.get(reader)
    if entry is None or entry.run_version != run_version:
        summary = reader.read_summary()
        if summary is None and evaluations:
            with suppress(PredictionsUnavailableError):
                summary = compute_summary(reader)
        entry = _CacheEntry(run_version, summary)
        _summary_cache[reader] = entry
    return entry.summary


def get_tables(reader: RunReader) -> list[ComparisonTable]:
    """Return the tables of `reader`: leak-free ones first, by increasing imbalance ratio."""
    summary = get_run_summary(reader)
    return summary.tables if summary else []


def find_table(
    reader: RunReader, protocol: str | None = None, ratio: float | None = None
) -> ComparisonTable | None:
    """Return the first table of `reader` that has `protocol` and `ratio`, or None if it has no tables.

    None matches every value, so the default is the leak-free table with the lowest ratio.
    """
    tables = get_tables(reader)
    if not tables:
        return None
    matches = [table for table in tables if protocol in (None, table.protocol)]
    if ratio is not None:
        matches = [
            table for table in matches if math.isclose(table.ratio or 0, ratio, rel_tol=_RATIO_TOLERANCE)
        ]
        matches.sort(key=lambda table: abs((table.ratio or 0) - ratio))
    if not matches:
        choices = ", ".join(f"{table.protocol} at {table.ratio or 0:.3g}" for table in tables)
        raise InputError(
            f"The run has no table with protocol={protocol} and ratio={ratio}. It has {choices}."
        )
    return matches[0]


def select_classifier(reader: RunReader, table: ComparisonTable, classifier: str | None = None) -> str:
    """Validate and return `classifier`. The default is the recommended one, or else the first in `table`."""
    if classifier is not None:
        if classifier not in table.classifiers:
            suggestion = format_suggestion(classifier, table.classifiers)
            raise InputError(f"The run has no classifier {classifier!r}. {suggestion}")
        return classifier
    summary = get_run_summary(reader)
    recommendation = summary.recommendation if summary else None
    if recommendation and recommendation.classifier in table.classifiers:
        return recommendation.classifier
    return table.classifiers[0]


def format_table_title(table: ComparisonTable) -> str:
    """Format the protocol and the imbalance ratio of `table` as a heading."""
    title = "Leaky scores (paper protocol)" if table.is_leaky else "Leak-free scores"
    return title if table.ratio is None else f"{title} at imbalance ratio {table.ratio:.3g}"


def describe_incomplete_run(reader: RunReader) -> str | None:
    """Explain why the results of `reader` are not final, or return None if the run is complete."""
    match reader.status:
        case "complete":
            return None
        case "running":
            status_text = "This run is still in progress."
        case "interrupted":
            status_text = f"This run was interrupted; `{format_resume_call(reader.path)}` finishes it."
        case _:
            reason = reader.manifest.error or "no reason was stored"
            status_text = f"This run failed: {reason.rstrip('.')}."
    evaluation_count = len(reader.state.get_evaluations())
    if not evaluation_count:
        return f"{status_text} It has no final scores, and so no verdict."
    if get_run_summary(reader) is None:
        return (
            f"{status_text} Files in predictions/ are missing or corrupted, so it has no provisional results."
        )
    count_text = format_evaluation_count(evaluation_count, reader.manifest.evaluation_count)
    return f"{status_text} Its results are provisional, from {count_text}."


def format_evaluation_count(evaluation_count: int, planned_count: int) -> str:
    """Format `evaluation_count` as a part of `planned_count`, unless that is 0."""
    if not planned_count:
        return format_count(evaluation_count, "evaluation")
    return f"{evaluation_count:,} of {format_count(planned_count, 'evaluation')}"
