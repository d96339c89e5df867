from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from rayimb.api.run import Run
from rayimb.storage.records import RungRecord
from tests.clusters import make_clean_environment, make_proxy_variables, start_recording_server

pytest.register_assert_rewrite("tests.faults.assertions", "tests.faults.drivers")

from tests.faults.drivers import DriverLauncher  # noqa: E402


@dataclass(frozen=True)
class UninterruptedRuns:
    """The reference runs with their output, and the side effects that were observed while they ran."""

    search: Run
    comparison: Run
    search_output: str
    comparison_output: str
    proxy_requests: list[bytes]
    home_directory: Path
    child_processes: list[psutil.Process]


@pytest.fixture
def launcher(tmp_path):
    launcher = DriverLauncher(tmp_path)
    yield launcher
    launcher.kill_drivers()


@pytest.fixture(scope="session")
def uninterrupted_runs(tmp_path_factory):
    """Run both commands concurrently on one CPU each, with an empty home directory and a recording proxy."""
    launcher = DriverLauncher(tmp_path_factory.mktemp("uninterrupted"))
    home_directory = tmp_path_factory.mktemp("home")
    with start_recording_server() as (port, proxy_requests):
        environment = make_clean_environment(HOME=home_directory, **make_proxy_variables(port))
        try:
            search_driver = launcher.start_driver("tune", "--cpus 1", out="tune", environment=environment)
            comparison_driver = launcher.start_driver(
                "compare", "--cpus 1", out="compare", environment=environment
            )
            search_driver.wait_for_records(RungRecord)
            child_processes = search_driver.find_child_processes()
            search_output = search_driver.wait_for_exit(0)
            comparison_output = comparison_driver.wait_for_exit(0)
        finally:
            launcher.kill_drivers()
    return UninterruptedRuns(
        search=search_driver.load_run(),
        comparison=comparison_driver.load_run(),
        search_output=search_output,
        comparison_output=comparison_output,
        proxy_requests=proxy_requests,
        home_directory=home_directory,
        child_processes=child_processes,
    )
