"""Count the verdicts that claim a gain on tables whose labels cannot be predicted.

    python benchmarks/false_gains.py
    python benchmarks/false_gains.py --random-split    # the control, without automatic splits

Each seed gives one table of independent noise, and four with a structure that a random split leaks through.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd

import rayimb

MINORITY_FRACTION = 0.15


def make_independent_rows(rng, row_count=900):
    features = pd.DataFrame(rng.normal(size=(row_count, 4)).round(3)).add_prefix("x")
    return features.assign(y=rng.random(row_count) < MINORITY_FRACTION)


def make_duplicate_rows(rng):
    frame = make_independent_rows(rng, 400)
    return frame.loc[frame.index.repeat(rng.integers(1, 5, len(frame)))].sample(frac=1, random_state=rng)


def make_repeated_entities(rng):
    entities = make_independent_rows(rng, 200).assign(customer=rng.choice(90_000, 200, replace=False))
    frame = entities.loc[entities.index.repeat(rng.integers(2, 9, len(entities)))].sample(
        frac=1, random_state=rng
    )
    frame[["x0", "x1", "x2", "x3"]] += rng.normal(scale=0.2, size=(len(frame), 4)).round(3)
    return frame


def make_time_series(rng, row_count=2000):
    random_walks = pd.DataFrame(rng.normal(size=(row_count, 4)).cumsum(axis=0).round(3)).add_prefix("x")
    return random_walks.assign(
        measured_at=pd.date_range("2024-01-01", periods=row_count, freq="h"),
        y=np.repeat(rng.random(row_count // 10) < MINORITY_FRACTION, 10),
    )


def make_balanced_output(rng):
    seed = int(rng.integers(2**31))
    return rayimb.balance(make_independent_rows(rng), target="y", method="smote", seed=seed, quiet=True)


TABLE_GENERATORS = {
    "independent-rows": make_independent_rows,
    "duplicate-rows": make_duplicate_rows,
    "repeated-entities": make_repeated_entities,
    "time-series": make_time_series,
    "output-of-balance": make_balanced_output,
}


def run_suite(path, seed_count, random_split):
    entries = [
        {
            "name": f"{name}-{seed}",
            "data": make_table(np.random.default_rng([seed, index])).reset_index(drop=True),
        }
        for seed in range(seed_count)
        for index, (name, make_table) in enumerate(TABLE_GENERATORS.items())
    ]
    return rayimb.benchmark(
        entries,
        out=path,
        target="y",
        methods="none,class-weight,threshold,smote",
        classifiers="logistic,tree,boosting",
        quality=False,
        random_split=random_split,
    )


def summarize_run(name, run):
    """Return whether the verdict of `run` claims a gain, and the mean ROC AUC without resampling."""
    roc_auc = run.scores.query("method == 'none' and classifier == 'boosting'")["roc_auc"].mean()
    return {"table": name.rpartition("-")[0], "gain": run.summary["outcome"] == "better", "roc_auc": roc_auc}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--random-split", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        suite = run_suite(directory, options.seeds, options.random_split)
        frame = pd.DataFrame(summarize_run(name, run) for name, run in suite.runs.items())
    summary = frame.groupby("table", sort=False).agg(gains=("gain", "sum"), roc_auc=("roc_auc", "mean"))
    print(summary.round(3).to_string())
    print(f"{frame['gain'].sum()} of {len(frame)} verdicts claim a gain.")


if __name__ == "__main__":
    main()
