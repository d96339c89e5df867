"""The classifiers that a trial evaluates. Fitting them costs more than most generators do."""

from collections.abc import Sequence

from rayimb.config.search_space import get_classifier_values
from rayimb.config.settings import REFERENCE_METHODS
from rayimb.search.pipeline_selection import PREFERRED_CLASSIFIER
from rayimb.storage.run_reader import RunReader
from rayimb.storage.run_state import Trial


def select_trial_classifiers(reader: RunReader, trial: Trial, trials: Sequence[Trial]) -> list[str] | None:
    """Return the classifiers of `trial`, one of the `trials` of a search, or None for all.

    A method's first trial evaluates all. Later ones evaluate the leader, and each classifier whose
    hyperparameters are searched.
    """
    if next(other for other in trials if other.method == trial.method).index == trial.index:
        return None
    leader = _find_leader(reader, trial.search_index)
    if leader is None:
        return None
    return [
        name
        for name in reader.manifest.classifiers
        if name == leader or get_classifier_values(trial.params, name)
    ]


def _find_leader(reader: RunReader, search_index: int) -> str | None:
    """Return the classifier with the best probabilities without resampling, or None if that is unknown.

    That is known before the first trial, so no score depends on the order in which trials finish.
    """
    fold_scores = reader.get_reference_fold_scores(search_index).get((REFERENCE_METHODS[0], None), [])
    has_teacher = any(entry.blended_score is not None for entry in fold_scores)
    if has_teacher and PREFERRED_CLASSIFIER in reader.manifest.classifiers:
        return PREFERRED_CLASSIFIER
    totals: dict[str, float] = {}
    for entry in sorted(fold_scores, key=lambda entry: (entry.classifier, entry.fold)):
        if entry.calibrated_brier is None:
            return None
        totals[entry.classifier] = totals.get(entry.classifier, 0) + entry.calibrated_brier
    return min(totals, key=totals.__getitem__, default=None)
