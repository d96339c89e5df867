"""The tables of a suite that the pages, the terminal and the exports share."""

from collections.abc import Callable

import pandas as pd

from rayimb.analysis.suite_summary import SuiteSummary
from rayimb.report.formatting import format_number
from rayimb.report.text_table import Link, TextTable
from rayimb.stats.rank_tests import compute_spearman_correlation
from rayimb.stats.suite_comparison import PairResult, SuiteComparison
from rayimb.text import MISSING_TEXT

# Maps the name of a data set to the URL of its run, or to None.
type RunLinker = Callable[[str], str | None]

# The columns of `SuiteSummary.datasets` against which gains are shown, and their titles.
DATASET_TRAITS = {"imbalance_ratio": "imbalance ratio", "rows": "rows"}

_MIN_DISPLAYED_P_VALUE = 0.001
_SIGNIFICANCE_MARK = "*"


def format_p_value(p_value: float) -> str:
    return f"<{_MIN_DISPLAYED_P_VALUE}" if p_value < _MIN_DISPLAYED_P_VALUE else format_number(p_value)


def describe_friedman_test(comparison: SuiteComparison) -> str:
    test = comparison.friedman_test
    if test is None:
        return "The Friedman test needs two data sets and two methods."
    return (
        f"Friedman test: chi-squared({test.degrees_of_freedom}) = {test.statistic:.1f}, "
        f"p {'' if test.p_value < _MIN_DISPLAYED_P_VALUE else '= '}{format_p_value(test.p_value)}."
    )


def describe_ranks(comparison: SuiteComparison) -> str:
    """Explain the columns of `build_ranks_table`."""
    return (
        f"Ranked by {comparison.metric_name}, averaged over the classifiers. Gain, wins, ties and losses are "
        f"against {comparison.baseline}. p is from the Wilcoxon signed-rank test, with Holm's correction "
        f"over all pairs; {_SIGNIFICANCE_MARK} is significant. {describe_friedman_test(comparison)}"
    )


def build_ranks_table(comparison: SuiteComparison) -> TextTable:
    """Tabulate every method's mean rank, and its result against the baseline."""
    rows = []
    for method, mean_rank in comparison.mean_ranks.items():
        pair = comparison.pairs.get((method, comparison.baseline))
        row = [method, format_number(mean_rank, ".2f"), format_number(comparison.scores[method].mean())]
        rows.append([*row, *(_format_pair(pair) if pair else ("baseline", "", ""))])
    return TextTable(["Method", "Mean rank", "Mean score", "Gain", "Win/tie/loss", "p (Holm)"], rows)


def _format_pair(pair: PairResult) -> tuple[str, str, str]:
    return (
        format_number(pair.gain, "+.3f"),
        f"{pair.win_count}/{pair.tie_count}/{pair.loss_count}",
        format_p_value(pair.holm_p_value) + (_SIGNIFICANCE_MARK if pair.sign else ""),
    )


def build_pairs_table(comparison: SuiteComparison) -> TextTable:
    """Tabulate every method against each one with a worse mean rank."""
    rows = [
        [method, other, *_format_pair(comparison.pairs[method, other])]
        for index, method in enumerate(comparison.methods)
        for other in comparison.methods[index + 1 :]
    ]
    return TextTable(["Method", "Against", "Gain", "Win/tie/loss", "p (Holm)"], rows, text_column_count=2)


def build_scores_table(comparison: SuiteComparison) -> TextTable:
    """Tabulate the score of every method on every complete data set."""
    scores = comparison.scores[comparison.methods]
    rows = [[name, *map(format_number, values)] for name, *values in scores.itertuples(name=None)]
    return TextTable(["Data set", *comparison.methods], rows)


def build_trends_table(summary: SuiteSummary, comparison: SuiteComparison) -> TextTable:
    """Tabulate the rank correlation of every method's gain with each of `DATASET_TRAITS`."""
    rows = []
    for method in comparison.methods:
        if method != comparison.baseline:
            gains = comparison.compute_gains(method, comparison.baseline)
            traits = (summary.datasets[column].astype(float) for column in DATASET_TRAITS)
            correlations = (compute_spearman_correlation(gains, values) for values in traits)
            rows.append([method, *(format_number(value, "+.2f") for value in correlations)])
    return TextTable(["Method", *(title.capitalize() for title in DATASET_TRAITS.values())], rows)


def build_datasets_table(summary: SuiteSummary, link_run: RunLinker = lambda _: None) -> TextTable:
    """Tabulate the status, recommendation and size of every data set."""
    rows = []
    for name, dataset in summary.datasets.iterrows():
        url = link_run(name)
        recommendation = MISSING_TEXT
        if pd.notna(dataset["recommended_method"]):
            recommendation = f"{dataset['recommended_method']} with {dataset['recommended_classifier']}"
        sizes = [
            MISSING_TEXT if pd.isna(dataset[column]) else format(dataset[column], format_spec)
            for column, format_spec in (("rows", ",.0f"), ("classes", ".0f"), ("imbalance_ratio", ",.1f"))
        ]
        rows.append([Link(name, url) if url else name, dataset["status"], recommendation, *sizes])
    columns = ["Data set", "Status", "Recommended", "Rows", "Classes", "Imbalance ratio"]
    return TextTable(columns, rows, text_column_count=3)
