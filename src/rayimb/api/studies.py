"""Start a search or a comparison."""

import time
from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from rayimb.api.lifecycle import execute_run
from rayimb.api.parameter_types import ClassifierLike, MethodLike, MetricLike, OneOrMany, SplitterLike
from rayimb.api.run import Run
from rayimb.config.base import drop_none_values
from rayimb.config.output_options import OutputOptions
from rayimb.config.parsers import ConfigSource, StrPath, read_config
from rayimb.config.search_space import ParamValues
from rayimb.config.settings import (
    IN_MEMORY_SOURCE,
    CompareSettings,
    Settings,
    TuneSettings,
    redact_credentials,
)
from rayimb.errors import InputError, format_option
from rayimb.storage.run_writer import validate_new_run_directory
from rayimb.study.manifest_builder import create_manifest
from rayimb.study.parts import parse_settings, resolve_parts
from rayimb.study.plan import create_plan
from rayimb.study.run_data import create_run_data, describe_source
from rayimb.study.table_loading import load_run_table


def tune(
    data: Any,
    target: str | None = None,
    *,
    out: StrPath | None = None,
    config: ConfigSource = None,
    methods: OneOrMany[MethodLike] | None = None,
    classifiers: OneOrMany[ClassifierLike] | None = None,
    metric: MetricLike | None = None,
    positive: Hashable | None = None,
    test_data: Any = None,
    cv: SplitterLike | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    trials: int | None = None,
    time_budget: float | str | timedelta | None = None,
    search: Literal["tpe", "random", "grid"] | None = None,
    space: Mapping[str, Any] | None = None,
    tune_classifiers: bool | None = None,
    search_all_rows: bool | None = None,
    outer_folds: int | None = None,
    holdout: bool | None = None,
    params: Mapping[str, ParamValues] | None = None,
    sampling_strategy: float | str | Mapping[Any, int] | None = None,
    ratios: float | str | Sequence[float] | None = None,
    top_up: bool | None = None,
    top_features: int | None = None,
    protocol: Literal["honest", "paper"] | None = None,
    seed: int | None = None,
    group: str | None = None,
    time_column: str | None = None,
    weight_column: str | None = None,
    random_split: bool | None = None,
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    constraints: str | Sequence[str] | None = None,
    no_header: bool | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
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
    """Search for the best pipeline, then test it against the best baseline on held-out rows.

    A parameter that is None takes its value from `config`, or else the default below.

    Parameters
    ----------
    data : path, URI, "openml:NAME_OR_ID", DataFrame, Arrow table, NumPy array or Ray Dataset
        The table, with one row for each example.
    target : str
        The column of class labels.
    out : path, default a new directory in runs/
        The run directory. It must be absent or empty.
    config : path or mapping, optional
        Settings in a YAML or JSON file.
    methods : names and objects, default ("distill", "ctgan", "cgan")
        The methods to search: names, imbalanced-learn samplers or `Method` objects, in a list or by name in
        a dict. The first one is also evaluated with its default parameters.
    classifiers : names and objects, default ("logistic", "tree", "forest", "boosting")
        Names, scikit-learn classifiers or `ClassifierSpec` objects, in a list or by name in a dict.
    metric : name, scikit-learn scorer or Metric, default "f1_macro"
        The objective. docs/statistics.md lists the names.
    positive : label, default the minority class
        The class that precision, recall, F1 and the threshold refer to.
    test_data : same types as `data`, optional
        Test rows that replace the hold-out, or the folds of `compare`.
    cv : scikit-learn splitter or Splitter, optional
        Its last split is the hold-out, and it splits the remaining rows into the folds that score trials.
    folds, repeats : int, default 5 and 1
        The stratified cross-validation that scores a trial. `cv` replaces `folds`. With 1,500 or more
        minority rows the default is 3 folds.
    trials : int, default 20, or unlimited with `time_budget`
        The total number of trials, including pruned and failed ones.
    time_budget : seconds, timedelta or a string such as "10m", optional
        The time limit of the trials. It excludes the baselines and the final test.
    search : {"tpe", "random", "grid"}, default "tpe"
        The algorithm that proposes hyperparameters.
    space : mapping, optional
        Domains that override the default search space, at the top level or under a part's name.
    tune_classifiers : bool, default False
        Whether to search the default space of each built-in classifier, for the baselines too.
    search_all_rows : bool, default False
        Whether trials train on all rows of a large table, and not on a sample of about 8,000. The table is
        then held in memory, whatever its size.
    outer_folds : int, optional
        The fold count of a nested cross-validation, which replaces the hold-out.
    holdout : bool, optional
        Whether to test on 20% of the rows. If false, each search fold tests the choice of the other folds.
        By default that happens if the hold-out would have under 100 minority rows.
    params : mapping, optional
        Fixed hyperparameters under a method's or a classifier's name.
    sampling_strategy : float or mapping, optional
        A fixed class ratio, or the final row count by label. By default it is searched.
    ratios, top_up, top_features, protocol
        As in `compare`. A search takes one ratio and only the protocol "honest".
    seed : int, default 0
        The seed of the folds, the methods and the classifiers.
    group : str, optional
        A column whose rows stay on one side of every split when their values are equal.
    time_column : str, optional
        A column of dates or numbers. Every split then trains on the past and tests on the future.
    weight_column : str, optional
        A column of sample weights, for fitting and scoring. It is not a feature.
    random_split : bool, default False
        Whether to skip the detection of entities, duplicate rows and time order.
    constraints : str or sequence of str, optional
        Rules such as "start <= end" that every synthetic row must meet, beside those that are detected.
    drop, categorical, numeric, no_header, sep, decimal, date_order, encoding, sheet
        The reading options of docs/input-files.md.
    gpus_per_trial, address, storage, cpus
        The cluster options of docs/clusters.md.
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
    >>> run = tune("bank.csv", target="y", trials=40, out="runs/bank")  # doctest: +SKIP
    >>> run.verdict  # doctest: +SKIP
    """
    return _start_run(TuneSettings, **locals())


def compare(
    data: Any,
    target: str | None = None,
    *,
    out: StrPath | None = None,
    config: ConfigSource = None,
    methods: OneOrMany[MethodLike] | None = None,
    classifiers: OneOrMany[ClassifierLike] | None = None,
    metric: MetricLike | None = None,
    positive: Hashable | None = None,
    test_data: Any = None,
    cv: SplitterLike | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    split: str | Sequence[float] | None = None,
    quality: bool | None = None,
    params: Mapping[str, ParamValues] | None = None,
    sampling_strategy: float | str | Mapping[Any, int] | None = None,
    ratios: float | str | Sequence[float] | None = None,
    top_up: bool | None = None,
    top_features: int | None = None,
    protocol: Literal["honest", "paper"] | None = None,
    seed: int | None = None,
    group: str | None = None,
    time_column: str | None = None,
    weight_column: str | None = None,
    random_split: bool | None = None,
    drop: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    constraints: str | Sequence[str] | None = None,
    no_header: bool | None = None,
    sep: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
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
    """Cross-validate methods x classifiers x imbalance ratios.

    A parameter that is None takes its value from `config`, or else the default below. `tune` describes the
    parameters that are not listed here.

    Parameters
    ----------
    methods : names and objects, default the baselines, the SMOTE family, "ctgan", "cgan" and "distill"
        Names, imbalanced-learn samplers or `Method` objects, in a list or by name in a dict.
    classifiers : names and objects, default ("svm", "logistic", "forest", "mlp", "tree", "boosting")
        As in `tune`.
    cv : scikit-learn splitter or Splitter, optional
        The splits, instead of `folds` stratified folds.
    split : str or sequence of float, optional
        One hold-out instead of folds, such as "80/20" or "8:1:1".
    quality : bool, default True
        Whether to measure the quality of the synthetic rows.
    sampling_strategy : float or mapping, default 1.0
        The ratio of each smaller class to the majority class, or the final row count by label.
    ratios : sequence of float, optional
        Imbalance ratios to which the minority class is subsampled.
    top_up : bool, default False
        Whether to keep the row count at each ratio by adding synthetic rows to the majority class.
    top_features : int, optional
        The number of columns to keep in each training fold, by importance.
    protocol : {"honest", "paper"}, default "honest"
        "paper" also resamples before splitting, which is data leakage, to reproduce published figures.

    Returns
    -------
    Run

    Examples
    --------
    >>> run = compare("bank.csv", target="y", methods=["none", "smote", "ctgan"])  # doctest: +SKIP
    >>> run.scores.groupby("method")["f1_macro"].mean()  # doctest: +SKIP
    """
    return _start_run(CompareSettings, **locals())


def _start_run(settings_class: type[Settings], *, data: Any, config: ConfigSource, **arguments: Any) -> Run:
    values = read_config(config) | drop_none_values(arguments)
    output = OutputOptions.pop_from(values)
    source = describe_source(data)
    path = resolve_run_directory(values.pop("out", None), settings_class.kind, source)
    test_data = values.get("test_data")
    if test_data is not None:
        values["test_data"] = describe_source(test_data) or IN_MEMORY_SOURCE
    settings, objects = parse_settings(settings_class, values)
    parts = resolve_parts(settings, objects)
    validate_new_run_directory(path)
    run_data = create_run_data(load_run_table(data, settings, parts.methods.values()), test_data, settings)
    plan = create_plan(run_data, settings, parts)
    execute_run(path.absolute(), plan, create_manifest(plan, source), output)
    return Run(path, part_objects=objects)


def resolve_run_directory(out: StrPath | None, kind: str, source: str | None) -> Path:
    """Return `out` as a path, or else a new one in runs/ that is named after `source` and `kind`."""
    if not out:
        name = Path(source).name.split(".")[0].replace(":", "-") if source else "table"
        stem = f"{name}-{kind}-{time.strftime('%Y%m%d-%H%M%S')}"
        # Short runs can start within the same second.
        paths = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
        return next(path for path in paths if not path.exists())
    if not isinstance(out, str | PathLike):
        raise InputError(f"out cannot be {out!r}. Use the path of a directory, in quotes if it is a number.")
    if "://" in fspath(out):
        raise InputError(
            f"{format_option('out', redact_credentials(fspath(out)))} is a URI. Use a directory on this "
            "machine or on a shared mount, and copy the run afterwards."
        )
    return Path(out).expanduser()
