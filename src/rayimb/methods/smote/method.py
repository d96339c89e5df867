"""Random oversampling and the SMOTE family as methods."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from rayimb.config.search_space import SAMPLING_STRATEGY, Domain, IntRange, ParamValues, SearchSpace
from rayimb.config.traits import MethodTraits
from rayimb.errors import InputError, format_suggestion
from rayimb.methods.base import (
    ALREADY_BALANCED_NOTE,
    DataShape,
    Method,
    MethodParams,
    ResampleResult,
    count_synthetic_rows,
    make_sampling_strategy_range,
)
from rayimb.methods.copy_filter import get_copy_filter
from rayimb.methods.filtering.candidate_filter import filter_candidates
from rayimb.methods.filtering.ensemble import get_screening_ensemble
from rayimb.methods.smote import neighbor_pairs
from rayimb.methods.smote.interpolation import find_class_point_masses, interpolate_pairs
from rayimb.methods.smote.neighbor_pairs import NeighborPairSampler, PairAlgorithm
from rayimb.methods.training_data import TrainingData

DEFAULT_K_NEIGHBORS = 5
_NO_ROWS_REASONS = {
    "adasyn": "none of its rows has a neighbor in another class",
    "borderline-smote": "none of its rows lies on the border with another class",
}

NeighborCount = Annotated[int, Field(ge=1, le=1000)]


class SmoteParams(MethodParams):
    """The parameters of the SMOTE family.

    Attributes
    ----------
    k_neighbors : int
        The number of nearest neighbors in the same class from which the second parent row is sampled.
    """

    k_neighbors: NeighborCount = DEFAULT_K_NEIGHBORS


@dataclass(frozen=True)
class SmoteMethod(Method[Any]):
    """An oversampler that copies real rows or interpolates between neighboring ones.

    Attributes
    ----------
    variant : str
        The built-in name. Unlike `name`, it is unaffected by renaming.
    algorithm : {"ros", "smote", "borderline-smote", "adasyn"}
        The algorithm that selects the parent rows.
    filters_candidates : bool
        Whether surplus rows are generated and filtered by the screening ensemble.
    """

    name: str
    variant: str
    algorithm: PairAlgorithm
    traits: MethodTraits
    params_model: type[MethodParams] = SmoteParams
    filters_candidates: bool = False

    def get_search_space(self, defaults: ParamValues, shape: DataShape) -> SearchSpace:
        space: dict[str, Domain] = {}
        if "k_neighbors" in defaults:
            space["k_neighbors"] = make_neighbor_count_range(defaults["k_neighbors"])
        space[SAMPLING_STRATEGY] = make_sampling_strategy_range(shape)
        return space

    def warm_cache(self, data: TrainingData, params: SmoteParams, device: str = "cpu") -> None:
        if self.filters_candidates:
            get_screening_ensemble(data)

    def resample(self, data: TrainingData, params: MethodParams, device: str = "cpu") -> ResampleResult:
        counts = count_synthetic_rows(data, params)
        if not counts.any():
            return ResampleResult.create_empty(data, (ALREADY_BALANCED_NOTE,))
        k_neighbors = params.k_neighbors if isinstance(params, SmoteParams) else DEFAULT_K_NEIGHBORS
        return self.sample_rows(data, counts, data.seed, k_neighbors)

    def sample_rows(
        self, data: TrainingData, counts: np.ndarray, seed: int, k_neighbors: int = DEFAULT_K_NEIGHBORS
    ) -> ResampleResult:
        """Generate `counts[c]` rows of every class index `c`, or a note where that is impossible."""
        rng = np.random.default_rng(seed)
        matrices = [data.matrix[:0]]
        class_indices = [data.y[:0]]
        notes = []
        for class_index in np.flatnonzero(counts).tolist():
            pair_sampler = NeighborPairSampler(self.algorithm, data, class_index, k_neighbors)
            if not pair_sampler.class_size:
                notes.append(f"{self.name} added no rows to a class that has no training rows.")
                continue
            matrix = self._sample_class(data, pair_sampler, class_index, int(counts[class_index]), seed, rng)
            matrices.append(matrix)
            class_indices.append(np.full(len(matrix), class_index))
            label = data.labels[class_index]
            if not len(matrix):
                reason = _NO_ROWS_REASONS[self.algorithm]
                notes.append(f"{self.name} added no rows to class {label!r}: {reason}.")
            elif note := self._describe_neighbor_search(label, pair_sampler.class_size, k_neighbors):
                notes.append(note)
        result = ResampleResult(
            data.enforce_rules(np.concatenate(matrices)), np.concatenate(class_indices), tuple(notes)
        )
        if self.algorithm == "ros":
            return result
        return get_copy_filter(data).perturb_copies(result, data.codec, seed)

    def _sample_class(
        self,
        data: TrainingData,
        pair_sampler: NeighborPairSampler,
        class_index: int,
        row_count: int,
        seed: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        point_masses = find_class_point_masses(data, class_index)
        if not self.filters_candidates:
            return interpolate_pairs(data, pair_sampler.sample_pairs(row_count, seed), point_masses, rng)

        def sample_candidates(candidate_count: int) -> np.ndarray:
            pairs = pair_sampler.sample_pairs(candidate_count, int(rng.integers(2**32)))
            return interpolate_pairs(data, pairs, point_masses, rng)

        return filter_candidates(sample_candidates, row_count, class_index, get_screening_ensemble(data), rng)

    def _describe_neighbor_search(self, label: str, class_size: int, k_neighbors: int) -> str | None:
        """Return a note if `class_size` was too small or too large for an exact neighbor search."""
        if self.algorithm == "ros":
            return None
        if class_size == 1:
            return f"{self.name} could only perturb the single row of class {label!r}: it has no neighbor."
        if class_size <= k_neighbors:
            return (
                f"{self.name} used k_neighbors={class_size - 1} instead of {k_neighbors} for class "
                f"{label!r}, which has only {class_size} training rows."
            )
        if class_size > neighbor_pairs.MAX_PARTITION_ROWS:
            return (
                f"{self.name} searched for neighbors in class {label!r} within random partitions of up to "
                f"about {neighbor_pairs.MAX_PARTITION_ROWS:,} rows."
            )
        return None


def make_neighbor_count_range(default_count: int) -> IntRange:
    """Return the default search range of a neighbor count, which includes `default_count`."""
    return IntRange(max(default_count // 2, 1), max(min(3 * default_count, 50), default_count), log=True)


RANDOM_OVERSAMPLING = SmoteMethod("ros", "ros", "ros", MethodTraits(cost_rank=3), params_model=MethodParams)
SMOTE = SmoteMethod("smote", "smote", "smote", MethodTraits(cost_rank=4))
BORDERLINE_SMOTE = SmoteMethod(
    "borderline-smote", "borderline-smote", "borderline-smote", MethodTraits(cost_rank=5)
)
ADASYN = SmoteMethod("adasyn", "adasyn", "adasyn", MethodTraits(cost_rank=6))
FILTERED_SMOTE = SmoteMethod(
    "smote-screened", "smote-screened", "smote", MethodTraits(cost_rank=7), filters_candidates=True
)
SMOTE_METHODS = {
    method.name: method for method in (RANDOM_OVERSAMPLING, SMOTE, BORDERLINE_SMOTE, ADASYN, FILTERED_SMOTE)
}


def get_smote_method(name: str) -> SmoteMethod:
    """Return the method of the SMOTE family called `name`, or raise an `InputError`."""
    if not isinstance(name, str) or name not in SMOTE_METHODS:
        raise InputError(f"There is no classic method {name!r}. {format_suggestion(name, SMOTE_METHODS)}")
    return SMOTE_METHODS[name]
