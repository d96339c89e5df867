"""The types of the API parameters that take parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from sklearn.base import BaseEstimator

from rayimb.classifiers.base import ClassifierSpec
from rayimb.methods.base import Method
from rayimb.metrics.base import Metric


class SupportsSplit(Protocol):
    """A scikit-learn splitter or a `Splitter`."""

    split: Callable[..., Any]


type MethodLike = str | Method | BaseEstimator
type ClassifierLike = str | ClassifierSpec | BaseEstimator
type MetricLike = str | Metric | Callable[..., float]
type SplitterLike = int | str | SupportsSplit | Iterable[tuple[Any, Any]]
type OneOrMany[T] = T | Sequence[T] | Mapping[str, T]
