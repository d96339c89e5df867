"""`report.html`: the verdict, results, methodology and settings of a run in one self-contained file."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from plotly.offline import get_plotlyjs

from rayimb.analysis.run_summary import format_search_rows, get_tables
from rayimb.atomic_write import write_atomically
from rayimb.errors import RunError
from rayimb.report.blocks import Block, FigureCard, Heading, LazyFigureCard
from rayimb.report.figures import PREDICTION_FIGURES, create_figure_spec
from rayimb.report.run_metadata import format_subtitle
from rayimb.report.sections import methodology, recommendation, results, search, trial
from rayimb.report.template_environment import get_template_environment, read_static_file
from rayimb.storage.run_reader import REPORT_FILE, RunReader

_BEST_TRIAL_ANCHOR = "best-trial"


def write_report(reader: RunReader) -> Path:
    """Write the report of a run in any status into its directory, and return the path of the file."""
    path = reader.path / REPORT_FILE
    html = render_report(reader)
    try:
        write_atomically(path, html.encode(errors="replace"))
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. Fix the cause, then run `rayimb report` on the run."
        ) from None
    return path


def render_report(reader: RunReader) -> str:
    """Return the HTML of the report."""
    blocks = [
        *recommendation.build_status_banner(reader),
        *recommendation.build_verdict_banner(reader),
        *recommendation.build_pipeline_section(reader, _link_best_trial),
        *recommendation.build_data_checks_section(reader.manifest),
        *_build_result_sections(reader),
        *_build_search_sections(reader),
        *methodology.build_methodology_section(reader),
    ]
    return render_blocks(reader.path.name, format_subtitle(reader.manifest), blocks)


def render_blocks(title: str, subtitle: str, blocks: Iterable[Block]) -> str:
    """Return a self-contained HTML page of `blocks`, with its scripts and style sheet inlined."""
    plotly_script = get_plotlyjs()
    report_script = "\n".join(map(read_static_file, ("common.js", "operating_point.js", "report.js")))
    template = get_template_environment().get_template("report.html")
    return template.render(
        title=title,
        subtitle=subtitle,
        blocks=_resolve_figures(blocks),
        style_sheet=read_static_file("style.css"),
        plotly_script=plotly_script,
        report_script=report_script,
        script_hashes=[_hash_script(plotly_script), _hash_script(report_script)],
    )


def _link_best_trial(trial_index: int) -> str:
    """Return the URL of the best trial, which is the only one that a report displays and links to."""
    return f"#{_BEST_TRIAL_ANCHOR}"


def _hash_script(script: str) -> str:
    """Return the hash by which a content security policy allows the inline `script`."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _resolve_figures(blocks: Iterable[Block]) -> Iterator[Block]:
    """Embed the lazy figures of `blocks`.

    An empty one is dropped, unless it fills half of a grid row or reports that predictions are missing.
    """
    for block in blocks:
        if not isinstance(block, LazyFigureCard):
            yield block
            continue
        spec = create_figure_spec(block.reader, block.figure_name, **block.options)
        if spec["data"] or block.width == "half" or block.figure_name in PREDICTION_FIGURES:
            yield FigureCard(block.title, spec, block.figure_name, caption=block.caption, width=block.width)


def _build_result_sections(reader: RunReader) -> list[Block]:
    tables = get_tables(reader)
    if not tables:
        return []
    return [
        *(block for table in tables for block in results.build_scores_section(reader, table)),
        *results.build_ratios_section(reader),
        *results.build_predictions_section(reader, tables[0]),
        *results.build_quality_section(reader, tables[0]),
    ]


def _build_search_sections(reader: RunReader) -> list[Block]:
    """Describe the search that has the best trial, or the first search if no trial is complete."""
    if not reader.state.trials:
        return []
    best_trial = reader.find_best_trial()
    search_index = best_trial.search_index if best_trial else 0
    search_rows = format_search_rows(reader.manifest, search_index)
    caption = f"On {search_rows}. Scores from different searches are not comparable." if search_rows else ""
    blocks = [
        Heading("The search", caption),
        *search.build_history_section(reader, search_index, _link_best_trial),
        *search.build_top_trials_section(reader, search_index),
        *search.build_failures_section(reader),
        *search.build_hyperparameters_section(reader, search_index),
    ]
    if best_trial:
        blocks.append(Heading(f"The best trial: {best_trial.index}", anchor=_BEST_TRIAL_ANCHOR))
        blocks += trial.build_trial_section(reader, best_trial)
    return blocks
