"""The figures of a run, built as plotly JSON for the report, the dashboard and notebooks."""

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any

from rayimb.analysis.run_summary import format_search_rows
from rayimb.errors import InputError, format_suggestion
from rayimb.report.figures import operating_point, parameters, predictions, results, search, timeline, trial
from rayimb.report.figures.layout import FigureSpec, make_empty_figure
from rayimb.storage.run_reader import PredictionsUnavailableError, RunReader

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# The parameters of a builder after `reader` are the public options of its figure.
FIGURE_BUILDERS: dict[str, Callable[..., FigureSpec]] = {
    "operating_point": operating_point.plot_operating_point,
    "scores": results.plot_scores,
    "differences": results.plot_differences,
    "heatmap": results.plot_heatmap,
    "ratios": results.plot_ratios,
    "confusion": predictions.plot_confusion_matrices,
    "curves": predictions.plot_curves,
    "history": search.plot_history,
    "cost": search.plot_cost,
    "timeline": timeline.plot_timeline,
    "parallel": parameters.plot_parallel_coordinates,
    "slices": parameters.plot_slices,
    "importances": parameters.plot_importances,
    "losses": trial.plot_losses,
    "rungs": trial.plot_rungs,
    "folds": trial.plot_fold_scores,
    "distributions": trial.plot_distributions,
}
# The figures that read predictions/, which a copy of a run may lack.
PREDICTION_FIGURES = ("operating_point", "curves")


def create_figure_spec(reader: RunReader, name: str, /, **options: Any) -> FigureSpec:
    """Return the figure `name` as JSON. If the run has no data for it, it has a message and no traces."""
    if name not in FIGURE_BUILDERS:
        raise InputError(f"There is no figure {name!r}. {format_suggestion(name, FIGURE_BUILDERS, limit=20)}")
    builder = FIGURE_BUILDERS[name]
    valid_options = list(signature(builder).parameters)[1:]
    for option in options:
        if option not in valid_options:
            raise InputError(
                f"The figure {name!r} has no option {option!r}. {format_suggestion(option, valid_options)}"
            )
    try:
        return builder(reader, **options)
    except PredictionsUnavailableError:
        return make_empty_figure("This figure needs predictions/,<br>which is missing or corrupted.")


def create_figure(reader: RunReader, name: str, /, **options: Any) -> Figure:
    """Return one of the report's figures as a plotly `Figure`.

    Parameters
    ----------
    reader : RunReader
    name : str
        A key of `FIGURE_BUILDERS`.
    **options
        `protocol` and `ratio` select a table of results, and `classifier`, `method` or `metric` a part of
        it. `search` selects an outer fold, or the search on all rows if it equals `outer_folds`, and
        `trial` selects a trial. The defaults are the first leak-free table, the first search,
        the run's metric, the recommended classifier and the best trial.

    Raises
    ------
    InputError
        If the figure, an option or the value of an option does not exist.
    """
    from plotly.graph_objects import Figure

    figure = Figure(create_figure_spec(reader, name, **options))
    # A page names the search in the title of the figure's card.
    search_rows = format_search_rows(reader.manifest, options.get("search", 0))
    if search_rows and "search" in signature(FIGURE_BUILDERS[name]).parameters:
        title = {"text": f"Search on {search_rows}", "y": 1, "yanchor": "top", "pad": {"t": 4}}
        figure.update_layout(title=title, margin_t=(figure.layout.margin.t or 40) + 30)
    return figure
