"""The sections that describe a search."""

from collections import Counter

from rayimb.analysis.run_summary import format_search_rows
from rayimb.report.blocks import (
    Block,
    KeyValueRow,
    LazyFigureCard,
    ListCard,
    TableCard,
    TrialLinker,
    Width,
    drop_empty_blocks,
)
from rayimb.report.figures.trial_traces import rank_scored_trials
from rayimb.report.formatting import format_number, format_parameter
from rayimb.report.run_metadata import format_metric_label
from rayimb.report.tables import build_trials_table
from rayimb.report.text_table import Link
from rayimb.storage.records import TrialStatus
from rayimb.storage.run_reader import RunReader
from rayimb.text import MISSING_TEXT, format_duration

_TOP_TRIAL_COUNT = 15
_MAX_FAILURE_REASONS = 20
_MAX_TRIALS_PER_REASON = 5


def build_history_section(reader: RunReader, search_index: int, link_trial: TrialLinker) -> list[Block]:
    """Build the headline values and the score history of the search `search_index`."""
    status_counts = Counter(trial.status for trial in reader.list_trials(search_index))
    statuses: list[TrialStatus] = ["complete", "pruned", "failed"]
    if reader.status != "complete":
        statuses.append("running" if reader.status == "running" else "interrupted")
    trial = reader.find_best_trial(search_index)
    headline_values: list[tuple[str, str | Link]] = [
        (
            f"Best {format_metric_label(reader.manifest)}",
            format_number(trial.score if trial else None, ".4f"),
        ),
        (
            "Best trial",
            Link(f"{trial.index} · {trial.method}", link_trial(trial.index)) if trial else MISSING_TEXT,
        ),
        *((status.capitalize(), f"{status_counts[status]:,}") for status in statuses),
        ("Search time", format_duration(reader.state.search_seconds.get(search_index))),
    ]
    caption = (
        "Validation scores, which overestimate the best trial. Dashed lines are the reference methods on "
        "the same folds. A hollow marker is from an early rung."
    )
    return [
        KeyValueRow(headline_values),
        LazyFigureCard(
            _format_title("Score over time", reader, search_index),
            reader,
            "history",
            {"search": search_index},
            caption=caption,
        ),
    ]


def build_top_trials_section(reader: RunReader, search_index: int) -> list[Block]:
    trials = rank_scored_trials(reader, search_index)[:_TOP_TRIAL_COUNT]
    table = build_trials_table(trials, reader.find_best_trial(search_index))
    title = _format_title("Top trials", reader, search_index)
    return drop_empty_blocks([TableCard(title, table, caption="Complete trials first, by score.")])


def build_hyperparameters_section(reader: RunReader, search_index: int, usage_hint: str = "") -> list[Block]:
    """Build the hyperparameter, cost and timeline figures. `usage_hint` follows the first caption."""

    def make_card(title: str, figure_name: str, caption: str = "", width: Width = "full") -> LazyFigureCard:
        title = _format_title(title, reader, search_index)
        options = {"search": search_index}
        return LazyFigureCard(title, reader, figure_name, options, caption=caption, width=width)

    return [
        make_card(
            "Parallel coordinates", figure_name="parallel", caption=f"One line per trial. {usage_hint}"
        ),
        make_card("Score against each hyperparameter", figure_name="slices"),
        make_card(
            "Importances",
            figure_name="importances",
            caption="The variance of first-rung scores that each hyperparameter explains, beyond chance.",
            width="half",
        ),
        make_card(
            "Score against cost",
            figure_name="cost",
            caption="Time is summed over a trial's rungs.",
            width="half",
        ),
        make_card("Timeline", figure_name="timeline", caption="One bar per rung, by node and device."),
    ]


def build_failures_section(reader: RunReader) -> list[Block]:
    """List the distinct reasons for which trials failed, with the first few trials of each reason."""
    indices_by_reason: dict[str | None, list[int]] = {}
    for trial in reader.state.trials.values():
        if trial.status == "failed":
            indices_by_reason.setdefault(trial.reason, []).append(trial.index)
    lines = [
        f"Trial {_format_trial_indices(indices)}: {reason}" for reason, indices in indices_by_reason.items()
    ]
    omitted_count = len(lines) - _MAX_FAILURE_REASONS
    if omitted_count > 0:
        lines[_MAX_FAILURE_REASONS:] = [f"The trial table has {omitted_count} more reasons."]
    return drop_empty_blocks([ListCard("Failed trials", lines)])


def _format_title(title: str, reader: RunReader, search_index: int) -> str:
    search_rows = format_search_rows(reader.manifest, search_index)
    return f"{title}, on {search_rows}" if search_rows else title


def _format_trial_indices(indices: list[int]) -> str:
    text = format_parameter(indices[:_MAX_TRIALS_PER_REASON])
    omitted_count = len(indices) - _MAX_TRIALS_PER_REASON
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
