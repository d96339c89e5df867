"""The notebook representation of a run: a few kilobytes of HTML and SVG without scripts."""

from typing import NamedTuple

from rayimb.analysis.run_summary import describe_incomplete_run, format_table_title, get_run_summary
from rayimb.report.figures import theme
from rayimb.report.run_metadata import format_subtitle, list_split_details
from rayimb.report.tables import build_methods_table, format_notes
from rayimb.report.template_environment import get_template_environment
from rayimb.stats.summary_records import ComparisonTable
from rayimb.storage.run_reader import RunReader

_PLOT_WIDTH = 220
_PLOT_MARGIN = 6


class _IntervalPlot(NamedTuple):
    """The pixel positions of a method's mean and interval, and of the baseline's mean."""

    mean_x: float | None
    low_x: float | None
    high_x: float | None
    baseline_x: float | None


def render_summary_html(reader: RunReader) -> str:
    """Render the verdict and the first table, with a plot of the mean and the interval in every row."""
    summary = get_run_summary(reader)
    template = get_template_environment().get_template("notebook.html")
    header = {
        "title": reader.path.name,
        "subtitle": format_subtitle(reader.manifest),
        "status_message": describe_incomplete_run(reader),
        "verdict": summary.verdict if summary else None,
    }
    if summary is None or not summary.tables:
        return template.render(header, table=None)
    first_table, *other_tables = summary.tables
    return template.render(
        header,
        table=build_methods_table(first_table, include_rank=False),
        caption=f"{format_table_title(first_table)}: {summary.metric}",
        interval_plots=_compute_interval_plots(first_table),
        plot_width=_PLOT_WIDTH,
        plot_color=theme.DANGER_COLOR if first_table.is_leaky else theme.PRIMARY_COLOR,
        notes=[" ".join(list_split_details(reader.manifest)), *format_notes(first_table)],
        other_table_titles=[format_table_title(table) for table in other_tables],
    )


def _compute_interval_plots(table: ComparisonTable) -> list[_IntervalPlot]:
    baseline_result = table.find_result(table.baseline) if table.baseline else None
    baseline_mean = baseline_result.mean if baseline_result else None
    rows = [(result.mean, result.low, result.high, baseline_mean) for result in table.method_results]
    scores = [score for row in rows for score in row if score is not None]
    min_score = min(scores, default=0)
    score_range = max(scores, default=0) - min_score or 1

    def convert_to_pixels(score: float | None) -> float | None:
        if score is None:
            return None
        return round(_PLOT_MARGIN + (score - min_score) / score_range * (_PLOT_WIDTH - 2 * _PLOT_MARGIN), 1)

    return [_IntervalPlot(*map(convert_to_pixels, row)) for row in rows]
