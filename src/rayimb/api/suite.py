"""The `Suite` object that `benchmark` returns."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from rayimb.analysis.suite_summary import create_pairs_frame, create_ranks_frame, summarize_suite
from rayimb.api.run import Run
from rayimb.config.parsers import StrPath
from rayimb.registry import PartKind
from rayimb.stats.suite_comparison import SuiteComparison
from rayimb.storage.suite import SuiteReader

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Suite:
    """The results in a suite directory. Every access reads them again, so a live suite can be followed.

    Attributes
    ----------
    path : Path
        The suite directory.
    """

    def __init__(
        self, path: StrPath, *, part_objects: Mapping[str, Mapping[tuple[PartKind, str], Any]] | None = None
    ) -> None:
        self._reader = SuiteReader(path)
        self._part_objects = part_objects or {}
        self.path: Path = self._reader.path

    @property
    def reader(self) -> SuiteReader:
        """The typed records of the suite, refreshed."""
        self._reader.read_updates()
        return self._reader

    @property
    def status(self) -> str:
        """One of "running", "complete", "interrupted" and "failed". Some data sets may have failed."""
        return self.reader.status

    @property
    def runs(self) -> dict[str, Run]:
        """The run of each data set that has one, by name."""
        return {
            member.name: Run(member.reader.path, part_objects=self._part_objects.get(member.name))
            for member in self.reader.members
            if member.reader
        }

    @property
    def datasets(self) -> pd.DataFrame:
        """One row for each data set, with its status, size, recommendation and error."""
        return summarize_suite(self.reader).datasets.reset_index()

    @property
    def scores(self) -> pd.DataFrame:
        """The mean score of each method (columns) on each complete data set (index)."""
        return self._compare_methods().scores

    @property
    def ranks(self) -> pd.DataFrame:
        """One row for each method, best first, with its mean rank and its result against the baseline."""
        return create_ranks_frame(self._compare_methods())

    @property
    def pairs(self) -> pd.DataFrame:
        """One row for each ordered pair of methods, with wins, ties, losses and the Wilcoxon test."""
        return create_pairs_frame(self._compare_methods())

    @property
    def friedman(self) -> dict[str, float] | None:
        """The `statistic`, `degrees_of_freedom` and `p_value` of the Friedman test, if there is one."""
        test = self._compare_methods().friedman_test
        return None if test is None else test._asdict()

    @property
    def verdict(self) -> str:
        """The conclusion of the suite, in a few sentences."""
        return summarize_suite(self.reader).verdict

    def figure(self, name: str, *, baseline: str | None = None) -> Figure:
        """Return the report's figure `name`. `baseline` is the method over which gains are plotted."""
        from plotly.graph_objects import Figure

        from rayimb.report.suite.figures import create_suite_figure_spec

        return Figure(create_suite_figure_spec(summarize_suite(self.reader), name, baseline))

    def save_figure(
        self, name: str, path: StrPath, *, overwrite: bool = False, baseline: str | None = None
    ) -> None:
        """Write the figure `name` to `path`, as `Run.save_figure` does."""
        from rayimb.report.static_figures.files import save_figure

        save_figure(self.figure(name, baseline=baseline).to_plotly_json(), path, overwrite=overwrite)

    def format_table(self, name: str = "ranks", format: str = "md") -> str:
        """Return the table "ranks", "pairs", "scores" or "datasets" as "md", "latex" or "csv" text."""
        from rayimb.report.suite.export import export_suite_table

        return export_suite_table(self.reader, format, name)

    def _compare_methods(self) -> SuiteComparison:
        return summarize_suite(self.reader).require_comparison()

    def __repr__(self) -> str:
        return f"Suite({str(self.path)!r}, {self.reader.manifest.kind}, {self._reader.status})"


def load_suite(path: StrPath) -> Suite:
    """Open the suite directory at `path`, whether the suite is live, complete, interrupted or copied."""
    return Suite(path)
