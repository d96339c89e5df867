"""Values that several views derive from a run's manifest."""

from typing import Any, NamedTuple

from rayimb.config.settings import IN_MEMORY_SOURCE, redact_credentials
from rayimb.config.split_rule import SplitRule, describe_split_rule
from rayimb.config.traits import TUNED_METHOD, MetricTraits
from rayimb.errors import InputError, format_suggestion
from rayimb.metrics.decision import is_one_vs_rest
from rayimb.metrics.ranking import AVERAGE_PRECISION
from rayimb.metrics.standard import STANDARD_METRICS
from rayimb.storage.manifest import PartInfo, RunManifest
from rayimb.text import format_count

# The protocol that resamples inside the folds. Any other one resamples before the split, which leaks data.
LEAK_FREE_PROTOCOL = "honest"


class CustomPart(NamedTuple):
    """A part that is not built in, and the setting that selects it."""

    kind: str
    setting: str
    name: str
    description: str | None


def list_method_names(manifest: RunManifest) -> list[str]:
    """Return the names of the run's methods in display order: the best trial, and then by cost rank."""
    methods = manifest.methods
    return sorted(methods, key=lambda name: (name != TUNED_METHOD, methods[name].traits.cost_rank))


def list_metric_names(manifest: RunManifest) -> list[str]:
    """Return the names of the metrics that every evaluation stores: the standard ones and the run's."""
    return list(dict.fromkeys([*STANDARD_METRICS, manifest.metric.name]))


def validate_metric_name(manifest: RunManifest, metric_name: str) -> None:
    """Raise an `InputError` if the run does not store the metric `metric_name`."""
    valid_names = list_metric_names(manifest)
    if metric_name not in valid_names:
        suggestion = format_suggestion(metric_name, valid_names, limit=20)
        raise InputError(f"{metric_name!r} is not a metric of this run. {suggestion}")


def get_metric_traits(manifest: RunManifest, metric_name: str) -> MetricTraits:
    """Return the traits of `metric_name`, which is the run's metric or a standard one."""
    validate_metric_name(manifest, metric_name)
    if metric_name == manifest.metric.name:
        return manifest.metric.traits
    return STANDARD_METRICS[metric_name].traits


def format_metric_label(
    manifest: RunManifest, metric_name: str | None = None, *, include_arguments: bool = True
) -> str:
    """Return `metric_name`, by default the run's metric, with its class if it describes only one.

    Without `include_arguments`, a built-in metric such as `fbeta:beta=2` is shortened to `fbeta`.
    """
    metric_name = manifest.metric.name if metric_name is None else metric_name
    dataset = manifest.dataset
    label = metric_name if include_arguments or manifest.metric.is_custom else metric_name.partition(":")[0]
    is_binary_ranking = metric_name == AVERAGE_PRECISION.name and len(dataset.labels) == 2
    if is_binary_ranking or is_one_vs_rest(metric_name, get_metric_traits(manifest, metric_name)):
        return f"{label} (class {dataset.positive_label})"
    return label


def list_custom_parts(manifest: RunManifest) -> list[CustomPart]:
    """Return the methods, classifiers, splitters and metric of the run that are not built in."""
    parts: list[tuple[str, str, PartInfo[Any] | None]] = [
        *(("method", "methods", method) for method in manifest.methods.values()),
        *(("classifier", "classifiers", classifier) for classifier in manifest.classifiers.values()),
        ("splitter", "cv", manifest.splitter),
        ("splitter", "cv", manifest.search_splitter),
        ("metric", "metric", manifest.metric),
    ]
    custom_parts = (
        CustomPart(kind, setting, part.name, part.description)
        for kind, setting, part in parts
        if part is not None and part.is_custom
    )
    return list(dict.fromkeys(custom_parts))


def format_dataset_name(manifest: RunManifest) -> str:
    """Return the file name of the run's data set, which may have been read on another operating system."""
    source = manifest.dataset.source
    return source.replace("\\", "/").rpartition("/")[2] if source else "a table in memory"


def format_subtitle(manifest: RunManifest) -> str:
    run_type = "Search" if manifest.kind == "tune" else "Comparison"
    row_count = format_count(manifest.dataset.row_count, "row")
    return f"{run_type} on {format_dataset_name(manifest)} · {row_count} · target {manifest.dataset.target}"


def describe_split(manifest: RunManifest) -> str:
    """State how the test rows were separated from the training rows."""
    settings = manifest.settings
    # A run of format 1 has no rule, and follows only its setting `group`.
    rule = manifest.split_rule or SplitRule(group_columns=(settings.group,) if settings.group else ())
    rule_text = describe_split_rule(rule)
    if settings.cv:
        # A custom splitter receives the groups, but may ignore them.
        rule_text = f"by cv ({settings.cv})"
    if settings.test_data is None:
        return f"Rows are split {rule_text}."
    is_in_memory = settings.test_data == IN_MEMORY_SOURCE
    source = "a separate table in memory" if is_in_memory else redact_credentials(settings.test_data)
    return f"The test rows are from {source}. Within the training data, rows are split {rule_text}."


def list_split_details(manifest: RunManifest) -> list[str]:
    """Return the sentence of `describe_split`, the reasons for the rule and the adjustments to the splits."""
    reasons = manifest.split_rule.reasons if manifest.split_rule else ()
    return [describe_split(manifest), *reasons, *manifest.split_notes]


def describe_scores(manifest: RunManifest, *, is_leaky: bool) -> str:
    """Return a phrase that names the metric of a results table and the rows that it was computed on."""
    if is_leaky:
        test_rows = "real and synthetic test rows"
    elif manifest.kind == "tune":
        is_cross_validated = getattr(manifest.settings, "holdout", None) is False
        test_rows = f"rows held out from the {'selection' if is_cross_validated else 'search'}"
    else:
        test_rows = "real test rows"
    return f"{format_metric_label(manifest)} on {test_rows}, averaged over the classifiers"
