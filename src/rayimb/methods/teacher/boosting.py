"""LightGBM as a member of the teacher. All folds stop early at the same iteration."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# LightGBM links to the OpenMP runtime libgomp, which torch provides on a system that lacks it.
import torch  # noqa: F401

# isort: split
import lightgbm

from rayimb.methods.teacher.features import FeatureViews
from rayimb.methods.teacher.member import Member, MemberData
from rayimb.splitters.base import IndexPair

_MAX_ITERATIONS = 300
_MIN_ITERATIONS = 15
# An iteration fits one tree per class, so many classes get fewer iterations at a higher learning rate.
_MAX_TREE_COUNT = 1200
_MAX_LEARNING_RATE = 0.3
_EARLY_STOPPING_ROUNDS = 15
_LARGE_ROW_COUNT = 10_000


class BoostingMember(Member):
    """A bag of LightGBM models. With `extra_trees`, the split thresholds are random."""

    view_name = "ranks"

    def __init__(self, *, learning_rate: float, leaf_count: int, extra_trees: bool) -> None:
        self.learning_rate = learning_rate
        self.leaf_count = leaf_count
        self.extra_trees = extra_trees

    def fit_folds(self, data: MemberData, pairs: Sequence[IndexPair]) -> np.ndarray:
        max_iterations = int(np.clip(_MAX_TREE_COUNT // data.n_classes, _MIN_ITERATIONS, _MAX_ITERATIONS))
        self.params = self._create_params(data, max_iterations)
        bag: Any = lightgbm.cv(
            self.params,
            self._create_dataset(data),
            max_iterations,
            folds=list(pairs),
            callbacks=[lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)],
            return_cvbooster=True,
        )["cvbooster"]
        self.iteration_count = bag.best_iteration if bag.best_iteration > 0 else max_iterations
        self.boosters = [booster.free_dataset() for booster in bag.boosters]
        X = data.features.ranks
        return np.concatenate(
            [self._predict(booster, X[test]) for booster, (_, test) in zip(self.boosters, pairs, strict=True)]
        )

    def refit(self, data: MemberData) -> None:
        self.boosters = [
            lightgbm.train(self.params | {"seed": index}, self._create_dataset(data), self.iteration_count)
            for index in range(len(self.boosters))
        ]

    def predict_proba(self, features: FeatureViews) -> np.ndarray:
        return np.mean([self._predict(booster, features.ranks) for booster in self.boosters], axis=0)

    def dump_models(self) -> list[str]:
        """Return the models of the bag in LightGBM's text format."""
        return [booster.model_to_string(self.iteration_count) for booster in self.boosters]

    def _predict(self, booster: Any, X: np.ndarray) -> np.ndarray:
        probabilities = booster.predict(X, num_iteration=self.iteration_count)
        return (
            np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
        )

    def _create_dataset(self, data: MemberData) -> lightgbm.Dataset:
        return lightgbm.Dataset(data.features.ranks, data.y, weight=data.weights, params=self.params)

    def _create_params(self, data: MemberData, max_iterations: int) -> dict[str, Any]:
        is_large = len(data.y) > _LARGE_ROW_COUNT
        learning_rate = self.learning_rate * np.sqrt(_MAX_ITERATIONS / max_iterations)
        return {
            "objective": "binary" if data.n_classes == 2 else "multiclass",
            "num_class": 1 if data.n_classes == 2 else data.n_classes,
            "learning_rate": min(learning_rate, _MAX_LEARNING_RATE),
            "num_leaves": self.leaf_count * (2 if is_large else 1),
            "extra_trees": self.extra_trees,
            "max_bin": 255 if is_large else 63,
            "min_data_in_leaf": 5,
            "min_data_in_bin": 1,
            "lambda_l2": 2,
            "feature_fraction": min(0.6, 100 / data.features.ranks.shape[1]),
            "feature_pre_filter": False,
            "bagging_fraction": 0.8,
            "bagging_freq": 1,
            "seed": data.seed % 2**31,
            # One thread is faster at these sizes, and makes the trees independent of the machine.
            "num_threads": 1,
            "force_col_wise": True,
            "verbosity": -1,
        }
