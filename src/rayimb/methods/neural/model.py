"""One neural generator for one training set: the model that a trial trains, checkpoints and samples from."""

from collections.abc import Sequence

import numpy as np

from rayimb.config.limits import check_limit
from rayimb.errors import InputError
from rayimb.methods.base import ResampleResult
from rayimb.methods.copy_filter import get_copy_filter
from rayimb.methods.filtering.ensemble import get_screening_ensemble
from rayimb.methods.neural.devices import wrap_out_of_memory_errors
from rayimb.methods.neural.hyperparameters import NeuralParams
from rayimb.methods.neural.row_decoder import RowDecoder
from rayimb.methods.neural.synthesizer import Synthesizer
from rayimb.methods.neural.trainer import BaseTrainer, ProgressCallback, train_concurrently
from rayimb.methods.training_data import TrainingData


class NeuralModel:
    """A generator that `trainer` trains on `data`, and whose outputs `decoder` converts to rows.

    Attributes
    ----------
    params : NeuralParams
        The hyperparameters, with `epochs` resolved for `data`.
    trainer : BaseTrainer
    """

    def __init__(
        self,
        data: TrainingData,
        params: NeuralParams,
        trainer: BaseTrainer,
        decoder: RowDecoder,
        *,
        screening: bool,
    ) -> None:
        self.params = params
        self.trainer = trainer
        self._data = data
        self._decoder = decoder
        self._screening = screening

    @property
    def losses(self) -> dict[str, list[float]]:
        """The list "epoch", and one list for each network."""
        return self.trainer.losses

    def train(self, fraction: float = 1.0, on_progress: ProgressCallback | None = None) -> None:
        """Train until `fraction` of all steps is complete, reporting the step counts to `on_progress`."""
        train_neural_models([self], fraction, on_progress)

    def save_state(self) -> bytes:
        """Serialize the training state for a checkpoint."""
        return self.trainer.save_state()

    def load_state(self, state: bytes) -> None:
        """Restore the training `state` that `save_state` returned."""
        self.trainer.load_state(state)

    def sample(self, counts: np.ndarray, seed: int) -> ResampleResult:
        """Generate `counts[c]` rows of each class index `c` with the current weights."""
        return self.create_synthesizer().sample(counts, seed)

    def create_synthesizer(self) -> Synthesizer:
        """Return a snapshot of the current generator that samples without the training data."""
        data = self._data
        screener = get_screening_ensemble(data) if self._screening else None
        copy_filter = get_copy_filter(data).truncate_hashes()
        generator = self.trainer.export_generator()
        return Synthesizer(
            generator, self._decoder, np.unique(data.y).tolist(), data.codec, screener, copy_filter
        )


def train_neural_models(
    models: Sequence[NeuralModel], fraction: float, on_progress: ProgressCallback | None = None
) -> None:
    """Train `models` until `fraction` of their steps is complete. On a GPU they train concurrently."""
    target_steps = {
        model.trainer: max(round(min(fraction, 1) * model.trainer.total_steps), 1) for model in models
    }
    with wrap_out_of_memory_errors():
        train_concurrently(target_steps, on_progress)


def check_has_features(data: TrainingData) -> None:
    """Raise an `InputError` if `data` has no column to train on."""
    if not data.matrix.shape[1]:
        raise InputError("There is no feature to train on: every column is constant, empty, an ID or text.")


def check_network_size(params: NeuralParams, encoded_width: int, hint: str) -> None:
    """Raise an `InputError` that ends with `hint` if the networks of `params` exceed a size limit."""
    check_limit("network weights", params.estimate_weight_count(encoded_width), hint)
    check_limit("elements", params.estimate_activation_count(encoded_width), hint)
