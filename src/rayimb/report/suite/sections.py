"""The sections of a suite's page."""

from rayimb.analysis.suite_summary import SuiteSummary, describe_incomplete_suite, summarize_suite
from rayimb.report.blocks import (
    Banner,
    Block,
    FigureCard,
    Heading,
    ListCard,
    TableCard,
    drop_empty_blocks,
)
from rayimb.report.suite import tables
from rayimb.report.suite.figures import create_suite_figure_spec
from rayimb.stats.suite_comparison import SuiteComparison
from rayimb.storage.suite import SuiteReader
from rayimb.text import format_count

PAIRS_CAPTION = (
    "Every pair of methods, on the data sets where both have a score. p is from the Wilcoxon signed-rank "
    "test, with Holm's correction; * is significant."
)
TRENDS_CAPTION = "Spearman's rank correlation of each method's gain with the imbalance ratio and the rows."


def format_suite_subtitle(reader: SuiteReader) -> str:
    return f"{reader.manifest.kind} on {format_count(len(reader.members), 'data set')}"


def describe_scores(comparison: SuiteComparison) -> str:
    return f"The mean {comparison.metric_name} of each method, over the classifiers and the test sets."


def build_suite_blocks(reader: SuiteReader, link_run: tables.RunLinker) -> list[Block]:
    """Build the whole page of a suite in any status. `link_run` gives the URL of a data set's run."""
    summary = summarize_suite(reader)
    blocks: list[Block] = []
    if status_message := describe_incomplete_suite(reader):
        title = "Some data sets failed" if reader.status == "complete" else reader.status.capitalize()
        blocks.append(Banner(title, status_message, "danger" if reader.status == "failed" else "warning"))
    title = "Verdict" if reader.status == "complete" else "Provisional verdict"
    blocks += [Banner(title, summary.verdict, is_prominent=True), ListCard("Notes", summary.notes)]
    comparison = summary.comparison
    if comparison and len(comparison.methods) > 1:
        blocks += _build_ranks_section(summary, comparison) + _build_gains_section(summary, comparison)
    blocks += [Heading("Data sets"), TableCard("Runs", tables.build_datasets_table(summary, link_run))]
    if comparison:
        blocks.append(
            TableCard("Scores", tables.build_scores_table(comparison), caption=describe_scores(comparison))
        )
    return drop_empty_blocks(blocks)


def _build_ranks_section(summary: SuiteSummary, comparison: SuiteComparison) -> list[Block]:
    return [
        Heading("Ranks"),
        FigureCard(
            "Critical-difference diagram",
            create_suite_figure_spec(summary, "critical_difference"),
            caption="Rank 1 is the best. A bar joins methods that do not differ significantly.",
        ),
        TableCard("Methods", tables.build_ranks_table(comparison), caption=tables.describe_ranks(comparison)),
        TableCard("Pairs", tables.build_pairs_table(comparison), caption=PAIRS_CAPTION),
    ]


def _build_gains_section(summary: SuiteSummary, comparison: SuiteComparison) -> list[Block]:
    def create_card(title: str, figure_name: str) -> FigureCard:
        return FigureCard(title, create_suite_figure_spec(summary, figure_name), width="half")

    return [
        Heading(f"Gains over {comparison.baseline}", "A positive gain is an improvement, for a loss too."),
        create_card("By imbalance ratio", "gain_by_ratio"),
        create_card("By table size", "gain_by_size"),
        create_card("Wins, ties and losses", "wins"),
        TableCard(
            "Trends", tables.build_trends_table(summary, comparison), caption=TRENDS_CAPTION, width="half"
        ),
    ]
