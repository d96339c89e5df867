"""Run `compare` or `tune` on each data set of a list."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import Any, Literal

from rayimb.api.parameter_types import ClassifierLike, MethodLike, MetricLike, OneOrMany, SplitterLike
from rayimb.api.studies import resolve_run_directory
from rayimb.api.suite import Suite
from rayimb.api.suite_runner import SuiteRunner
from rayimb.config.base import drop_none_values
from rayimb.config.output_options import OutputOptions
from rayimb.config.parsers import ConfigSource, StrPath, read_config
from rayimb.config.search_space import ParamValues
from rayimb.study.suite_plan import SuiteOptions, plan_suite, read_suite_file


def benchmark(
    datasets: StrPath | Sequence[Mapping[str, Any]],
    *,
    out: StrPath | None = None,
    config: ConfigSource = None,
    command: Literal["compare", "tune"] | None = None,
    concurrency: int | None = None,
    target: str | None = None,
    methods: OneOrMany[MethodLike] | None = None,
    classifiers: OneOrMany[ClassifierLike] | None = None,
    metric: MetricLike | None = None,
    positive: Hashable | None = None,
    cv: SplitterLike | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    split: str | Sequence[float] | None = None,
    quality: bool | None = None,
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
) -> Suite:
    """Run `compare` or `tune` on every data set, on one cluster, and rank the methods over all of them.

    A data set that fails is recorded, and the others continue. Calling this again with the same `out`
    resumes the suite. `tune` and `compare` describe the parameters that are not listed here, which apply
    to every data set. They override a suite file, which overrides `config`.

    Parameters
    ----------
    datasets : path, or list of dict
        A suite file, or one dict for each data set. It has `data`, usually `target`, and optionally a `name`
        and settings of its own, other than `methods`, `classifiers`, `metric`, `address` and `cpus`.
    out : path, default a new directory in runs/
        The suite directory, which gets a run directory for each data set.
    command : {"compare", "tune"}, optional
        The default is "tune" if a setting such as `trials` is given, and otherwise "compare".
    concurrency : int, optional
        The number of data sets that run at a time. The default is one for every 4 CPUs, from 2 to 16, or 1
        for a search with a `time_budget` or a `trial_timeout`.

    Returns
    -------
    Suite

    Examples
    --------
    >>> datasets = [{"data": "bank.csv", "target": "y"}, {"data": "car.csv", "target": "class"}]
    >>> benchmark(datasets, methods=["none", "threshold", "smote"]).ranks  # doctest: +SKIP
    """
    return _start_suite(**locals())


def _start_suite(*, datasets: Any, config: ConfigSource, **arguments: Any) -> Suite:
    is_file = isinstance(datasets, str | PathLike)
    file_values = read_suite_file(datasets) if is_file else {"datasets": datasets}
    values = drop_none_values(read_config(config) | file_values) | drop_none_values(arguments)
    output = OutputOptions.pop_from(values)
    options = SuiteOptions.parse_values(
        **{name: values.pop(name, None) for name in SuiteOptions.model_fields}
    )
    path = resolve_run_directory(values.pop("out", None), "benchmark", str(datasets) if is_file else "suite")
    entries = plan_suite(values.pop("datasets", None), values, options.command)
    SuiteRunner(path.absolute(), entries, options.concurrency, output).execute_suite()
    return Suite(path, part_objects={entry.name: entry.parts.objects for entry in entries})
