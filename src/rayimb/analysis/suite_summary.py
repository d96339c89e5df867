"""The scores of a stored suite, their comparison, and both as DataFrames."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rayimb.errors import InputError
from rayimb.stats.suite_comparison import SuiteComparison
from rayimb.stats.summary_records import RunSummary
from rayimb.stats.verdict_text import join_names
from rayimb.storage.manifest import RunManifest
from rayimb.storage.suite import SuiteMember, SuiteReader

_DATASET_COLUMNS = [
    *("dataset", "status", "rows", "classes", "imbalance_ratio"),
    *("recommended_method", "recommended_classifier", "error"),
]
_PAIR_COLUMNS = ["method", "other", "gain", "wins", "ties", "losses", "p", "p_holm", "outcome"]
_OUTCOMES = {1: "better", 0: "not significant", -1: "worse"}


@dataclass(frozen=True, eq=False)
class SuiteSummary:
    """The results of a suite so far.

    Attributes
    ----------
    datasets : DataFrame
        The status, size and recommendation of every data set, indexed by name.
    comparison : SuiteComparison or None
        Over the complete runs. None if there is none.
    notes : list of str
        What the statistics leave out or treat specially.
    """

    datasets: pd.DataFrame
    comparison: SuiteComparison | None
    notes: list[str]

    @property
    def verdict(self) -> str:
        return self.comparison.format_verdict() if self.comparison else "No data set has final scores."

    def require_comparison(self) -> SuiteComparison:
        """Return `comparison`. Raise an `InputError` if it is None."""
        if self.comparison is None:
            raise InputError("No data set of the suite is complete. The table 'datasets' has their status.")
        return self.comparison


def summarize_suite(reader: SuiteReader) -> SuiteSummary:
    """Compare the methods by their mean scores in the first leak-free table of each complete run."""
    runs = {
        member.name: (member.reader.manifest, summary)
        for member in reader.members
        if member.status == "complete" and member.reader and (summary := member.reader.read_summary())
    }
    summaries = {name: summary for name, (_, summary) in runs.items()}
    rows = [_describe_member(member, summaries.get(member.name)) for member in reader.members]
    datasets = pd.DataFrame(rows, columns=_DATASET_COLUMNS).set_index("dataset")
    datasets = datasets.astype({"rows": "Int64", "classes": "Int64", "imbalance_ratio": float})
    notes = [
        f"{member.name} failed: {member.error}" for member in reader.members if member.status == "failed"
    ]
    means = {
        name: {result.method: result.mean for result in summary.tables[0].method_results}
        for name, summary in summaries.items()
    }
    scores = pd.DataFrame(means, dtype=float).T.dropna(how="all").rename_axis(index="dataset")
    if scores.empty:
        return SuiteSummary(datasets, None, notes)
    manifests = {name: runs[name][0] for name in scores.index}
    manifest = next(iter(manifests.values()))
    traits = {name: method.traits for name, method in manifest.methods.items() if name in scores}
    scores = scores[sorted(traits, key=lambda name: (traits[name].cost_rank, name))]
    notes += _describe_missing_scores(scores) + _describe_target_leaks(manifests)
    comparison = SuiteComparison(
        scores.dropna(axis="columns", how="all"), manifest.metric.name, manifest.metric.traits, traits
    )
    return SuiteSummary(datasets, comparison, notes)


def _describe_member(member: SuiteMember, summary: RunSummary | None) -> dict[str, Any]:
    row: dict[str, Any] = {"dataset": member.name, "status": member.status, "error": member.error}
    if member.reader:
        counts = member.reader.manifest.dataset.class_counts.values()
        row |= {"rows": sum(counts), "classes": len(counts), "imbalance_ratio": max(counts) / min(counts)}
    if summary:
        # The setting `ratios` replaces the ratio of the table.
        row["imbalance_ratio"] = summary.tables[0].ratio or row["imbalance_ratio"]
        if recommendation := summary.recommendation:
            row["recommended_method"] = recommendation.method
            row["recommended_classifier"] = recommendation.classifier
    return row


def _describe_missing_scores(scores: pd.DataFrame) -> list[str]:
    notes = []
    for method, is_missing in scores.isna().items():
        if is_missing.all():
            notes.append(f"{method} has no score on any data set, and is not ranked.")
        elif is_missing.any():
            names = join_names(list(scores.index[is_missing]))
            notes.append(
                f"{method} has no score on {names}. It ranks last there, and is tested on the others."
            )
    return notes


def _describe_target_leaks(manifests: dict[str, RunManifest]) -> list[str]:
    return [
        f"{name} has a suspected target leak, which inflates its scores. See its report."
        for name, manifest in manifests.items()
        if manifest.target_leaks
    ]


def describe_incomplete_suite(reader: SuiteReader) -> str | None:
    """Explain why the results of `reader` do not cover every data set, or return None if they do."""
    counts = _count_statuses(reader.members)
    if counts == f"{len(reader.members)} complete":
        return None
    message = f"Data sets: {counts}. The statistics cover the complete ones."
    if reader.status == "running":
        return message
    return f"{message} Repeat the command to run the others."


def _count_statuses(members: Sequence[SuiteMember]) -> str:
    counts = Counter(member.status for member in members)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def create_pairs_frame(comparison: SuiteComparison) -> pd.DataFrame:
    """Return one row for each ordered pair of methods."""
    rows = [
        (
            *(method, other, pair.gain, pair.win_count, pair.tie_count, pair.loss_count),
            *(pair.p_value, pair.holm_p_value, _OUTCOMES[pair.sign]),
        )
        for method in comparison.methods
        for other in comparison.methods
        if (pair := comparison.pairs.get((method, other)))
    ]
    return pd.DataFrame(rows, columns=_PAIR_COLUMNS)


def create_ranks_frame(comparison: SuiteComparison) -> pd.DataFrame:
    """Return one row for each method, best first, with its result against the baseline."""
    scores = comparison.scores[comparison.methods]
    frame = pd.DataFrame(
        {
            "method": comparison.methods,
            "mean_rank": comparison.mean_ranks.to_numpy(),
            "mean_score": scores.mean().to_numpy(),
            "datasets": scores.count().to_numpy(),
            "baseline": comparison.baseline,
        }
    )
    pairs = create_pairs_frame(comparison).rename(columns={"other": "baseline"})
    frame = frame.merge(pairs, how="left", on=["method", "baseline"])
    return frame.astype(dict.fromkeys(("wins", "ties", "losses"), "Int64"))
