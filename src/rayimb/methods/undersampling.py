"""Random undersampling, nearest-neighbor cleaning, and SMOTE followed by cleaning."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler, TomekLinks

from rayimb.config.search_space import (
    SAMPLING_STRATEGY,
    Categorical,
    Domain,
    IntRange,
    ParamValues,
    SearchSpace,
)
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError, format_option
from rayimb.methods.base import (
    DataShape,
    Method,
    MethodParams,
    ResampleResult,
    make_sampling_strategy_range,
)
from rayimb.methods.sampling_strategy import compute_retained_counts, compute_sample_counts
from rayimb.methods.smote.method import SMOTE, NeighborCount, SmoteParams
from rayimb.methods.training_data import TrainingData

# Cleaning compares all pairs of rows. Its cost is modeled as row_count**2 * feature_count, where a small
# feature count is raised to account for the fixed cost of a pair.
_MAX_SEARCH_COST = 10**13
_MIN_COST_PER_PAIR = 30

type CleanedClasses = Literal["not minority", "majority", "all"]


class RandomUndersamplingMethod(Method[MethodParams]):
    """Removes random rows from the larger classes.

    A ratio in `sampling_strategy` is the size of the minority class divided by the maximum size of any other
    class. Counts are the maximum sizes by class label.
    """

    name = "rus"
    traits = MethodTraits(adds_rows=False, removes_rows=True, cost_rank=8)

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        return {SAMPLING_STRATEGY: make_sampling_strategy_range(shape)}

    def check_compatible(
        self, params: MethodParams, y: np.ndarray, classes: Sequence[Any], column_count: int
    ) -> None:
        compute_retained_counts(y, classes, params.sampling_strategy or 1.0)

    def resample(self, data: TrainingData, params: MethodParams, device: str = "cpu") -> ResampleResult:
        retained_counts = compute_retained_counts(data.y, data.classes, params.sampling_strategy or 1.0)
        reduced_classes = np.flatnonzero(retained_counts < np.bincount(data.y, minlength=data.n_classes))
        if not len(reduced_classes):
            note = "No rows were removed: the class counts already satisfy sampling_strategy."
            return ResampleResult.create_empty(data, (note,))
        sampler = RandomUnderSampler(
            sampling_strategy={index: int(retained_counts[index]) for index in reduced_classes.tolist()},
            random_state=data.seed % 2**32,
        )
        sampler.fit_resample(np.zeros((len(data.y), 1)), data.y)
        return ResampleResult.create_empty(data, retained_indices=np.sort(sampler.sample_indices_))


class TomekParams(MethodParams):
    """The parameters of `tomek`.

    Attributes
    ----------
    cleaned_classes : {"not minority", "majority", "all"}
        The classes from which rows may be removed.
    """

    cleaned_classes: CleanedClasses = "not minority"


class EnnParams(TomekParams):
    """The parameters of `enn`.

    Attributes
    ----------
    n_neighbors : int
        The number of nearest neighbors that are compared with a row.
    kind_sel : {"all", "mode"}
        Whether a row is retained only if all of its neighbors have its class, or if the plurality does.
    """

    n_neighbors: NeighborCount = 3
    kind_sel: Literal["all", "mode"] = "all"


class SmoteTomekParams(SmoteParams, TomekParams):
    """The parameters of `smote-tomek`. `sampling_strategy` applies to SMOTE."""

    cleaned_classes: CleanedClasses = "all"


class SmoteEnnParams(SmoteParams, EnnParams):
    """The parameters of `smote-enn`. `sampling_strategy` applies to SMOTE."""

    cleaned_classes: CleanedClasses = "all"


@dataclass(frozen=True)
class CleaningMethod(Method[Any]):
    """Removes rows whose nearest neighbors belong to another class, after SMOTE if `traits.adds_rows`.

    Without SMOTE, `sampling_strategy` is ignored. A class that would lose all of its rows is not cleaned.
    """

    name: str
    traits: MethodTraits
    params_model: type[TomekParams]

    @abstractmethod
    def _create_cleaner(self, params: Any, row_count: int) -> Any:
        """Create the imbalanced-learn sampler that cleans `row_count` rows."""

    def get_default_sampling_strategy(self) -> float | None:
        return 1.0 if self.traits.adds_rows else None

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        space: dict[str, Domain] = {"cleaned_classes": Categorical(["not minority", "all"])}
        if self.traits.adds_rows:
            space |= SMOTE.get_search_space(defaults, shape)
        return space

    def check_compatible(
        self, params: TomekParams, y: np.ndarray, classes: Sequence[Any], column_count: int
    ) -> None:
        super().check_compatible(params, y, classes, column_count)
        self._check_search_cost(params, y, classes, column_count)

    def resample(self, data: TrainingData, params: TomekParams, device: str = "cpu") -> ResampleResult:
        transformer = data.feature_transformer
        self._check_search_cost(params, data.y, data.classes, len(transformer.source_columns))
        synthetic = (
            SMOTE.resample(data, params) if self.traits.adds_rows else ResampleResult.create_empty(data)
        )
        y = np.concatenate([data.y, synthetic.y])
        present_classes = np.unique(y)
        if len(present_classes) < 2:
            return synthetic

        cleaner = self._create_cleaner(params, len(y))
        cleaner.fit_resample(transformer.transform(np.concatenate([data.matrix, synthetic.matrix])), y)
        is_retained = np.zeros(len(y), dtype=bool)
        is_retained[cleaner.sample_indices_] = True
        notes = list(synthetic.notes)
        for class_index in np.setdiff1d(present_classes, y[is_retained]):
            is_retained[y == class_index] = True
            label = data.labels[class_index]
            notes.append(f"{self.name} did not clean class {label!r}, which would have lost all of its rows.")
        is_real_retained, is_synthetic_retained = np.split(is_retained, [len(data.y)])
        return ResampleResult(
            synthetic.matrix[is_synthetic_retained],
            synthetic.y[is_synthetic_retained],
            tuple(notes),
            np.flatnonzero(is_real_retained),
        )

    def _check_search_cost(
        self, params: TomekParams, y: np.ndarray, classes: Sequence[Any], feature_count: int
    ) -> None:
        row_count = len(y)
        hint = "Use the method 'rus' or 'smote', or a subsample of the rows."
        if self.traits.adds_rows:
            row_count += int(compute_sample_counts(y, classes, params.sampling_strategy or "auto").sum())
            hint += f" A lower {format_option('sampling_strategy')} also reduces the row count."
        max_row_count = int((_MAX_SEARCH_COST / max(feature_count, _MIN_COST_PER_PAIR)) ** 0.5)
        if row_count > max_row_count:
            raise InputError(
                f"The method {self.name!r} would search for neighbors among {row_count:,} rows. With "
                f"{feature_count:,} features, the limit is {max_row_count:,} rows. {hint}"
            )


class TomekMethod(CleaningMethod):
    """Removes Tomek links: pairs of rows of different classes that are each other's nearest neighbor."""

    def _create_cleaner(self, params: TomekParams, row_count: int) -> TomekLinks:
        return TomekLinks(sampling_strategy=params.cleaned_classes)


class EnnMethod(CleaningMethod):
    """Edited nearest neighbors: removes rows whose class differs from that of their neighbors."""

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        return {
            "n_neighbors": IntRange(1, max(9, defaults["n_neighbors"])),
            "kind_sel": Categorical(["all", "mode"]),
            **super().get_search_space(defaults, shape),
        }

    def _create_cleaner(self, params: EnnParams, row_count: int) -> EditedNearestNeighbours:
        return EditedNearestNeighbours(
            sampling_strategy=params.cleaned_classes,
            n_neighbors=min(params.n_neighbors, row_count - 1),
            kind_sel=params.kind_sel,
        )


RANDOM_UNDERSAMPLING = RandomUndersamplingMethod()
TOMEK_LINKS = TomekMethod("tomek", MethodTraits(adds_rows=False, removes_rows=True, cost_rank=9), TomekParams)
EDITED_NEAREST_NEIGHBORS = EnnMethod(
    "enn", MethodTraits(adds_rows=False, removes_rows=True, cost_rank=10), EnnParams
)
SMOTE_ENN = EnnMethod("smote-enn", MethodTraits(removes_rows=True, cost_rank=11), SmoteEnnParams)
SMOTE_TOMEK = TomekMethod("smote-tomek", MethodTraits(removes_rows=True, cost_rank=12), SmoteTomekParams)
