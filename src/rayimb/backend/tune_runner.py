"""Execution of a search on Ray Tune. Tune's hooks delegate every decision to a `SearchController`."""

import os
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from rayimb.backend.cluster.ray_private_api import get_trial_actor
from rayimb.backend.device_quarantine import DeviceQuarantine
from rayimb.backend.signals import handle_signals
from rayimb.backend.temp_directory import get_temp_directory
from rayimb.backend.trainable import (
    DEVICE_KEY,
    RESULT_KEY,
    RETRY_KEY,
    SPEC_KEY,
    SerializedTrialContext,
    TrialContext,
    run_trial,
)
from rayimb.backend.trial_resources import TrialResources, reserve_surplus_memory
from rayimb.errors import format_exception_message
from rayimb.search.controller import SearchController

MAX_TRIAL_RETRIES = 2

_TUNE_VARIABLES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # With Tune's handler, an interrupted search returns as if it had finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_search(
    controller: SearchController, context: TrialContext, resources: TrialResources, storage: str | None
) -> None:
    """Run the trials of `controller`. Checkpoints go to `storage`, or else to a temporary directory.

    After a device fault, no further trial starts, so that all workers are replaced once the running trials
    have ended. Call this function while `controller.has_work()`.
    """
    state = _HookState(controller, resources.quarantine)
    trainable = tune.with_parameters(run_trial, context=SerializedTrialContext(context))
    with (
        tempfile.TemporaryDirectory(dir=get_temp_directory(), ignore_cleanup_errors=True) as temp_directory,
        patch.dict(os.environ, _TUNE_VARIABLES, TUNE_MAX_PENDING_TRIALS_PG=str(resources.concurrency)),
        reserve_surplus_memory(resources),
        handle_signals(state.handle_interrupt),
    ):
        tune.Tuner(
            tune.with_resources(trainable, resources.request),
            tune_config=tune.TuneConfig(
                search_alg=_ControllerSearcher(state),
                scheduler=_ControllerScheduler(state),
                num_samples=-1,
                max_concurrent_trials=resources.concurrency,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"trial-{_get_trial_index(trial)}",
            ),
            run_config=tune.RunConfig(
                name=f"rayimb-{secrets.token_hex(4)}",
                storage_path=storage or temp_directory,
                failure_config=tune.FailureConfig(max_failures=MAX_TRIAL_RETRIES),
                stop=_ControllerStopper(state),
                callbacks=[_ControllerCallback(state, keep_checkpoints=storage is not None)],
                verbose=0,
                # In a notebook, the default reporter clears the cell's output.
                progress_reporter=tune.CLIReporter(),
            ),
        ).fit()
    if state.deferred_error is not None:
        raise state.deferred_error
    if state.has_device_fault:
        resources.quarantine.exclude_devices()


def _get_trial_index(tune_trial: Any) -> int:
    return tune_trial.config[SPEC_KEY].trial_index


class _HookState:
    """The state of Tune's hooks. An error or a signal is deferred until Tune has stopped its actors."""

    def __init__(self, controller: SearchController, quarantine: DeviceQuarantine) -> None:
        self.controller = controller
        self.quarantine = quarantine
        self.deferred_error: BaseException | None = None
        self.has_device_fault = False
        # By Tune's trial id, the actors of the running trials.
        self.actors: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its hooks into snapshots, which rayimb never restores.
        return {}

    def handle_interrupt(self, *_: Any) -> None:
        """Defer the first signal, and raise `KeyboardInterrupt` immediately for the second."""
        if self.deferred_error is not None:
            signal.default_int_handler(signal.SIGINT, None)
        self.deferred_error = KeyboardInterrupt()

    @contextmanager
    def defer_errors(self) -> Iterator[None]:
        """Store an exception from the block, unless an earlier one is stored."""
        try:
            yield
        except Exception as error:
            self.deferred_error = self.deferred_error or error


class _ControllerSearcher(Searcher):
    def __init__(self, state: _HookState) -> None:
        super().__init__()
        self.state = state

    def suggest(self, trial_id: str) -> Any:
        with self.state.defer_errors():
            is_ending = self.state.deferred_error is not None or self.state.has_device_fault
            if not is_ending and (spec := self.state.controller.start_next_trial()):
                return {SPEC_KEY: spec}
        return Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing, because the scheduler has already passed the result to the controller."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _ControllerScheduler(FIFOScheduler):
    def __init__(self, state: _HookState) -> None:
        super().__init__()
        self.state = state

    def on_trial_result(self, tune_controller: Any, trial: Any, result: Mapping[str, Any]) -> str:
        state = self.state
        message = result[RESULT_KEY]
        device = result.get(DEVICE_KEY)
        state.has_device_fault |= device is not None
        with state.defer_errors():
            if device and state.quarantine.record_fault(message.trial_index, device, message.reason):
                state.controller.requeue_trial(message.trial_index)
            elif state.controller.record_result(message):
                return self.CONTINUE
        return self.STOP


class _ControllerCallback(tune.Callback):
    def __init__(self, state: _HookState, *, keep_checkpoints: bool) -> None:
        self.state = state
        self.keep_checkpoints = keep_checkpoints

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.state.actors[trial.trial_id] = get_trial_actor(trial)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        trial.config[RETRY_KEY] = True

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.state.actors.pop(trial.trial_id, None)
        if not self.keep_checkpoints:
            shutil.rmtree(trial.path, ignore_errors=True)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # A signal to the whole job may reach the workers first. That is not a failure of the trial.
        if self.state.deferred_error is not None:
            return
        with self.state.defer_errors():
            error = trial.get_pickled_error()
            reason = format_exception_message(error) if error else "It may have run out of memory."
            self.state.controller.handle_lost_trial(_get_trial_index(trial), reason)


class _ControllerStopper(tune.Stopper):
    def __init__(self, state: _HookState) -> None:
        self.state = state

    def __call__(self, trial_id: str, result: Mapping[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        should_stop = self.state.deferred_error is not None or self.state.controller.is_out_of_time()
        # Tune would wait up to ten seconds for the current rung of each trial.
        while should_stop and self.state.actors:
            ray.kill(self.state.actors.popitem()[1])
        return should_stop
