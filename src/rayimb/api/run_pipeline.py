"""Build the pipeline that a run recommends, or a variation of it."""

from collections.abc import Mapping
from typing import Any

from imblearn.pipeline import Pipeline

from rayimb.config.defaults import DEFAULT_METRIC
from rayimb.config.search_space import (
    SAMPLING_STRATEGY,
    ParamValues,
    get_classifier_values,
    get_method_values,
)
from rayimb.config.split_rule import SplitRule
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import InputError
from rayimb.estimators.pipeline import create_pipeline
from rayimb.registry import PartKind
from rayimb.splitters.stratified import StratifiedSplitter
from rayimb.stats.summary_records import RunSummary
from rayimb.storage.manifest import PartInfo, RunManifest
from rayimb.study.parts import PartObjects, check_part_unchanged, resolve_part


def create_run_pipeline(
    manifest: RunManifest,
    summary: RunSummary,
    objects: PartObjects,
    *,
    method: Any,
    classifier: Any,
    metric: Any,
    cv: Any,
) -> Pipeline:
    """Return the pipeline for `Run.best_pipeline`. A part that is None defaults to the run's."""
    if method is None or classifier is None:
        if summary.recommendation is None:
            raise InputError("The run has no recommendation. Pass both method and classifier.")
        method = summary.recommendation.method if method is None else method
        classifier = summary.recommendation.classifier if classifier is None else classifier
    settings = manifest.settings
    searched_values = _get_searched_classifier_values(summary, method, classifier)

    if not isinstance(method, str):
        params: ParamValues = {SAMPLING_STRATEGY: settings.sampling_strategy}
    elif method == TUNED_METHOD and summary.best_trial:
        method = summary.best_trial.method
        params = get_method_values(summary.best_trial.params)
    else:
        params = settings.get_method_params(method)
    resolved_method = _resolve_stored_part("method", method, manifest.methods, objects)

    resolved_classifier = _resolve_stored_part("classifier", classifier, manifest.classifiers, objects)
    if isinstance(classifier, str) and classifier in settings.params and classifier not in manifest.methods:
        resolved_classifier = resolved_classifier.with_params(settings.params[classifier])
    resolved_classifier = resolved_classifier.with_params(searched_values)

    # A loaded run is not asked for the objects that this pipeline would never use.
    if metric is None:
        uses_metric = resolved_method.tunes_threshold or resolved_method.follows_objective
        needs_metric = uses_metric or resolved_classifier.follows_objective or not manifest.metric.is_custom
        metric = settings.metric if needs_metric else DEFAULT_METRIC
    if cv is None:
        cv = settings.cv if settings.cv and not resolved_method.traits.is_control else StratifiedSplitter()

    dataset = manifest.dataset
    return create_pipeline(
        kinds=dataset.kinds | (manifest.split_rule or SplitRule()).column_kinds,
        parse_options=dataset.parse_options,
        method=resolved_method,
        params=params,
        classifier=resolved_classifier,
        metric=_resolve_stored_part("metric", metric, {manifest.metric.name: manifest.metric}, objects),
        splitter=_resolve_stored_part("splitter", cv, {manifest.splitter.name: manifest.splitter}, objects),
        positive_label=dataset.labels[dataset.positive_class],
        top_features=settings.top_features,
        seed=settings.seed,
        split_rule=manifest.split_rule,
        constraints=settings.constraints,
    )


def _get_searched_classifier_values(summary: RunSummary, method: Any, classifier: Any) -> ParamValues:
    """Return the hyperparameters that a search chose for `classifier` with `method`."""
    if not (isinstance(method, str) and isinstance(classifier, str)):
        return {}
    if method == TUNED_METHOD and summary.best_trial:
        return get_classifier_values(summary.best_trial.params, classifier)
    recommendation = summary.recommendation
    if recommendation and (recommendation.method, recommendation.classifier) == (method, classifier):
        return recommendation.classifier_params
    return {}


def _resolve_stored_part(
    kind: PartKind, value: Any, stored: Mapping[str, PartInfo[Any]], objects: PartObjects
) -> Any:
    """Resolve `value`. If it names one of the `stored` parts, require the object that the run used."""
    if isinstance(value, str) and value in stored:
        check_part_unchanged(kind, stored[value], objects)
    return resolve_part(kind, value, objects)
