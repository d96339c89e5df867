"""The steps of `balance`: choose the method, generate the rows and write the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rayimb.api.run import Run
from rayimb.api.run_recommendation import RunRecommendation, load_recommendation
from rayimb.api.synthetic_rows import RowGenerator, count_requested_rows
from rayimb.config.balance import BalanceSettings
from rayimb.config.base import drop_none_values
from rayimb.config.defaults import DEFAULT_BALANCE_METHOD
from rayimb.config.parsers import ConfigSource, StrPath, read_config
from rayimb.config.read_options import ReadOptions
from rayimb.config.search_space import SAMPLING_STRATEGY
from rayimb.console import create_progress_console
from rayimb.dataset import Dataset
from rayimb.dataset_loading import load_dataset
from rayimb.errors import format_option
from rayimb.estimators.base import TableSampler
from rayimb.estimators.factory import create_sampler
from rayimb.io.directory_output import DirectoryOutput
from rayimb.io.overwrite import validate_replaceable
from rayimb.io.partitions import LargeSource, find_large_source
from rayimb.io.writer import build_balanced_table, validate_output_path, write_balanced_table
from rayimb.leakage import SplitKeys, compute_split_keys, detect_row_dependence
from rayimb.methods.distillation.method import DistillationMethod
from rayimb.methods.imblearn_adapter import as_method
from rayimb.methods.sampling_strategy import (
    adapt_class_counts,
    check_synthetic_size,
)
from rayimb.metrics.sklearn_adapter import as_metric
from rayimb.preprocessing.placeholder_columns import concat_real_and_synthetic
from rayimb.preprocessing.rules.inspection import validate_constraints
from rayimb.schema.column_kinds import FEATURE_KINDS
from rayimb.text import escape_control_characters

_DISTILLATION_NOTE = (
    "{name} adds rows of every class. In a run it also weights them and checks the classifier's threshold, "
    "which a table cannot reproduce."
)


@dataclass(frozen=True, eq=False)
class BalanceResult:
    """A dataset, its `synthetic` rows with the same columns, and their count by class index.

    `synthetic` is None for a large table, whose rows are only written.
    """

    dataset: Dataset
    synthetic: pd.DataFrame | None
    synthetic_counts: list[int]
    method_name: str
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """Return the real rows and then the synthetic rows, with the marker as the last column."""
        assert self.synthetic is not None
        source_format = self.dataset.source_format
        pairs = {
            name: source_format.restore_column(name, column, self.synthetic[name])
            for name, column in self.dataset.frame.items()
        }
        real, synthetic = (
            pd.DataFrame(dict(zip(pairs, part, strict=True)), copy=False)
            for part in zip(*pairs.values(), strict=True)
        )
        combined = concat_real_and_synthetic(real, synthetic)
        combined.columns = pd.Index(
            [source_format.labels.get(name, name) for name in combined], tupleize_cols=False
        )
        is_synthetic = pd.Series(combined.index >= len(self.dataset.frame), name=self.dataset.marker_column)
        return pd.concat([combined, is_synthetic], axis=1)

    @property
    def added_counts(self) -> dict[str, int]:
        """The number of synthetic rows by class label."""
        return dict(zip(self.dataset.labels, self.synthetic_counts, strict=True))

    @property
    def final_counts(self) -> dict[str, int]:
        """The number of real and synthetic rows by class label."""
        added_counts = self.added_counts
        return {label: count + added_counts[label] for label, count in self.dataset.class_counts.items()}

    def to_json(self) -> dict[str, Any]:
        """Return the document that the `balance` command prints as JSON."""
        return {
            "method": self.method_name,
            "rows": self.dataset.row_count + sum(self.synthetic_counts),
            "real_rows": self.dataset.row_count,
            "synthetic_rows": sum(self.synthetic_counts),
            "marker": self.dataset.marker_column,
            "classes": self.final_counts,
            "added": self.added_counts,
            "notes": self.notes,
        }


def run_balance(
    data: Any, out: StrPath | None, config: ConfigSource, options: Mapping[str, Any], *, quiet: bool = False
) -> BalanceResult:
    """Generate rows for `data`, and write the table if `out` is a path. Validation precedes training.

    `options` are fields of `BalanceSettings`. Those that are not None override `config`.
    """
    console = create_progress_console(quiet=quiet)
    notes: list[str] = []

    def add_notes(new_notes: Sequence[str]) -> None:
        notes.extend(new_notes)
        for note in new_notes:
            console.print(escape_control_characters(note))

    settings, method_object = _parse_settings(config, options)
    recommendation = _select_method(settings, method_object, options.get("from_run"))
    read_options = settings.merge_read_options(recommendation.read_options)
    large_source, directory_output = _resolve_output(data, out, read_options, overwrite=settings.overwrite)
    file_output = None if directory_output else out
    method = recommendation.method
    metric = None if settings.metric is None else as_metric(settings.metric)
    overrides = settings.get_param_overrides(method.name)
    params = {**recommendation.params, **overrides}
    sampler = create_sampler(
        method, params, random_state=settings.seed, device=settings.device, verbose=not quiet
    )

    with console.status("Reading"):
        marked_dataset = _load_table(data, large_source, read_options)
        loaded_dataset = marked_dataset.drop_markers()
        loaded_dataset.validate_classes()
        dataset = _exclude_entity_columns(loaded_dataset, read_options)
    dataset.validate_classes()
    validate_constraints(dataset.constraints, dataset.X, dataset.kinds)
    strategy_notes = []
    if SAMPLING_STRATEGY not in overrides and recommendation.params.get(SAMPLING_STRATEGY) is not None:
        strategy_notes = _adapt_sampling_strategy(sampler, dataset)
    real_row_count = dataset.row_count
    sample_counts = count_requested_rows(dataset, sampler.sampling_strategy)
    requested_row_count = int(sample_counts.sum())
    check_synthetic_size(requested_row_count, len(dataset.kinds))
    # Distillation and custom methods decide how many rows they add, so `sample_counts` is only an estimate.
    has_exact_counts = sampler.has_exact_counts
    if large_source is not None:
        # A strategy refers to the whole table, so a sampler cannot apply it to the sample.
        has_exact_counts = not (
            isinstance(method, DistillationMethod) and sampler.sampling_strategy == "auto"
        )
        sampler.set_params(sampling_strategy="auto")
    if file_output is not None and has_exact_counts:
        validate_output_path(file_output, data, real_row_count + requested_row_count)
    add_notes([*dataset.notes, *recommendation.notes, *strategy_notes])
    if settings.device == "auto" and method.traits.uses_gpu:
        from rayimb.methods.neural.devices import resolve_device

        add_notes([f"{format_option('device', 'auto')} selected {resolve_device('auto')}."])
    if isinstance(method, DistillationMethod):
        add_notes([_DISTILLATION_NOTE.format(name=method.name)])
    elif method.class_weights or method.tunes_threshold:
        add_notes([f"{method.name} also adjusts the classifier, which a balanced table cannot reproduce."])

    if requested_row_count or not has_exact_counts:
        saved_sampler, reuse_notes = recommendation.load_reusable_sampler(
            dataset, loaded_dataset.fingerprint, overrides
        )
        add_notes(reuse_notes)
        amount = f"{requested_row_count:,} rows" if has_exact_counts else "rows"
        console.print(escape_control_characters(f"Adding {amount} to {real_row_count:,} with {method.name}."))
        if method.follows_objective:
            objective, objective_notes = recommendation.create_objective(dataset, metric)
            add_notes(objective_notes)
            sampler.fit_dataset(dataset, _detect_split_keys(loaded_dataset, read_options), objective)
        else:
            sampler = saved_sampler or sampler.fit_dataset(dataset)

    generator = RowGenerator(dataset, sampler, method.name, sample_counts, has_exact_counts, settings.seed)
    synthetic = None
    if large_source is not None and directory_output is not None:
        from rayimb.large_tables.balancing import write_balanced_parts

        with console.status("Sampling and writing rows"):
            write_balanced_parts(
                marked_dataset, dataset, read_options, generator.generate_batches, directory_output
            )
    else:
        with console.status("Sampling rows"):
            (synthetic,) = list(generator.generate_batches()) or [dataset.frame.head(0)]
        with console.status("Writing"):
            if directory_output is not None:
                directory_output.write_table(build_balanced_table(dataset, synthetic))
            elif file_output is not None:
                write_balanced_table(dataset, synthetic, file_output)
    add_notes(generator.notes)
    return BalanceResult(dataset, synthetic, generator.generated_counts.tolist(), method.name, notes)


def _resolve_output(
    data: Any, out: StrPath | None, options: ReadOptions, *, overwrite: bool
) -> tuple[LargeSource | None, DirectoryOutput | None]:
    """Validate `out`. If it is a directory, return it, and `data` if that is large."""
    if out is None:
        return None, None
    large_source = find_large_source(data, options)
    if output := DirectoryOutput.from_option(out, data, large_source, command="balance", overwrite=overwrite):
        return large_source, output
    validate_output_path(out, data)
    if not overwrite:
        validate_replaceable(out, options.encoding)
    return None, None


def _load_table(data: Any, large_source: LargeSource | None, options: ReadOptions) -> Dataset:
    if large_source is None:
        return load_dataset(data, options)
    from rayimb.large_tables.loading import load_large_dataset

    return load_large_dataset(large_source, options)


def _parse_settings(config: ConfigSource, options: Mapping[str, Any]) -> tuple[BalanceSettings, Any]:
    """Merge `options` into `config`. Return the settings, and `method` if it is an object or else None."""
    values = read_config(config)
    overrides = drop_none_values(dict(options))
    if "method" in overrides or "from_run" in overrides:
        values.pop("method", None)
        values.pop("from_run", None)
    values |= overrides
    if isinstance(values.get("from_run"), Run):
        values["from_run"] = values["from_run"].path
    method_object = None if isinstance(values.get("method"), str) else values.pop("method", None)
    return BalanceSettings.parse_values(**values), method_object


def _select_method(settings: BalanceSettings, method_object: Any, from_run: Any) -> RunRecommendation:
    if settings.from_run is not None:
        # A `Run` object, unlike its directory, holds the custom methods that it was started with.
        run = from_run if isinstance(from_run, Run) else Run(settings.from_run)
        return load_recommendation(run, method_object)
    if method_object is not None:
        return RunRecommendation(as_method(method_object))
    return RunRecommendation(as_method(settings.method or DEFAULT_BALANCE_METHOD))


def _exclude_entity_columns(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Give the kind "group" to a column that identifies repeated entities, so that it gets new values."""
    if options.random_split or dataset.group is not None:
        return dataset
    rule = detect_row_dependence(dataset, options).rule
    names = [
        name
        for name in (*rule.group_columns, rule.prefix_column)
        if name is not None and dataset.kinds[name] in FEATURE_KINDS
    ]
    if not names:
        return dataset
    notes = [
        f"Column {name!r} repeats like the id of an entity, so it is not a feature and synthetic rows get "
        f"new values (override with {format_option('categorical')} or {format_option('numeric')})."
        for name in names
    ]
    return replace(
        dataset, kinds=dataset.kinds | dict.fromkeys(names, "group"), notes=[*dataset.notes, *notes]
    )


def _detect_split_keys(dataset: Dataset, options: ReadOptions) -> SplitKeys:
    """Return the groups and timestamps of `dataset` that a run would use. An ambiguous time is ignored."""
    rule = detect_row_dependence(dataset, options).rule
    return compute_split_keys(dataset.frame.iloc[dataset.labeled_row_indices], list(dataset.X), rule)


def _adapt_sampling_strategy(sampler: TableSampler, dataset: Dataset) -> list[str]:
    """Make the class counts that `sampler` has from a run valid for `dataset`. Return a note on a change."""
    run_counts = sampler.sampling_strategy
    counts = adapt_class_counts(run_counts, dataset.y, dataset.classes)
    if counts == run_counts:
        return []
    sampler.set_params(sampling_strategy=counts)
    return [
        f"The run's {format_option(SAMPLING_STRATEGY)} has the class counts {dict(run_counts)}. "
        f"Using {counts}, because no real row is removed and only this table's classes can grow."
    ]
