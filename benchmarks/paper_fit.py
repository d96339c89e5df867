"""Time `ctgan-paper` against the ctgan package at equal rows, epochs and threads, and compare their quality.

    python benchmarks/paper_fit.py

Both train the published 300 epochs. On HAR both train 20, and the time of their steps is scaled to 300.
The exit code is 1 if the speed or the quality is below its threshold.
"""

import argparse
import platform
import sys
import time
from dataclasses import dataclass

import ctgan
import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean, sem
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from tables import RESULTS_DIRECTORY, limit_to_one_thread, load_public_dataset
from torch.optim.optimizer import register_optimizer_step_post_hook

from rayimb.evaluation.synthetic_quality.similarity import compute_column_similarity, compute_pair_similarity
from rayimb.methods.base import ResampleResult
from rayimb.methods.gan.method import CTGAN_PAPER
from rayimb.methods.neural.devices import select_matmul_dtype
from rayimb.methods.training_data import TrainingData

LABEL_COLUMN = "__class__"
QUALITY_COLUMNS = ["columns", "pairs", "auc"]
# A quality measure counts as equal if it is lower by at most this much, or by two standard errors.
QUALITY_TOLERANCE = 0.02
ROWS_PER_CLASS = 500
# 300 epochs on HAR would take the peer over two hours.
WIDE_TABLE_EPOCHS = 20
WIDE_TABLE_COLUMN_COUNT = 100
# The output size of a hidden layer: batch_size times its width.
LAYER_OUTPUT_SIZE = 500 * 256


@dataclass(frozen=True)
class FitTiming:
    """The duration of a whole fit, and of its training steps alone."""

    total_seconds: float
    step_seconds: float


def split_dataset(name, max_train_rows):
    """Return training and test rows. The peer rejects missing values, so both sides get complete rows."""
    X, y, _ = load_public_dataset(name)
    y = y[X.notna().all(axis=1)]
    X = X.dropna()
    train_size = min(max_train_rows, int(0.8 * len(y)))
    test_size = min(len(y) - train_size, 5000)
    return train_test_split(X, y, train_size=train_size, test_size=test_size, stratify=y, random_state=0)


def fit_rayimb(X, y, epochs, seed):
    start_time = time.perf_counter()
    data = TrainingData.from_frame(X, y, classes=range(y.max() + 1), seed=seed)
    model = CTGAN_PAPER.create_model(data, CTGAN_PAPER.parse_params({"epochs": epochs}))
    training_start_time = time.perf_counter()
    model.train()
    synthesizer = model.create_synthesizer()
    end_time = time.perf_counter()
    return data, synthesizer, FitTiming(end_time - start_time, end_time - training_start_time)


def fit_peer(X, y, epochs, seed):
    update_times = []
    start_time = time.perf_counter()
    with register_optimizer_step_post_hook(lambda *_: update_times.append(time.perf_counter())):
        model = ctgan.CTGAN(epochs=epochs, enable_gpu=False)
        model.set_random_state(seed)
        model.fit(X.assign(**{LABEL_COLUMN: y}), [*X.select_dtypes(exclude="number"), LABEL_COLUMN])
    return model, FitTiming(time.perf_counter() - start_time, update_times[-1] - update_times[0])


def sample_peer(model, data, seed):
    """Sample every class by rejection, as SDV does, and apply rayimb's rounding to the values."""
    rows = model.sample(10_000).groupby(LABEL_COLUMN).head(ROWS_PER_CLASS)
    matrix = data.codec.round_to_valid_values(data.codec.encode(rows), np.random.default_rng(seed))
    return ResampleResult(matrix, rows[LABEL_COLUMN].to_numpy())


def measure_quality(data, synthetic, column_indices, X_test, y_test, seed):
    """Return the per-class similarity of `synthetic` to `data`, and the AUC of a forest trained on it."""
    category_counts = data.codec.category_counts[column_indices]
    rng = np.random.default_rng(seed)
    column_similarities = []
    pair_similarities = []
    for class_index in np.unique(synthetic.y):
        real_rows = data.matrix[data.y == class_index][:, column_indices]
        synthetic_rows = synthetic.matrix[synthetic.y == class_index][:, column_indices]
        column_similarities.append(compute_column_similarity(real_rows, synthetic_rows, category_counts))
        pair_similarities.append(compute_pair_similarity(real_rows, synthetic_rows, category_counts, rng))

    transformer = data.feature_transformer
    forest = RandomForestClassifier(50, min_samples_leaf=3, random_state=seed)
    forest.fit(transformer.transform(synthetic.matrix), synthetic.y)
    probabilities = np.zeros((len(y_test), data.n_classes))
    probabilities[:, forest.classes_] = forest.predict_proba(transformer.transform(data.codec.encode(X_test)))
    aucs = [roc_auc_score(y_test == index, probabilities[:, index]) for index in np.unique(y_test)]
    return {
        "columns": np.mean(column_similarities),
        "pairs": np.nanmean(np.array(pair_similarities, float)),
        "auc": np.mean(aucs),
    }


def select_compared_columns(data, synthesizer):
    """Return the columns without point masses, whose frequencies rayimb assigns instead of learning."""
    feature_columns = synthesizer.decoder.columns[:-1]
    column_indices = [index for index, modes in enumerate(feature_columns) if not modes.point_masses]
    return column_indices or list(range(data.matrix.shape[1]))


def benchmark_dataset(name, options):
    """Yield one result row for every seed and implementation."""
    X, X_test, y, y_test = split_dataset(name, options.rows)
    is_wide_table = X.shape[1] > WIDE_TABLE_COLUMN_COUNT
    epochs = min(options.epochs, WIDE_TABLE_EPOCHS) if is_wide_table else options.epochs
    for seed in range(options.seeds):
        data, synthesizer, rayimb_timing = fit_rayimb(X, y, epochs, seed)
        peer, peer_timing = fit_peer(X, y, epochs, seed)
        peer_rows = sample_peer(peer, data, seed)
        rayimb_rows = synthesizer.sample(np.bincount(peer_rows.y, minlength=data.n_classes), seed)
        column_indices = select_compared_columns(data, synthesizer)
        implementations = {
            "ours": (rayimb_rows, rayimb_timing, synthesizer.generator.layers[-1].shape[0]),
            "peer": (peer_rows, peer_timing, peer._transformer.output_dimensions),
        }
        for implementation, (synthetic, timing, encoded_width) in implementations.items():
            yield {
                "set": name,
                "seed": seed,
                "who": implementation,
                "rows": len(y),
                "epochs": epochs,
                "width": encoded_width,
                # Extrapolated to `options.epochs`.
                "fit": timing.total_seconds + timing.step_seconds * (options.epochs / epochs - 1),
                "steps": timing.step_seconds * options.epochs / epochs,
                **measure_quality(data, synthetic, column_indices, X_test, y_test, seed),
            }
        print(
            f"{name}, seed {seed}: {rayimb_timing.total_seconds:.1f} s "
            f"against {peer_timing.total_seconds:.1f} s",
            file=sys.stderr,
        )


def check_speed(rayimb_results, peer_results, matmul_dtype):
    """Print the speedups, and return whether they reach the thresholds for `matmul_dtype`."""
    time_columns = ["fit", "steps"]
    speedups = (
        peer_results[time_columns].groupby("set").sum() / rayimb_results[time_columns].groupby("set").sum()
    )
    uses_bfloat16 = matmul_dtype == torch.bfloat16
    required_mean = 7 if uses_bfloat16 else 3.5
    required_min = 4 if uses_bfloat16 else 0
    is_fast = bool(gmean(speedups["fit"]) >= required_mean and speedups["fit"].min() >= required_min)
    speedups.loc["geometric mean"] = gmean(speedups)
    print(f"Speedup over ctgan:\n{speedups.round(1)}")
    print(f"Whole fits at least {required_mean}x, and none under {required_min}x: {is_fast}\n")
    return is_fast


def check_quality(rayimb_results, peer_results):
    """Print the quality differences, and return whether all are within the tolerance."""
    differences = (rayimb_results[QUALITY_COLUMNS] - peer_results[QUALITY_COLUMNS]).groupby("set").mean()
    standard_errors = differences.agg(sem) if len(differences) > 1 else differences.iloc[0] * np.nan
    is_equal = bool((differences.mean() >= -np.fmax(2 * standard_errors, QUALITY_TOLERANCE)).all())
    table = pd.DataFrame({"ours - peer": differences.mean(), "standard error over sets": standard_errors})
    print(table.round(3))
    print(f"No measure lower by more than {QUALITY_TOLERANCE} and two standard errors: {is_equal}")
    return is_equal


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sets", default="car,adult,bank-full,mammography,har")
    parser.add_argument("--rows", type=int, default=2500, help="maximum training rows of a dataset")
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    matmul_dtype = select_matmul_dtype(torch.device("cpu"), LAYER_OUTPUT_SIZE)
    cpu_name = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    print(f"{cpu_name}, 1 thread, {matmul_dtype} matrix products, {options.seeds} seeds")
    print(f"torch {torch.__version__}, ctgan {ctgan.__version__}\n")
    with limit_to_one_thread():
        # Warm up both sides, so that lazy imports and first calls are not timed.
        X = pd.DataFrame({"x": np.linspace(0, 1, 40)})
        y = np.arange(40) % 2
        fit_rayimb(X, y, epochs=1, seed=0)
        fit_peer(X, y, epochs=1, seed=0)
        results = pd.DataFrame(
            row for name in options.sets.split(",") for row in benchmark_dataset(name, options)
        )
    results.to_csv(RESULTS_DIRECTORY / "paper-fit.csv", index=False, float_format="%.3f")

    means = results.groupby(["set", "who"], sort=False).mean().drop(columns="seed")
    print(means.round(3).to_string(), end="\n\n")
    rayimb_results = results[results["who"] == "ours"].set_index(["set", "seed"])
    peer_results = results[results["who"] == "peer"].set_index(["set", "seed"])
    is_fast = check_speed(rayimb_results, peer_results, matmul_dtype)
    is_equal = check_quality(rayimb_results, peer_results)
    return 0 if is_fast and is_equal else 1


if __name__ == "__main__":
    sys.exit(main())
