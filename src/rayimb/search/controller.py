"""The control flow of one search: which trial starts next, and when the search ends.

The run's journal is the only state. Tune's snapshots lag behind it, so a resumed search replays the journal
instead of restoring them.
"""

import math
import time
from dataclasses import replace

from rayimb.errors import RunError
from rayimb.search.classifier_race import select_trial_classifiers
from rayimb.search.messages import FoldResults, RungResult, TrialFailure, TrialSpec
from rayimb.search.parameter_sampler import ParameterSampler, Proposal
from rayimb.search.pruning import decide_trial_status
from rayimb.search.timeout_policy import TimeoutPolicy
from rayimb.storage.records import TrialEndRecord, TrialRecord, TrialStatus
from rayimb.storage.run_state import Trial
from rayimb.storage.run_writer import RunWriter

# A search without `max_trials` stops after this many failures if no trial has completed.
MAX_FAILED_TRIALS = 20


class SearchController:
    """Starts the trials of one search and stores their results.

    Parameters
    ----------
    writer : RunWriter
        The run, which may already contain trials of this search.
    search_index : int
    sampler : ParameterSampler
        A sampler that has not observed any trial.
    max_trials : int or None
        The maximum number of trials, including stored ones.
    time_budget_seconds : float or None
        The maximum duration, including the time of earlier drivers.
    """

    def __init__(
        self,
        writer: RunWriter,
        search_index: int,
        sampler: ParameterSampler,
        *,
        max_trials: int | None,
        time_budget_seconds: float | None,
    ) -> None:
        # What the first trial has returned for the final evaluation.
        self.fold_results: FoldResults = {}
        self._writer = writer
        self._search_index = search_index
        self._sampler = sampler
        self._max_trials = max_trials
        self._method_count = len(writer.manifest.settings.methods)
        self._metric = writer.manifest.metric
        self._trials = writer.state.get_search_trials(search_index)
        self._queued_trials = [trial for trial in self._trials if trial.status == "running"]
        self._retried_indices: set[int] = set()
        self._timeout_policy = TimeoutPolicy.from_manifest(writer.manifest)
        # By trial index, the earliest time at which the latest attempt can time out.
        self._trial_deadlines: dict[int, float] = {}
        self._timeout_count = 0
        self._is_space_exhausted = False
        self._has_complete_trial = any(trial.status == "complete" for trial in self._trials)
        elapsed_seconds = writer.state.search_seconds.get(search_index, 0.0)
        self._remaining_seconds = (time_budget_seconds or math.inf) - elapsed_seconds
        self.start_timer()
        for trial in self._trials:
            proposal = Proposal(trial.method, trial.params)
            if trial.status == "running":
                sampler.start_trial(trial.index, proposal)
            else:
                sampler.add_finished_trial(proposal, trial.status, self._get_signed_scores(trial))
                self._record_duration(trial)

    def start_timer(self) -> None:
        """Count the remaining time budget from now, so that it excludes the preparation of the folds."""
        self._deadline = time.monotonic() + self._remaining_seconds

    def is_out_of_time(self) -> bool:
        """Return whether the time budget is spent. It applies only after one trial has completed."""
        return self._has_complete_trial and time.monotonic() > self._deadline

    def has_work(self) -> bool:
        """Return whether a trial can be started or resumed."""
        return not self.is_out_of_time() and (bool(self._queued_trials) or self._can_add_trial())

    def start_next_trial(self) -> TrialSpec | None:
        """Return the next trial to run, or None if there is none. Interrupted trials come first."""
        if not self.has_work():
            return None
        trial = self._queued_trials.pop(0) if self._queued_trials else self._create_trial()
        if trial is None:
            return None
        fold_scores = trial.rungs[-1].fold_scores if trial.rungs else ()
        classifiers = select_trial_classifiers(self._writer, trial, self._trials)
        timeout_seconds = self._timeout_policy.get_timeout_seconds(trial.method)
        self._trial_deadlines[trial.index] = time.monotonic() + timeout_seconds
        return TrialSpec(
            trial.index,
            trial.method,
            trial.params,
            len(trial.rungs),
            fold_scores,
            classifiers,
            timeout_seconds,
        )

    def record_result(self, result: RungResult | TrialFailure) -> bool:
        """Store `result`, and return whether its trial continues."""
        if isinstance(result, TrialFailure):
            self._timeout_count += time.monotonic() > self._trial_deadlines[result.trial_index]
            self._end_trial(self._writer.state.trials[result.trial_index], "failed", result.reason)
            return False
        trial = self._writer.state.trials[result.record.trial_index]
        # A restarted worker may repeat a rung that is already stored.
        if trial.status == "running" and result.record.rung_index == len(trial.rungs):
            self._store_rung(trial, result)
        return trial.status == "running"

    def handle_lost_trial(self, trial_index: int, reason: str) -> None:
        """Queue a trial that the backend abandoned, or fail it with `reason` if that happened before.

        Tune abandons a trial without any retry if its node dies while it starts.
        """
        trial = self._writer.state.trials[trial_index]
        if trial_index in self._retried_indices:
            self._end_trial(trial, "failed", f"Its worker died repeatedly. {reason}")
        else:
            self._retried_indices.add(trial_index)
            self.requeue_trial(trial_index)

    def requeue_trial(self, trial_index: int) -> None:
        """Start an unfinished trial again before any new one. It keeps its stored rungs."""
        trial = self._writer.state.trials[trial_index]
        if trial.status == "running":
            self._queued_trials.append(trial)

    def finish_search(self) -> None:
        """End the trials that the time budget interrupted.

        Raises
        ------
        RunError
            If no trial completed.
        """
        for trial in self._trials:
            self._end_trial(trial, "pruned", "The time budget ran out.")
        if not self._has_complete_trial:
            failures = (
                f" Trial {trial.index} failed: {trial.reason}"
                for trial in self._trials
                if trial.status == "failed"
            )
            raise RunError(f"No trial finished.{next(failures, '')}")

    def _can_add_trial(self) -> bool:
        # The budget is exceeded for one complete trial, but for no more than one timeout per method.
        is_overdue = time.monotonic() > self._deadline
        if self._is_space_exhausted or (is_overdue and self._timeout_count >= self._method_count):
            return False
        if self._max_trials is not None:
            return len(self._trials) < self._max_trials
        if self._has_complete_trial:
            return True
        return sum(trial.status == "failed" for trial in self._trials) < MAX_FAILED_TRIALS

    def _create_trial(self) -> Trial | None:
        proposal = self._sampler.propose_trial()
        if proposal is None:
            self._is_space_exhausted = True
            return None
        trial_index = len(self._writer.state.trials)
        self._writer.append_record(
            TrialRecord(
                trial_index=trial_index,
                search_index=self._search_index,
                method=proposal.method,
                params=proposal.params,
            )
        )
        trial = self._writer.state.trials[trial_index]
        self._trials.append(trial)
        # The stored parameters are those that a resumed search replays.
        self._sampler.start_trial(trial_index, Proposal(trial.method, trial.params))
        return trial

    def _store_rung(self, trial: Trial, result: RungResult) -> None:
        self.fold_results |= result.fold_results
        if result.details is not None:
            self._writer.save_trial_details(trial.index, result.details)
        decision = decide_trial_status(
            result.record, self._trials, self._metric.name, self._metric.traits.sign
        )
        self._writer.append_record(replace(result.record, status=decision.status, reason=decision.reason))
        if decision.status != "running":
            self._notify_sampler(trial)

    def _end_trial(self, trial: Trial, status: TrialStatus, reason: str) -> None:
        if trial.status == "running":
            self._writer.append_record(TrialEndRecord(trial_index=trial.index, status=status, reason=reason))
            self._notify_sampler(trial)

    def _notify_sampler(self, trial: Trial) -> None:
        self._has_complete_trial |= trial.status == "complete"
        self._sampler.finish_trial(trial.index, trial.status, self._get_signed_scores(trial))
        self._record_duration(trial)

    def _record_duration(self, trial: Trial) -> None:
        if trial.status == "complete":
            self._timeout_policy.record_duration(trial.method, trial.seconds)

    def _get_signed_scores(self, trial: Trial) -> list[float]:
        """Return the rung scores of `trial`, with the sign that makes greater better."""
        return [self._metric.traits.sign * rung.score for rung in trial.rungs]
