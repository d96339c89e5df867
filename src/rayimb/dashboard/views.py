"""The pages of one run."""

from collections.abc import Sequence
from functools import partial

from rayimb.analysis.progress_estimate import estimate_progress, find_unfinished_search, is_driver_connected
from rayimb.analysis.run_summary import find_table, format_search_rows, get_tables, select_classifier
from rayimb.dashboard.pages import (
    DownloadLinks,
    Menu,
    Page,
    PageBlock,
    ProgressBar,
    TrialTable,
    build_menu_row,
)
from rayimb.dashboard.urls import ViewOptions, build_run_url
from rayimb.errors import InputError
from rayimb.report.blocks import Banner, Block, Heading
from rayimb.report.figures.trial import find_trial
from rayimb.report.formatting import format_number
from rayimb.report.run_metadata import format_metric_label, format_subtitle, list_metric_names
from rayimb.report.sections.methodology import build_methodology_section
from rayimb.report.sections.recommendation import (
    build_data_checks_section,
    build_pipeline_section,
    build_status_banner,
    build_verdict_banner,
)
from rayimb.report.sections.results import (
    build_predictions_section,
    build_quality_section,
    build_ratios_section,
    build_scores_section,
)
from rayimb.report.sections.search import (
    build_failures_section,
    build_history_section,
    build_hyperparameters_section,
)
from rayimb.report.sections.trial import build_trial_section
from rayimb.report.text_table import Link
from rayimb.stats.summary_records import ComparisonTable
from rayimb.storage.run_reader import RunReader
from rayimb.text import format_duration

_SEARCH_TAB = "Search"
_RESULTS_TAB = "Results"
_METHODOLOGY_TAB = "Methodology"
_BRUSH_HINT = "Drag along an axis to select trials, here and in the table. Double-click to clear."


def build_default_page(reader: RunReader, options: ViewOptions) -> Page:
    """Build the search page of a search, and the results page of a comparison."""
    if reader.manifest.kind == "tune":
        return build_search_page(reader, options)
    return build_results_page(reader, options)


def build_search_page(reader: RunReader, options: ViewOptions) -> Page:
    """Build the recommendation, and the history, trials and figures of the search `options["search"]`."""
    search_index = options.get("search", _find_default_search(reader))
    manifest = reader.manifest
    search_indices = range(manifest.settings.search_count)
    if manifest.status == "complete":
        # A nested search of format 1 has no search on all rows.
        search_indices = range(len(reader.state.selections) or 1)
    if search_index not in search_indices:
        raise InputError(f"The run has no search {search_index}. The last is {search_indices[-1]}.")
    search_labels = {index: format_search_rows(manifest, index) for index in search_indices}
    search_menu = Menu("search", "Search on", search_labels, search_index)
    blocks: list[PageBlock] = [
        *_build_status_section(reader),
        *_build_recommendation_section(reader),
        Heading("The search"),
        *build_menu_row(search_menu),
        *build_history_section(reader, search_index, partial(build_run_url, reader, "trials")),
        TrialTable(build_run_url(reader, "trials"), search_index),
        *build_failures_section(reader),
        *build_hyperparameters_section(reader, search_index, _BRUSH_HINT),
        *_build_download_links(reader),
    ]
    return _build_run_page(reader, _SEARCH_TAB, blocks)


def build_trial_page(reader: RunReader, options: ViewOptions) -> Page:
    """Build the details of the trial `options["trial"]`."""
    trial = find_trial(reader, options["trial"])
    assert trial is not None
    tab = Link(f"Trial {trial.index}", build_run_url(reader, "trials", trial.index))
    title = tab.text
    if trial is reader.find_best_trial(trial.search_index):
        title += ", the best"
    if search_rows := format_search_rows(reader.manifest, trial.search_index):
        title += f" on {search_rows}"
    return _build_run_page(reader, tab.text, [Heading(title), *build_trial_section(reader, trial)], [tab])


def build_results_page(reader: RunReader, options: ViewOptions) -> Page:
    """Build the final scores for the protocol, ratio, metric and classifier in `options`."""
    blocks = _build_status_section(reader)
    if reader.manifest.kind == "compare":
        blocks += _build_recommendation_section(reader)
    table = find_table(reader, options.get("protocol"), options.get("ratio"))
    if table is None:
        if reader.status == "running":
            blocks.append(Banner("No final scores yet", "They appear here as the methods are evaluated."))
        return _build_run_page(reader, _RESULTS_TAB, blocks)
    metric_name = options.get("metric", reader.manifest.metric.name)
    classifier = select_classifier(reader, table, options.get("classifier"))
    classifier_menu = Menu("classifier", "Classifier", {name: name for name in table.classifiers}, classifier)
    predictions_heading, *prediction_figures = build_predictions_section(reader, table, classifier)
    blocks += [
        *build_menu_row(*_build_table_menus(reader, table, metric_name)),
        *build_scores_section(reader, table, metric_name),
        *build_ratios_section(reader),
        predictions_heading,
        *build_menu_row(classifier_menu),
        *prediction_figures,
        *build_quality_section(reader, table),
        *_build_download_links(reader),
    ]
    return _build_run_page(reader, _RESULTS_TAB, blocks)


def build_methodology_page(reader: RunReader, options: ViewOptions) -> Page:
    """Build the description of the run's data, splits, settings and versions."""
    return _build_run_page(reader, _METHODOLOGY_TAB, build_methodology_section(reader))


def _build_run_page(
    reader: RunReader, active_tab: str, blocks: Sequence[PageBlock], extra_tabs: Sequence[Link] = ()
) -> Page:
    tabs = [
        Link(_RESULTS_TAB, build_run_url(reader, "results")),
        Link(_METHODOLOGY_TAB, build_run_url(reader, "method")),
        *extra_tabs,
    ]
    if reader.manifest.kind == "tune":
        tabs.insert(0, Link(_SEARCH_TAB, build_run_url(reader)))
    status = reader.status
    return Page(
        title=reader.name,
        subtitle=format_subtitle(reader.manifest),
        blocks=blocks,
        status=status,
        tabs=tabs,
        active_tab=active_tab,
        ray_dashboard_url=_find_ray_dashboard_url(reader) if status == "running" else None,
    )


def _find_ray_dashboard_url(reader: RunReader) -> str | None:
    """Return the URL that the latest driver stored, unless its scheme is unsafe in a link."""
    url = reader.state.starts[-1].ray_dashboard_url if is_driver_connected(reader) else None
    return url if url and url.startswith(("http://", "https://")) else None


def _build_status_section(reader: RunReader) -> list[PageBlock]:
    """Build the status and the verdict. For a live run, a progress bar replaces the status banner."""
    if reader.status == "running":
        return [ProgressBar(build_run_url(reader, "progress.json")), *build_verdict_banner(reader)]
    return [*build_status_banner(reader), *build_verdict_banner(reader)]


def _build_recommendation_section(reader: RunReader) -> list[Block]:
    pipeline_blocks = build_pipeline_section(reader, partial(build_run_url, reader, "trials"))
    return [*pipeline_blocks, *build_data_checks_section(reader.manifest)]


def _find_default_search(reader: RunReader) -> int:
    """Return the search that is in progress or was interrupted, or else the one with the best trial."""
    if reader.manifest.status != "complete" and (search_index := find_unfinished_search(reader)) is not None:
        return search_index
    best_trial = reader.find_best_trial()
    return best_trial.search_index if best_trial else 0


def create_progress_update(reader: RunReader) -> dict[str, str | float | None]:
    """Return the JSON response of `progress.json`."""
    progress = estimate_progress(reader)
    caption = ""
    if progress.remaining_seconds == 0:
        caption = "Taking longer than estimated"
    elif progress.remaining_seconds is not None:
        caption = f"About {format_duration(max(progress.remaining_seconds, 1))} left"
    return {"title": progress.text, "caption": caption, "fraction": progress.fraction}


def _build_table_menus(reader: RunReader, selected_table: ComparisonTable, metric_name: str) -> list[Menu]:
    tables = get_tables(reader)
    protocol_labels = {
        table.protocol: f"{table.protocol} (leaky)" if table.is_leaky else table.protocol for table in tables
    }
    ratio_labels = {
        table.ratio: format_number(table.ratio, ".3g")
        for table in tables
        if table.protocol == selected_table.protocol
    }
    metric_labels = {
        name: format_metric_label(reader.manifest, name) for name in list_metric_names(reader.manifest)
    }
    return [
        Menu("protocol", "Protocol", protocol_labels, selected_table.protocol),
        Menu("ratio", "Imbalance ratio", ratio_labels, selected_table.ratio),
        Menu("metric", "Metric of the heat map", metric_labels, metric_name),
    ]


def _build_download_links(reader: RunReader) -> list[DownloadLinks]:
    """Build links to the exportable tables that have rows."""
    state = reader.state
    has_evaluations = bool(state.get_evaluations())
    has_rows_by_table = {
        "summary": has_evaluations,
        "scores": has_evaluations,
        "trials": bool(state.trials),
        "quality": any(record.classes for record in state.get_quality_records()),
    }
    urls = {
        name: build_run_url(reader, "export", name)
        for name, has_rows in has_rows_by_table.items()
        if has_rows
    }
    return [DownloadLinks(urls)] if urls else []
