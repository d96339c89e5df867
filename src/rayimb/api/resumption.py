"""Resume an interrupted run, or extend a search."""

from datetime import timedelta
from typing import Any

from rayimb.api.lifecycle import execute_run
from rayimb.api.parameter_types import ClassifierLike, MethodLike, MetricLike, OneOrMany, SplitterLike
from rayimb.api.run import Run
from rayimb.config.base import drop_none_values
from rayimb.config.output_options import OutputOptions
from rayimb.config.parsers import StrPath
from rayimb.config.settings import IN_MEMORY_SOURCE, Settings
from rayimb.config.traits import TUNED_METHOD
from rayimb.errors import InputError, format_option
from rayimb.storage.manifest import RunManifest
from rayimb.storage.manifest_format import encode_settings
from rayimb.storage.run_reader import REPORT_FILE, RunReader
from rayimb.study.manifest_builder import compute_plan_fingerprint
from rayimb.study.parts import PartObjects, Parts, check_part_unchanged, extract_part_objects, resolve_parts
from rayimb.study.plan import create_plan
from rayimb.study.run_data import RunData, create_run_data
from rayimb.study.table_loading import reload_run_table


def resume(
    run: StrPath | Run,
    *,
    data: Any = None,
    test_data: Any = None,
    trials: int | None = None,
    time_budget: float | str | timedelta | None = None,
    methods: OneOrMany[MethodLike] | None = None,
    classifiers: OneOrMany[ClassifierLike] | None = None,
    metric: MetricLike | None = None,
    cv: SplitterLike | None = None,
    gpus_per_trial: float | None = None,
    address: str | None = None,
    storage: StrPath | None = None,
    cpus: int | None = None,
    trial_timeout: float | str | timedelta | None = None,
    mlflow_uri: str | None = None,
    dashboard: bool | None = None,
    verbose: bool | None = None,
    quiet: bool | None = None,
) -> Run:
    """Finish an interrupted run, or extend a search.

    Parameters
    ----------
    run : path or Run
        The run to continue.
    data, test_data : optional
        The same tables, if they have moved or were passed in memory.
    trials, time_budget : optional
        New totals for a search. They replace both previous limits.
    methods, classifiers, metric, cv : optional
        The objects that the run started with, which it does not store. They are not needed if `run` is the
        `Run` that `tune` or `compare` returned.
    gpus_per_trial, address, storage, cpus : optional
        Cluster options that replace the stored ones.
    trial_timeout : seconds, timedelta or a string such as "10m", optional
        The longest that one trial or one evaluation may take. The default follows the observed times.
    mlflow_uri : str, optional
        An MLflow tracking URI to which the run is also logged.
    dashboard, verbose, quiet : bool, default False
        Whether to serve the dashboard, to show Ray's logs, and to suppress progress output.

    Returns
    -------
    Run

    Examples
    --------
    >>> resume("runs/bank", trials=60)  # doctest: +SKIP
    """
    run = run if isinstance(run, Run) else Run(run)
    reader = run.reader
    manifest = reader.manifest
    part_values = {"methods": methods, "classifiers": classifiers, "metric": metric, "cv": cv}
    objects = {**run.part_objects, **_extract_objects(manifest.settings, part_values)}
    changes: dict[str, Any] = drop_none_values(
        {
            "gpus_per_trial": gpus_per_trial,
            "address": address,
            "storage": storage,
            "cpus": cpus,
            "trial_timeout": trial_timeout,
        }
    )
    is_extension = trials is not None or time_budget is not None
    if is_extension:
        _validate_extension(reader, trials)
        changes |= {"trials": trials, "time_budget": time_budget}
    settings = type(manifest.settings).parse_values(**encode_settings(manifest.settings) | changes)

    has_work = reader.status != "complete" or not (reader.path / REPORT_FILE).exists()
    if has_work or is_extension or data is not None:
        _check_parts_unchanged(manifest, objects)
        parts = resolve_parts(settings, objects)
        plan = create_plan(_load_original_data(manifest, settings, parts, data, test_data), settings, parts)
        if manifest.splits_fingerprint not in (None, compute_plan_fingerprint(plan)):
            raise InputError(
                "The splits differ from those that the run started with. Use the same deterministic "
                f"{format_option('cv')} and the same scikit-learn version, or start a new run."
            )
        output = OutputOptions(
            dashboard=bool(dashboard), verbose=bool(verbose), quiet=bool(quiet), mlflow_uri=mlflow_uri
        )
        execute_run(reader.path, plan, None, output)
    return Run(reader.path, part_objects=objects)


def _extract_objects(settings: Settings, part_values: dict[str, Any]) -> PartObjects:
    """Return the objects in `part_values`. Raise an `InputError` if they would change `settings`."""
    named_values, objects = extract_part_objects(drop_none_values(part_values))
    for name in ("metric", "cv", "folds"):
        if name in named_values and named_values[name] != getattr(settings, name):
            raise InputError(
                f"The run has {name}={getattr(settings, name)!r}, which cannot change to "
                f"{named_values[name]!r}. Start a new run for that."
            )
    return objects


def _validate_extension(reader: RunReader, trial_count: int | None) -> None:
    if reader.manifest.kind != "tune":
        raise InputError(
            f"Only a search has {format_option('trials')} and {format_option('time_budget')}. "
            "Resume a comparison without them."
        )
    stored_count = len(reader.state.get_search_trials(0))
    if isinstance(trial_count, int) and trial_count < stored_count:
        raise InputError(
            f"{format_option('trials')} is the total, and the search already has {stored_count}. "
            f"Use {stored_count} or more."
        )


def _check_parts_unchanged(manifest: RunManifest, objects: PartObjects) -> None:
    for name, method in manifest.methods.items():
        if name != TUNED_METHOD:
            check_part_unchanged("method", method, objects)
    for classifier in manifest.classifiers.values():
        check_part_unchanged("classifier", classifier, objects)
    check_part_unchanged("metric", manifest.metric, objects)
    if manifest.settings.cv is not None:
        check_part_unchanged("splitter", manifest.splitter, objects)


def _load_original_data(
    manifest: RunManifest, settings: Settings, parts: Parts, data: Any, test_data: Any
) -> RunData:
    """Load `data` and `test_data`, by default from the run's files, and verify that they are unchanged."""
    stored = manifest.dataset
    data = stored.resolve_source(data)
    if test_data is None and settings.test_data == IN_MEMORY_SOURCE:
        raise InputError(
            f"The run's test rows were passed in memory. Pass them as {format_option('test_data')}."
        )
    if test_data is None:
        test_data = settings.test_data
    main_dataset = reload_run_table(data, settings, parts.methods.values(), stored)
    if main_dataset.fingerprint != stored.fingerprint:
        raise InputError(
            f"The data has changed since the run started (from {stored.row_count:,} rows to "
            f"{main_dataset.labeled_row_count:,}). Pass the original as {format_option('data')}, "
            "or start a new run."
        )
    run_data = create_run_data(main_dataset, test_data, settings, manifest)
    test_fingerprint = None if run_data.test_dataset is None else run_data.test_dataset.fingerprint
    if test_fingerprint != stored.test_fingerprint:
        raise InputError(
            f"{format_option('test_data')} differs from the one that the run started with. "
            "Pass the original, or start a new run."
        )
    return run_data
