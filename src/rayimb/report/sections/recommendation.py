"""The sections that open a run's page: its recommended pipeline, its split and its column rules."""

from rayimb.analysis.run_summary import describe_incomplete_run, get_run_summary
from rayimb.config.traits import TUNED_METHOD
from rayimb.report.blocks import Banner, Block, KeyValueRow, LazyFigureCard, ListCard, Tone, TrialLinker
from rayimb.report.formatting import format_interval, format_number, format_parameter
from rayimb.report.run_metadata import format_metric_label, list_split_details
from rayimb.report.text_table import Link
from rayimb.stats.summary_records import Outcome, Recommendation, RunSummary
from rayimb.stats.verdict_text import describe_target_leaks
from rayimb.storage.manifest import ColumnRule, RunManifest
from rayimb.storage.run_reader import RunReader

_OUTCOME_TONES: dict[Outcome, Tone] = {
    "better": "success",
    "no_gain": "neutral",
    "too_few": "warning",
    "none_finished": "danger",
    "pending": "neutral",
    "target_leak": "danger",
}
_MAX_LEADING_RULE_COUNT = 6
_OPERATING_POINT_CAPTION = (
    "One threshold on the calibrated probabilities of all test rows. It starts nearest to the pipeline's own "
    "decisions. A threshold that is chosen on these rows scores slightly better here than on new rows."
)


def build_status_banner(reader: RunReader) -> list[Block]:
    """Build the banner that explains why a run is incomplete. The list is empty for a complete run."""
    status_message = describe_incomplete_run(reader)
    if status_message is None:
        return []
    status = reader.status
    return [Banner(status.capitalize(), status_message, "danger" if status == "failed" else "warning")]


def build_verdict_banner(reader: RunReader) -> list[Block]:
    """Build the banner with the verdict or, until there is one, with the target leaks."""
    summary = get_run_summary(reader)
    if summary is None:
        target_leaks = reader.manifest.target_leaks
        return [Banner("Warning", describe_target_leaks(target_leaks), "danger")] if target_leaks else []
    is_complete = reader.manifest.status == "complete"
    title = "Verdict" if is_complete else "Provisional verdict"
    if summary.recommendation:
        label = "Recommended pipeline" if is_complete else "Provisional recommendation"
        if reader.manifest.target_leaks:
            label = "Only if there is no target leak"
        title = f"{label}: {format_pipeline(summary, summary.recommendation)}"
    tone: Tone = _OUTCOME_TONES[summary.outcome] if is_complete else "neutral"
    return [Banner(title, summary.verdict, tone, is_prominent=True)]


def format_pipeline(summary: RunSummary, recommendation: Recommendation) -> str:
    """Name the method and the classifier of `recommendation`, and for `tuned` the best trial's method."""
    method = recommendation.method
    if method == TUNED_METHOD and summary.best_trial:
        method = f"{method} {summary.best_trial.method}"
    return f"{method} with {recommendation.classifier}"


def build_pipeline_section(reader: RunReader, link_trial: TrialLinker) -> list[Block]:
    """Build the expected scores and the operating point of the recommended pipeline, if there is one."""
    summary = get_run_summary(reader)
    if summary is None or summary.recommendation is None:
        return []
    manifest = reader.manifest
    values: list[tuple[str, str | Link]] = []
    if estimate := summary.estimate:
        rates = {"precision": estimate.precision, "recall": estimate.recall}
        values += [
            (
                f"Expected {format_metric_label(manifest, include_arguments=False)}",
                format_number(estimate.score),
            ),
            ("95% interval", format_interval(estimate.low, estimate.high)),
            *(
                (f"Expected {format_metric_label(manifest, name)}", format_number(rate))
                for name, rate in rates.items()
            ),
            ("Brier score", format_number(estimate.brier)),
        ]
    if summary.recommendation.method == TUNED_METHOD and (trial := summary.best_trial):
        values.append(("Hyperparameters", Link(f"trial {trial.trial}", link_trial(trial.trial))))
    values += [
        (name, format_parameter(value)) for name, value in summary.recommendation.classifier_params.items()
    ]
    title = f"Operating point for class {manifest.dataset.positive_label}"
    figure_card = LazyFigureCard(title, reader, "operating_point", caption=_OPERATING_POINT_CAPTION)
    return [KeyValueRow(values), figure_card] if values else [figure_card]


def build_data_checks_section(manifest: RunManifest) -> list[Block]:
    """Build the split with the leaks that were found, and the first column rules if the run has any."""
    lines = list_split_details(manifest)
    if manifest.target_leaks:
        lines.append(describe_target_leaks(manifest.target_leaks))
    elif manifest.split_rule is not None:
        # A run of format 1 has no split rule, and was not checked.
        lines.append("No target leak was detected.")
    rules = manifest.column_rules
    if rules is None:
        return [ListCard("Split and data leakage", lines)]
    rule_lines = [format_column_rule(rule) for rule in rules[:_MAX_LEADING_RULE_COUNT]]
    if len(rules) > _MAX_LEADING_RULE_COUNT:
        rule_lines.append(f"The methodology lists all {len(rules):,} rules.")
    return [
        ListCard("Split and data leakage", lines, width="half"),
        ListCard(
            "Column rules",
            rule_lines or ["No rule was detected, and no constraint was set."],
            caption="Of the whole table. Synthetic rows keep those that their training fold supports.",
            width="half",
        ),
    ]


def format_column_rule(rule: ColumnRule) -> str:
    fraction = rule.violation_fraction
    return (
        f"{rule.statement} (broken by {100 * fraction:.3g}% of the real rows)" if fraction else rule.statement
    )
