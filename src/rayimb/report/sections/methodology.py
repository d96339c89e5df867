"""The section that describes a run's protocol, data, software and settings."""

from collections import Counter

from rayimb.analysis.run_summary import count_scored_best_trials, get_run_summary
from rayimb.config.settings import PADDING_METHOD, CompareSettings, TuneSettings
from rayimb.config.traits import TUNED_METHOD, SplitterTraits
from rayimb.report.blocks import Block, CodeCard, Heading, ListCard, TableCard, drop_empty_blocks
from rayimb.report.config_export import format_rerun_config
from rayimb.report.formatting import format_parameter, format_timestamp
from rayimb.report.run_metadata import (
    LEAK_FREE_PROTOCOL,
    list_custom_parts,
    list_split_details,
)
from rayimb.report.sections.recommendation import format_column_rule
from rayimb.report.text_table import TextTable
from rayimb.stats.verdict_text import describe_test_set_reuse
from rayimb.storage.manifest import DatasetInfo, PartInfo, RunManifest
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial
from rayimb.text import format_count


def build_methodology_section(reader: RunReader) -> list[Block]:
    manifest = reader.manifest
    blocks: list[Block] = [
        Heading("Methodology"),
        ListCard("Evaluation protocol", _describe_protocol(reader)),
        ListCard("How the rows were split", list_split_details(manifest)),
        TableCard("User-defined components", _build_custom_parts_table(manifest)),
        TableCard("Classes", _build_classes_table(manifest.dataset), width="half"),
        TableCard("Data and software", _build_environment_table(reader), width="half"),
        ListCard("How the table was read", manifest.dataset.notes),
        ListCard("Column rules", [format_column_rule(rule) for rule in manifest.column_rules or ()]),
        # A resumed run may repeat a note.
        ListCard("Notes about the cluster", list(dict.fromkeys(reader.state.notes))),
        Heading("Settings"),
        build_config_card(reader),
    ]
    return drop_empty_blocks(blocks)


def build_config_card(reader: RunReader, trial: Trial | None = None) -> CodeCard:
    """Build the card with the config that reruns `trial`, or the whole run if that is None."""
    return CodeCard(
        "Rerun this run" if trial is None else "Rerun this trial",
        format_rerun_config(reader, trial),
        caption="Save this under the file name in its first line.",
        width="full" if trial is None else "half",
    )


def _build_custom_parts_table(manifest: RunManifest) -> TextTable:
    return TextTable.from_pairs(
        (f"{part.kind.capitalize()} {part.name}", part.description or "No description was stored.")
        for part in list_custom_parts(manifest)
    )


def _build_classes_table(dataset: DatasetInfo) -> TextTable:
    rows = []
    for class_index, (label, row_count) in enumerate(dataset.class_counts.items()):
        class_name = f"{label} (positive)" if class_index == dataset.positive_class else label
        rows.append([class_name, f"{row_count:,}", f"{row_count / dataset.row_count:.1%}"])
    return TextTable(["Class", "Rows", "Fraction"], rows)


def _build_environment_table(reader: RunReader) -> TextTable:
    manifest = reader.manifest
    columns = manifest.dataset.columns
    kind_counts = Counter(column.kind for column in columns)
    values = {
        "Columns": ", ".join(f"{count:,} {kind}" for kind, count in kind_counts.items()),
        "Missing values": f"{sum(column.missing_count for column in columns):,}",
        "Fingerprint": manifest.dataset.fingerprint,
        "Started": format_timestamp(manifest.created_at),
        "Cluster": _describe_cluster(reader),
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
    }
    return TextTable.from_pairs(values.items())


def _describe_cluster(reader: RunReader) -> str:
    if not reader.state.starts:
        return "not connected"
    start = reader.state.starts[-1]
    counts = {"node": len(start.nodes), "CPU": start.cpu_count, "GPU": start.gpu_count}
    return ", ".join(format_count(count, noun) for noun, count in counts.items())


def _describe_protocol(reader: RunReader) -> list[str]:
    manifest = reader.manifest
    settings = manifest.settings
    lines = _describe_splits(manifest)
    if (scored_trial_count := count_scored_best_trials(reader)) > 1:
        lines.append(f"{describe_test_set_reuse(scored_trial_count)}.")
    if settings.ratios:
        line = f"The minority classes were subsampled to imbalance ratio {format_parameter(settings.ratios)}"
        if settings.top_up:
            line += f", and the majority class was padded with rows from {PADDING_METHOD}"
        lines.append(f"{line}.")
    if settings.top_features:
        lines.append(f"Each training fold kept its {settings.top_features} most important columns.")
    lines.append(
        "Leak-free scores come from real test rows. Every step, including resampling, was fitted on the "
        "training rows only."
    )
    if settings.protocol != LEAK_FREE_PROTOCOL:
        lines.append("Leaky scores come from resampling the whole table before the split, which leaks data.")
    direction = "higher" if manifest.metric.traits.greater_is_better else "lower"
    lines.append(
        f"The metric is {manifest.metric.name} ({direction} is better), "
        f"which the tables of methods average over {', '.join(manifest.classifiers)}."
    )
    if summary := get_run_summary(reader):
        lines.append(f"Intervals and p-values: {summary.test_description}.")
    return lines


def _describe_splits(manifest: RunManifest) -> list[str]:
    settings = manifest.settings
    test_splits = _describe_splitter(manifest.splitter, settings.group)
    if isinstance(settings, CompareSettings) and settings.split:
        percentages = "/".join(f"{100 * fraction:.3g}" for fraction in settings.split)
        test_splits += f", split {percentages}"
    repetition = f", repeated {settings.repeats} times" if settings.repeats > 1 else ""
    if not isinstance(settings, TuneSettings) or manifest.search_splitter is None:
        return [f"Every method was scored on the same splits: {test_splits}{repetition}."]
    search_splits = _describe_splitter(manifest.search_splitter, settings.group)
    if settings.search_count > 1:
        isolation = "Each outer fold had a separate search, on its training rows only."
        if manifest.split_rule is not None:
            isolation += (
                " One more search, on all rows, selected the final model. It has no test rows; the scores "
                f"of {TUNED_METHOD} are those of the outer folds' best trials."
            )
    elif settings.holdout is False:
        isolation = "They are the search folds: each tests the pipeline that scored best on the others."
    else:
        isolation = "The search used the training rows only."
    return [
        f"Training and test rows: {test_splits}. {isolation}",
        f"The search ({settings.search}) scored {', '.join(settings.methods)} "
        f"on {search_splits}{repetition}.",
        f"The best trial, called {TUNED_METHOD}, and the other methods were then scored on the test rows.",
    ]


def _describe_splitter(splitter: PartInfo[SplitterTraits], group_column: str | None) -> str:
    if group_column is None:
        return splitter.traits.description
    # A custom splitter receives the groups, but may ignore them.
    grouping = "with the groups in" if splitter.is_custom else "grouped by"
    return f"{splitter.traits.description}, {grouping} {group_column}"
