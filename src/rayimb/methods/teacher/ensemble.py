"""The teacher. Its members validate on inner folds that respect the groups and the time order of the rows."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from rayimb.errors import TrainingError
from rayimb.methods.objective import Objective
from rayimb.methods.teacher.boosting import BoostingMember
from rayimb.methods.teacher.features import FeatureEncoder, FeatureViews
from rayimb.methods.teacher.member import EstimatorMember, Member, MemberData
from rayimb.methods.teacher.networks import NetworkMember
from rayimb.methods.teacher.stacking import Stacker
from rayimb.metrics.base import Metric, Predictions
from rayimb.metrics.expected_decisions import draw_labeled_rows, tune_smoothed_class_weights
from rayimb.preprocessing.row_values import RowValues
from rayimb.splitters.base import IndexPair, SplitInput
from rayimb.splitters.inner_splits import concatenate_test_sets, make_inner_splits
from rayimb.splitters.subsampling import cap_class_sizes

_FOLD_COUNT = 5
_LARGE_TABLE_FOLD_COUNT = 3
_LARGE_ROW_COUNT = 10_000
# The training rows are subsampled to this budget, in which a class counts as `_ELEMENTS_PER_CLASS` features.
_ELEMENT_BUDGET = 5_000_000
_ELEMENTS_PER_CLASS = 10
_ROW_COUNT_BOUNDS = (4_000, 60_000)
# A class whose weights are all 0 in an inner fold would be absent from its models.
_MIN_ROW_WEIGHT = 1e-9
_MAX_ROWS_PER_TREE = 10_000
_PREDICTION_BATCH_SIZE = 8_192


@dataclass(eq=False)
class Teacher:
    """A fitted teacher. It holds training rows, and is therefore never saved.

    Attributes
    ----------
    class_indices : ndarray
        The classes that have training rows, in the order of the members' outputs.
    decision_weights : ndarray of shape (n_classes,)
        The decision is `argmax(probabilities * decision_weights)`. It is tuned for `metric`.
    validation_predictions : Predictions
        The out-of-fold probabilities of the training rows.
    """

    encoder: FeatureEncoder
    members: list[Member]
    stacker: Stacker
    class_indices: np.ndarray
    decision_weights: np.ndarray
    metric: Metric
    validation_predictions: Predictions

    @classmethod
    def fit(
        cls,
        get_features: Callable[[np.ndarray], np.ndarray],
        rows: SplitInput,
        objective: Objective,
        *,
        row_values: RowValues,
        seed: int,
        device: str = "cpu",
        estimator: Any = None,
    ) -> Self:
        """Fit on `rows`, subsampled if there are many.

        Parameters
        ----------
        get_features : callable
            Maps indices into `rows` to their standardized features.
        rows : SplitInput
        objective : Objective
        row_values : RowValues
        seed : int
        device : str
            The torch device on which the networks train.
        estimator : scikit-learn classifier, optional
            It replaces the default members.
        """
        rng = np.random.default_rng(seed)
        class_indices, y = np.unique(rows.y, return_inverse=True)
        if len(class_indices) < 2:
            raise TrainingError("The teacher cannot be fitted: all training rows have the same class.")
        indices = _subsample_rows(y, get_features(np.arange(1)).shape[1], rng)
        X = get_features(indices)
        sampled_values = row_values.select_rows(indices)
        weights = sampled_values.normalize_weights()
        weights = np.ones(len(X)) if weights is None else np.maximum(weights, _MIN_ROW_WEIGHT)
        encoder = FeatureEncoder.fit(X, y[indices], rng)
        data = MemberData(FeatureViews(X, encoder), y[indices], weights, len(class_indices), seed, device)
        groups, timestamps = (None if key is None else key[indices] for key in (rows.groups, rows.timestamps))
        fold_count = _LARGE_TABLE_FOLD_COUNT if len(X) > _LARGE_ROW_COUNT else _FOLD_COUNT
        pairs = make_inner_splits(
            SplitInput(data.y, groups, timestamps=timestamps), objective.splitter, seed, fold_count
        )

        members = (
            _create_members(data, pairs) if estimator is None else [EstimatorMember("original", estimator)]
        )
        with _configure_fitting(1 if estimator is None else None):
            member_probabilities = np.array([member.fit_folds(data, pairs) for member in members])
            scored_rows = concatenate_test_sets(pairs)
            scored_y = data.y[scored_rows]
            member_prior = np.bincount(data.y, weights) / weights.sum()
            prior = np.bincount(y, row_values.weights) / np.bincount(y, row_values.weights).sum()
            stacker = Stacker.fit(member_probabilities, scored_y, weights[scored_rows], member_prior, prior)
            is_retained = stacker.member_weights > 0
            members = list(compress(members, is_retained))
            if len(np.unique(np.concatenate([train for train, _ in pairs]))) < len(X):
                # No fold of a split by time trains on the latest rows.
                for member in members:
                    member.refit(data)

        probabilities = np.zeros((len(scored_y), objective.n_classes))
        probabilities[:, class_indices] = stacker.predict_proba(member_probabilities[is_retained])
        predictions = Predictions(
            class_indices[scored_y],
            probabilities,
            probabilities.argmax(axis=1),
            objective.positive_class,
            objective.classes,
            weights=None if row_values.weights is None else weights[scored_rows],
            columns=sampled_values.select_rows(scored_rows).columns,
        )
        # The threshold has less noise if half of each label is the one that the probabilities expect.
        label_weights = probabilities + np.eye(objective.n_classes)[predictions.y]
        draws = draw_labeled_rows(predictions, label_weights * (prior / member_prior)[scored_y, None], rng)
        decision_weights = tune_smoothed_class_weights(draws, objective.metric, rng)
        return cls(encoder, members, stacker, class_indices, decision_weights, objective.metric, predictions)

    def refit_members(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> None:
        """Fit the members on other rows. The probabilities then follow their weighted class frequencies."""
        class_indices, y = np.unique(y, return_inverse=True)
        if not np.array_equal(class_indices, self.class_indices):
            raise TrainingError("The resampled rows do not have the same classes as the real rows.")
        indices = _subsample_rows(y, X.shape[1], np.random.default_rng(seed))
        # The stacker expects members that have trained on a subsample by class.
        class_factors = (
            np.bincount(y) / np.bincount(y[indices]) * self.stacker.member_prior / self.stacker.prior
        )
        weights = weights[indices] * class_factors[y[indices]]
        features = FeatureViews(X[indices], self.encoder)
        data = MemberData(features, y[indices], weights / weights.mean(), len(class_indices), seed, "cpu")
        with _configure_fitting(1):
            for member in self.members:
                member.refit(data)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        """Map standardized features to calibrated probabilities, of shape (row_count, n_classes)."""
        probabilities = np.zeros((len(X), len(self.decision_weights)))
        for start in range(0, len(X), _PREDICTION_BATCH_SIZE):
            batch = slice(start, start + _PREDICTION_BATCH_SIZE)
            features = FeatureViews(X[batch], self.encoder)
            # The reshape covers a teacher without members, which predicts the class frequencies.
            member_probabilities = np.reshape(
                [member.predict_proba(features) for member in self.members],
                (len(self.members), len(X[batch]), len(self.class_indices)),
            )
            probabilities[batch, self.class_indices] = self.stacker.predict_proba(member_probabilities)
        return probabilities


def _subsample_rows(y: np.ndarray, feature_count: int, rng: np.random.Generator) -> np.ndarray:
    width = feature_count + _ELEMENTS_PER_CLASS * (y.max() + 1)
    return np.sort(cap_class_sizes(y, int(np.clip(_ELEMENT_BUDGET // width, *_ROW_COUNT_BOUNDS)), rng))


@contextmanager
def _configure_fitting(thread_count: int | None) -> Iterator[None]:
    """Limit the threads, because many small fits are faster on one, and hide warnings about tiny classes."""
    with threadpool_limits(thread_count), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, module="sklearn")
        yield


def _create_members(data: MemberData, pairs: Sequence[IndexPair]) -> list[Member]:
    forest_params: dict[str, Any] = {"criterion": "entropy", "min_samples_leaf": 2}
    if len(data.y) > _LARGE_ROW_COUNT:
        forest_params |= {"bootstrap": True, "max_samples": _MAX_ROWS_PER_TREE, "min_samples_leaf": 3}

    def create_logistic_path(*inverse_penalties: float) -> list[LogisticRegression]:
        return [LogisticRegression(C=value, max_iter=60, tol=1e-3) for value in inverse_penalties]

    members: list[Member] = [
        EstimatorMember("ranks", RandomForestClassifier(24, **forest_params)),
        EstimatorMember("ranks", ExtraTreesClassifier(24, max_features=0.4, **forest_params)),
        BoostingMember(learning_rate=0.1, leaf_count=10, extra_trees=False),
        BoostingMember(learning_rate=0.12, leaf_count=16, extra_trees=True),
        EstimatorMember("piecewise", *create_logistic_path(0.03, 0.2, 1.5, 10)),
        EstimatorMember("gaussian", *create_logistic_path(1, 6, 40, 300)),
        EstimatorMember("laplacian", *create_logistic_path(2, 15, 100)),
        NetworkMember(),
    ]
    # Discriminant analysis needs more rows than classes.
    if min(len(train) for train, _ in pairs) > data.n_classes:
        members.append(EstimatorMember("scaled", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)))
    return members
