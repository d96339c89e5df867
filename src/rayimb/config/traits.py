"""Traits that statistics, the report and the scheduler read instead of a part's name.

The manifest stores them, so reading a run needs none of the parts that it used.
"""

from dataclasses import dataclass
from typing import Literal

# The method name under which the best trial of a search is evaluated.
TUNED_METHOD = "tuned"

type SignificanceTest = Literal["corrected_t", "bootstrap"]


@dataclass(frozen=True)
class MethodTraits:
    """Properties of a `Method`.

    Attributes
    ----------
    is_baseline : bool
        Whether it trains on the unmodified rows. Other methods are tested against the best baseline.
    is_control : bool
        Whether it does nothing about class imbalance.
    adds_rows, removes_rows : bool
        Whether it may return synthetic rows, and whether it may drop real rows.
    uses_gpu : bool
        Whether its tasks reserve a fraction of a GPU.
    is_serializable : bool
        Whether a search that it wins saves a fitted sampler. Only rayimb's networks can.
    cost_rank : float
        The recommendation prefers the lowest rank among statistically equivalent methods. Built-in
        methods have ranks from 0 to 50.
    """

    is_baseline: bool = False
    is_control: bool = False
    adds_rows: bool = True
    removes_rows: bool = False
    uses_gpu: bool = False
    is_serializable: bool = False
    cost_rank: float = 25


@dataclass(frozen=True)
class MetricTraits:
    """Properties of a `Metric`.

    Attributes
    ----------
    greater_is_better : bool
        False for a loss or a cost.
    bounds : tuple of float or None
        The lowest and the highest possible score; None is unbounded. Intervals are clipped to them.
    response_method : {"predict", "predict_proba"}
        Whether the score depends on decisions or only on probabilities.
    class_scope : {"all", "positive"}
        Whether the score describes all classes or only the positive class.
    """

    greater_is_better: bool = True
    bounds: tuple[float | None, float | None] = (None, None)
    response_method: Literal["predict", "predict_proba"] = "predict"
    class_scope: Literal["all", "positive"] = "all"

    @property
    def sign(self) -> int:
        """The factor that makes a greater score a better score."""
        return 1 if self.greater_is_better else -1


@dataclass(frozen=True)
class SplitterTraits:
    """Properties of a `Splitter`.

    Attributes
    ----------
    description : str
        A noun phrase for the report, such as "5 stratified folds".
    significance_tests : tuple of {"corrected_t", "bootstrap"}
        The valid tests: the corrected t-test over several folds, and the bootstrap of one test set.
    """

    description: str = "custom splits"
    significance_tests: tuple[SignificanceTest, ...] = ("corrected_t", "bootstrap")
