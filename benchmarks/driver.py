"""Measure the CPU time that the driver spends on a trial, with many concurrent trials.

    python benchmarks/driver.py ../shared/data/thoracic_surgery.csv --target Risk1Yr

A search with the default methods and spaces runs one real trial. It is then extended with trials that report
that trial's results immediately, with scores that depend on their parameters. The driver's side is
unchanged: TPE, pruning, Tune with one actor per concurrent trial, the journal, TensorBoard and the progress
output. The workers neither train nor score, so two cores suffice.
"""

import argparse
import os
import tempfile
import time
import zlib
from contextlib import redirect_stderr
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from ray import tune

import rayimb
from rayimb.backend import trainable, tune_runner
from rayimb.gc_tuning import reduce_gc_frequency
from rayimb.search.controller import SearchController
from rayimb.search.messages import RungResult

INTERVAL_COUNT = 5
# These shorten the real trial and the final test, which are not measured.
SEARCH_SETTINGS = {"holdout": True, "folds": 2, "classifiers": ["tree"], "gpus_per_trial": 0}
# The workload for which the number of GPUs that one driver can saturate is computed.
GPU_TRIAL_SECONDS = 10
TRIALS_PER_GPU = 4


def create_replay_function(rungs, details):
    """Return a replacement for `run_trial` that reports `rungs` and `details`."""
    spec_key, result_key = trainable.SPEC_KEY, trainable.RESULT_KEY

    def replay_trial(config, context):
        spec = config[spec_key]
        score_change = 0.1 * (zlib.crc32(repr(spec.params).encode()) / 2**32 - 0.5)
        for rung in rungs[spec.rung_count :]:
            record = replace(
                rung, trial_index=spec.trial_index, score=rung.score + score_change, node=str(os.getpid())
            )
            tune.report({result_key: RungResult(record, None if rung is rungs[-1] else details)})

    return replay_trial


def measure_extension(run, trial_count, concurrency):
    """Extend `run` with replayed trials. Return the CPU time at the start of each, and at the end."""
    cpu_times = []
    start_next_trial = SearchController.start_next_trial

    def start_and_record_trial(controller):
        if spec := start_next_trial(controller):
            cpu_times.append(time.process_time())
        return spec

    replay_trial = create_replay_function(run.reader.state.trials[0].rungs, run.reader.read_trial_details(0))
    with (
        patch.object(tune_runner, "run_trial", replay_trial),
        patch.object(SearchController, "start_next_trial", start_and_record_trial),
        Path(os.devnull).open("w") as null_device,
        redirect_stderr(null_device),
    ):
        rayimb.resume(run, trials=trial_count + 1, cpus=concurrency)
    return cpu_times, time.process_time()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--target", required=True)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, default=64)
    options = parser.parse_args()
    if not 1 <= options.concurrency <= options.trials / INTERVAL_COUNT:
        parser.error(f"--concurrency must be from 1 to --trials / {INTERVAL_COUNT}")
    reduce_gc_frequency()  # As the CLI does.
    with tempfile.TemporaryDirectory() as directory:
        run = rayimb.tune(
            options.data, options.target, out=directory, trials=1, quiet=True, **SEARCH_SETTINGS
        )
        cpu_times, end_cpu_time = measure_extension(run, options.trials, options.concurrency)
        trials = list(rayimb.load_run(directory).reader.state.trials.values())[1:]

    failure_reasons = [trial.reason for trial in trials if trial.status == "failed"]
    if failure_reasons:
        raise RuntimeError(f"{len(failure_reasons)} trials failed. The first reason: {failure_reasons[0]}")
    actor_count = len({rung.node for trial in trials for rung in trial.rungs})
    print(f"{len(trials):,} trials on {actor_count} actors. The driver's CPU time per trial:")
    # The first trials start at once, before any has reported a result.
    boundaries = np.linspace(options.concurrency, len(cpu_times) - 1, INTERVAL_COUNT + 1).astype(int)
    for start, end in pairwise(boundaries):
        print(f"  trials {start:,} to {end:,}: {(cpu_times[end] - cpu_times[start]) / (end - start):.4f} s")
    seconds_per_trial = (cpu_times[-1] - cpu_times[options.concurrency]) / (boundaries[-1] - boundaries[0])
    print(f"  mean: {seconds_per_trial:.4f} s")
    print(f"After the last start, with the final test and the report: {end_cpu_time - cpu_times[-1]:.1f} s")
    print(f"The driver's memory at the end: {psutil.Process().memory_info().rss / 1e9:.2f} GB")
    print(
        f"With {TRIALS_PER_GPU} trials of {GPU_TRIAL_SECONDS} s per GPU, one core could saturate about "
        f"{GPU_TRIAL_SECONDS / TRIALS_PER_GPU / seconds_per_trial:.0f} GPUs"
    )


if __name__ == "__main__":
    main()
