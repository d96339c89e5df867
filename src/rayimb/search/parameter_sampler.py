"""Sampling of hyperparameters. The state is rebuilt from a run's trials, so it is never pickled."""

import json
import math
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from rayimb.config.search_space import (
    Categorical,
    Domain,
    IntRange,
    ParamValues,
    SearchSpace,
    round_significant,
)
from rayimb.seeding import derive_seed
from rayimb.storage.records import TrialStatus

# TPE samples at random until this many trials have finished.
STARTUP_TRIAL_COUNT = 8
# A proposal takes time in proportion to TPE's history. So from this many trials on, the history is reduced at
# regular intervals to the best trials, of which TPE uses at most 25, and the most recent ones.
MIN_TRUNCATION_TRIAL_COUNT = 200
_TRUNCATION_INTERVAL = 50
_BEST_TRIAL_COUNT = 25
_RECENT_TRIAL_COUNT = 100
# A space counts as exhausted if its grid and this many random points have all been tried.
_MAX_RANDOM_ATTEMPTS = 100
_METHOD_KEY = "method"
_OPTUNA_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class Proposal:
    """The name of a method, and its parameters for one trial."""

    method: str
    params: ParamValues


class ParameterSampler:
    """Proposes the initial parameters of every method, then samples from the search spaces.

    No parameters are proposed twice, because they would have the same score. Greater scores are better.

    Parameters
    ----------
    spaces : mapping
        The search space of every method, which may be empty.
    initial_params : mapping
        The parameters of every method's first trial. Those that its space omits are the same in all trials.
    algorithm : {"tpe", "random", "grid"}
    seed : int
    portfolio : sequence of Proposal
        Proposed after the initial parameters, unless `algorithm` is "grid".
    """

    def __init__(
        self,
        spaces: Mapping[str, SearchSpace],
        initial_params: Mapping[str, ParamValues],
        algorithm: str,
        seed: int,
        portfolio: Sequence[Proposal] = (),
    ) -> None:
        self._portfolio = () if algorithm == "grid" else portfolio
        self._spaces = spaces
        self._initial_params = initial_params
        self._algorithm = algorithm
        self._seed = seed
        self._method_distribution = CategoricalDistribution(list(spaces))
        self._running_trials: dict[int, optuna.Trial] = {}
        self._started_keys: set[str] = set()
        self._study = _create_study()

    def propose_trial(self) -> Proposal | None:
        """Return a method and parameters that no trial has used, or None if the spaces are exhausted."""
        for candidate in self._generate_candidates():
            if _make_key(candidate) not in self._started_keys:
                return candidate
        return None

    def start_trial(self, trial_index: int, proposal: Proposal) -> None:
        """Record that the trial `trial_index` is running with `proposal`."""
        self._register_proposal(proposal)
        if self._informs_tpe(proposal):
            self._add_running_trial(trial_index, self._encode_params(proposal))

    def finish_trial(self, trial_index: int, status: TrialStatus, scores: Sequence[float]) -> None:
        """Record the final `status` and the rung `scores` of a trial that was passed to `start_trial`."""
        trial = self._running_trials.pop(trial_index, None)
        if trial is None:
            return
        for rung_index, score in enumerate(scores):
            trial.report(score, rung_index)
        self._study.tell(trial, scores[-1] if status == "complete" else None, state=_OPTUNA_STATES[status])

    def add_finished_trial(self, proposal: Proposal, status: TrialStatus, scores: Sequence[float]) -> None:
        """Record a trial of an earlier driver, with its final `status` and its rung `scores`."""
        self._register_proposal(proposal)
        if self._informs_tpe(proposal):
            trial = optuna.trial.create_trial(
                state=_OPTUNA_STATES[status],
                # As in `Study.tell`, the value of a pruned trial is its last intermediate value.
                value=scores[-1] if scores and status != "failed" else None,
                params=self._encode_params(proposal),
                distributions=self._get_distributions(proposal.method),
                intermediate_values=dict(enumerate(scores)),
            )
            self._study.add_trial(trial)

    def _register_proposal(self, proposal: Proposal) -> None:
        # The schedule depends only on the trial count, so a resumed search rebuilds the same history.
        trial_count = len(self._started_keys)
        if trial_count >= MIN_TRUNCATION_TRIAL_COUNT and trial_count % _TRUNCATION_INTERVAL == 0:
            self._truncate_history()
        self._started_keys.add(_make_key(proposal))

    def _add_running_trial(self, trial_index: int, encoded_params: dict[str, Any]) -> None:
        self._study.enqueue_trial(encoded_params)
        distributions = self._get_distributions(encoded_params[_METHOD_KEY])
        self._running_trials[trial_index] = self._study.ask(distributions)

    def _truncate_history(self) -> None:
        """Replace the study with one that has only its best, its most recent and its running trials."""
        trials = self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
        # As in TPE, a trial that reached a later rung ranks higher.
        ranking = sorted(trials, key=lambda trial: max(trial.intermediate_values.items(), default=(-1, 0)))
        # TPE models the parameters of a method jointly only if the history has a complete trial of it.
        best_by_method = {trial.params[_METHOD_KEY]: trial for trial in ranking}
        retained_numbers = {
            trial.number
            for trial in (
                *ranking[-_BEST_TRIAL_COUNT:],
                *best_by_method.values(),
                *trials[-_RECENT_TRIAL_COUNT:],
            )
        }
        self._study = _create_study()
        self._study.add_trials(trial for trial in trials if trial.number in retained_numbers)
        for trial_index, running_trial in self._running_trials.items():
            self._add_running_trial(trial_index, running_trial.params)

    def _generate_candidates(self) -> Iterator[Proposal]:
        """Yield proposals in order of preference. The later ones replace duplicates."""
        for method, params in self._initial_params.items():
            yield Proposal(method, params)
        yield from self._portfolio
        seed = derive_seed(self._seed, len(self._started_keys))
        if self._algorithm == "tpe":
            yield self._sample_proposal(_create_tpe_sampler(seed, len(self._started_keys)))
        if self._algorithm != "grid":
            yield self._sample_proposal(optuna.samplers.RandomSampler(seed))
        yield from self._generate_grid(random.Random(seed))
        if self._algorithm != "grid":
            # The grid has only three values of an integer range.
            for attempt_index in range(_MAX_RANDOM_ATTEMPTS):
                yield self._sample_proposal(optuna.samplers.RandomSampler(derive_seed(seed, attempt_index)))

    def _sample_proposal(self, sampler: optuna.samplers.BaseSampler) -> Proposal:
        self._study.sampler = sampler
        with _suppress_optuna_output():
            # The space depends on the method, so only the method's distribution is known in advance.
            trial = self._study.ask({_METHOD_KEY: self._method_distribution})
            method = trial.params[_METHOD_KEY]
            values = {
                name: _suggest_value(trial, _qualify_name(method, name), domain)
                for name, domain in self._spaces[method].items()
            }
            # The values are rounded and may be duplicates, so TPE observes them only through `start_trial`.
            self._study.tell(trial, state=TrialState.FAIL)
        return self._create_proposal(method, values)

    def _generate_grid(self, rng: random.Random) -> Iterator[Proposal]:
        """Yield every grid point, starting from a random point of a random method."""
        for method in rng.sample(list(self._spaces), len(self._spaces)):
            axes = {name: _list_grid_values(domain) for name, domain in self._spaces[method].items()}
            point_count = math.prod(map(len, axes.values()))
            start_index = rng.randrange(point_count)
            for point_index in range(start_index, start_index + point_count):
                yield self._create_proposal(method, _get_grid_point(axes, point_index))

    def _create_proposal(self, method: str, values: ParamValues) -> Proposal:
        """Complete the searched `values` with the fixed parameters of `method`."""
        initial_params = self._initial_params.get(method, {})
        fixed_params = {name: value for name, value in initial_params.items() if name not in values}
        return Proposal(method, {**values, **fixed_params})

    def _informs_tpe(self, proposal: Proposal) -> bool:
        """Return whether TPE is in use and `proposal` is in the space, which a release may have changed."""
        space = self._spaces[proposal.method]
        is_in_space = all(proposal.params.get(name) in domain for name, domain in space.items())
        return self._algorithm == "tpe" and is_in_space

    def _get_distributions(self, method: str) -> dict[str, BaseDistribution]:
        distributions: dict[str, BaseDistribution] = {_METHOD_KEY: self._method_distribution}
        for name, domain in self._spaces[method].items():
            distributions[_qualify_name(method, name)] = _create_distribution(domain)
        return distributions

    def _encode_params(self, proposal: Proposal) -> dict[str, Any]:
        """Return `proposal` as values of the distributions of `_get_distributions`."""
        encoded_params: dict[str, Any] = {_METHOD_KEY: proposal.method}
        for name, domain in self._spaces[proposal.method].items():
            value = proposal.params.get(name)
            encoded_value = domain.choices.index(value) if isinstance(domain, Categorical) else value
            encoded_params[_qualify_name(proposal.method, name)] = encoded_value
        return encoded_params


def _create_study() -> optuna.Study:
    with _suppress_optuna_output():
        return optuna.create_study(direction="maximize")


class _MethodFirstSampler(optuna.samplers.TPESampler):
    """Samples the method, and then only its parameters. `TPESampler` samples those of every method."""

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if _METHOD_KEY not in search_space:
            return super().sample_relative(study, trial, search_space)
        params = super().sample_relative(study, trial, {_METHOD_KEY: search_space[_METHOD_KEY]})
        prefix = _qualify_name(params.get(_METHOD_KEY, ""), "")
        method_space = {name: value for name, value in search_space.items() if name.startswith(prefix)}
        return params | super().sample_relative(study, trial, method_space)


def _create_tpe_sampler(seed: int, trial_count: int) -> optuna.samplers.TPESampler:
    # Both have the same distribution but use `seed` differently, and a shorter search keeps its proposals.
    is_long_search = trial_count >= MIN_TRUNCATION_TRIAL_COUNT
    sampler_class = _MethodFirstSampler if is_long_search else optuna.samplers.TPESampler
    with _suppress_optuna_output():
        return sampler_class(
            seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT, multivariate=True, group=True, constant_liar=True
        )


def _create_distribution(domain: Domain) -> BaseDistribution:
    """Convert `domain`. Choices become indices, because Optuna does not support lists and dicts."""
    if isinstance(domain, Categorical):
        return CategoricalDistribution(range(len(domain.choices)))
    if isinstance(domain, IntRange):
        return IntDistribution(domain.low, domain.high, log=domain.log)
    return FloatDistribution(domain.low, domain.high, log=domain.log)


def _suggest_value(trial: optuna.Trial, name: str, domain: Domain) -> Any:
    if isinstance(domain, Categorical):
        return domain.choices[trial.suggest_categorical(name, range(len(domain.choices)))]
    if isinstance(domain, IntRange):
        return trial.suggest_int(name, domain.low, domain.high, log=domain.log)
    value = trial.suggest_float(name, domain.low, domain.high, log=domain.log)
    return domain.find_nearest(round_significant(value))


def _list_grid_values(domain: Domain) -> Sequence[Any]:
    """Return the choices of `domain`, or the bounds and the midpoint of a range."""
    if isinstance(domain, Categorical):
        return domain.choices
    return sorted({domain.low, domain.get_midpoint(), domain.high})


def _get_grid_point(axes: Mapping[str, Sequence[Any]], point_index: int) -> ParamValues:
    """Return the point `point_index`, modulo the size of the grid. The first axis varies fastest."""
    values = {}
    for name, axis in axes.items():
        point_index, value_index = divmod(point_index, len(axis))
        values[name] = axis[value_index]
    return values


def _qualify_name(method: str, name: str) -> str:
    return f"{method}/{name}"


def _make_key(proposal: Proposal) -> str:
    return json.dumps([proposal.method, proposal.params], sort_keys=True)


@contextmanager
def _suppress_optuna_output() -> Iterator[None]:
    previous_verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(previous_verbosity)
