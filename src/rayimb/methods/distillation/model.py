"""The generators and the teacher of one training set, and the rows that they produce together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.numpy

from rayimb.errors import TrainingError
from rayimb.methods.base import DataShape, ResampleResult, ThresholdRows
from rayimb.methods.distillation.hyperparameters import DistillationParams
from rayimb.methods.distillation.labeling import Labeler
from rayimb.methods.distillation.munge import MungeGenerator, get_munge_generator
from rayimb.methods.filtering.ensemble import ScreeningEnsemble
from rayimb.methods.neural.model import NeuralModel
from rayimb.methods.neural.synthesizer import Synthesizer
from rayimb.methods.sampling_strategy import check_synthetic_size, compute_sample_counts, find_class_index
from rayimb.methods.training_data import TrainingData
from rayimb.metrics.tally import divide_safely
from rayimb.seeding import derive_seed

# Rows of a requested class are drawn in rounds. After the last, the most probable candidates are used.
_MAX_SAMPLING_ROUNDS = 4
_THRESHOLD_ROW_COUNT = 6_000
# Distinct from the indices of generators and classes, from which the other seeds derive.
_THRESHOLD_SEED_KEY = 2**16
_SCREENER_ROW_COUNT = 4_000
_MIN_SCREENER_ROWS_PER_CLASS = 40


@dataclass(frozen=True, eq=False)
class _LabeledRows:
    matrix: np.ndarray
    y: np.ndarray
    log_scores: np.ndarray

    @staticmethod
    def concatenate(parts: Sequence[_LabeledRows]) -> _LabeledRows:
        return _LabeledRows(
            np.concatenate([part.matrix for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.log_scores for part in parts]),
        )

    def select_rows(self, indices: np.ndarray) -> _LabeledRows:
        return _LabeledRows(self.matrix[indices], self.y[indices], self.log_scores[indices])


class DistillationModel:
    """Generates rows for `data` with `neural_models` and MUNGE, and labels them with `labeler`.

    Labeling and the classifiers cost more than training, so a partly trained model also generates only
    `row_fraction` of its rows.
    """

    def __init__(
        self,
        data: TrainingData,
        params: DistillationParams,
        neural_models: Sequence[NeuralModel],
        labeler: Labeler,
    ) -> None:
        self.params = params
        self.neural_models = neural_models
        self.labeler = labeler
        self.row_fraction = 1.0
        self._data = data

    @property
    def losses(self) -> dict[str, list[float]]:
        """The losses of the first neural generator."""
        return self.neural_models[0].losses if self.neural_models else {}

    def save_state(self) -> bytes:
        """Serialize the training states of the neural generators."""
        states = (np.frombuffer(model.save_state(), np.uint8) for model in self.neural_models)
        return safetensors.numpy.save({str(index): state for index, state in enumerate(states)})

    def load_state(self, state: bytes) -> None:
        """Restore the training `state` that `save_state` returned."""
        try:
            states = safetensors.numpy.load(state)
            for index, model in enumerate(self.neural_models):
                model.load_state(states[str(index)].tobytes())
        except (safetensors.SafetensorError, KeyError) as error:
            raise TrainingError(f"The checkpoint is corrupt ({error}). Restart the training.") from None

    def distill_rows(self, sampling_strategy: Any, seed: int) -> ResampleResult:
        """Generate and label rows of every class, then adjust the class counts to `sampling_strategy`."""
        data = self._data
        generators = self._create_generators()
        row_count = self.params.count_generated_rows(DataShape.from_training_data(data))
        rows = self._generate_rows(generators, self._compute_condition_counts(row_count), seed)
        if sampling_strategy is None:
            return self._create_result(rows)
        counts = self._compute_target_counts(rows.y, sampling_strategy)
        check_synthetic_size(int(counts.sum()), data.matrix.shape[1])
        return self._create_result(self._match_class_counts(rows, generators, counts, seed))

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` rows that the teacher assigns to each class index `c`."""
        generators = self._create_generators()
        rows = self._generate_rows(generators, counts, seed)
        return self._create_result(self._match_class_counts(rows, generators, counts, seed))

    def create_threshold_rows(self, seed: int) -> ThresholdRows:
        """Generate further rows, weighted to the real class frequencies, with the teacher's probabilities."""
        counts = self._compute_condition_counts(_THRESHOLD_ROW_COUNT)
        rows = self._generate_rows(self._create_generators(), counts, derive_seed(seed, _THRESHOLD_SEED_KEY))
        probabilities = self.labeler.compute_probabilities(rows.log_scores)
        # Up to a constant, this is the density of the generated rows relative to that of the real rows.
        densities = probabilities @ divide_safely(
            counts, np.bincount(self._data.y, self._data.row_values.weights, len(counts)), 0.0
        )
        return ThresholdRows(rows.matrix, probabilities / densities[:, None])

    def create_synthesizer(self) -> Synthesizer:
        """Return the first neural generator, with a screener that learns the teacher's labels from its rows.

        Unlike the teacher, the screener holds no training row and can be saved as arrays.
        """
        data = self._data
        synthesizer = self.neural_models[0].create_synthesizer()
        class_indices = synthesizer.trained_classes
        counts = np.zeros(data.n_classes, dtype=np.int64)
        counts[class_indices] = max(_SCREENER_ROW_COUNT // len(class_indices), _MIN_SCREENER_ROWS_PER_CLASS)
        rows = self._generate_rows([(synthesizer, 1.0)], counts, data.seed)
        y = rows.log_scores.argmax(axis=1)
        # A class that the teacher rarely predicts is represented by its most probable rows.
        is_reserved = np.zeros(len(y), dtype=bool)
        for class_index in class_indices:
            scores = np.where(is_reserved, -np.inf, rows.log_scores[:, class_index])
            top_rows = np.argsort(-scores, kind="stable")[: _MIN_SCREENER_ROWS_PER_CLASS // 2]
            y[top_rows] = class_index
            is_reserved[top_rows] = True
        screener = ScreeningEnsemble.fit(TrainingData(data.codec, rows.matrix, y, data.classes, data.seed))
        return replace(synthesizer, screener=screener)

    def _compute_condition_counts(self, row_count: int) -> np.ndarray:
        """Divide `row_fraction` of `row_count` among the classes from which rows are generated."""
        class_counts = np.bincount(self._data.y, minlength=self._data.n_classes)
        weights = np.where(class_counts > 0, class_counts ** (1.0 - self.params.class_balance), 0)
        return _apportion_count(math.ceil(self.row_fraction * row_count), weights)

    def _create_generators(self) -> list[tuple[Synthesizer | MungeGenerator, float]]:
        """Return each generator with its fraction of the rows."""
        munge_fraction = self.params.munge_fraction if self.neural_models else 1.0
        generators: list[tuple[Synthesizer | MungeGenerator, float]] = [
            (model.create_synthesizer(), (1 - munge_fraction) / len(self.neural_models))
            for model in self.neural_models
        ]
        if munge_fraction:
            generators.append((get_munge_generator(self._data), munge_fraction))
        return generators

    def _generate_rows(
        self, generators: Sequence[tuple[Synthesizer | MungeGenerator, float]], counts: np.ndarray, seed: int
    ) -> _LabeledRows:
        """Generate `counts[c]` rows from each class index `c`, and label them. Their order is random."""
        fractions = np.array([fraction for _, fraction in generators])
        counts_by_generator = np.array([_apportion_count(count, fractions) for count in counts]).T
        matrices = [
            generator.sample(counts_by_generator[index], derive_seed(seed, index)).matrix
            for index, (generator, _) in enumerate(generators)
        ]
        rng = np.random.default_rng(seed)
        matrix = rng.permutation(np.concatenate(matrices))
        log_scores = self.labeler.compute_log_scores(matrix)
        return _LabeledRows(matrix, self.labeler.assign_labels(log_scores, rng), log_scores)

    def _compute_target_counts(self, synthetic_y: np.ndarray, sampling_strategy: Any) -> np.ndarray:
        """Return the synthetic row counts with which real and synthetic rows satisfy `sampling_strategy`."""
        data = self._data
        counts = np.bincount(synthetic_y, minlength=data.n_classes)
        if callable(sampling_strategy):
            sampling_strategy = sampling_strategy(np.asarray(data.classes)[data.y])
        if not isinstance(sampling_strategy, Mapping):
            return counts + compute_sample_counts(np.r_[data.y, synthetic_y], data.classes, sampling_strategy)
        listed_classes = [find_class_index(data.classes, label) for label in sampling_strategy]
        counts[listed_classes] = compute_sample_counts(data.y, data.classes, sampling_strategy)[
            listed_classes
        ]
        return counts

    def _match_class_counts(
        self,
        rows: _LabeledRows,
        generators: Sequence[tuple[Synthesizer | MungeGenerator, float]],
        counts: np.ndarray,
        seed: int,
    ) -> _LabeledRows:
        """Drop surplus `rows` and generate more, until there are `counts[c]` of each class index `c`."""
        parts = []
        for class_index in np.flatnonzero(counts).tolist():
            count = counts[class_index]
            candidates = [rows.select_rows(np.flatnonzero(rows.y == class_index))]
            accepted_count = len(candidates[0].y)
            shortfall_counts = np.where(np.arange(len(counts)) == class_index, count - accepted_count, 0)
            for round_index in range(_MAX_SAMPLING_ROUNDS):
                if accepted_count >= count:
                    break
                round_seed = derive_seed(seed, class_index, round_index)
                candidates.append(self._generate_rows(generators, shortfall_counts, round_seed))
                accepted_count += int(np.sum(candidates[-1].y == class_index))
            pool = _LabeledRows.concatenate(candidates)
            priorities = np.where(pool.y == class_index, np.inf, pool.log_scores[:, class_index])
            selected = pool.select_rows(np.argsort(-priorities, kind="stable")[:count])
            parts.append(replace(selected, y=np.full(count, class_index)))
        return _LabeledRows.concatenate([rows.select_rows(rows.y[:0]), *parts])

    def _create_result(self, rows: _LabeledRows) -> ResampleResult:
        return ResampleResult(
            rows.matrix, rows.y, soft_labels=self.labeler.compute_soft_labels(rows.log_scores)
        )


def _apportion_count(count: int, weights: np.ndarray) -> np.ndarray:
    """Divide `count` into integers in proportion to `weights`."""
    return np.diff(np.round(np.r_[0, weights.cumsum()] / weights.sum() * count)).astype(np.int64)
