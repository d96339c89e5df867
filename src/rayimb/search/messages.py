"""The messages between a search's controller and the workers that run its trials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from rayimb.config.search_space import ParamValues
from rayimb.evaluation.fold_scoring import EvaluationResult
from rayimb.evaluation.selection_score import FoldScore
from rayimb.evaluation.synthetic_quality.class_quality import ClassQuality
from rayimb.storage.records import RungRecord, TrialDetails

# By fold index and classifier name. The name is None for the quality of the synthetic rows.
type FoldResults = dict[tuple[int, str | None], EvaluationResult | list[ClassQuality]]


@dataclass(frozen=True)
class TrialSpec:
    """A trial to run. A resumed trial has `rung_count` stored rungs, the last of which has `fold_scores`.

    `classifiers` are the names of those to evaluate, or None for all. `timeout_seconds` applies to its
    training, and to each of its evaluations.
    """

    trial_index: int
    method: str
    params: ParamValues
    rung_count: int = 0
    fold_scores: Sequence[FoldScore] = ()
    classifiers: Sequence[str] | None = None
    timeout_seconds: float = math.inf


@dataclass(frozen=True)
class RungResult:
    """A finished rung, before the pruning decision. `details` is None if the rung reused the first fold.

    `fold_results` is empty unless the final evaluation can reuse the results of this trial.
    """

    record: RungRecord
    details: TrialDetails | None = None
    fold_results: FoldResults = field(default_factory=dict)


@dataclass(frozen=True)
class TrialFailure:
    """A trial whose method, classifier or metric raised an exception."""

    trial_index: int
    reason: str
