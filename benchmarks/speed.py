"""Time the default `CTGANSampler` against SDV's default CTGAN, on the same rows and one thread.

    python benchmarks/speed.py small scaled large draw distill

small   `fit_resample` on every imbalanced public dataset, subsampled to 3,000 rows
scaled  the same in a tenth of the time: SDV trains 30 epochs, and their time is scaled to its 300
large   the same as `small` on all of bank-full. SDV trains 3 epochs, scaled to its 300
draw    sampling 100,000 unscreened rows of bank-full's minority class, against `sample_from_conditions`
distill `DistillationSampler` on every dataset that has 3,000 rows. SDV trains 30 epochs, scaled to its 300
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from sdv.metadata import Metadata
from sdv.sampling import Condition
from sdv.single_table import CTGANSynthesizer
from tables import (
    ALL_DATASETS,
    RESULTS_DIRECTORY,
    limit_to_one_thread,
    load_public_dataset,
    subsample_rows,
    time_call,
)
from torch.optim.optimizer import register_optimizer_step_post_hook

import rayimb
from rayimb.methods.sdv_ctgan import SDV_CTGAN
from rayimb.methods.training_data import TrainingData

LABEL_COLUMN = "label"
SDV_DEFAULT_EPOCHS = 300
SDV_REDUCED_EPOCHS = 3
SMALL_ROW_COUNT = 3_000
SAMPLED_ROW_COUNT = 100_000


def time_rayimb(X, y, sampler_class=rayimb.CTGANSampler):
    return time_call(sampler_class(random_state=0).fit_resample, X, y)[1]


def time_sdv(X, y, epochs=SDV_DEFAULT_EPOCHS):
    """Time SDV's fit and resampling with `epochs`, and extrapolate to its default number of epochs."""
    data = TrainingData.from_frame(X, y, classes=range(y.max() + 1), seed=0)
    params = SDV_CTGAN.parse_params({"epochs": epochs})
    update_times = []
    with register_optimizer_step_post_hook(lambda *_: update_times.append(time.perf_counter())):
        _, total_seconds = time_call(SDV_CTGAN.resample, data, params)
    step_seconds = update_times[-1] - update_times[0]
    return total_seconds + step_seconds * (SDV_DEFAULT_EPOCHS / epochs - 1)


def load_small_datasets():
    for name in ALL_DATASETS:
        X, y, _ = load_public_dataset(name)
        row_indices = subsample_rows(np.arange(len(y)), y, SMALL_ROW_COUNT)
        yield name, X.iloc[row_indices], y[row_indices]


def benchmark_small_datasets(sdv_epochs=SDV_DEFAULT_EPOCHS):
    for name, X, y in load_small_datasets():
        yield name, time_rayimb(X, y), time_sdv(X, y, sdv_epochs)


def benchmark_distillation():
    for name, X, y in load_small_datasets():
        if len(y) == SMALL_ROW_COUNT:
            yield (
                name,
                time_rayimb(X, y, rayimb.DistillationSampler),
                time_sdv(X, y, SDV_DEFAULT_EPOCHS // 10),
            )


def benchmark_large_dataset():
    X, y, _ = load_public_dataset("bank-full")
    yield "bank-full", time_rayimb(X, y), time_sdv(X, y, SDV_REDUCED_EPOCHS)


def benchmark_sampling():
    X, y, _ = load_public_dataset("bank-full")
    sampler = rayimb.CTGANSampler(screening=False, random_state=0).fit(X, y)
    columns = {name: {"sdtype": "categorical" if X[name].dtype == object else "numerical"} for name in X}
    columns[LABEL_COLUMN] = {"sdtype": "categorical"}
    metadata = Metadata.load_from_dict({"tables": {"table": {"columns": columns}}})
    synthesizer = CTGANSynthesizer(metadata, epochs=SDV_REDUCED_EPOCHS, enable_gpu=False)
    synthesizer.fit({"table": X.assign(**{LABEL_COLUMN: y})})
    conditions = [Condition({LABEL_COLUMN: 1}, SAMPLED_ROW_COUNT, "table")]
    _, rayimb_seconds = time_call(sampler.sample, SAMPLED_ROW_COUNT, label=1)
    _, sdv_seconds = time_call(synthesizer.sample_from_conditions, conditions)
    yield "bank-full", rayimb_seconds, sdv_seconds


# The keys are command-line arguments, and part of the result file names.
BENCHMARKS = {
    "small": benchmark_small_datasets,
    "scaled": partial(benchmark_small_datasets, SDV_DEFAULT_EPOCHS // 10),
    "large": benchmark_large_dataset,
    "draw": benchmark_sampling,
    "distill": benchmark_distillation,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    benchmark_names = parser.parse_args().benchmarks
    with limit_to_one_thread():
        # Warm up both sides, so that lazy imports and first calls are not timed.
        X = pd.DataFrame({"x": np.linspace(0, 1, 60)})
        y = (np.arange(60) % 3 == 0).astype(int)
        time_rayimb(X, y)
        time_rayimb(X, y, rayimb.DistillationSampler)
        time_sdv(X, y, epochs=2)
        for name in benchmark_names:
            results = pd.DataFrame(BENCHMARKS[name](), columns=["case", "ours", "sdv"]).set_index("case")
            results.to_csv(RESULTS_DIRECTORY / f"speed-{name}.csv", float_format="%.2f")
            if len(results) > 1:
                results.loc["total"] = results.sum()
            results["sdv / ours"] = results["sdv"] / results["ours"]
            print(f"{name}, in seconds\n{results.round(2)}\n", flush=True)


if __name__ == "__main__":
    main()
