"""Score the model that `tune` and `export` produce on rows that rayimb never received.

    pip install --no-deps -r benchmarks/requirements-peers.txt
    python benchmarks/models.py

`results/models.csv` stores every score as soon as it exists, and a run adds those that are missing. The
searches are suites in `--out`. Delete both to start again.
Processes with different `--seeds` or `--parts` can run side by side.
`--seeds ""` only prints the report and draws the plot.
"""

import argparse
import tempfile
import warnings
from contextlib import chdir
from itertools import product
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from tables import RESULTS_DIRECTORY, load_public_dataset, subsample_rows, time_call
from threadpoolctl import threadpool_limits

import rayimb

SUBSETS = {
    "tuning": ("thoracic_surgery", "mammography", "bank-full", "german_credit", "kc1", "winequality_red_4"),
    "unseen": ("cervical_cancer", "abalone19", "adult", "telco_churn", "pc1", "hypothyroid"),
}
RESULTS_PATH = RESULTS_DIRECTORY / "models.csv"
IMAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "models.png"
MAX_TRAINING_ROWS = 2_000
RESULT_COLUMNS = ["set", "seed", "model", "f1", "margin", "seconds", "score", "low", "high", "pipeline"]
CORE_COUNT = 1
TARGET = "target"
# Each model that is tested, with its peers.
COMPARISONS = {"search": ("threshold", "flaml", "default"), "paper search": ("paper default",)}
PARTS = ("search", "threshold", "flaml", "paper search")


class Search(NamedTuple):
    """The `methods` that a search uses, and the untuned method that its model is compared with."""

    methods: str | None
    default_name: str
    default_method: str


SEARCHES = {
    "search": Search(None, "default", "distill"),
    "paper search": Search("ctgan-paper", "paper default", "ctgan-paper"),
}


def create_encoder():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def tune_threshold(estimator, X, y, seed):
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    return TunedThresholdClassifierCV(estimator, scoring="f1_macro", cv=cv).fit(X, y)


def predict_with_best_threshold(train, test, seed):
    classifiers = (
        LogisticRegression(max_iter=1000),
        DecisionTreeClassifier(random_state=seed),
        RandomForestClassifier(random_state=seed),
        HistGradientBoostingClassifier(early_stopping=False, random_state=seed),
    )
    X, y = train.drop(columns=TARGET), train[TARGET]
    models = [tune_threshold(make_pipeline(create_encoder(), item), X, y, seed) for item in classifiers]
    return max(models, key=lambda model: model.best_score_).predict(test.drop(columns=TARGET))


def predict_with_flaml(train, test, seed, seconds):
    """Search for `seconds` with FLAML's default metric and learners. Tuning the threshold is extra time."""
    from flaml import AutoML

    encoder = create_encoder()
    X, y = encoder.fit_transform(train.drop(columns=TARGET)), train[TARGET].to_numpy()
    automl = AutoML()
    # Its CatBoost learner leaves directories in the working directory.
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        automl.fit(X, y, task="classification", time_budget=seconds, n_jobs=CORE_COUNT, seed=seed, verbose=0)
        model = tune_threshold(automl.model.estimator, X, y, seed)
    return model.predict(encoder.transform(test.drop(columns=TARGET)))


def estimate_sampling_margin(y, predicted, seed):
    """Return half the 95% interval of the macro F1 that comes from sampling the rows `y`."""
    counts = pd.crosstab(y, predicted).reindex(index=[0, 1], columns=[0, 1], fill_value=0).to_numpy()
    rng = np.random.default_rng(seed)
    matrices = rng.multinomial(len(y), counts.ravel() / len(y), 1000).reshape(-1, 2, 2)
    totals = np.maximum(matrices.sum(axis=1) + matrices.sum(axis=2), 1)
    return 1.96 * (2 * matrices.diagonal(axis1=1, axis2=2) / totals).mean(axis=1).std()


def split_table(name, seed):
    """Return the rows of the dataset `name` that rayimb receives, and all others."""
    X, y, _ = load_public_dataset(name)
    table = X.assign(**{TARGET: y})
    train_indices, _ = train_test_split(np.arange(len(y)), train_size=0.6, stratify=y, random_state=seed)
    train = table.iloc[subsample_rows(train_indices, y, MAX_TRAINING_ROWS, seed)]
    return train, table.drop(index=train.index)


def run_searches(splits, seed, arguments, search_name):
    """Run the search `search_name` on the training rows of `splits`, one dataset at a time."""
    return rayimb.benchmark(
        [{"name": name, "data": train} for name, (train, _) in splits.items()],
        out=arguments.out / f"{search_name} {seed}",
        target=TARGET,
        methods=SEARCHES[search_name].methods,
        trials=arguments.trials,
        folds=arguments.folds,
        seed=seed,
        random_split=True,
        cpus=CORE_COUNT,
        concurrency=1,
    ).runs


def measure_exported_models(run, train, test, search_name):
    """Yield the name, predictions, duration and details of the exported model and of the untuned one."""
    search = SEARCHES[search_name]
    search_seconds = (run.path / "report.html").stat().st_mtime - run.reader.manifest.created_at
    summary = run.summary
    details = {key: summary["expected"][key] for key in ("score", "low", "high")}
    details["pipeline"] = "{method} with {classifier}".format(**summary["recommended"])
    model, seconds = time_call(run.export_model, run.path / "model", data=train)
    yield search_name, model.predict(test), search_seconds + seconds, details
    default_parts = {"method": search.default_method, "classifier": "boosting"}
    model, seconds = time_call(run.export_model, run.path / "model", data=train, **default_parts)
    yield search.default_name, model.predict(test), seconds, {}


def read_results():
    if not RESULTS_PATH.exists():
        pd.DataFrame(columns=RESULT_COLUMNS).to_csv(RESULTS_PATH, index=False)
    return pd.read_csv(RESULTS_PATH)


def store_scores(name, seed, test, measurements):
    y_test = test[TARGET].to_numpy()
    rows = pd.DataFrame(
        {
            "set": name,
            "seed": seed,
            "model": model,
            "f1": f1_score(y_test, predicted, average="macro"),
            "margin": estimate_sampling_margin(y_test, predicted, seed),
            "seconds": seconds,
            **details,
        }
        for model, predicted, seconds, details in measurements
    ).reindex(columns=RESULT_COLUMNS)
    rows.to_csv(RESULTS_PATH, mode="a", header=False, index=False, float_format="%.4f")


def measure_part(part, seed, arguments):
    """Store the scores of `part` for the datasets that lack them."""
    stored_seconds = read_results().query("seed == @seed").set_index(["model", "set"])["seconds"]
    names = [name for name in arguments.datasets.split(",") if (part, name) not in stored_seconds]
    splits = {name: split_table(name, seed) for name in names}
    runs = run_searches(splits, seed, arguments, part) if part in SEARCHES and splits else {}
    for name, (train, test) in splits.items():
        if part in SEARCHES:
            measurements = measure_exported_models(runs[name], train, test, part)
        elif part == "flaml":
            timed = time_call(predict_with_flaml, train, test, seed, stored_seconds["search", name])
            measurements = [(part, *timed, {})]
        else:
            measurements = [(part, *time_call(predict_with_best_threshold, train, test, seed), {})]
        store_scores(name, seed, test, measurements)


def print_report(results):
    scores = results.pivot(index=["set", "seed"], columns="model", values="f1")
    print(scores.round(3).to_string())
    for model, peers in COMPARISONS.items():
        for peer in peers if model in scores else ():
            gains = (scores[model] - scores[peer]).dropna().groupby("set").mean()
            subsets = ", ".join(
                f"{name} {gains.reindex(names).mean():+.3f}" for name, names in SUBSETS.items()
            )
            print(
                f"{model} over {peer}: {gains.mean():+.3f} ± {gains.sem():.3f}, {len(gains)} sets ({subsets})"
            )
    searches = results[results["model"] == "search"]
    margins = np.hypot((searches["high"] - searches["low"]) / 2, searches["margin"])
    errors = searches["score"] - searches["f1"]
    print(f"The interval covers {(errors.abs() <= margins).sum()} of {len(searches)} runs.")
    print(f"The expected score minus the score on unseen rows: {errors.mean():+.3f} ± {errors.sem():.3f}")


def plot_scores(results):
    peer_scores = results[results["model"] == "threshold"].set_index(["set", "seed"])["f1"]
    results = results.join(peer_scores.rename("peer_f1"), on=["set", "seed"])
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    for model in ("search", *COMPARISONS["search"]):
        rows = results[results["model"] == model]
        gains = rows["f1"] - rows["peer_f1"]
        points = axes.scatter(rows["seconds"], gains, s=12, alpha=0.35)
        color = points.get_facecolor()[0][:3]
        axes.errorbar(rows["seconds"].mean(), gains.mean(), gains.sem(), fmt="o", color=color, label=model)
    axes.set(xscale="log", xlabel="Seconds on one core", ylabel="Macro F1 over the best tuned threshold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="Mean ± standard error")
    figure.savefig(IMAGE_PATH, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for pair in zip(*SUBSETS.values(), strict=True) for name in pair]
    parser.add_argument("--datasets", default=",".join(names))
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--out", type=Path, default=Path("runs", "models"))
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--folds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|flaml|lightgbm")
    seeds = [int(seed) for seed in arguments.seeds.split(",") if seed]
    with threadpool_limits(CORE_COUNT):
        for seed, part in product(seeds, arguments.parts.split(",")):
            measure_part(part, seed, arguments)
    results = read_results()
    print_report(results)
    plot_scores(results)


if __name__ == "__main__":
    main()
