"""Time the trainer on one GPU, against the host's CPU and the ctgan package.

    python benchmarks/gpu.py --search ../shared/data/bank-full.csv --target y

Only `--search`, which compares the trials an hour with those of the CPUs, needs Ray and data.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --device cuda:1 --packed 4

For every method it prints steps per second: on the CPU, on the GPU without CUDA graphs, with them (capture
included), for a trial's folds trained concurrently, and for several such trials that share the GPU as
processes. It also prints a fold's peak memory and its estimate, and the AUC of a forest trained on synthetic
rows only. The ctgan package, if installed, is timed alone and packed, without its set-up. `--device cpu`
tests the script itself.
"""

import argparse
import math
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from tables import limit_to_one_thread
from torch.optim.optimizer import register_optimizer_step_post_hook

import rayimb
from rayimb.errors import InputError
from rayimb.methods.gan.method import GAN_METHODS
from rayimb.methods.neural.devices import resolve_device
from rayimb.methods.neural.model import train_neural_models
from rayimb.methods.neural.row_encoder import EncodedLayout
from rayimb.methods.neural.trainer import train_concurrently
from rayimb.methods.training_data import TrainingData

TEST_ROW_COUNT = 2000
FOLD_COUNT = 5
PEER_BATCH_SIZE = 500
BARRIER_TIMEOUT_SECONDS = 600

# Labels in the printed table.
PEER = "ctgan package"
SINGLE_MODEL = "one GAN"
CONCURRENT_FOLDS = f"{FOLD_COUNT} folds"
PACKED_PROCESSES = "packed"


def generate_data(row_count):
    """Return training data of 10 numeric and 6 categorical columns, a test matrix and its classes."""
    X, y = make_classification(row_count + TEST_ROW_COUNT, 16, n_informative=8, weights=[0.9], random_state=0)
    X = pd.DataFrame(X).add_prefix("x")
    for name in X.columns[10:]:
        X[name] = pd.qcut(X[name], 6, labels=list("abcdef"))
    data = TrainingData.from_frame(X[:row_count], y[:row_count], classes=[0, 1], seed=0)
    return data, data.codec.encode(X[row_count:]), y[row_count:]


def create_warm_model(data, method_name, step_count, device, seed=0):
    """Return a model with `step_count` steps remaining. Its first step, which loads kernels, is not timed."""
    method = GAN_METHODS[method_name]
    steps_per_epoch = method.parse_params({}).count_steps_per_epoch(len(data.y))
    params = method.parse_params({"epochs": (step_count + 1) / steps_per_epoch, "screening": False})
    model = method.create_model(replace(data, seed=seed), params, device)
    train_concurrently({model.trainer: 1})
    return model


def create_fold_models(data, method_name, options):
    return [
        create_warm_model(data, method_name, options.steps, options.device, seed)
        for seed in range(FOLD_COUNT)
    ]


def time_training(models):
    start_time = time.perf_counter()
    # It ends with a divergence check, which synchronizes with the device.
    train_neural_models(models, 1)
    return time.perf_counter() - start_time


def measure_eager_rate(data, method_name, options):
    """Return the steps per second without CUDA graphs."""
    trainer = create_warm_model(data, method_name, options.slow_steps, options.device).trainer
    start_time = time.perf_counter()
    for _ in range(options.slow_steps):
        trainer.run_step()
    trainer.check_divergence()
    return options.slow_steps / (time.perf_counter() - start_time)


def time_peer_training(options, barrier=None):
    """Time the peer's steps except the first, after which it waits at `barrier`."""
    import ctgan

    data, _, _ = generate_data(options.rows)
    frame = data.codec.decode(data.matrix).assign(label=data.y.astype(str))
    update_times = []

    def record_update(*_):
        if barrier and len(update_times) == 1:
            barrier.wait(timeout=BARRIER_TIMEOUT_SECONDS)
        update_times.append(time.perf_counter())

    steps_per_epoch = max(options.rows // PEER_BATCH_SIZE, 1)
    epochs = math.ceil((options.slow_steps + 1) / steps_per_epoch)
    model = ctgan.CTGAN(epochs=epochs, enable_gpu=options.device != "cpu")
    if options.device != "cpu":
        torch.cuda.set_device(options.device)
    with limit_to_one_thread(), register_optimizer_step_post_hook(record_update):
        model.fit(frame, list(frame.select_dtypes(exclude="number")))
    # A step has two updates: the discriminator's and the generator's.
    return update_times[2 * options.slow_steps + 1] - update_times[1]


def time_packed_process(method_name, options, barrier):
    torch.set_num_threads(1)
    if method_name == PEER:
        return time_peer_training(options, barrier)
    data, _, _ = generate_data(options.rows)
    models = create_fold_models(data, method_name, options)
    barrier.wait(timeout=BARRIER_TIMEOUT_SECONDS)
    return time_training(models)


def measure_packed_rate(method_name, options):
    """Return the total steps per second of `options.packed` processes that share the device."""
    context = multiprocessing.get_context("spawn")
    process_count = options.packed
    step_count = options.slow_steps if method_name == PEER else FOLD_COUNT * options.steps
    with context.Manager() as manager, ProcessPoolExecutor(process_count, context) as pool:
        barrier = manager.Barrier(process_count)
        futures = [
            pool.submit(time_packed_process, method_name, options, barrier) for _ in range(process_count)
        ]
        return process_count * step_count / max(future.result() for future in futures)


def measure_method(method_name, options):
    data, test_matrix, y_test = generate_data(options.rows)
    uses_gpu = options.device != "cpu"
    results = {}
    for label, device in (("CPU", "cpu"), (SINGLE_MODEL, options.device)):
        model = create_warm_model(data, method_name, options.steps, device)
        results[label] = options.steps / time_training([model])
        synthetic = model.sample(np.array([1000, 1000]), 0)
        forest = RandomForestClassifier(50, random_state=0).fit(synthetic.matrix, synthetic.y)
        results[f"AUC, {label}"] = roc_auc_score(y_test, forest.predict_proba(test_matrix)[:, 1])
    results["without graphs"] = measure_eager_rate(data, method_name, options)
    if uses_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    fold_seconds = time_training(create_fold_models(data, method_name, options))
    results[CONCURRENT_FOLDS] = FOLD_COUNT * options.steps / fold_seconds
    if uses_gpu:
        results["peak MB per fold"] = torch.cuda.max_memory_reserved() / FOLD_COUNT / 1e6
    encoded_width = EncodedLayout.from_columns(model.create_synthesizer().decoder.columns).width
    results["estimated MB"] = model.params.estimate_memory_bytes(options.rows, encoded_width) / 1e6
    results[PACKED_PROCESSES] = measure_packed_rate(method_name, options)
    print(method_name, {label: round(value, 3) for label, value in results.items()}, file=sys.stderr)
    return results


def measure_search(options, gpu_arguments):
    """Return the trials an hour of a time-limited search, and the GPU's mean utilization during it."""
    with tempfile.TemporaryDirectory() as directory, Path(directory, "utilization").open("w+") as log:
        command = [sys.executable, "-m", "rayimb", "tune", *options.search, "--out", Path(directory, "run")]
        command += ["--methods", "ctgan,cgan", "--time-budget", str(options.search_seconds), *gpu_arguments]
        query = [
            "nvidia-smi",
            "--query-gpu=timestamp,utilization.gpu",
            "--format=csv,noheader,nounits",
            "-lms",
            "500",
        ]
        with subprocess.Popen(query, stdout=log) as monitor:
            try:
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            finally:
                monitor.terminate()
        trials = list(rayimb.load_run(Path(directory, "run")).reader.state.trials.values())
        samples = pd.read_csv(log.name, names=["time", "percent"], parse_dates=["time"]).dropna()
    finished = [trial for trial in trials if trial.rungs and "time budget" not in (trial.reason or "")]
    start, stop = trials[0].started_at, max(trial.ended_at for trial in trials)
    is_during = samples["time"].between(datetime.fromtimestamp(start), datetime.fromtimestamp(stop))
    return 3600 * len(finished) / (stop - start), samples["percent"][is_during].mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--methods", nargs="+", choices=list(GAN_METHODS), default=list(GAN_METHODS))
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--slow-steps", type=int, default=300, help="steps of the peer, and without graphs")
    parser.add_argument("--packed", type=int, default=4, help="number of processes that share the GPU")
    parser.add_argument("--search", nargs=argparse.REMAINDER, help="a table and its flags, last")
    parser.add_argument("--search-seconds", type=int, default=45)
    options = parser.parse_args()
    try:
        options.device = str(resolve_device(options.device))
    except InputError as error:
        parser.error(str(error))
    gpu_name = "no GPU"
    if options.device != "cpu":
        torch.cuda.set_device(options.device)
        gpu_name = torch.cuda.get_device_name()
    print(f"{gpu_name}, torch {torch.__version__}, one CPU thread per process, {options.steps} steps")
    with limit_to_one_thread():
        results = pd.DataFrame({name: measure_method(name, options) for name in options.methods})
    if "ctgan-paper" in results and find_spec("ctgan"):
        peer_single_rate = options.slow_steps / time_peer_training(options)
        peer_packed_rate = measure_packed_rate(PEER, options)
        results.loc[SINGLE_MODEL, PEER] = peer_single_rate
        results.loc[PACKED_PROCESSES, PEER] = peer_packed_rate
        rates = results["ctgan-paper"][[SINGLE_MODEL, CONCURRENT_FOLDS, PACKED_PROCESSES]]
        results["ctgan-paper / peer alone"] = rates / peer_single_rate
        results["/ peer packed"] = rates / peer_packed_rate
    print(results.round(3).to_string(na_rep=""))
    if options.search:
        gpu_rate, utilization = measure_search(options, [])
        cpu_rate, _ = measure_search(options, ["--gpus-per-trial", "0"])
        print(
            f"Trials an hour: {gpu_rate:.0f} at {utilization:.0f}% GPU utilization, "
            f"{cpu_rate:.0f} on the CPUs alone ({gpu_rate / cpu_rate:.1f}x)"
        )


if __name__ == "__main__":
    main()
