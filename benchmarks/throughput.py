"""Time three large jobs on generated tables.

    python benchmarks/throughput.py predict classes rows

predict  `rayimb predict` on a million rows, against pandas with the bare classifier, as new processes
classes  sampling 985,000 screened rows of 99 classes from a fitted `CTGANSampler`
rows     the same search on 50,000 and on 500,000 rows
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier

import rayimb

RAYIMB_COMMAND = [sys.executable, "-m", "rayimb"]
PEER_SCRIPT = """
import pickle, sys
import pandas as pd
model = pickle.loads(open(sys.argv[1], "rb").read())
table = pd.read_csv(sys.argv[2])
probabilities = model.predict_proba(table.drop(columns="y"))
table.assign(predicted=probabilities.argmax(axis=1), p_0=probabilities[:, 0], p_1=probabilities[:, 1]).to_csv(
    sys.argv[3], index=False
)
"""


def generate_table(row_count):
    X, y = make_classification(row_count, 12, n_informative=8, n_redundant=0, weights=[0.9], random_state=0)
    return pd.DataFrame(X.round(3)).add_prefix("x").assign(y=y)


def time_command(*command):
    start_time = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start_time


def measure_prediction(directory):
    table = generate_table(1_000_000)
    table.to_csv(data_path := directory / "table.csv", index=False)
    train = table[:10_000]
    run = rayimb.compare(
        train, "y", methods="none", classifiers="boosting", folds=2, out=directory / "run", quiet=True
    )
    run.export_model(directory / "model", data=train)
    peer = HistGradientBoostingClassifier(early_stopping=False).fit(train.drop(columns="y"), train["y"])
    (directory / "peer").write_bytes(pickle.dumps(peer))
    seconds = time_command(
        *RAYIMB_COMMAND, "predict", directory / "model", data_path, "--out", directory / "a.csv"
    )
    peer_seconds = time_command(
        sys.executable, "-c", PEER_SCRIPT, directory / "peer", data_path, directory / "b.csv"
    )
    print(f"predict: {seconds:.1f} s, peer {peer_seconds:.1f} s, {seconds / peer_seconds:.2f} times its time")
    model = rayimb.load_model(directory / "model")
    durations = []
    for predict in (model.predict_proba, peer.predict_proba):
        start_time = time.perf_counter()
        predict(table.drop(columns="y"))
        durations.append(time.perf_counter() - start_time)
    print("predict_proba on a DataFrame: {:.1f} s, peer {:.1f} s".format(*durations))


def measure_classes(_):
    rng = np.random.default_rng(0)
    y = np.r_[np.zeros(10_000, int), np.arange(1, 100).repeat(50)]
    X = pd.DataFrame(rng.normal(size=(100, 12))[y] + rng.normal(size=(len(y), 12))).round(3)
    sampler = rayimb.CTGANSampler(random_state=0).fit(X, y)
    start_time = time.perf_counter()
    result = sampler.synthesize_rows(10_000 - np.bincount(y))
    print(f"classes: {len(result.y):,} rows in {time.perf_counter() - start_time:.1f} s")


def measure_rows(directory):
    durations = []
    for row_count in (50_000, 500_000):
        generate_table(row_count).to_parquet(path := directory / f"{row_count}.parquet")
        arguments = ["--target", "y", "--methods", "ctgan,cgan", "--out", path.with_suffix("")]
        durations.append(time_command(*RAYIMB_COMMAND, "tune", path, *arguments))
        print(f"rows: {row_count:,} take {durations[-1]:.0f} s", flush=True)
    print(f"rows: {durations[1] / durations[0]:.2f} times the time")


def main():
    benchmarks = {"predict": measure_prediction, "classes": measure_classes, "rows": measure_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="+", choices=benchmarks)
    for name in parser.parse_args().benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            benchmarks[name](Path(directory))


if __name__ == "__main__":
    main()
