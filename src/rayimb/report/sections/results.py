"""The sections with a run's scores, predictions and synthetic row quality."""

from rayimb.analysis.run_summary import (
    format_table_title,
    get_run_summary,
    get_tables,
    select_classifier,
)
from rayimb.config.base import drop_none_values
from rayimb.report.blocks import (
    Block,
    Heading,
    LazyFigureCard,
    ListCard,
    TableCard,
    Tone,
    drop_empty_blocks,
)
from rayimb.report.run_metadata import describe_scores, describe_split
from rayimb.report.tables import build_methods_table, build_metrics_table, build_quality_table, format_notes
from rayimb.stats.summary_records import ComparisonTable
from rayimb.storage.run_reader import RunReader

_QUALITY_CAPTION = (
    "Means over the folds. A similarity of 1 and a detection AUC of 0.5 are optimal. AP is the average "
    "precision of a classifier trained on only synthetic, or only real, rows of the class. Synthetic rows "
    "should duplicate training rows no more often, and lie no nearer to them, than held-out real rows do."
)


def build_scores_section(
    reader: RunReader, table: ComparisonTable, heatmap_metric: str | None = None
) -> list[Block]:
    """Build the tables and figures of `table`. `heatmap_metric` defaults to the run's metric."""
    summary = get_run_summary(reader)
    is_first_table = table is get_tables(reader)[0]
    recommendation = summary.recommendation if summary and is_first_table else None
    if reader.manifest.target_leaks:
        recommendation = None
    methods_caption = (
        f"{describe_scores(reader.manifest, is_leaky=table.is_leaky)}. "
        f"{describe_split(reader.manifest)} Time is for one classifier on one fold, resampling included."
    )
    if recommendation:
        methods_caption += " The recommended method is highlighted."
    metrics_caption = "Means over the classifiers."
    if table.is_leaky:
        metrics_caption = "Leaky means over the classifiers, with the leak-free ones in parentheses."
    # The verdict of the first leak-free table is already at the top of the page.
    table_verdict = "" if is_first_table and not table.is_leaky else table.verdict
    blocks: list[Block] = [
        Heading(format_table_title(table), table_verdict, _get_heading_tone(table)),
        TableCard(
            "Methods, leaky" if table.is_leaky else "Methods",
            build_methods_table(table, recommendation.method if recommendation else None),
            caption=methods_caption,
        ),
        ListCard("Notes and failed evaluations", format_notes(table)),
        _build_differences_card(reader, table),
        LazyFigureCard(
            "Methods by classifiers",
            reader,
            "heatmap",
            _make_figure_options(table, metric=heatmap_metric),
            caption="Darker is better.",
            width="half",
        ),
        TableCard("Every metric", build_metrics_table(reader.manifest, table), caption=metrics_caption),
    ]
    return drop_empty_blocks(blocks)


def _build_differences_card(reader: RunReader, table: ComparisonTable) -> LazyFigureCard:
    if table.is_leaky:
        title = "Leaky against leak-free"
        caption = "The difference is the effect of resampling before the split."
    elif table.baseline and len(table.method_results) > 1:
        title = "Difference from the best baseline"
        caption = "Paired 95% intervals. Colour shows significance after Holm's correction."
    else:
        title = "Scores"
        caption = "With 95% intervals."
    return LazyFigureCard(
        title, reader, "differences", _make_figure_options(table), caption=caption, width="half"
    )


def build_ratios_section(reader: RunReader) -> list[Block]:
    """Build the figure of score against imbalance ratio, if the run has several ratios."""
    if len({table.ratio for table in get_tables(reader)}) < 2:
        return []
    return [
        Heading("Across imbalance ratios"),
        LazyFigureCard("Score by ratio", reader, "ratios", caption="Means over the classifiers."),
    ]


def build_predictions_section(
    reader: RunReader, table: ComparisonTable, classifier: str | None = None
) -> list[Block]:
    """Build the curves and the confusion matrices of `classifier`, by default the recommended one."""
    classifier = select_classifier(reader, table, classifier)
    options = _make_figure_options(table, classifier=classifier)
    caption = f"{format_table_title(table)}, pooled over the test folds of the first repeat."
    if table.is_leaky:
        caption += " Each leaky result is shown with the leak-free one."
    return [
        Heading(f"Predictions of {classifier}", caption, _get_heading_tone(table)),
        LazyFigureCard(
            f"Class {reader.manifest.dataset.positive_label} against the rest",
            reader,
            "curves",
            options,
            caption="Click a name in the legend to hide it, or double-click to isolate it.",
        ),
        LazyFigureCard(
            "Confusion matrices",
            reader,
            "confusion",
            options,
            caption="True classes by row and predicted classes by column. Shading is normalized by row.",
        ),
    ]


def build_quality_section(reader: RunReader, table: ComparisonTable) -> list[Block]:
    """Build the quality table at the ratio of `table`, if any method generated rows."""
    quality_table = build_quality_table(reader, table.ratio)
    if not quality_table.rows:
        return []
    return [
        Heading("The synthetic rows"),
        TableCard("Quality by method and class", quality_table, caption=_QUALITY_CAPTION),
    ]


def _get_heading_tone(table: ComparisonTable) -> Tone | None:
    return "danger" if table.is_leaky else None


def _make_figure_options(table: ComparisonTable, **options: str | None) -> dict[str, str | float]:
    """Return the figure options that select `table`, and those of `options` that are not None."""
    return drop_none_values({"protocol": table.protocol, "ratio": table.ratio, **options})
