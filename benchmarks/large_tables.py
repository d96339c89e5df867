"""Measure `tune`, `export`, `predict` and `balance` on generated Parquet tables of 12 columns at 1:1,000.

    python benchmarks/large_tables.py scale --rows 3000000 30000000
    python benchmarks/large_tables.py agreement

`scale` reports the seconds and the driver's peak memory of every command, each as a new process.
`export` runs at the first size only, so that `predict` applies the same model at every size.
`agreement` runs one comparison on the same table through Ray Data and in memory, and prints both scores.
"""

import argparse
import shlex
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scale import MAXRSS_UNITS_PER_MEGABYTE, measure_process

PART_ROW_COUNT = 500_000
IMBALANCE_RATIO = 1000
# The peak that `wait4` reports also covers Ray's processes, so the driver measures itself.
DRIVER_SCRIPT = """
import atexit, pathlib, resource, sys
peak_path = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: peak_path.write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
from rayimb.cli import main
main()
"""
AGREEMENT_METRICS = ["f1_macro", "average_precision", "roc_auc", "precision", "recall"]


def write_part(directory, index, row_count, ratio):
    import numpy as np
    import pyarrow as pa
    from pyarrow import parquet

    rng = np.random.default_rng(index)
    y = rng.random(row_count) < 1 / (ratio + 1)
    # Half of the minority rows are shifted in the first three columns, and half in the other three.
    is_first_cluster = rng.random(row_count) < 0.5
    columns = {
        f"signal_{number}": rng.normal(size=row_count)
        + y * np.where(is_first_cluster == (number < 3), 2.2, 0.5)
        for number in range(6)
    }
    columns["amount"] = rng.lognormal(3 + 0.5 * y).round(2)
    columns["balance"] = np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count).round(2))
    columns["attempts"] = rng.poisson(2 + y)
    for name, category_count in (("channel", 4), ("country", 20)):
        categories = pa.array([f"{name} {letter}" for letter in "abcdefghijklmnopqrst"[:category_count]])
        columns[name] = categories.take(rng.geometric(0.3 - 0.1 * y) % category_count)
    table = pa.table(columns | {"fraud": y.astype(np.int8)})
    parquet.write_table(table, directory / f"part-{index:04d}.parquet", use_dictionary=["channel", "country"])


def generate_table(directory, row_count, ratio=IMBALANCE_RATIO):
    """Write the parts in child processes, because a command inherits the peak memory of this one."""
    directory.mkdir()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = [
            pool.submit(write_part, directory, index, min(PART_ROW_COUNT, row_count - start), ratio)
            for index, start in enumerate(range(0, row_count, PART_ROW_COUNT))
        ]
    for future in futures:
        future.result()


def measure_commands(directory, model, row_count, options):
    table, run, output, peak_path = (directory / name for name in ("table", "run", "output", "peak"))
    generate_table(table, row_count)
    commands = [
        ["tune", table, "--target", "fraud", "--out", run, *shlex.split(options.tune_flags)],
        ["export", run, "--out", model, *shlex.split(options.export_flags)],
        ["predict", model, table, "--out", output],
        ["balance", table, "--target", "fraud", "--sampling-strategy", "0.05", "--out", output],
    ]
    for arguments in commands:
        if arguments[0] not in options.commands or (arguments[0] == "export" and model.exists()):
            continue
        measurement = measure_process(["-c", DRIVER_SCRIPT, peak_path, *arguments], options.timeout)
        if measurement.error:
            values = f"{measurement.error} |"
        else:
            peak_megabytes = int(peak_path.read_text()) / MAXRSS_UNITS_PER_MEGABYTE
            values = f"{measurement.seconds:.0f} | {peak_megabytes:,.0f}"
        print(f"| {row_count:,} | `{arguments[0]}` | {values} |", flush=True)
        shutil.rmtree(output, ignore_errors=True)


def benchmark_scale(options):
    print(f"tune {options.tune_flags}; export {options.export_flags}\n")
    print("| Rows | Command | Seconds | Driver's peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as model_directory:
        for row_count in options.rows:
            with tempfile.TemporaryDirectory() as directory:
                measure_commands(Path(directory), Path(model_directory, "model"), row_count, options)


def benchmark_agreement(options):
    import pandas as pd

    import rayimb
    from rayimb.config.limits import LARGE_TABLE_SIZES

    # Every Parquet table is then sampled. A DataFrame always stays in memory.
    LARGE_TABLE_SIZES.update({"rows": 0, "sampled rows": options.sample_rows})
    scores = {}
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "table")
        generate_table(table, options.rows, options.ratio)
        for name, data in (("in memory", pd.read_parquet(table)), ("sampled", table)):
            run = rayimb.compare(
                data,
                "fraud",
                methods=options.methods,
                classifiers=options.classifiers,
                folds=options.folds,
                quality=False,
                out=Path(directory, name),
                quiet=True,
            )
            scores[name] = run.scores.groupby(["method", "classifier"])[AGREEMENT_METRICS]
    print(f"Mean (standard error) of {options.folds} folds on {options.rows:,} rows\n")
    print(f"| Method | Classifier | Table | {' | '.join(AGREEMENT_METRICS)} |")
    print("|---" * (3 + len(AGREEMENT_METRICS)) + "|")
    for key in scores["sampled"].groups:
        for name, groups in scores.items():
            folds = groups.get_group(key)
            values = [f"{column.mean():.3f} ({column.sem():.3f})" for _, column in folds.items()]
            print(f"| {' | '.join([*key, name, *values])} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    scale = subparsers.add_parser("scale")
    scale.set_defaults(benchmark=benchmark_scale)
    scale.add_argument("--rows", type=int, nargs="+", default=[3_000_000, 30_000_000])
    scale.add_argument("--commands", nargs="+", default=["tune", "export", "predict", "balance"])
    scale.add_argument("--tune-flags", default="--trials 2 --methods distill --classifiers logistic")
    scale.add_argument("--export-flags", default="--method threshold")
    scale.add_argument("--timeout", type=float, default=600, help="timeout of each command, in seconds")
    agreement = subparsers.add_parser("agreement")
    agreement.set_defaults(benchmark=benchmark_agreement)
    agreement.add_argument("--rows", type=int, default=1_000_000)
    agreement.add_argument("--ratio", type=int, default=IMBALANCE_RATIO)
    agreement.add_argument("--sample-rows", type=int, default=200_000)
    agreement.add_argument("--methods", default="none,threshold,smote")
    agreement.add_argument("--classifiers", default="logistic")
    agreement.add_argument("--folds", type=int, default=3)
    options = parser.parse_args()
    options.benchmark(options)


if __name__ == "__main__":
    main()
