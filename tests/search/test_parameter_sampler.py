import math
from itertools import cycle
from unittest.mock import patch

import pytest
from optuna.samplers import TPESampler

from rayimb.config.search_space import FloatRange
from rayimb.search.parameter_sampler import MIN_TRUNCATION_TRIAL_COUNT, ParameterSampler, Proposal

SPACES = {name: {"rate": FloatRange(1e-4, 1.0, log=True)} for name in ("ctgan", "cgan")}


def create_sampler():
    return ParameterSampler(SPACES, {}, "tpe", 0)


def make_history(trial_count):
    """Return finished trials. The best ones come first, so that truncation has to retain old trials."""
    rates = sorted(
        (10 ** (-4 * index / trial_count) for index in range(trial_count)),
        key=lambda rate: abs(math.log10(rate) + 2),
    )
    return [
        (Proposal(method, {"rate": rate}), "complete", [-abs(math.log10(rate) + 2) - (method == "cgan")] * 3)
        for rate, method in zip(rates, cycle(SPACES))
    ]


def get_observed_study(sampler):
    """Return the study that TPE reads for the next proposal of `sampler`."""
    with patch.object(TPESampler, "before_trial") as before_trial:
        sampler.propose_trial()
    study, _ = before_trial.call_args.args
    return study


def test_long_history_is_bounded_and_retains_the_best_trials():
    sampler = create_sampler()
    for trial in make_history(3 * MIN_TRUNCATION_TRIAL_COUNT):
        sampler.add_finished_trial(*trial)
    study = get_observed_study(sampler)
    assert len(study.trials) < MIN_TRUNCATION_TRIAL_COUNT
    assert study.best_params["ctgan/rate"] == pytest.approx(0.01)
    proposals = []
    for _ in range(10):
        proposals.append(sampler.propose_trial())
        sampler.add_finished_trial(proposals[-1], "failed", [])
    assert {proposal.method for proposal in proposals} == {"ctgan"}
    rates = sorted(proposal.params["rate"] for proposal in proposals)
    assert math.log10(rates[len(rates) // 2]) == pytest.approx(-2, abs=0.5)


def test_replayed_history_gives_the_same_proposal_after_truncation():
    live_sampler = create_sampler()
    resumed_sampler = create_sampler()
    for trial_index, (proposal, status, scores) in enumerate(make_history(MIN_TRUNCATION_TRIAL_COUNT + 10)):
        live_sampler.start_trial(trial_index, proposal)
        live_sampler.finish_trial(trial_index, status, scores)
        resumed_sampler.add_finished_trial(proposal, status, scores)
    assert live_sampler.propose_trial() == resumed_sampler.propose_trial()


def test_trial_that_runs_during_truncation_is_observed_when_it_finishes():
    proposals = []
    for score in (-100, 100):
        sampler = create_sampler()
        sampler.start_trial(0, Proposal("ctgan", {"rate": 0.0123}))
        for trial in make_history(MIN_TRUNCATION_TRIAL_COUNT):
            sampler.add_finished_trial(*trial)
        sampler.finish_trial(0, "complete", [score] * 3)
        proposals.append(sampler.propose_trial())
    assert proposals[0] != proposals[1]
