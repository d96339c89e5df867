"""The `Run` object that the Python API returns."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from rayimb.config.parsers import StrPath
from rayimb.errors import InputError, format_resume_call
from rayimb.registry import PartKind
from rayimb.stats.summary_records import RunSummary, summary_to_json
from rayimb.storage.frames import create_quality_frame, create_scores_frame, create_trials_frame
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.run_reader import RunReader

if TYPE_CHECKING:
    from imblearn.pipeline import Pipeline
    from plotly.graph_objects import Figure

    from rayimb.api.parameter_types import ClassifierLike, MethodLike, MetricLike, SplitterLike
    from rayimb.estimators.base import TableSampler
    from rayimb.export.model import Model


class Run:
    """The results in a run directory. Every access reads new records, so a live run can be followed.

    Attributes
    ----------
    path : Path
        The run directory.
    part_objects : mapping
        The methods, classifiers, metric and splitter that were passed as objects. Empty for a loaded run.
    """

    def __init__(
        self, path: StrPath, *, part_objects: Mapping[tuple[PartKind, str], Any] | None = None
    ) -> None:
        self._reader = RunReader(path)
        self.path: Path = self._reader.path
        self.part_objects = part_objects or {}

    @property
    def reader(self) -> RunReader:
        """The typed records of the run, refreshed."""
        self._reader.read_updates()
        return self._reader

    @property
    def status(self) -> str:
        """One of "running", "complete", "interrupted" and "failed"."""
        return self.reader.status

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, under the keys of a config file."""
        return encode_settings(self.reader.manifest.settings)

    @property
    def scores(self) -> pd.DataFrame:
        """One row for each method, classifier and fold. The best trial of a search is the method `tuned`."""
        return create_scores_frame(self.reader)

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each trial, with its hyperparameters."""
        return create_trials_frame(self.reader)

    @property
    def quality(self) -> pd.DataFrame:
        """The quality of the synthetic rows, for each method, fold and class."""
        return create_quality_frame(self.reader)

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`, with the keys that docs/statistics.md describes."""
        return summary_to_json(self.read_summary())

    @property
    def verdict(self) -> str:
        """The conclusion of the run, in a few sentences."""
        return self.read_summary().verdict

    def read_summary(self) -> RunSummary:
        """Return the summary as a typed record. Raise an `InputError` if the run is not complete."""
        summary = self.reader.read_summary()
        if summary is None:
            raise InputError(
                f"The run {self.path} is {self.status}, not complete. "
                f"Finish it with `{format_resume_call(self.path)}`."
            )
        return summary

    def predictions(self, method: str, classifier: str) -> pd.DataFrame:
        """Return the out-of-fold predictions of `method` with `classifier`.

        The columns are the fold, the table's `row`, `y`, `predicted`, and `p_<label>` for each class.
        With sample weights, or for the sampled predictions of a large table, `weight` is the last column.
        """
        scores = self.scores
        is_selected = (scores["method"] == method) & (scores["classifier"] == classifier)
        evaluations = scores[is_selected & (scores["status"] == "complete")]
        if evaluations.empty:
            raise InputError(
                f"The run has no complete evaluation of {method!r} with {classifier!r}. See `run.scores`."
            )
        labels = pd.Index(self._reader.manifest.dataset.labels)
        frames = []
        for evaluation in evaluations.to_dict("records"):
            predictions = self._reader.read_predictions(evaluation["key"])
            columns = {name: evaluation[name] for name in ("protocol", "ratio", "repeat", "fold")}
            columns["row"] = predictions.row_indices
            columns["y"] = labels[predictions.y]
            columns["predicted"] = labels[predictions.predicted]
            columns.update(zip("p_" + labels, predictions.probabilities.T, strict=True))
            if predictions.weights is not None:
                columns["weight"] = predictions.weights
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def figure(self, name: str, **options: Any) -> Figure:
        """Return the report's figure `name`. docs/dashboard.md lists the names and their `options`."""
        from rayimb.report.figures import create_figure

        return create_figure(self.reader, name, **options)

    def save_figure(self, name: str, path: StrPath, *, overwrite: bool = False, **options: Any) -> None:
        """Write `figure(name, **options)` to `path`, which ends in .pdf or .svg.

        An existing file that rayimb did not write is replaced only if `overwrite` is true.
        """
        from rayimb.report.static_figures.files import save_figure

        save_figure(self.figure(name, **options).to_plotly_json(), path, overwrite=overwrite)

    def format_table(self, name: str = "summary", format: str = "md") -> str:
        """Return the table "summary", "scores", "trials" or "quality" as "md", "latex" or "csv" text."""
        from rayimb.report.export import export_table

        return export_table(self.reader, format, name)

    def log_to_mlflow(self, uri: str, *, data: Any = None) -> None:
        """Log this complete run, its trials and its model to the MLflow tracking server at `uri`.

        `data` is as in `export_model`. Unlike the setting `mlflow_uri`, this raises a `RunError` on failure.
        """
        from rayimb.api.tracking import log_run

        log_run(self, uri, data)

    def best_sampler(self) -> TableSampler:
        """Return the sampler of a search's best trial, fitted on all rows."""
        from rayimb.estimators.factory import load_saved_sampler

        best_trial = self.read_summary().best_trial
        if best_trial is None:
            raise InputError("Only a search has a best sampler. For a comparison, use `best_pipeline()`.")
        if not self._reader.manifest.methods[best_trial.method].traits.is_serializable:
            raise InputError(
                f"The best trial uses {best_trial.method!r}, which cannot be saved as a sampler. "
                'Fit it again with `best_pipeline(method="tuned")` or with balance.'
            )
        return load_saved_sampler(self._reader.sampler_path)

    def best_pipeline(
        self,
        *,
        method: MethodLike | None = None,
        classifier: ClassifierLike | None = None,
        metric: MetricLike | None = None,
        cv: SplitterLike | None = None,
    ) -> Pipeline:
        """Return an unfitted pipeline that takes raw rows and whose probabilities match the real class rates.

        Parameters
        ----------
        method, classifier : name or object, default the recommended ones
            The parts of the pipeline. The method "tuned" is the best trial of a search.
        metric, cv : name or object, default those of the run
            The objective of threshold tuning, and the splitter from which inner folds are derived. A loaded
            run needs them only if they were objects and the method uses them.
        """
        from rayimb.api.run_pipeline import create_run_pipeline

        return create_run_pipeline(
            self.reader.manifest,
            self.read_summary(),
            self.part_objects,
            method=method,
            classifier=classifier,
            metric=metric,
            cv=cv,
        )

    def export_model(
        self,
        path: StrPath,
        *,
        data: Any = None,
        method: MethodLike | None = None,
        classifier: ClassifierLike | None = None,
        metric: MetricLike | None = None,
        cv: SplitterLike | None = None,
        threshold: float | None = None,
        overwrite: bool = False,
    ) -> Model:
        """Fit the recommended pipeline on all rows, save it to the file `path`, and return it.

        Parameters
        ----------
        path : path
            The model file to write.
        data : path, URI or table, default the run's file
            The rows to fit on, which may be newer than those of the run.
        method, classifier, metric, cv
            As in `best_pipeline`.
        threshold : float, optional
            The probability from which the positive class is predicted, instead of the run's decision.
        overwrite : bool, default False
            Whether `path` may be an existing file that is not a model.
        """
        from rayimb.api.model_export import export_model

        parts = {"method": method, "classifier": classifier, "metric": metric, "cv": cv}
        return export_model(self, path, data=data, threshold=threshold, overwrite=overwrite, **parts)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {self.reader.manifest.kind}, {self.status})"

    def _repr_html_(self) -> str:
        from rayimb.report.notebook import render_summary_html

        return render_summary_html(self.reader)


def load_run(path: StrPath) -> Run:
    """Open the run directory at `path`, whether the run is live, complete, interrupted or copied."""
    return Run(path)
