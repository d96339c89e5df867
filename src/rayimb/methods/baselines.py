"""Methods that train on the unmodified rows."""

from dataclasses import dataclass

from rayimb.config.traits import MethodTraits
from rayimb.methods.base import Method, MethodParams, ResampleResult
from rayimb.methods.training_data import TrainingData


@dataclass(frozen=True)
class BaselineMethod(Method[MethodParams]):
    """A method that neither adds nor removes rows, and therefore ignores `sampling_strategy`."""

    name: str
    traits: MethodTraits
    class_weights: bool = False
    tunes_threshold: bool = False

    def get_default_sampling_strategy(self) -> None:
        return None

    def resample(self, data: TrainingData, params: MethodParams, device: str = "cpu") -> ResampleResult:
        return ResampleResult.create_empty(data)


NO_RESAMPLING = BaselineMethod(
    "none", MethodTraits(is_baseline=True, is_control=True, adds_rows=False, cost_rank=0)
)
CLASS_WEIGHT = BaselineMethod(
    "class-weight", MethodTraits(is_baseline=True, adds_rows=False, cost_rank=1), class_weights=True
)
TUNED_THRESHOLD = BaselineMethod(
    "threshold", MethodTraits(is_baseline=True, adds_rows=False, cost_rank=2), tunes_threshold=True
)
