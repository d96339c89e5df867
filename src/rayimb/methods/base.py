"""The interface of a method that handles class imbalance."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from rayimb.config.base import Options, drop_none_values
from rayimb.config.parsers import SamplingStrategy
from rayimb.config.search_space import SAMPLING_STRATEGY, FloatRange, ParamValues, SearchSpace
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError, format_suggestion
from rayimb.methods.sampling_strategy import check_synthetic_size, compute_sample_counts
from rayimb.methods.training_data import TrainingData
from rayimb.text import remove_addresses

ALREADY_BALANCED_NOTE = "No rows were added: the class counts already satisfy sampling_strategy."


class MethodParams(Options):
    """The validated parameters of a method. A subclass adds a typed field for every hyperparameter.

    Attributes
    ----------
    sampling_strategy : float, dict or None
        The ratio of a smaller class to the majority class after resampling, or the final row count by class
        label. None selects the method's default.
    """

    sampling_strategy: SamplingStrategy = None


@dataclass(frozen=True)
class DataShape:
    """The size of a training set. `minority_ratio` is the smallest class size divided by the largest."""

    row_count: int
    column_count: int
    minority_ratio: float = 1.0

    @classmethod
    def from_training_data(cls, data: TrainingData) -> Self:
        """Return the shape of `data`, ignoring classes that have no rows."""
        _, class_counts = np.unique(data.y, return_counts=True)
        row_count, column_count = data.matrix.shape
        return cls(row_count, column_count, float(class_counts.min() / class_counts.max()))


@dataclass(frozen=True, eq=False)
class ThresholdRows:
    """Generated rows on which the decision threshold of a classifier is checked. It does not train on them.

    `label_weights`, of shape (row_count, n_classes), estimates the relative frequency in the real data of
    each row of `matrix` with each label.
    """

    matrix: np.ndarray
    label_weights: np.ndarray


@dataclass(frozen=True, eq=False)
class ResampleResult:
    """The rows that a method adds to a training set, and the real rows that it retains.

    Attributes
    ----------
    matrix : ndarray of shape (synthetic_row_count, column_count)
        The synthetic rows, encoded like `TrainingData.matrix`. `TableCodec.round_to_valid_values` makes
        generated values valid.
    y : ndarray of shape (synthetic_row_count,)
        Their class indices.
    notes : tuple of str
        Warnings for the user.
    retained_indices : ndarray or None
        The distinct indices of the training rows to retain. None retains all of them.
    soft_labels : ndarray of shape (synthetic_row_count, n_classes) or None
        Class probabilities, which replace `y` for a classifier that accepts sample weights.
    threshold_rows : ThresholdRows or None
        Generated rows on which the classifier's decision threshold is checked.
    """

    matrix: np.ndarray
    y: np.ndarray
    notes: tuple[str, ...] = ()
    retained_indices: np.ndarray | None = None
    soft_labels: np.ndarray | None = None
    threshold_rows: ThresholdRows | None = None

    @classmethod
    def create_empty(
        cls, data: TrainingData, notes: tuple[str, ...] = (), retained_indices: np.ndarray | None = None
    ) -> Self:
        """Create a result that adds no rows to `data`."""
        return cls(data.matrix[:0], data.y[:0], notes, retained_indices)


class Method[P: MethodParams](ABC):
    """A way to handle class imbalance. A subclass sets `name` and implements `resample`.

    Instances are pickled and sent to workers, so they hold settings and no fitted state.

    Attributes
    ----------
    name : str
        The name in settings, scores and reports.
    traits : MethodTraits
        The default describes an oversampler that runs on the CPU.
    params_model : type
        The `MethodParams` subclass that validates the method's parameters.
    class_weights : bool
        Whether the classifier is fitted with balanced class weights after resampling.
    tunes_threshold : bool
        Whether the classifier's decision threshold is tuned after resampling.
    follows_objective : bool
        Whether `resample` depends on the objective, the groups or the timestamps of its `TrainingData`.
    warms_cache_on_gpu : bool
        Whether `warm_cache` reserves a trial's fraction of a GPU.
    libraries : tuple of str
        Additional distributions whose versions the run records.

    Examples
    --------
    >>> class DuplicateMinority(Method):
    ...     name = "duplicate"
    ...
    ...     def resample(self, data, params, device="cpu"):
    ...         is_minority = data.y == np.bincount(data.y).argmin()
    ...         return ResampleResult(data.matrix[is_minority], data.y[is_minority])
    >>> DuplicateMinority().parse_params({"sampling_strategy": 0.5})
    MethodParams(sampling_strategy=0.5)
    """

    kind: ClassVar[str] = "method"
    name: str
    traits: MethodTraits = MethodTraits()
    params_model: type[P] = MethodParams  # type: ignore[assignment]
    class_weights: bool = False
    tunes_threshold: bool = False
    follows_objective: bool = False
    warms_cache_on_gpu: bool = False
    libraries: tuple[str, ...] = ()

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in sorted(vars(self).items()))
        return remove_addresses(f"{type(self).__name__}({attributes})")

    @abstractmethod
    def resample(self, data: TrainingData, params: P, device: str = "cpu") -> ResampleResult:
        """Resample `data` without modifying it. Derive all randomness from `data.seed`.

        Parameters
        ----------
        data : TrainingData
            The training rows as a float matrix in which NaN is a missing value, and their class indices.
        params : MethodParams
            The result of `parse_params`.
        device : str
            The torch device, for a method whose traits set `uses_gpu`.
        """

    def parse_params(self, values: ParamValues) -> P:
        """Validate `values`. Raise an `InputError` for an invalid value or an unknown parameter."""
        if self.params_model.model_config.get("extra") == "forbid":
            self._check_param_names(values, self.params_model.model_fields)
        return self.params_model.parse_values(**values)

    def normalize_params(self, values: ParamValues) -> ParamValues:
        """Validate `values` and convert them to JSON values, dropping those that are None."""
        json_values = self.parse_params(values).model_dump(mode="json")
        return drop_none_values({name: json_values[name] for name in values})

    def get_default_params(self, values: ParamValues, shape: DataShape) -> ParamValues:
        """Return `values` completed with the defaults for `shape`, as JSON, without `sampling_strategy`."""
        params = self.parse_params(values)
        return params.model_dump(mode="json", exclude={SAMPLING_STRATEGY}, exclude_none=True)

    def get_default_sampling_strategy(self) -> float | None:
        """Return the `sampling_strategy` of the first trial of a search, or None to leave it unset."""
        return 1.0

    def get_scaling_params(self, configured_names: Collection[str], shape: DataShape) -> ParamValues:
        """Return the parameters with which a trial that was searched at `shape` scales to other sizes.

        `configured_names` are the parameters that the user has set, which apply literally at every size.
        """
        return {}

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        """Return the default search space around `defaults`. Parameters that it omits are not searched."""
        return {}

    def list_portfolio(self, defaults: ParamValues) -> list[ParamValues]:
        """Return changes to `defaults` that a search tries before it samples, if its space has them."""
        return []

    def estimate_memory_bytes(self, params: P, shape: DataShape) -> int:
        """Estimate the GPU memory of one training. Raise an `InputError` if a size limit is exceeded."""
        return 0

    def check_compatible(self, params: P, y: np.ndarray, classes: Sequence[Any], column_count: int) -> None:
        """Raise an `InputError`, before a run starts, if `params` cannot be applied to a training set.

        `y` holds the training set's indices into `classes`.
        """
        if self.traits.adds_rows:
            sample_counts = compute_sample_counts(y, classes, params.sampling_strategy or "auto")
            check_synthetic_size(int(sample_counts.sum()), column_count)

    def can_save_sampler(self, params: P) -> bool:
        """Return whether a sampler with `params` can be saved."""
        return self.traits.is_serializable

    def check_available(self) -> None:  # noqa: B027
        """Raise an `InputError` if an optional dependency is not installed."""

    def load_libraries(self) -> None:  # noqa: B027
        """Import the libraries that `resample` needs, so that its timing excludes the imports."""

    def warm_cache(self, data: TrainingData, params: P, device: str = "cpu") -> None:  # noqa: B027
        """Store in `data.cache` the results that all trials reuse. `params` are those of the first trial."""

    def _check_param_names(self, values: ParamValues, valid_names: Collection[str]) -> None:
        for name in values:
            if name not in valid_names:
                suggestion = format_suggestion(name, valid_names, limit=40)
                raise InputError(f"The method {self.name!r} has no parameter {name!r}. {suggestion}")


class GenerativeModel(Protocol):
    """A model that an `IterativeMethod` trains. `losses` maps the name of a loss to its history."""

    @property
    def losses(self) -> dict[str, list[float]]: ...

    def save_state(self) -> bytes:
        """Serialize the training state for a checkpoint."""

    def load_state(self, state: bytes) -> None:
        """Restore the training state from the result of `save_state`."""

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` rows of every class index `c`."""


class IterativeMethod[P: MethodParams](Method[P]):
    """A method that trains a model incrementally, so that a search can prune and checkpoint its trials."""

    @abstractmethod
    def create_model(self, data: TrainingData, params: P, device: str) -> GenerativeModel:
        """Create an untrained model of `data` on `device`."""

    @abstractmethod
    def train_models(self, models: Sequence[Any], fraction: float) -> None:
        """Train `models`, results of `create_model`, until `fraction` of their epochs is complete."""

    @abstractmethod
    def get_epochs(self, params: P) -> float:
        """Return the number of epochs in a complete training with `params`."""

    def sample_model(self, model: GenerativeModel, data: TrainingData, params: P) -> ResampleResult:
        """Sample from `model` the rows that `params.sampling_strategy` adds to `data`."""
        return model.sample(count_synthetic_rows(data, params), data.seed)

    def resample(self, data: TrainingData, params: P, device: str = "cpu") -> ResampleResult:
        if not count_synthetic_rows(data, params).any():
            return ResampleResult.create_empty(data, (ALREADY_BALANCED_NOTE,))
        model = self.create_model(data, params, device)
        self.train_models([model], 1.0)
        return self.sample_model(model, data, params)


def count_synthetic_rows(data: TrainingData, params: MethodParams) -> np.ndarray:
    """Return, by class index, the number of rows that `params.sampling_strategy` adds to `data`."""
    return compute_sample_counts(data.y, data.classes, params.sampling_strategy or "auto")


def make_sampling_strategy_range(shape: DataShape) -> FloatRange:
    """Return the default search range of `sampling_strategy`, which lies above `shape.minority_ratio`."""
    preferred_low = max(1.5 * shape.minority_ratio, 0.1)
    midpoint = (1 + shape.minority_ratio) / 2
    return FloatRange(round(min(preferred_low, midpoint), 3), 1.0)
