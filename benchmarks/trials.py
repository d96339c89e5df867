"""Compare `rayimb.tune` with SDV's CTGAN under plain Ray Tune, and measure the gain from a search.

    python benchmarks/trials.py race
    python benchmarks/trials.py gain --seeds 0 1 2

race  Trials per hour on the same folds and classifiers. Both sides search Table 3 around their defaults.
      The peer's time covers only its trials, and rayimb's covers its whole run.
gain  Macro F1 of the best of 40 trials against the default `ctgan`, in nested folds, on four datasets.
      Every seed replaces its stored results, and the summary covers all stored results.
"""

import argparse
import tempfile
import time
from statistics import fmean

import numpy as np
import pandas as pd
import tables
from ray import cloudpickle, tune
from tables import RESULTS_DIRECTORY, TARGET, create_suite_entry, limit_to_one_thread

import rayimb
from rayimb.backend.cluster.connection import connect_cluster
from rayimb.config.search_space import Categorical
from rayimb.config.settings import TuneSettings
from rayimb.dataset_loading import load_dataset
from rayimb.evaluation.fold_data import Fold, LabeledData
from rayimb.evaluation.fold_scoring import evaluate_classifier
from rayimb.methods.sdv_ctgan import SDV_CTGAN
from rayimb.study.parts import resolve_parts
from rayimb.study.plan import create_plan
from rayimb.study.run_data import create_run_data

CPU_COUNT = 2
MAX_ROW_COUNT = 2000
FOLD_COUNT = 3
TRIAL_COUNT = 40
PEER_TRIAL_COUNT = 4
SECONDS_PER_HOUR = 3600
THROUGHPUT_DATASET = "telco_churn"
GAIN_DATASETS = ("german_credit", "cervical_cancer", "telco_churn", "adult")
COMMON_SETTINGS = {
    "target": TARGET,
    "folds": FOLD_COUNT,
    "cpus": CPU_COUNT,
    "methods": "ctgan,cgan",
}


def load_frame(dataset_name):
    return create_suite_entry(dataset_name, MAX_ROW_COUNT)["data"]


def compute_method_scores(run):
    """Return the held-out macro F1 of every method."""
    return run.scores.groupby("method")["f1_macro"].mean()


def run_rayimb_search(dataset_name):
    """Return the best trial's held-out macro F1, and the duration of the whole run in seconds."""
    with tempfile.TemporaryDirectory() as run_path:
        start_time = time.perf_counter()
        frame = load_frame(dataset_name)
        run = rayimb.tune(
            frame, trials=TRIAL_COUNT, holdout=True, out=run_path, quiet=True, **COMMON_SETTINGS
        )
        return compute_method_scores(run)["tuned"], time.perf_counter() - start_time


def score_peer(param_values, plan, splits):
    """Return the mean macro F1 of SDV with `param_values`, over `splits` and the classifiers of `plan`."""
    dataset = plan.data.dataset
    data = LabeledData(dataset.X, dataset.y, dataset.groups, dataset.kinds, dataset.classes)
    params = SDV_CTGAN.parse_params(param_values)
    scores = []
    with limit_to_one_thread():
        for split in splits:
            fold = Fold.from_split(data, split.train, split.test, split.seed)
            resampled = SDV_CTGAN.resample(fold.training_data, params)
            for classifier in plan.parts.classifiers.values():
                result = evaluate_classifier(fold, resampled, SDV_CTGAN, classifier, plan.objective)
                scores.append(result.scores["f1_macro"])
    return fmean(scores)


def convert_to_tune_domain(domain):
    if isinstance(domain, Categorical):
        return tune.choice(domain.choices)
    create_domain = tune.loguniform if domain.log else tune.uniform
    return create_domain(domain.low, domain.high)


def run_peer_search(dataset_name):
    """Run SDV's defaults and then random trials. Return the best's held-out score and trials per hour."""
    settings = TuneSettings.parse_values(**COMMON_SETTINGS | {"methods": SDV_CTGAN.name})
    dataset = load_dataset(load_frame(dataset_name), settings.read_options)
    plan = create_plan(create_run_data(dataset, None, settings), settings, resolve_parts(settings, {}))
    space = plan.search.spaces[SDV_CTGAN.name]
    domains = {name: convert_to_tune_domain(domain) for name, domain in space.domains.items()}
    rng = np.random.default_rng(0)
    trial_params = [space.initial_params]
    while len(trial_params) < PEER_TRIAL_COUNT:
        trial_params.append({name: domain.sample(random_state=rng) for name, domain in domains.items()})

    def run_trial(config):
        return {"score": score_peer(trial_params[config["trial_index"]], plan, plan.search.folds[0].splits)}

    with connect_cluster("local", cpus=CPU_COUNT), tempfile.TemporaryDirectory() as storage_path:
        results = tune.Tuner(
            run_trial,
            param_space={"trial_index": tune.grid_search(list(range(PEER_TRIAL_COUNT)))},
            run_config=tune.RunConfig(storage_path=storage_path, verbose=0),
        ).fit()
        hours = sum(result.metrics["time_total_s"] for result in results) / CPU_COUNT / SECONDS_PER_HOUR
        best_params = trial_params[results.get_best_result("score", "max").config["trial_index"]]
    return score_peer(best_params, plan, plan.final.splits), PEER_TRIAL_COUNT / hours


def benchmark_throughput():
    peer_score, peer_rate = run_peer_search(THROUGHPUT_DATASET)
    score, seconds = run_rayimb_search(THROUGHPUT_DATASET)
    results = pd.DataFrame(
        {
            "rayimb": [score, TRIAL_COUNT * SECONDS_PER_HOUR / seconds],
            "sdv": [peer_score, peer_rate],
        },
        index=["held-out F1", "trials an hour"],
    )
    results["ratio"] = results["rayimb"] / results["sdv"]
    results.to_csv(RESULTS_DIRECTORY / "trials-race.csv", float_format="%.4f")
    print(results.round(3))


def benchmark_gain(seeds):
    path = RESULTS_DIRECTORY / "trials-gain.csv"
    results = pd.read_csv(path, index_col=["table", "seed"])
    entries = [create_suite_entry(name, MAX_ROW_COUNT) for name in GAIN_DATASETS]
    for seed in seeds:
        with tempfile.TemporaryDirectory() as suite_path:
            suite = rayimb.benchmark(
                entries,
                out=suite_path,
                trials=TRIAL_COUNT,
                outer_folds=FOLD_COUNT,
                seed=seed,
                **COMMON_SETTINGS,
            )
            for name, run in suite.runs.items():
                results.loc[(name, seed), :] = compute_method_scores(run)
        results.to_csv(path, float_format="%.4f")
    results["gain"] = results["tuned"] - results["ctgan"]
    means = results.groupby("table", sort=False).mean()
    means.loc["mean"] = means.mean()
    print(means.round(4))
    print(f"Standard error of the gain over {len(results)} runs: {results['gain'].sem():.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=["race", "gain"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    options = parser.parse_args()
    cloudpickle.register_pickle_by_value(tables)
    if options.benchmark == "race":
        benchmark_throughput()
    else:
        benchmark_gain(options.seeds)


if __name__ == "__main__":
    main()
