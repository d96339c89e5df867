"""The page that compares two runs side by side."""

from collections.abc import Mapping, Sequence

from rayimb.analysis.run_summary import (
    describe_incomplete_run,
    find_table,
    format_search_rows,
    format_table_title,
    get_run_summary,
)
from rayimb.dashboard.pages import Page, PageBlock
from rayimb.dashboard.run_list import build_runs_table
from rayimb.dashboard.trial_table import merge_trial_params
from rayimb.report.blocks import (
    Banner,
    Heading,
    LazyFigureCard,
    TableCard,
    Width,
    drop_empty_blocks,
)
from rayimb.report.formatting import format_parameter
from rayimb.report.text_table import TextTable
from rayimb.storage.manifest import RunManifest
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.run_reader import RunReader


def build_comparison_page(readers: Sequence[RunReader]) -> Page:
    """Display the verdicts, scores, best trials and differing settings of `readers` side by side."""
    blocks: list[PageBlock] = [TableCard("Runs", build_runs_table(readers))]
    if len({reader.manifest.dataset.fingerprint for reader in readers}) > 1:
        blocks.append(Banner("Different data", "These runs read different tables.", "warning"))
    blocks += [Banner(reader.name, _format_verdict(reader), width="half") for reader in readers]
    blocks.append(Heading("Scores", "The difference between the runs is not tested, and their axes differ."))
    for reader in readers:
        table = find_table(reader)
        caption = format_table_title(table) if table else ""
        blocks.append(LazyFigureCard(reader.name, reader, "scores", caption=caption, width="half"))
    if search_readers := [reader for reader in readers if reader.manifest.kind == "tune"]:
        blocks += _build_search_comparison(search_readers)
    settings = [_flatten_settings(reader.manifest) for reader in readers]
    settings_table = _build_comparison_table("Setting", readers, settings, include_equal_values=False)
    blocks.append(TableCard("Settings that differ", settings_table))
    title = " and ".join(reader.name for reader in readers)
    return Page(title, "Side by side", drop_empty_blocks(blocks))


def _build_search_comparison(readers: Sequence[RunReader]) -> list[PageBlock]:
    width: Width = "half" if len(readers) > 1 else "full"
    best_trials = [_describe_best_trial(reader) for reader in readers]
    return [
        Heading("Search"),
        *(_build_history_card(reader, width) for reader in readers),
        TableCard(
            "Best trials",
            _build_comparison_table("Hyperparameter", readers, best_trials, include_equal_values=True),
        ),
    ]


def _build_history_card(reader: RunReader, width: Width) -> LazyFigureCard:
    """Build the score history of the search that has the best trial."""
    best_trial = reader.find_best_trial()
    search_index = best_trial.search_index if best_trial else 0
    search_rows = format_search_rows(reader.manifest, search_index)
    caption = f"On {search_rows}." if search_rows else ""
    options = {"search": search_index}
    return LazyFigureCard(reader.name, reader, "history", options, caption=caption, width=width)


def _flatten_settings(manifest: RunManifest) -> dict[str, object]:
    """Return the settings of `manifest`, with a key such as `space.epochs` for each entry of a mapping."""
    values: dict[str, object] = {"kind": manifest.kind}
    for name, value in encode_settings(manifest.settings).items():
        if isinstance(value, dict):
            values |= {f"{name}.{key}": entry for key, entry in value.items()}
        else:
            values[name] = value
    return values


def _format_verdict(reader: RunReader) -> str:
    summary = get_run_summary(reader)
    sentences = (describe_incomplete_run(reader), summary.verdict if summary else None)
    return " ".join(filter(None, sentences))


def _describe_best_trial(reader: RunReader) -> dict[str, object]:
    trial = reader.find_best_trial()
    if trial is None:
        return {}
    return merge_trial_params({"trial": trial.index, "method": trial.method}, trial.params)


def _build_comparison_table(
    key_column: str,
    readers: Sequence[RunReader],
    values_by_run: Sequence[Mapping[str, object]],
    *,
    include_equal_values: bool,
) -> TextTable:
    """Tabulate `values_by_run` with one row for each key and one column for each run."""
    rows = []
    for key in dict.fromkeys(key for values in values_by_run for key in values):
        row_values = [values.get(key) for values in values_by_run]
        if include_equal_values or any(value != row_values[0] for value in row_values):
            rows.append([key, *map(format_parameter, row_values)])
    columns = [key_column, *(reader.name for reader in readers)]
    return TextTable(columns, rows, text_column_count=len(columns))
