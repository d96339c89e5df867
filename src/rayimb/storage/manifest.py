"""The manifest: what a run is about, and its status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rayimb.config.read_options import ReadOptions
from rayimb.config.settings import RunKind, Settings
from rayimb.config.split_rule import SplitRule, TargetLeak
from rayimb.config.traits import MethodTraits, MetricTraits, SplitterTraits
from rayimb.errors import InputError, format_option
from rayimb.schema.column_kinds import ColumnKind

type RunStatus = Literal["running", "complete", "interrupted", "failed"]


@dataclass(frozen=True)
class ColumnInfo:
    """One column of the table."""

    name: str
    kind: ColumnKind
    missing_count: int


@dataclass(frozen=True)
class ColumnRule:
    """A rule between columns, and the fraction of the table's rows that break it."""

    statement: str
    violation_fraction: float


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    """The table of a run. `source` is None for a table that was passed in memory.

    `columns` have the kinds with which the table was loaded, before the split rule excluded any.
    `positive_class` is an index into `labels`. `parse_options` has the detected decimal mark and date order.
    `sample_row_count` is the size of the sample of a large table, and None for a table in memory.
    """

    source: str | None
    fingerprint: str
    row_count: int
    target: str
    labels: Sequence[str]
    class_counts: Mapping[str, int]
    positive_class: int
    columns: Sequence[ColumnInfo]
    notes: Sequence[str]
    parse_options: ReadOptions
    test_fingerprint: str | None = None
    sample_row_count: int | None = None

    @property
    def kinds(self) -> dict[str, ColumnKind]:
        """The kind of each column, by name."""
        return {column.name: column.kind for column in self.columns}

    @property
    def positive_label(self) -> str:
        return self.labels[self.positive_class]

    def resolve_source(self, data: Any) -> Any:
        """Return `data`, or `source` if it is None. Raise an `InputError` if both are None."""
        if data is None and self.source is None:
            raise InputError(
                f"The run's table was passed in memory. Pass it again as {format_option('data')}."
            )
        return self.source if data is None else data


@dataclass(frozen=True)
class PartInfo[T]:
    """A method, classifier, splitter or metric of a run. A run never stores the object itself.

    `is_custom` is true for a part that is not built in. `description` is then its `repr`, or None if the
    run's format did not store one.
    """

    name: str
    traits: T
    is_custom: bool = False
    description: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunManifest:
    """The content of `run.json`.

    Attributes
    ----------
    status : {"running", "complete", "interrupted", "failed"}
        The status that the driver last stored. `RunReader.status` also detects a driver that was killed.
    driver_started_at : float
        When a driver last took over the run, before it connected to its cluster. 0 if none has stored it.
    methods : mapping
        Every method that is searched or evaluated, `tuned` included.
    splitter : PartInfo
        The splitter of the reported scores.
    search_splitter : PartInfo or None
        The splitter of the folds that score trials. None for a comparison.
    split_rule : SplitRule or None
        None for a run of format 1, whose splits follow only its setting `group`.
    split_notes : sequence of str
        How the splits differ from the settings, such as a lower fold count.
    column_rules : sequence of ColumnRule or None
        The rules of the whole table, for display only. None if no method adds rows, and in format 1.
    splits_fingerprint : str or None
        A SHA-256 of the row indices of all splits. None if the run's format did not store one.
    evaluation_count : int
        The number of planned evaluations in the final stage.
    search_fold_count : int
        The number of folds in each search, or 0 for a comparison.
    sampler_trial_index : int or None
        The trial whose parameters the saved sampler has.
    """

    status: RunStatus = "running"
    error: str | None = None
    created_at: float
    driver_started_at: float = 0.0
    settings: Settings
    versions: Mapping[str, str]
    dataset: DatasetInfo
    methods: Mapping[str, PartInfo[MethodTraits]]
    classifiers: Mapping[str, PartInfo[None]]
    metric: PartInfo[MetricTraits]
    splitter: PartInfo[SplitterTraits]
    search_splitter: PartInfo[SplitterTraits] | None = None
    split_rule: SplitRule | None = None
    split_notes: Sequence[str] = ()
    target_leaks: Sequence[TargetLeak] = ()
    column_rules: Sequence[ColumnRule] | None = None
    splits_fingerprint: str | None = None
    evaluation_count: int
    search_fold_count: int = 0
    sampler_trial_index: int | None = None

    @property
    def kind(self) -> RunKind:
        return self.settings.kind
