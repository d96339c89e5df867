"""Measure the time and peak memory of `rayimb inspect` and `rayimb balance` against a peer on the same file.

    python benchmarks/scale.py --har ../shared/data/har.parquet

Every measurement is a new process, imports included. The peer of `inspect` is pandas reading the file. The
peer of `balance` is pandas reading it, imbalanced-learn's SMOTENC or SMOTE, and pandas writing the result.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

# A child process inherits its parent's peak memory, so all numerical work runs in child scripts.
GENERATE_SCRIPT = """
import sys
import numpy as np, pandas as pd
row_count = int(sys.argv[2])
rng = np.random.default_rng(0)
y = rng.random(row_count) < 0.05
frame = pd.DataFrame({f"real_{index}": (rng.normal(size=row_count) + 0.4 * y).round(3) for index in range(8)})
frame = frame.assign(**{f"count_{index}": rng.poisson(3 + 10 * index + y) for index in range(4)})
frame["amount"] = np.where(rng.random(row_count) < 0.8, 0, rng.gamma(2, 100, row_count).round(2))
frame["incomplete"] = np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count).round(2))
for category_count in (2, 3, 5, 8, 12, 30):
    categories = np.array([f"w{index}" for index in range(category_count)])
    frame[f"category_{category_count}"] = categories[rng.geometric(0.3 - 0.1 * y) % category_count]
frame.assign(y=np.where(y, "yes", "no")).to_csv(sys.argv[1], index=False)
"""
READ_SCRIPT = """
import sys
import pandas as pd
path = sys.argv[1]
frame = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
"""
SMOTE_SCRIPT = f"""{READ_SCRIPT}
from imblearn.over_sampling import SMOTE, SMOTENC
y = frame.pop(sys.argv[2])
categorical_names = frame.select_dtypes(exclude="number").columns.tolist()
sampler = SMOTENC(categorical_names, random_state=0) if categorical_names else SMOTE(random_state=0)
X, y = sampler.fit_resample(frame.fillna(frame.median(numeric_only=True)), y)
X[y.name] = y
if path.endswith(".parquet"):
    X.to_parquet(sys.argv[3])
else:
    X.to_csv(sys.argv[3], index=False)
"""
# `ru_maxrss` is in bytes on macOS and in kilobytes on Linux.
MAXRSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Measurement:
    """The resource use of one process. `error` is set if it failed or timed out."""

    seconds: float
    peak_megabytes: float
    error: str | None = None


def generate_table(path, row_count):
    subprocess.run([sys.executable, "-c", GENERATE_SCRIPT, path, str(row_count)], check=True)


def measure_process(arguments, timeout):
    """Run Python with `arguments` for at most `timeout` seconds, and return its `Measurement`."""
    with tempfile.TemporaryFile() as stderr_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=stderr_file
        )
        timer = threading.Timer(timeout, process.kill)
        timer.start()
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        timer.cancel()
        stderr_file.seek(0)
        _, _, last_line = stderr_file.read().decode(errors="replace").strip().rpartition("\n")
    error = None
    if process.returncode and seconds >= timeout:
        error = f"over {timeout:g} s"
    elif process.returncode:
        error = f"failed ({process.returncode}) {last_line[:100]}"
    return Measurement(seconds, usage.ru_maxrss / MAXRSS_UNITS_PER_MEGABYTE, error)


def print_row(table_name, job_name, measurement, peer=None):
    values = [f"{measurement.seconds:.1f}", f"{measurement.peak_megabytes:,.0f}"]
    ratios = ["", ""]
    if measurement.error:
        values = [measurement.error, ""]
    elif peer is not None and not peer.error:
        time_ratio = measurement.seconds / peer.seconds
        memory_ratio = measurement.peak_megabytes / peer.peak_megabytes
        ratios = [f"{time_ratio:.2f}", f"{memory_ratio:.2f}"]
    print(f"| {' | '.join([table_name, job_name, *values, *ratios])} |", flush=True)


def benchmark_table(table_name, path, target, output_directory, options):
    output_path = output_directory / f"balanced{path.suffix}"
    peer = measure_process(["-c", READ_SCRIPT, path], options.timeout)
    print_row(table_name, "pandas reads", peer)
    measurement = measure_process(["-m", "rayimb", "inspect", path, "--target", target], options.timeout)
    print_row(table_name, "`inspect`", measurement, peer)
    peer = measure_process(["-c", SMOTE_SCRIPT, path, target, output_path], options.timeout)
    print_row(table_name, "pandas and SMOTE(NC)", peer)
    for method in options.methods:
        arguments = ["-m", "rayimb", "balance", path, "--target", target, "--out", output_path, "--overwrite"]
        measurement = measure_process([*arguments, "--method", method], options.timeout)
        print_row(table_name, f"`balance --method {method}`", measurement, peer)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--methods", nargs="*", default=["smote", "ctgan"])
    parser.add_argument("--har", type=Path, help="har.parquet, as a wide table")
    parser.add_argument("--timeout", type=float, default=300, help="timeout of each process, in seconds")
    options = parser.parse_args()
    print("| Table | Job | Seconds | Peak MB | Time / peer's | Memory / peer's |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = Path(temp_directory)
        generated_path = output_directory / "table.csv"
        for row_count in options.rows:
            generate_table(generated_path, row_count)
            benchmark_table(f"{row_count:,} rows", generated_path, "y", output_directory, options)
        if options.har:
            benchmark_table(options.har.name, options.har, "activity", output_directory, options)


if __name__ == "__main__":
    main()
