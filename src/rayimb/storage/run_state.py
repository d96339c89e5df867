"""The state of a run, accumulated from the records of its journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rayimb.config.search_space import ParamValues
from rayimb.storage.records import (
    FINAL_STAGE,
    BestTrialRecord,
    EvaluationKey,
    EvaluationRecord,
    JournalRecord,
    NoteRecord,
    QualityRecord,
    RungRecord,
    StartRecord,
    TrialEndRecord,
    TrialRecord,
    TrialStatus,
)


@dataclass
class Trial:
    """One method with one set of hyperparameters, evaluated in the search `search_index`.

    `revision` is the number of journal records up to the last one about this trial, so that a reader can
    request only the trials that changed.
    """

    index: int
    search_index: int
    method: str
    params: ParamValues
    started_at: float
    status: TrialStatus = "running"
    reason: str | None = None
    ended_at: float | None = None
    rungs: list[RungRecord] = field(default_factory=list)
    revision: int = 0

    @property
    def score(self) -> float | None:
        """The score of the latest rung, or None if the trial failed or has no rung."""
        return self.rungs[-1].score if self.rungs and self.status != "failed" else None

    @property
    def seconds(self) -> float:
        """The wall-clock time of all rungs."""
        return sum(rung.seconds for rung in self.rungs)

    @property
    def peak_memory_bytes(self) -> int | None:
        return max((rung.peak_memory_bytes for rung in self.rungs), default=None)


@dataclass
class RunState:
    """The state after `record_count` records.

    Attributes
    ----------
    selections, fold_selections : dict
        The latest selection by search index, and those that have a `test_fold` by that fold.
    open_searches : set of int
        The searches whose trials have changed since their selection.
    search_seconds : dict
        The time that each search has used.
    """

    record_count: int = 0
    starts: list[StartRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    trials: dict[int, Trial] = field(default_factory=dict)
    selections: dict[int, BestTrialRecord] = field(default_factory=dict)
    fold_selections: dict[int, BestTrialRecord] = field(default_factory=dict)
    open_searches: set[int] = field(default_factory=set)
    evaluations: dict[EvaluationKey, EvaluationRecord] = field(default_factory=dict)
    quality: dict[EvaluationKey, QualityRecord] = field(default_factory=dict)
    search_seconds: dict[int, float] = field(default_factory=dict)
    _last_timestamps: dict[int, float] = field(default_factory=dict)

    @property
    def last_trial_timestamp(self) -> float | None:
        """The time of the latest record about a trial, or None if the latest driver has stored none."""
        return max(self._last_timestamps.values(), default=None)

    def apply_record(self, record: JournalRecord) -> None:
        """Update the state with the next `record` of the journal."""
        self.record_count += 1
        match record:
            case StartRecord():
                self.starts.append(record)
                # The time between an interruption and the next start does not count against the budget.
                self._last_timestamps = {}
            case TrialRecord() | RungRecord() | TrialEndRecord():
                self._update_trial(record)
            case BestTrialRecord(test_fold=int(fold)):
                self.fold_selections[fold] = record
            case BestTrialRecord():
                self.selections[record.search_index] = record
                self.open_searches.discard(record.search_index)
            case EvaluationRecord():
                self.evaluations[record.key] = record
            case NoteRecord():
                self.notes.append(record.text)
            case QualityRecord():
                self.quality[record.key] = record

    def get_search_trials(self, search_index: int) -> list[Trial]:
        """Return the trials of the search `search_index`, in the order in which they started."""
        return [trial for trial in self.trials.values() if trial.search_index == search_index]

    def get_evaluations(self, stage: str = FINAL_STAGE) -> list[EvaluationRecord]:
        """Return the evaluations of `stage`, except those of a best trial that an extension replaced."""
        return self.select_current(self.evaluations, stage)

    def get_quality_records(self) -> list[QualityRecord]:
        """Return the final quality records, except those of a best trial that an extension replaced."""
        return self.select_current(self.quality, FINAL_STAGE)

    def get_tested_selection(self, fold: int) -> BestTrialRecord | None:
        """Return the selection that the final split `fold` tests, or None if there is none."""
        return self.fold_selections.get(fold) or self.selections.get(fold)

    def select_current[R](self, records: Mapping[EvaluationKey, R], stage: str) -> list[R]:
        """Return the `records` of `stage` that do not belong to a replaced selection."""
        return [record for key, record in records.items() if key.stage == stage and self._is_current(key)]

    def _is_current(self, key: EvaluationKey) -> bool:
        if key.stage != FINAL_STAGE:
            return True
        selection = self.get_tested_selection(key.fold)
        return key.trial_index == (selection.get_trial_index(key.method) if selection else None)

    def _update_trial(self, record: TrialRecord | RungRecord | TrialEndRecord) -> None:
        if isinstance(record, TrialRecord):
            self.trials[record.trial_index] = Trial(
                record.trial_index, record.search_index, record.method, record.params, record.timestamp
            )
        trial = self.trials[record.trial_index]
        trial.revision = self.record_count
        if isinstance(record, RungRecord):
            trial.rungs.append(record)
        if not isinstance(record, TrialRecord) and record.status != "running":
            trial.status = record.status
            trial.reason = record.reason
            trial.ended_at = record.timestamp
        search_index = trial.search_index
        self.open_searches.add(search_index)
        elapsed_seconds = record.timestamp - self._last_timestamps.get(search_index, record.timestamp)
        self.search_seconds[search_index] = self.search_seconds.get(search_index, 0.0) + elapsed_seconds
        self._last_timestamps[search_index] = record.timestamp
