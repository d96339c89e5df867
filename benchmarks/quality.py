"""Score the methods at their defaults on 24 public datasets, with `rayimb.benchmark`.

    pip install --no-deps -r benchmarks/requirements-peers.txt
    python benchmarks/quality.py papers generators sdv ablations variants ensembles --out runs/quality

Each name is a suite in the directory `--out`, and all suites have the same folds. Repeating the command
resumes them. `results/quality.csv` stores the mean of each dataset, method and classifier, and a suite
replaces its own rows there. Without a name, the stored results are printed.
"""

import argparse
from pathlib import Path

import controls
import numpy as np
import pandas as pd
from tables import (
    ALL_DATASETS,
    PACKAGE_DATASETS,
    RESULTS_DIRECTORY,
    UNSEEN_DATASETS,
    UNSEEN_PACKAGE_DATASETS,
    create_suite_entry,
)

import rayimb

RESULTS_PATH = RESULTS_DIRECTORY / "quality.csv"
DATASET_NAMES = (*ALL_DATASETS, *PACKAGE_DATASETS)
UNSEEN_NAMES = (*UNSEEN_DATASETS, *UNSEEN_PACKAGE_DATASETS)
CLASSIFIERS = ("logistic", "tree", "forest", "boosting")
BASELINES = ("none", "class-weight", "threshold")
PAPER_METHODS = ("ros", "smote", "adasyn", "borderline-smote", "cgan-paper", "ctgan-paper")
FOLD_COUNT = 3
MAX_ROW_COUNT = 4_500
SCORE_COLUMNS = ["f1_macro", "average_precision"]
QUALITY_COLUMNS = ["synthetic_only_ap", "copy_share", "nearest_synthetic", "nearest_held_out"]

# The settings of each suite. They are functions, since some of them import a peer's package.
SUITES = {
    "papers": lambda: {
        "methods": [*BASELINES, *PAPER_METHODS, "ctgan", "distill"],
        "params": {"ctgan-paper": {"epochs": 100}},
    },
    "generators": lambda: {"methods": ["smote-screened", "cgan", "flow"]},
    # On all 24 datasets SDV would take most of an hour.
    "sdv": lambda: {"methods": ["sdv-ctgan"], "dataset_names": ALL_DATASETS},
    "ablations": lambda: {"methods": controls.create_ablations()},
    "variants": lambda: {"methods": controls.create_smote_variants(), "quality": False},
    "ensembles": lambda: {"methods": ["none"], "classifiers": controls.create_ensembles()},
}


def run_suite(path, repeats, *, dataset_names=DATASET_NAMES, classifiers=CLASSIFIERS, **settings):
    entries = [create_suite_entry(name, MAX_ROW_COUNT) for name in dataset_names]
    return rayimb.benchmark(
        entries, out=path, classifiers=classifiers, folds=FOLD_COUNT, repeats=repeats, **settings
    )


def compute_complete_mean(values):
    """Return the mean of `values`, or NaN if one is missing, as the score of a failed evaluation is."""
    return values.mean(skipna=False)


def summarize_run(run):
    """Return the mean scores of each method and classifier, with the quality of the method's rows."""
    scores = run.scores.groupby(["method", "classifier"])[SCORE_COLUMNS].agg(compute_complete_mean)
    quality = run.quality.reindex(columns=["method", *QUALITY_COLUMNS]).set_index("method").astype(float)
    return scores.reset_index().join(quality.groupby("method").mean(), on="method")


def store_results(suite_name, suite):
    runs = {name: run for name, run in suite.runs.items() if run.status == "complete"}
    frames = [summarize_run(run).assign(suite=suite_name, dataset=name) for name, run in runs.items()]
    if RESULTS_PATH.exists():
        frames.append(pd.read_csv(RESULTS_PATH).query("suite != @suite_name"))
    results = pd.concat(frames).set_index(["suite", "dataset", "method", "classifier"]).sort_index()
    results.to_csv(RESULTS_PATH, float_format="%.4f")


def read_means():
    """Return the stored means over the classifiers, by dataset and method. An ensemble counts as a method."""
    results = pd.read_csv(RESULTS_PATH)
    results["method"] = results["method"].where(
        results["classifier"].isin(CLASSIFIERS), results["classifier"]
    )
    return results.groupby(["dataset", "method"])[SCORE_COLUMNS + QUALITY_COLUMNS].agg(compute_complete_mean)


def summarize_gains(scores, reference):
    """Return each method's gain over `reference`, from `scores` of shape (dataset_count, method_count)."""
    gains = scores.sub(reference, axis=0)
    is_unseen = gains.index.isin(UNSEEN_NAMES)
    columns = {
        "datasets": gains.count(),
        "gain": gains.mean(),
        "standard error": gains.sem(),
        "tuning": gains[~is_unseen].mean(),
        "unseen": gains[is_unseen].mean(),
        "worst": gains.min(),
    }
    return pd.DataFrame(columns).sort_values("gain", ascending=False)


def print_report():
    means = read_means()
    f1, average_precision = (means[column].unstack() for column in SCORE_COLUMNS)
    boosting = pd.read_csv(RESULTS_PATH).query("classifier == 'boosting'")
    boosting_f1 = boosting.pivot(index="dataset", columns="method", values="f1_macro")
    means["nearest_ratio"] = means["nearest_synthetic"] / means["nearest_held_out"].replace(0, np.nan)
    quality = means[["synthetic_only_ap", "copy_share", "nearest_ratio"]].groupby("method")
    tables = {
        "Macro F1": f1,
        "Macro F1 over threshold": summarize_gains(f1, f1["threshold"]),
        "Macro F1 over each dataset's best baseline": summarize_gains(f1, f1[list(BASELINES)].max(axis=1)),
        "Macro F1 of boosting over threshold": summarize_gains(boosting_f1, boosting_f1["threshold"]),
        "Average precision over none": summarize_gains(average_precision, average_precision["none"]),
        "Synthetic rows": quality.mean().dropna(how="all"),
    }
    if "sdv-ctgan" in f1:
        tables["Macro F1 over sdv-ctgan"] = summarize_gains(f1, f1["sdv-ctgan"])
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", choices=SUITES)
    parser.add_argument("--out", type=Path, default=Path("runs", "quality"))
    parser.add_argument("--repeats", type=int, default=3, help="repetitions of the cross-validation")
    arguments = parser.parse_args()
    for name in arguments.suites:
        suite = run_suite(arguments.out / name, arguments.repeats, **SUITES[name]())
        print(suite.verdict)
        store_results(name, suite)
    print_report()


if __name__ == "__main__":
    main()
