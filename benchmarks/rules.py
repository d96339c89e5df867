"""Measure the time of rule discovery, and what rules and the compression of heavy tails do to macro F1.

python benchmarks/rules.py time quality
"""

import argparse
import time
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from tables import ALL_DATASETS, limit_to_one_thread, load_public_dataset, subsample_rows

from rayimb.methods.training_data import TrainingData
from rayimb.preprocessing.table_codec import TableCodec
from rayimb.registry import get_part

SHAPES = ((1_000_000, 20), (100_000, 1_000))
MAX_TRAINING_ROWS = 2_000
SEEDS = range(2)
METHOD_NAMES = ("ctgan", "smote")


def measure_time():
    rng = np.random.default_rng(0)
    for row_count, column_count in SHAPES:
        samplers = (
            lambda size: rng.lognormal(3, 1, size).round(2),
            lambda size: rng.poisson(3, size),
            lambda size: rng.random(size) < 0.2,
            lambda size: pd.Categorical(rng.integers(0, 30, size)),
        )
        X = pd.DataFrame({f"x{index}": samplers[index % 4](row_count) for index in range(column_count)})
        X["total"] = (X["x0"] + X["x4"] + X["x8"]).round(2)
        kinds = {name: "numeric" if X[name].dtype.kind in "if" else "categorical" for name in X}
        start_time = time.perf_counter()
        codec = TableCodec.fit(X, kinds)
        matrix = codec.encode(X)
        encoded_time = time.perf_counter()
        codec = codec.fit_rules(matrix, (rng.random(row_count) < 0.01).astype(int))
        print(
            f"{row_count:,} x {column_count:,}: discovery {time.perf_counter() - encoded_time:.2f} s, "
            f"encoding {encoded_time - start_time:.2f} s. {codec.rule_set.describe_rules()}"
        )


def score_methods(X, y, train, test, seed):
    data = TrainingData.from_frame(X.iloc[train], y[train], classes=range(y.max() + 1), seed=seed)
    transform = data.feature_transformer.transform
    X_test = transform(data.codec.encode(X.iloc[test]))
    for name in METHOD_NAMES:
        method = get_part("method", name)
        result = method.resample(data, method.parse_params({}))
        X_train, y_train = transform(np.vstack([data.matrix, result.matrix])), np.r_[data.y, result.y]
        classifiers = (
            LogisticRegression(max_iter=1000),
            HistGradientBoostingClassifier(early_stopping=False),
        )
        scores = [
            f1_score(y[test], item.fit(X_train, y_train).predict(X_test), average="macro")
            for item in classifiers
        ]
        yield name, np.mean(scores)


def measure_quality():
    rows = []
    # No rule holds in these two.
    for name in (name for name in ALL_DATASETS if name not in ("car", "yeast")):
        X, y, _ = load_public_dataset(name)
        for seed in SEEDS:
            train, test = train_test_split(np.arange(len(y)), train_size=0.6, stratify=y, random_state=seed)
            train = subsample_rows(train, y, MAX_TRAINING_ROWS, seed)
            for is_enabled in (True, False):
                with ExitStack() as stack:
                    if not is_enabled:
                        stack.enter_context(
                            patch("rayimb.preprocessing.table_codec.discover_rules", lambda *_: [])
                        )
                        stack.enter_context(patch("rayimb.methods.neural.column_modes._MIN_NORMALITY", -1))
                    rows += [(name, is_enabled, *item) for item in score_methods(X, y, train, test, seed)]
    scores = pd.DataFrame(rows, columns=["set", "rules", "method", "f1"]).pivot_table(
        "f1", "set", ["rules", "method"]
    )
    gains = scores[True] - scores[False]
    print(pd.concat([gains, gains.agg(["mean", "sem"])]).round(4))


def main():
    benchmarks = {"time": measure_time, "quality": measure_quality}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="+", choices=benchmarks)
    with limit_to_one_thread():
        for name in parser.parse_args().benchmarks:
            benchmarks[name]()


if __name__ == "__main__":
    main()
