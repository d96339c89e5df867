"""LightGBM, XGBoost and CatBoost with native categories and missing values. Each is imported on first use."""

import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.classifiers.estimator_fitting import WeightedRows
from rayimb.config.search_space import FloatRange, IntRange, SearchSpace
from rayimb.errors import InputError

_MAX_ITERATIONS = 1000
_DEFAULT_ITERATIONS = 100
_MIN_ITERATIONS = 10
_EARLY_STOPPING_ROUNDS = 30
# The final model trains on more rows than the one that stopped early.
_ITERATION_FACTOR = 1.2


class Booster(ClassifierMixin, BaseEstimator, ABC):
    """A gradient boosting library as a classifier of a matrix whose `categorical_columns` hold codes.

    `params` override the library's parameters. Without `n_estimators`, a run calls `select_iteration_count`.
    """

    library: ClassVar[str]
    # The class of the library whose constructor lists the valid `params`.
    sklearn_class_name: ClassVar[str]
    default_space: ClassVar[SearchSpace]

    def __init__(
        self,
        categorical_columns: tuple[int, ...] = (),
        params: Mapping[str, Any] | None = None,
        n_estimators: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.categorical_columns = categorical_columns
        self.params = params
        self.n_estimators = n_estimators
        self.random_state = random_state

    @abstractmethod
    def _train_model(
        self, train: WeightedRows, iteration_count: int, validation: WeightedRows | None
    ) -> tuple[Any, int]:
        """Return the model and, if it stops early on `validation`, its best number of iterations."""

    @abstractmethod
    def _predict(self, X: np.ndarray) -> np.ndarray:
        """Return the probabilities of all classes, or only of the second of two."""

    @abstractmethod
    def dump_model(self) -> bytes:
        """Return the fitted model in the library's own format."""

    @abstractmethod
    def _parse_model(self, content: bytes) -> Any:
        """Return the library's model for the result of `dump_model`."""

    def load_model(self, content: bytes, classes: np.ndarray) -> Self:
        """Restore the fitted state from the result of `dump_model` and its `classes`."""
        self.model_ = self._parse_model(content)
        self.classes_ = classes
        return self

    def select_iteration_count(self, train: WeightedRows, validation: WeightedRows) -> None:
        """Set `n_estimators` by early stopping. `train` must have every class of `validation`."""
        self.classes_ = np.unique(train.y)
        train, validation = (
            rows._replace(y=np.searchsorted(self.classes_, rows.y)) for rows in (train, validation)
        )
        _, best_count = self._train_model(train, _MAX_ITERATIONS, validation)
        self.n_estimators = max(round(_ITERATION_FACTOR * best_count), _MIN_ITERATIONS)

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        rows = WeightedRows(X, y, np.ones(len(y)) if sample_weight is None else sample_weight)
        self.model_, _ = self._train_model(rows, self.n_estimators or _DEFAULT_ITERATIONS, None)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        probabilities = self._predict(X).astype(float)
        return (
            np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class LightGbmBooster(Booster):
    library = "lightgbm"
    sklearn_class_name = "LGBMClassifier"
    default_space: ClassVar = {
        "num_leaves": IntRange(4, 128, log=True),
        "learning_rate": FloatRange(0.02, 0.2, log=True),
        "min_child_samples": IntRange(5, 100, log=True),
        "colsample_bytree": FloatRange(0.4, 1.0),
    }

    def _train_model(
        self, train: WeightedRows, iteration_count: int, validation: WeightedRows | None
    ) -> tuple[Any, int]:
        import lightgbm

        class_count = len(self.classes_)
        params = {
            **(
                {"objective": "binary"}
                if class_count == 2
                else {"objective": "multiclass", "num_class": class_count}
            ),
            **{
                "learning_rate": 0.05,
                "colsample_bytree": 0.8,
                "reg_lambda": 1.0,
                "random_state": self.random_state,
            },
            **{"deterministic": True, "force_col_wise": True, "verbosity": -1, **(self.params or {})},
        }
        dataset = lightgbm.Dataset(
            train.X,
            train.y,
            weight=train.weights,
            categorical_feature=list(self.categorical_columns),
            params=params,
        )
        options: dict[str, Any] = {}
        if validation is not None:
            options["valid_sets"] = [dataset.create_valid(validation.X, validation.y, validation.weights)]
            options["callbacks"] = [lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)]
        model = lightgbm.train(params, dataset, iteration_count, **options)
        return model, model.best_iteration

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(X)

    def dump_model(self) -> bytes:
        return self.model_.model_to_string().encode()

    def _parse_model(self, content: bytes) -> Any:
        return import_module(self.library).Booster(model_str=content.decode())


class XgboostBooster(Booster):
    library = "xgboost"
    sklearn_class_name = "XGBClassifier"
    default_space: ClassVar = {
        "max_depth": IntRange(2, 10),
        "learning_rate": FloatRange(0.02, 0.2, log=True),
        "min_child_weight": FloatRange(0.1, 20.0, log=True),
        "colsample_bytree": FloatRange(0.4, 1.0),
    }

    def _train_model(
        self, train: WeightedRows, iteration_count: int, validation: WeightedRows | None
    ) -> tuple[Any, int]:
        import xgboost

        class_count = len(self.classes_)
        is_binary = class_count == 2
        params = {
            **(
                {"objective": "binary:logistic"}
                if is_binary
                else {"objective": "multi:softprob", "num_class": class_count}
            ),
            **{
                "learning_rate": 0.05,
                "colsample_bytree": 0.8,
                "seed": self.random_state,
                **(self.params or {}),
            },
        }
        options: dict[str, Any] = {}
        if validation is not None:
            options["evals"] = [(self._create_matrix(*validation), "validation")]
            options["early_stopping_rounds"] = _EARLY_STOPPING_ROUNDS
        model = xgboost.train(
            params, self._create_matrix(*train), iteration_count, verbose_eval=False, **options
        )
        return model, model.best_iteration + 1 if options else iteration_count

    def _create_matrix(self, X: np.ndarray, y: Any = None, weights: Any = None) -> Any:
        types = ["c" if index in self.categorical_columns else "q" for index in range(X.shape[1])]
        return import_module(self.library).DMatrix(
            X, y, weight=weights, feature_types=types, enable_categorical=True
        )

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(self._create_matrix(X))

    def dump_model(self) -> bytes:
        return bytes(self.model_.save_raw("ubj"))

    def _parse_model(self, content: bytes) -> Any:
        return import_module(self.library).Booster(model_file=bytearray(content))


class CatBoostBooster(Booster):
    library = "catboost"
    sklearn_class_name = "CatBoostClassifier"
    default_space: ClassVar = {
        "depth": IntRange(3, 8),
        "learning_rate": FloatRange(0.03, 0.2, log=True),
        "l2_leaf_reg": FloatRange(1.0, 30.0, log=True),
    }

    def _train_model(
        self, train: WeightedRows, iteration_count: int, validation: WeightedRows | None
    ) -> tuple[Any, int]:
        from catboost import CatBoostClassifier

        params = {
            **{
                "learning_rate": 0.08,
                "random_seed": self.random_state,
                "verbose": False,
                "allow_writing_files": False,
            },
            # CatBoost ignores this variable, with which Ray limits a task to its CPUs.
            "thread_count": int(os.environ.get("OMP_NUM_THREADS") or -1),
            **(self.params or {}),
        }
        options: dict[str, Any] = {}
        if validation is not None:
            options = {
                "eval_set": self._create_pool(*validation),
                "early_stopping_rounds": _EARLY_STOPPING_ROUNDS,
            }
        model = CatBoostClassifier(iterations=iteration_count, **params).fit(
            self._create_pool(*train), **options
        )
        return model, model.tree_count_

    def _create_pool(self, X: np.ndarray, y: Any = None, weights: Any = None) -> Any:
        frame = pd.DataFrame(X)
        for index in self.categorical_columns:
            frame[index] = frame[index].fillna(-1).astype(np.int64)
        return import_module(self.library).Pool(frame, y, list(self.categorical_columns), weight=weights)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict_proba(self._create_pool(X))

    def dump_model(self) -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            self.model_.save_model(path := str(Path(directory, "model.cbm")))
            return Path(path).read_bytes()

    def _parse_model(self, content: bytes) -> Any:
        return import_module(self.library).CatBoostClassifier().load_model(blob=content)


class BoosterSpec(ClassifierSpec):
    """The classifier of `booster_class`, whose `params` have the names of the library's scikit-learn API."""

    uses_native_features = True

    def __init__(self, booster_class: type[Booster]) -> None:
        self.name = booster_class.library
        self.booster_class = booster_class

    def check_available(self) -> None:
        check_library_installed(self.booster_class.library)

    def create_estimator(self, context: ClassifierContext) -> Booster:
        return self.booster_class(context.categorical_columns, random_state=context.seed)

    def get_search_space(self) -> SearchSpace:
        return self.booster_class.default_space

    def list_param_names(self, estimator: Any) -> Collection[str]:
        self.check_available()
        library_class = getattr(import_module(estimator.library), estimator.sklearn_class_name)
        names = {*library_class().get_params(), *signature(library_class).parameters}
        return sorted(names - {"class_weight", "iterations", "early_stopping_rounds", "kwargs"})

    def set_estimator_params(self, estimator: Any, values: Mapping[str, Any]) -> Any:
        params = {**(estimator.params or {}), **values}
        return estimator.set_params(
            n_estimators=params.pop("n_estimators", estimator.n_estimators), params=params
        )


def check_library_installed(library: str) -> None:
    """Raise an `InputError` if the optional `library` is missing."""
    if find_spec(library) is None:
        raise InputError(f"This classifier requires {library}. Install it with: pip install {library}")


BOOSTER_CLASSES = {booster.library: booster for booster in (LightGbmBooster, XgboostBooster, CatBoostBooster)}
LIGHTGBM, XGBOOST, CATBOOST = map(BoosterSpec, BOOSTER_CLASSES.values())
