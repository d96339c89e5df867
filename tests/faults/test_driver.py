"""Recovery from driver faults: signals, a truncated journal, a concurrent driver and a full disk."""

import shutil
import signal
import subprocess

import psutil
import pytest

from rayimb.storage.records import EvaluationRecord, RungRecord, StartRecord
from tests.faults.assertions import assert_comparison_matches, assert_search_matches
from tests.faults.drivers import COMPARISON_EVALUATION_COUNT

pytestmark = pytest.mark.ray


def test_runs_on_one_cpu_leave_no_requests_files_processes_or_ray_logs(uninterrupted_runs):
    assert uninterrupted_runs.proxy_requests == []
    assert list(uninterrupted_runs.home_directory.iterdir()) == []
    assert len(uninterrupted_runs.child_processes) > 3
    running_processes = [
        process
        for process in uninterrupted_runs.child_processes
        if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    ]
    assert running_processes == []
    for run, output in [
        (uninterrupted_runs.search, uninterrupted_runs.search_output),
        (uninterrupted_runs.comparison, uninterrupted_runs.comparison_output),
    ]:
        assert " ".join(run.verdict.split()[:4]) in output
        assert not any(log_marker in output for log_marker in ("WARNING", "INFO", "pid=", "Warning"))


def test_search_resumes_after_sigint_sigkill_and_a_truncated_record(launcher, uninterrupted_runs):
    interrupted_driver = launcher.start_driver("tune")
    interrupted_driver.wait_for_records(RungRecord)
    interrupted_driver.send_signal(signal.SIGINT)
    assert "rayimb resume" in interrupted_driver.wait_for_exit(130)
    assert interrupted_driver.load_run().status == "interrupted"

    killed_driver = launcher.start_driver("resume")
    killed_driver.wait_for_records(RungRecord, 4)
    killed_driver.send_signal(signal.SIGKILL)
    killed_driver.wait_for_exit(-signal.SIGKILL)
    stored_lines = killed_driver.read_journal_lines()
    with killed_driver.journal_path.open("a") as journal:
        journal.write('{"type": "rung", "tri')
    assert killed_driver.load_run().status == "interrupted"

    final_driver = launcher.start_driver("resume")
    final_driver.wait_for_records(StartRecord)
    concurrent_driver = launcher.start_driver("resume")
    assert "Another rayimb is running" in concurrent_driver.wait_for_exit(2)
    final_driver.wait_for_exit(0)
    assert final_driver.read_journal_lines()[: len(stored_lines)] == stored_lines
    assert_search_matches(final_driver, uninterrupted_runs.search)


def test_comparison_on_two_cpus_resumes_after_sigterm_and_sigkill(launcher, uninterrupted_runs):
    terminated_driver = launcher.start_driver("compare", "--cpus 2")
    terminated_driver.wait_for_records(EvaluationRecord, 3)
    terminated_driver.send_signal(signal.SIGTERM)
    assert "rayimb resume" in terminated_driver.wait_for_exit(130)
    assert terminated_driver.load_run().status == "interrupted"

    killed_driver = launcher.start_driver("resume")
    killed_driver.wait_for_records(EvaluationRecord, 3)
    killed_driver.send_signal(signal.SIGKILL)
    killed_driver.wait_for_exit(-signal.SIGKILL)
    stored_lines = killed_driver.read_journal_lines()

    final_driver = launcher.start_driver("resume")
    final_driver.wait_for_exit(0)
    assert final_driver.read_journal_lines()[: len(stored_lines)] == stored_lines
    assert len(final_driver.read_records(EvaluationRecord)) == COMPARISON_EVALUATION_COUNT
    assert_comparison_matches(final_driver, uninterrupted_runs.comparison)


def test_comparison_reports_a_full_disk_and_resumes_from_a_copy(launcher, uninterrupted_runs):
    mount_point = launcher.directory / "disk"
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=80k", "tmpfs", mount_point]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("tmpfs cannot be mounted")
    try:
        failed_driver = launcher.start_driver("compare", out="disk/run")
        assert "No space left on device" in failed_driver.wait_for_exit(1)
        assert 0 < len(failed_driver.load_run().scores) < COMPARISON_EVALUATION_COUNT
        shutil.copytree(failed_driver.run_directory, launcher.directory / "run")
    finally:
        launcher.kill_drivers()
        subprocess.run(["umount", mount_point], check=True)

    resumed_driver = launcher.start_driver("resume")
    resumed_driver.wait_for_exit(0)
    assert_comparison_matches(resumed_driver, uninterrupted_runs.comparison)
