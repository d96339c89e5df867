"""The interface of the classifiers that a run trains on resampled rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from rayimb.config.search_space import SearchSpace
from rayimb.errors import InputError, format_exception_message, format_suggestion
from rayimb.text import remove_addresses


@dataclass(frozen=True)
class ClassifierContext:
    """The training set for which an estimator is created.

    Attributes
    ----------
    row_count : int
        The number of training rows after resampling.
    balanced_row_count : int
        The number of rows if every class had the size of the majority class, and at least `row_count`. It is
        equal for all oversamplers on a fold, so a choice that depends on it does not bias their comparison.
    column_count : int
        The number of feature columns before one-hot encoding.
    seed : int
        The seed of the fold.
    categorical_columns : tuple of int
        The indices of the columns that hold category codes, for a classifier with `uses_native_features`.
    minority_fraction : float
        The smallest class's share of the fold's weight before resampling, which is equal for all methods.
    """

    row_count: int
    balanced_row_count: int
    column_count: int
    seed: int
    categorical_columns: tuple[int, ...] = ()
    minority_fraction: float = 0.5


_VALIDATION_CONTEXT = ClassifierContext(row_count=100, balanced_row_count=100, column_count=10, seed=0)


class ClassifierSpec(ABC):
    """A named factory of scikit-learn classifiers.

    A subclass sets `name` and defines `create_estimator`. The estimator is fitted on standardized, imputed
    and one-hot encoded features, with class indices as the target.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> class NearestNeighbors(ClassifierSpec):
    ...     name = "knn"
    ...
    ...     def create_estimator(self, context):
    ...         return KNeighborsClassifier(min(15, context.row_count))
    >>> context = ClassifierContext(row_count=9, balanced_row_count=12, column_count=2, seed=0)
    >>> NearestNeighbors().with_params({"weights": "distance"}).create_estimator(context)
    KNeighborsClassifier(n_neighbors=9, weights='distance')
    """

    kind: ClassVar[str] = "classifier"
    name: str
    # Whether the estimator tunes itself for the metric of the run.
    follows_objective: bool = False
    # Whether the estimator gets category codes and missing values, instead of one-hot, imputed features.
    uses_native_features: bool = False

    @abstractmethod
    def create_estimator(self, context: ClassifierContext) -> Any:
        """Return a new, unfitted scikit-learn classifier for the training set that `context` describes."""

    def get_note(self, context: ClassifierContext) -> str | None:
        """Return a sentence that the report displays for evaluations with `context`, or None."""
        return None

    def check_available(self) -> None:  # noqa: B027
        """Raise an `InputError` if an optional dependency is not installed."""

    def get_search_space(self) -> SearchSpace:
        """Return the domains that the setting `tune_classifiers` searches."""
        return {}

    def reduce_training_cost(self, estimator: Any, fraction: float) -> Any:
        """Return `estimator`, changed to train in about `fraction` of its time if that is possible."""
        return estimator

    def list_param_names(self, estimator: Any) -> Collection[str]:
        """Return the names that `set_estimator_params` accepts for `estimator`."""
        return estimator.get_params().keys()

    def set_estimator_params(self, estimator: Any, values: Mapping[str, Any]) -> Any:
        """Set the hyperparameters `values` on `estimator`, a result of `create_estimator`, and return it."""
        return estimator.set_params(**values)

    def with_params(self, values: Mapping[str, Any]) -> ClassifierSpec:
        """Return a specification whose estimators have the hyperparameters `values`.

        Raises
        ------
        InputError
            If the estimator has no parameter of a name in `values`, or rejects its value.
        """
        if not values:
            return self
        estimator = self.create_estimator(_VALIDATION_CONTEXT)
        valid_names = self.list_param_names(estimator)
        # A nested name such as "estimator__C" may only exist once its parent has been replaced.
        for name in values:
            if name not in valid_names and name.partition("__")[0] not in values.keys() - {name}:
                raise InputError(
                    f"The classifier {self.name!r} has no parameter {name!r}. "
                    f"{format_suggestion(name, valid_names, limit=30)}"
                )
        try:
            _validate_estimator_params(self.set_estimator_params(estimator, values))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Invalid params for the classifier {self.name!r}. {format_exception_message(error)}"
            ) from None
        return ParameterizedClassifier(self, values)

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in sorted(vars(self).items()))
        return remove_addresses(f"{type(self).__name__}({' '.join(attributes.split())})")


class ParameterizedClassifier(ClassifierSpec):
    """The estimators of `classifier`, with the hyperparameters `params` overridden."""

    def __init__(self, classifier: ClassifierSpec, params: Mapping[str, Any]) -> None:
        self.name = classifier.name
        self.follows_objective = classifier.follows_objective
        self.uses_native_features = classifier.uses_native_features
        self.classifier = classifier
        self.params = dict(params)

    def create_estimator(self, context: ClassifierContext) -> Any:
        return self.set_estimator_params(self.classifier.create_estimator(context), self.params)

    def get_note(self, context: ClassifierContext) -> str | None:
        return self.classifier.get_note(context)

    def get_search_space(self) -> SearchSpace:
        return {
            name: domain
            for name, domain in self.classifier.get_search_space().items()
            if name not in self.params
        }

    def reduce_training_cost(self, estimator: Any, fraction: float) -> Any:
        return self.classifier.reduce_training_cost(estimator, fraction)

    def list_param_names(self, estimator: Any) -> Collection[str]:
        return self.classifier.list_param_names(estimator)

    def set_estimator_params(self, estimator: Any, values: Mapping[str, Any]) -> Any:
        return self.classifier.set_estimator_params(estimator, values)


class ReducedClassifier(ParameterizedClassifier):
    """The estimators of `classifier` at `fraction` of their training cost, which suffice to prune trials."""

    def __init__(self, classifier: ClassifierSpec, fraction: float) -> None:
        super().__init__(classifier, {})
        self.fraction = fraction

    def create_estimator(self, context: ClassifierContext) -> Any:
        return self.reduce_training_cost(self.classifier.create_estimator(context), self.fraction)


def _validate_estimator_params(estimator: Any) -> None:
    """Check the parameter constraints that `estimator` and its nested estimators declare.

    scikit-learn has no public function for this. Without the private one, `fit` reports the error instead.
    """
    for component in (estimator, *estimator.get_params().values()):
        declares_constraints = hasattr(component, "_parameter_constraints")
        if (
            declares_constraints
            and not isinstance(component, type)
            and hasattr(component, "_validate_params")
        ):
            component._validate_params()
