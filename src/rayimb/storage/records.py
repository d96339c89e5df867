"""The records of a run's journal. `journal_format` maps their fields to stored keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rayimb.config.search_space import ParamValues
from rayimb.config.traits import TUNED_METHOD
from rayimb.evaluation.selection_score import FoldScore
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.evaluation.synthetic_quality.histograms import ColumnHistogram

# "interrupted" is never stored. `RunReader.list_trials` derives it from the status of the run.
type TrialStatus = Literal["running", "complete", "pruned", "failed", "interrupted"]

# The stage of the evaluations whose scores a run reports.
FINAL_STAGE = "final"


def format_search_stage(search_index: int) -> str:
    """Return the stage in which the reference methods are evaluated on the folds of a search."""
    return f"search-{search_index}"


@dataclass(frozen=True, kw_only=True)
class JournalRecord:
    """The base class of journal records. The writer sets `timestamp`, in Unix time."""

    timestamp: float = 0.0


@dataclass(frozen=True, kw_only=True)
class StartRecord(JournalRecord):
    """A driver has connected to its cluster."""

    cpu_count: int
    gpu_count: int
    nodes: Sequence[str]
    gpus_per_trial: float
    concurrency: int
    ray_dashboard_url: str | None


@dataclass(frozen=True, kw_only=True)
class NoteRecord(JournalRecord):
    """A message about the cluster, such as the reason why a GPU is not used."""

    text: str


@dataclass(frozen=True, kw_only=True)
class TrialRecord(JournalRecord):
    """A trial has started. `search_index` is the outer fold whose training rows it uses."""

    trial_index: int
    search_index: int
    method: str
    params: ParamValues


@dataclass(frozen=True, kw_only=True)
class RungRecord(JournalRecord):
    """A trial has finished a rung. `status` and `reason` describe the trial after the pruning decision.

    `epochs` is None for a method that does not train iteratively. `train_seconds` and `score_seconds` are
    CPU time, and `seconds` is wall-clock time.
    """

    trial_index: int
    rung_index: int
    epochs: float | None
    fold_count: int
    score: float
    fold_scores: Sequence[FoldScore]
    started_at: float
    seconds: float
    train_seconds: float
    score_seconds: float
    score_nodes: Sequence[str]
    node: str
    device: str
    peak_memory_bytes: int
    peak_gpu_memory_bytes: int | None
    checkpoint_error: str | None = None
    status: TrialStatus = "running"
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class TrialEndRecord(JournalRecord):
    """A trial has failed, or the time budget has stopped it."""

    trial_index: int
    status: TrialStatus
    reason: str


@dataclass(frozen=True, kw_only=True)
class BestTrialRecord(JournalRecord):
    """A search has selected its pipeline and its baseline. The last record of a search applies.

    Attributes
    ----------
    test_fold : int or None
        If set, the selection excludes the scores on this search fold, which then tests it.
    classifier, baseline_method, baseline_classifier : str or None
        None in a run of format 1.
    baseline_trial_index : int or None
        The trial whose classifier hyperparameters the baseline uses, or None for the defaults.
    prefers_baseline : bool
        Whether the baseline scored at least as well on the search folds.
    """

    search_index: int
    trial_index: int
    test_fold: int | None = None
    classifier: str | None = None
    baseline_method: str | None = None
    baseline_classifier: str | None = None
    baseline_trial_index: int | None = None
    prefers_baseline: bool = False

    def get_trial_index(self, method: str) -> int | None:
        """Return the trial whose hyperparameters apply to the final evaluations of `method`."""
        return self.trial_index if method == TUNED_METHOD else self.baseline_trial_index


@dataclass(frozen=True, kw_only=True)
class EvaluationKey:
    """The identity of an evaluation. A resumed run skips every key that is already stored.

    `trial_index` is set for the method `tuned`, and for a method that uses the classifier hyperparameters
    of a trial. `classifier` is None for the quality of synthetic rows.
    """

    stage: str
    method: str
    trial_index: int | None
    protocol: str
    ratio: float
    repeat: int
    fold: int
    seed: int
    classifier: str | None = None


@dataclass(frozen=True, kw_only=True)
class EvaluationRecord(JournalRecord):
    """The result of one classifier on one resampled fold. A failed evaluation has only an `error`.

    `digest` names the file of its predictions, and `scores` maps metric names to values.
    """

    key: EvaluationKey
    digest: str
    status: Literal["complete", "failed"]
    error: str | None = None
    scores: Mapping[str, float | None] = field(default_factory=dict)
    confusion_matrix: Sequence[Sequence[int]] | None = None
    train_row_count: int | None = None
    test_row_count: int | None = None
    train_class_counts: Sequence[int] | None = None
    note: str | None = None
    seconds: float | None = None
    resample_seconds: float | None = None
    node: str | None = None
    fold_score: FoldScore | None = None


@dataclass(frozen=True, kw_only=True)
class QualityRecord(JournalRecord):
    """The quality of the synthetic rows that one method generated on one fold."""

    key: EvaluationKey
    digest: str
    classes: Sequence[ClassQuality]


@dataclass(frozen=True)
class TrialDetails:
    """Diagnostics from the first fold of a trial's latest rung. They are stored outside the journal.

    `losses` has the lists "epoch", "generator" and "discriminator", or is empty. `histograms` compare the
    real and the synthetic rows of the class `label`.
    """

    losses: Mapping[str, Sequence[float]] = field(default_factory=dict)
    label: str | None = None
    histograms: Sequence[ColumnHistogram] = ()
