"""The objective of a run, which methods and classifiers follow when they validate on inner folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rayimb.metrics.base import Metric
from rayimb.metrics.decision import F1_MACRO
from rayimb.schema.class_labels import find_minority_class
from rayimb.splitters.base import Splitter
from rayimb.splitters.stratified import StratifiedSplitter


@dataclass(frozen=True)
class Objective:
    """What a run optimizes.

    Attributes
    ----------
    metric : Metric
    positive_class : int
        The class index that positive-class metrics describe.
    n_classes : int
    splitter : Splitter
        The run's splitter, whose inner splitter provides out-of-fold predictions.
    classes : sequence
        The original label values.
    """

    metric: Metric
    positive_class: int
    n_classes: int
    splitter: Splitter
    classes: Sequence[Any]

    @classmethod
    def create_default(cls, y: np.ndarray, classes: Sequence[Any], metric: Metric = F1_MACRO) -> Self:
        """Create the objective outside a run: `metric` of the minority class of `y`, on stratified folds."""
        positive_class = find_minority_class(np.bincount(y), prefer_last=True)
        return cls(metric, positive_class, len(classes), StratifiedSplitter(), classes)
