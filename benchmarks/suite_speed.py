"""Time `rayimb.benchmark` against a loop of `rayimb.compare` calls over the same datasets.

python benchmarks/suite_speed.py
"""

import tempfile
from pathlib import Path

from tables import create_suite_entry, time_call

import rayimb

DATASET_NAMES = (
    "thoracic_surgery",
    "german_credit",
    "parkinsons",
    "cervical_cancer",
    "abalone19",
    "telco_churn",
)
MAX_ROW_COUNT = 2_000
SETTINGS = {
    "methods": "none,threshold,smote,ctgan",
    "classifiers": "logistic,boosting",
    "folds": 3,
    "quiet": True,
}


def run_loop(entries, path):
    for entry in entries:
        rayimb.compare(
            entry["data"], entry["target"], group=entry.get("group"), out=path / entry["name"], **SETTINGS
        )


def main():
    entries = [create_suite_entry(name, MAX_ROW_COUNT) for name in DATASET_NAMES]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory)
        # The first call also imports the libraries.
        run_loop(entries[:1], path / "warm-up")
        _, loop_seconds = time_call(run_loop, entries, path / "loop")
        print(f"A loop of compare: {loop_seconds:.0f} s", flush=True)
        for concurrency in (1, None):
            out = path / f"suite-{concurrency}"
            _, seconds = time_call(rayimb.benchmark, entries, out=out, concurrency=concurrency, **SETTINGS)
            print(f"benchmark, {concurrency=}: {seconds:.0f} s, {loop_seconds / seconds:.2f}x", flush=True)


if __name__ == "__main__":
    main()
