"""The interfaces for user-defined methods, classifiers, splitters and metrics. See docs/extending.md."""

from rayimb.classifiers.base import ClassifierContext, ClassifierSpec
from rayimb.config.search_space import Categorical, FloatRange, IntRange
from rayimb.config.traits import MethodTraits, MetricTraits, SplitterTraits
from rayimb.methods.base import DataShape, IterativeMethod, Method, MethodParams, ResampleResult
from rayimb.methods.training_data import TrainingData
from rayimb.metrics.base import Metric, Predictions
from rayimb.registry import register
from rayimb.splitters.base import SplitInput, Splitter

__all__ = [
    "Categorical",
    "ClassifierContext",
    "ClassifierSpec",
    "DataShape",
    "FloatRange",
    "IntRange",
    "IterativeMethod",
    "Method",
    "MethodParams",
    "MethodTraits",
    "Metric",
    "MetricTraits",
    "Predictions",
    "ResampleResult",
    "SplitInput",
    "Splitter",
    "SplitterTraits",
    "TrainingData",
    "register",
]
