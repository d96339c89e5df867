"""The pruning policy: the rungs of a trial, and the decision after each rung.

The rule is asynchronous successive halving (ASHA; Li et al., 2020) in its stopping variant.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rayimb.storage.records import RungRecord, TrialStatus
from rayimb.storage.run_state import Trial

RUNG_COUNT = 3
# About one trial in this many continues after each rung.
REDUCTION_FACTOR = 4
# The first rung trains this fraction of the epochs, and of the classifiers' trees.
FIRST_RUNG_FRACTION = 0.2
# The pruning rungs use as many folds as are needed to score this many minority-class rows.
TARGET_MINORITY_ROWS = 100
MAX_PRUNING_FOLD_FRACTION = 0.4


@dataclass(frozen=True)
class Rung:
    """Training to `fraction` of the epochs and trees, and scoring on the first `fold_count` folds.

    `score_offset` is added to the mean score, to make it comparable to a mean over all folds.
    """

    fraction: float
    fold_count: int
    score_offset: float = 0.0


@dataclass(frozen=True)
class PruningDecision:
    """The status of a trial after a rung, and the reason if it is pruned."""

    status: TrialStatus
    reason: str | None = None


def plan_rungs(
    minority_counts: Sequence[int], get_reference_scores: Callable[[int | None], Mapping[str, float]]
) -> list[Rung]:
    """Return the `RUNG_COUNT` rungs of a search.

    Parameters
    ----------
    minority_counts : sequence of int
        The number of minority-class test rows in every fold.
    get_reference_scores : callable
        Returns the reference methods' mean scores on the first n folds, or on all folds for None.
    """
    pruning_fold_count = count_pruning_folds(minority_counts)
    # Some folds are easier than others for every method. The reference methods measure the difference.
    full_scores = get_reference_scores(None)
    partial_scores = get_reference_scores(pruning_fold_count)
    differences = [full_scores[method] - partial_scores[method] for method in sorted(partial_scores)]
    score_offset = fmean(differences) if differences else 0.0
    return [
        Rung(FIRST_RUNG_FRACTION, pruning_fold_count, score_offset),
        Rung(1.0, pruning_fold_count, score_offset),
        Rung(1.0, len(minority_counts)),
    ]


def count_pruning_folds(minority_counts: Sequence[int]) -> int:
    """Return how many folds the pruning rungs evaluate.

    `minority_counts[i]` is the number of minority-class test rows in fold `i`.
    """
    fold_count = len(minority_counts)
    cumulative_counts = np.cumsum(minority_counts)
    target_fold_count = int(np.searchsorted(cumulative_counts, TARGET_MINORITY_ROWS)) + 1
    min_fold_count = int(np.searchsorted(cumulative_counts, 1)) + 1
    max_fold_count = min(math.ceil(MAX_PRUNING_FOLD_FRACTION * fold_count), fold_count - 1)
    return min(target_fold_count, max(max_fold_count, min_fold_count), fold_count)


def decide_trial_status(
    rung: RungRecord, trials: Sequence[Trial], metric_name: str, sign: int
) -> PruningDecision:
    """Decide whether the trial that finished `rung` is complete, continues or is pruned.

    A trial continues if its score is in the top `1 / REDUCTION_FACTOR` of the earlier scores at its rung. A
    tie with the cutoff is pruned, because the scores of a small table take few values.

    Parameters
    ----------
    rung : RungRecord
        The new rung, which is not stored yet.
    trials : sequence of Trial
        All trials of the search, in the order in which they started.
    metric_name : str
    sign : int
        The factor that makes a greater score a better score.
    """
    rung_index = rung.rung_index
    if rung_index + 1 == RUNG_COUNT:
        return PruningDecision("complete")
    earlier_trials = [trial for trial in trials if len(trial.rungs) > rung_index]
    # The first trial has the default parameters, and is the reference for the gain from tuning.
    is_first_trial = rung.trial_index == trials[0].index
    # Pruning requires another trial that can still complete.
    has_survivor = any(trial.status in ("running", "complete") for trial in earlier_trials)
    if is_first_trial or not has_survivor:
        return PruningDecision("running")
    earlier_scores = [sign * trial.rungs[rung_index].score for trial in earlier_trials]
    cutoff = np.percentile(earlier_scores, (1 - 1 / REDUCTION_FACTOR) * 100)
    if sign * rung.score > cutoff:
        return PruningDecision("running")
    return PruningDecision(
        "pruned",
        f"Its {metric_name} of {rung.score:.4f} at rung {rung_index + 1} of {RUNG_COUNT} did not reach "
        f"{sign * cutoff:.4f}, the cut-off for the top 1/{REDUCTION_FACTOR} of the {len(earlier_trials)} "
        "before it.",
    )
