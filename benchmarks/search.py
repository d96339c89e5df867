"""Run `rayimb tune`, and report its duration, its peak memory and its CPU utilization.

    python benchmarks/search.py ../shared/data/bank-full.csv --target y

The arguments are those of `rayimb tune`. The utilization is the CPU time spent on training, sampling and
scoring, divided by the core time available from the first trial to the last.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import numpy as np
import psutil

import rayimb

POLL_INTERVAL_SECONDS = 3


def monitor_command(command):
    """Run `command`. Return samples of the time, its CPU time and the memory of its process tree."""
    samples = []
    driver = psutil.Popen(command, stdout=sys.stderr)
    while driver.poll() is None:
        with suppress(psutil.Error):
            processes = [driver, *driver.children(recursive=True)]
            # The proportional set size counts shared pages, such as the object store's, once.
            memory_bytes = sum(process.memory_full_info().pss for process in processes)
            cpu_times = driver.cpu_times()
            samples.append((time.time(), cpu_times.user + cpu_times.system, memory_bytes))
        with suppress(psutil.TimeoutExpired):
            driver.wait(POLL_INTERVAL_SECONDS)
    if driver.returncode:
        raise subprocess.CalledProcessError(driver.returncode, command)
    return np.array(samples).T


def main(arguments):
    with tempfile.TemporaryDirectory() as temp_directory:
        run_path = arguments[arguments.index("--out") + 1] if "--out" in arguments else temp_directory
        command = [sys.executable, "-m", "rayimb", "tune", *arguments, "--out", run_path]
        start_time = time.time()
        timestamps, driver_cpu_seconds, memory_bytes = monitor_command(command)
        run_seconds = time.time() - start_time
        state = rayimb.load_run(run_path).reader.state

    trials = list(state.trials.values())
    rungs = [rung for trial in trials for rung in trial.rungs]
    search_start = trials[0].started_at
    search_end = max(trial.ended_at for trial in trials)
    search_seconds = search_end - search_start
    cpu_count = state.starts[0].cpu_count
    core_seconds = search_seconds * cpu_count
    training_fraction = sum(rung.train_seconds for rung in rungs) / core_seconds
    scoring_fraction = sum(rung.score_seconds for rung in rungs) / core_seconds
    cpu_at_start, cpu_at_end = np.interp([search_start, search_end], timestamps, driver_cpu_seconds)
    driver_seconds_per_trial = (cpu_at_end - cpu_at_start) / len(trials)

    print(f"Whole run: {run_seconds:.0f} s, peak memory {memory_bytes.max() / 1e9:.2f} GB")
    print(f"Search: {len(trials)} trials in {search_seconds:.0f} s on {cpu_count} CPUs")
    print(
        f"CPU utilization: {training_fraction + scoring_fraction:.0%} "
        f"(training {training_fraction:.0%}, scoring {scoring_fraction:.0%})"
    )
    print(f"Driver: {driver_seconds_per_trial:.3f} CPU s per trial, idle polling included")


if __name__ == "__main__":
    main(sys.argv[1:])
