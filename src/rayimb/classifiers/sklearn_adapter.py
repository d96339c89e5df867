"""The adapter that makes any scikit-learn classifier a `ClassifierSpec`."""

from typing import Any

from sklearn.base import clone

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.errors import InputError, format_exception_message
from rayimb.registry import get_part, rename_part


class SklearnClassifier(ClassifierSpec):
    """Clones of `estimator`, in which every `random_state` that is None is set to the fold's seed."""

    def __init__(self, estimator: Any, name: str | None = None) -> None:
        self.name = name or type(estimator).__name__
        # The clone has no fitted state to transfer to workers, and is isolated from the caller's changes.
        self.estimator = clone(estimator)

    def create_estimator(self, context: ClassifierContext) -> Any:
        estimator = clone(self.estimator)
        unseeded_names = [
            name
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded_names, context.seed))


def as_classifier(value: Any, name: str | None = None) -> ClassifierSpec:
    """Convert `value` to a `ClassifierSpec`.

    Parameters
    ----------
    value : str, ClassifierSpec or scikit-learn classifier
    name : str, optional
        The name in the run. The default for a scikit-learn classifier is its class name.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> as_classifier(GaussianNB()).name
    'GaussianNB'
    """
    if isinstance(value, str):
        return rename_part(get_part("classifier", value), name)
    if isinstance(value, ClassifierSpec):
        return rename_part(value, name or getattr(value, "name", type(value).__name__))
    if isinstance(value, type):
        raise InputError(f"classifiers contains the class {value.__name__}. Pass {value.__name__}() instead.")
    if not all(hasattr(value, attribute) for attribute in ("fit", "predict", "get_params")):
        raise InputError(
            f"classifiers contains {value!r}. Pass a name, a ClassifierSpec or a scikit-learn classifier."
        )
    try:
        return SklearnClassifier(value, name)
    except Exception as error:
        raise InputError(
            f"classifiers contains a {type(value).__name__} that sklearn.base.clone cannot copy. "
            f"{format_exception_message(error)}"
        ) from error
