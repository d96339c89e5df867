"""The choice of a search's pipeline and of its baseline, from the scores on the search folds."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from rayimb.config.settings import REFERENCE_METHODS
from rayimb.evaluation.selection_score import FoldScore
from rayimb.stats.selection import PairedScores, select_candidate
from rayimb.storage.records import BestTrialRecord
from rayimb.storage.run_reader import RunReader

# After distillation, this classifier scores better on new rows than the one that noisy fold scores select.
PREFERRED_CLASSIFIER = "boosting"


@dataclass(frozen=True)
class Candidate:
    """One pipeline. `scores` maps a fold to its selection score, with the sign that makes greater better.

    `observed_scores` are the same without the teacher.
    """

    method: str
    trial_index: int | None
    classifier: str
    scores: dict[int, float]
    observed_scores: dict[int, float]
    brier: float
    is_constant: bool


def select_pipelines(reader: RunReader, search_index: int, test_fold: int | None = None) -> BestTrialRecord:
    """Choose among the complete trials and among the reference methods, without scores on `test_fold`."""
    manifest = reader.manifest
    folds = list(range(manifest.search_fold_count))
    if test_fold is not None:
        # The folds of further repeats contain the rows of `test_fold`.
        folds = [fold for fold in folds[: len(folds) // manifest.settings.repeats] if fold != test_fold]
    trials = [trial for trial in reader.state.get_search_trials(search_index) if trial.status == "complete"]
    candidates = [
        candidate
        for trial in trials
        for candidate in _create_candidates(
            reader, trial.method, trial.index, trial.rungs[-1].fold_scores, folds
        )
    ]
    best = select_best(candidates, default_trial_index=trials[0].index)
    baselines = list_baseline_candidates(reader, search_index, folds)
    baseline = select_best(baselines, default_trial_index=None) if baselines else None
    prefers_baseline = False
    if baseline is not None:
        utilities = _stack_scores([baseline, best]).means
        prefers_baseline = bool(
            (not baseline.is_constant, utilities[0]) >= (not best.is_constant, utilities[1])
        )
    assert best.trial_index is not None
    return BestTrialRecord(
        search_index=search_index,
        trial_index=best.trial_index,
        test_fold=test_fold,
        classifier=best.classifier,
        baseline_method=baseline.method if baseline else None,
        baseline_classifier=baseline.classifier if baseline else None,
        baseline_trial_index=baseline.trial_index if baseline else None,
        prefers_baseline=prefers_baseline,
    )


def list_baseline_candidates(reader: RunReader, search_index: int, folds: Collection[int]) -> list[Candidate]:
    """Return the pipelines of the reference methods with their scores on `folds`, cheapest first."""
    fold_scores = reader.get_reference_fold_scores(search_index)
    keys = sorted(
        fold_scores, key=lambda key: (-1 if key[1] is None else key[1], REFERENCE_METHODS.index(key[0]))
    )
    return [
        candidate for key in keys for candidate in _create_candidates(reader, *key, fold_scores[key], folds)
    ]


def select_best(candidates: Sequence[Candidate], default_trial_index: int | None) -> Candidate:
    """Apply `select_candidate` to the `candidates` with the most scores, constant ones last.

    With a teacher, only a clear gain replaces the trial `default_trial_index` with `PREFERRED_CLASSIFIER`.
    """
    best_rank = max((len(candidate.scores), not candidate.is_constant) for candidate in candidates)
    eligible = [item for item in candidates if (len(item.scores), not item.is_constant) == best_rank]
    pipelines = [(item.trial_index, item.classifier) for item in eligible]
    has_teacher = any(item.scores != item.observed_scores for item in eligible)
    if (
        has_teacher
        and default_trial_index is not None
        and (default_trial_index, PREFERRED_CLASSIFIER) in pipelines
    ):
        preferred_index = pipelines.index((default_trial_index, PREFERRED_CLASSIFIER))
        # The teacher's error is the same in every fold, so only observed scores show the uncertainty.
        observed = _stack_scores([replace(item, scores=item.observed_scores) for item in eligible])
        scores = replace(observed, means=_stack_scores(eligible).means)
        challengers = list(compress(eligible, scores.find_clear_gains(preferred_index)))
        if not challengers:
            return eligible[preferred_index]
        eligible = challengers
    default_indices = [
        index for index, item in enumerate(eligible) if item.trial_index == default_trial_index
    ]
    return eligible[
        select_candidate(_stack_scores(eligible), default_indices, lambda index: eligible[index].brier)
    ]


def _stack_scores(candidates: Sequence[Candidate]) -> PairedScores:
    folds = sorted(set.intersection(*(set(candidate.scores) for candidate in candidates)))
    scores = np.array([[candidate.scores[fold] for fold in folds] or [0.0] for candidate in candidates])
    return PairedScores.from_folds(scores)


def _create_candidates(
    reader: RunReader,
    method: str,
    trial_index: int | None,
    fold_scores: Sequence[FoldScore],
    folds: Collection[int],
) -> list[Candidate]:
    sign = reader.manifest.metric.traits.sign
    candidates = []
    for classifier in reader.manifest.classifiers:
        entries = [entry for entry in fold_scores if entry.classifier == classifier and entry.fold in folds]
        scores = {
            entry.fold: sign * entry.selection_score for entry in entries if entry.selection_score is not None
        }
        if entries:
            brier = math.fsum(entry.calibrated_brier or 0 for entry in entries)
            # A useful classifier can miss the few minority rows of some folds.
            is_constant = all(entry.is_constant for entry in entries)
            observed = {entry.fold: sign * entry.score for entry in entries if entry.score is not None}
            candidates.append(
                Candidate(method, trial_index, classifier, scores, observed, brier, is_constant)
            )
    return candidates
