"""Recovery of a search from the loss of workers."""

from contextlib import suppress
from functools import partial

import psutil
import pytest

from rayimb.storage.records import RungRecord
from tests.clusters import wait_until
from tests.faults.assertions import assert_search_matches

pytestmark = pytest.mark.ray

TRIAL_PROCESS_TITLE = "ray::ImplicitFunc"
EVALUATION_PROCESS_TITLE = "ray::Map"


def test_search_retries_killed_trials_and_evaluations_with_the_same_scores(launcher, uninterrupted_runs):
    driver = launcher.start_driver("tune", "--storage run/checkpoints")
    driver.wait_for_records(RungRecord)
    wait_until(
        lambda: list(driver.run_directory.glob("checkpoints/*/trial-*/checkpoint_*/0.state")), "a checkpoint"
    )
    for title in (TRIAL_PROCESS_TITLE, EVALUATION_PROCESS_TITLE):
        for worker in wait_until(partial(driver.find_child_processes, title), title):
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    driver.wait_for_exit(0)
    assert_search_matches(driver, uninterrupted_runs.search)
