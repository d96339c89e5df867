"""The built-in classifiers: scikit-learn's defaults, with a bounded training cost on large tables."""

import math
from collections.abc import Mapping
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.config.search_space import FloatRange, IntRange, SearchSpace

MAX_EXACT_SVM_ROWS = 6_000
MAX_KERNEL_COMPONENTS = 300
MAX_ROWS_PER_TREE = 20_000
# Below this minority fraction, boosting diverges without a penalty: its leaves divide by tiny Hessians.
MIN_UNPENALIZED_FRACTION = 0.01
MLP_SAMPLE_BUDGET = 1_000_000
MIN_MLP_EPOCHS = 5
MAX_MLP_EPOCHS = 200


class LogisticSpec(ClassifierSpec):
    """Logistic regression."""

    name = "logistic"

    def get_search_space(self) -> SearchSpace:
        return {"C": FloatRange(0.01, 100.0, log=True)}

    def create_estimator(self, context: ClassifierContext) -> LogisticRegression:
        return LogisticRegression(max_iter=1000)


class TreeSpec(ClassifierSpec):
    """An unpruned decision tree."""

    name = "tree"

    def get_search_space(self) -> SearchSpace:
        return {"min_samples_leaf": IntRange(1, 50, log=True)}

    def create_estimator(self, context: ClassifierContext) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(random_state=context.seed)


class ForestSpec(ClassifierSpec):
    """A random forest whose bootstrap samples have `MAX_ROWS_PER_TREE` rows above that many balanced rows."""

    name = "forest"

    def get_search_space(self) -> SearchSpace:
        return {"min_samples_leaf": IntRange(1, 20, log=True), "max_features": FloatRange(0.1, 0.7)}

    def create_estimator(self, context: ClassifierContext) -> RandomForestClassifier:
        max_samples = MAX_ROWS_PER_TREE if context.balanced_row_count > MAX_ROWS_PER_TREE else None
        return RandomForestClassifier(max_samples=max_samples, random_state=context.seed)

    def reduce_training_cost(self, estimator: Any, fraction: float) -> Any:
        return estimator.set_params(n_estimators=math.ceil(fraction * estimator.n_estimators))

    def set_estimator_params(self, estimator: Any, values: Mapping[str, Any]) -> Any:
        # scikit-learn rejects max_samples together with bootstrap=False.
        if not values.get("bootstrap", True):
            estimator.set_params(max_samples=None)
        return estimator.set_params(**values)


class BoostingSpec(ClassifierSpec):
    """Histogram gradient boosting."""

    name = "boosting"

    def get_search_space(self) -> SearchSpace:
        return {
            "learning_rate": FloatRange(0.02, 0.3, log=True),
            "max_leaf_nodes": IntRange(4, 64, log=True),
            "min_samples_leaf": IntRange(5, 100, log=True),
        }

    def create_estimator(self, context: ClassifierContext) -> HistGradientBoostingClassifier:
        # The default enables early stopping on large tables only, and would validate on synthetic rows.
        return HistGradientBoostingClassifier(
            early_stopping=False,
            l2_regularization=1.0 if context.minority_fraction < MIN_UNPENALIZED_FRACTION else 0.0,
            random_state=context.seed,
        )

    def reduce_training_cost(self, estimator: Any, fraction: float) -> Any:
        return estimator.set_params(
            max_iter=math.ceil(fraction * estimator.max_iter),
            learning_rate=estimator.learning_rate / math.sqrt(fraction),
        )


class MlpSpec(ClassifierSpec):
    """A multi-layer perceptron with the epochs that `MLP_SAMPLE_BUDGET` samples of balanced rows allow."""

    name = "mlp"

    def get_search_space(self) -> SearchSpace:
        return {"alpha": FloatRange(1e-5, 1.0, log=True)}

    def create_estimator(self, context: ClassifierContext) -> MLPClassifier:
        epoch_count = min(
            max(MLP_SAMPLE_BUDGET // context.balanced_row_count, MIN_MLP_EPOCHS), MAX_MLP_EPOCHS
        )
        return MLPClassifier(max_iter=epoch_count, random_state=context.seed)


class SvmSpec(ClassifierSpec):
    """An RBF support vector machine, with an approximate kernel above `MAX_EXACT_SVM_ROWS` balanced rows."""

    name = "svm"

    def get_search_space(self) -> SearchSpace:
        return {"C": FloatRange(0.1, 100.0, log=True)}

    def create_estimator(self, context: ClassifierContext) -> SVC | Pipeline:
        if context.balanced_row_count <= MAX_EXACT_SVM_ROWS:
            return SVC(random_state=context.seed)
        kernel = Nystroem(
            gamma=1 / context.column_count,
            n_components=min(MAX_KERNEL_COMPONENTS, context.row_count),
            random_state=context.seed,
        )
        return make_pipeline(kernel, LinearSVC(dual=False, tol=1e-3))

    def get_note(self, context: ClassifierContext) -> str | None:
        if context.balanced_row_count <= MAX_EXACT_SVM_ROWS:
            return None
        return f"Above {MAX_EXACT_SVM_ROWS:,} rows, svm uses a Nystroem approximation of its kernel."

    def set_estimator_params(self, estimator: Any, values: Mapping[str, Any]) -> Any:
        """Set the `SVC` parameters `values`. An approximation takes those that one of its steps has."""
        if isinstance(estimator, SVC):
            return estimator.set_params(**values)
        step_values = dict(values)
        # These values select a default in SVC, and are invalid in Nystroem and LinearSVC.
        if isinstance(step_values.get("gamma"), str):
            del step_values["gamma"]
        if step_values.get("max_iter") == -1:
            del step_values["max_iter"]
        for _, step in estimator.steps:
            valid_names = step.get_params()
            step.set_params(**{name: value for name, value in step_values.items() if name in valid_names})
        return estimator


SVM = SvmSpec()
LOGISTIC = LogisticSpec()
FOREST = ForestSpec()
MLP = MlpSpec()
TREE = TreeSpec()
BOOSTING = BoostingSpec()
