"""Time whole searches against the release 0.1.0, on the CPUs that this process may use.

    python benchmarks/release.py thoracic_surgery telco_churn bank-full adult
    python benchmarks/release.py --default thoracic_surgery

Both sides run `tune --methods ctgan,cgan --classifiers logistic,tree,forest,boosting --trials 20`, or their
own default `tune`. The release is read from this repository's history.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from tables import DATA_DIRECTORY

import rayimb

RELEASE_COMMIT = "1048716"
REPOSITORY = Path(__file__).resolve().parents[1]
GAN_ARGUMENTS = [
    "--methods",
    "ctgan,cgan",
    "--classifiers",
    "logistic,tree,forest,boosting",
    "--trials",
    "20",
]


def extract_release(directory):
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", RELEASE_COMMIT, "src"])
    subprocess.run(["tar", "-C", directory, "-x"], input=archive, check=True)
    return Path(directory, "src")


def time_search(source_directory, arguments):
    """Return the seconds of a search and until its first trial score, and the held-out scores of `tuned`."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.time()
        subprocess.run(
            [sys.executable, "-m", "rayimb", "tune", *arguments, "--out", directory],
            env=os.environ | {"PYTHONPATH": str(source_directory)},
            check=True,
            capture_output=True,
        )
        seconds = time.time() - start_time
        run = rayimb.load_run(directory)
        rungs = [rung for trial in run.reader.state.trials.values() for rung in trial.rungs]
        scores = run.scores.groupby(["method", "classifier"])["f1_macro"].mean()
        return {
            "seconds": seconds,
            "first score": min(rung.timestamp for rung in rungs) - start_time,
            "tuned": scores["tuned"].mean(),
            "tuned, best classifier": scores["tuned"].max(),
            "threshold": scores["threshold"].mean(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--default", action="store_true")
    options = parser.parse_args()
    catalog = json.loads((DATA_DIRECTORY / "datasets.json").read_text())
    entries = {Path(entry["file"]).stem: entry for entry in catalog}
    with tempfile.TemporaryDirectory() as directory:
        sources = {"now": REPOSITORY / "src", "release": extract_release(directory)}
        for name in options.datasets:
            arguments = [DATA_DIRECTORY / entries[name]["file"], "--target", entries[name]["target"]]
            arguments += [] if options.default else GAN_ARGUMENTS
            results = {}
            for label, source in sources.items():
                # The release always splits at random.
                results[label] = time_search(source, arguments + ["--random-split"] * (label == "now"))
                print(name, label, pd.Series(results[label]).round(3).to_dict(), flush=True)
            print(f"{name}: {results['release']['seconds'] / results['now']['seconds']:.2f}x", flush=True)


if __name__ == "__main__":
    main()
