"""The training loop of the neural generators: blocks of steps, loss history and checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from rayimb.errors import TrainingError
from rayimb.methods.neural.cuda_graphs import StepRunner, open_step_runner
from rayimb.methods.neural.devices import limit_threads
from rayimb.methods.neural.flat_parameters import FlatParameters
from rayimb.methods.neural.hyperparameters import NeuralParams
from rayimb.methods.neural.synthesizer import LogitGenerator

# Receives the completed and the total number of steps.
type ProgressCallback = Callable[[int, int], None]

# The spawn keys of the independent random number streams.
INITIALIZATION_KEY, _BLOCK_KEY, EXPORT_KEY = range(3)
_MAX_LOSS_POINTS = 100
# Weights start below 1, and an Adam step changes them by about the learning rate.
_DIVERGENCE_THRESHOLD = 1e3
_EAGER_RUNNER = StepRunner()


class BaseTrainer(ABC):
    """Trains the networks `network_names` on `row_count` rows. `params.epochs` must be resolved.

    The randomness of a step depends only on `seed` and the step index, so a training that is saved and
    restored ends with the same weights as an uninterrupted one. A step never synchronizes with the device.
    """

    steps_per_block: int
    _max_layer_elements: int

    def __init__(
        self,
        params: NeuralParams,
        row_count: int,
        network_names: Sequence[str],
        *,
        seed: int,
        device: torch.device,
    ) -> None:
        self.device = device
        self.completed_steps = 0
        self.total_steps = params.count_training_steps(row_count)
        self._seed = seed
        self._steps_per_epoch = params.count_steps_per_epoch(row_count)
        self._network_names = network_names
        self._loaded_block_index: int | None = None
        self._latest_losses = torch.zeros(len(network_names), dtype=torch.float32, device=device)
        point_count = min(self.total_steps, _MAX_LOSS_POINTS)
        self._loss_history = self._latest_losses.new_zeros(point_count, len(network_names))

    @abstractmethod
    def export_generator(self) -> LogitGenerator:
        """Return a CPU copy of the generator for sampling."""

    @abstractmethod
    def _get_networks(self) -> dict[str, FlatParameters]:
        """Return the parameters of each network, in order, by its prefix in a checkpoint."""

    @abstractmethod
    def _describe_learning_rates(self) -> str:
        """Return the names and the values of the learning rates, for an error message."""

    @abstractmethod
    def _load_block(self, block_index: int, rng: np.random.Generator) -> None:
        """Sample the inputs of the steps in the block `block_index` and copy them to the device."""

    @abstractmethod
    def _get_step_tensors(self) -> tuple[Tensor, ...]:
        """Return the inputs of the next step, whose block is loaded."""

    @abstractmethod
    def _update_networks(self, records_losses: bool, *step_tensors: Tensor) -> None:
        """Perform one step, and write `_latest_losses` if `records_losses`. CUDA graphs capture it."""

    @property
    def losses(self) -> dict[str, list[float]]:
        """The loss of each network on single batches, at evenly spaced steps up to `completed_steps`."""
        point_count = self._count_loss_points(self.completed_steps)
        steps = np.ceil(np.arange(1, point_count + 1) * self.total_steps / len(self._loss_history))
        histories = zip(self._network_names, self._loss_history[:point_count].T.tolist(), strict=True)
        return {"epoch": (steps / self._steps_per_epoch).tolist(), **dict(histories)}

    def run_block(self, target_steps: int, runner: StepRunner) -> None:
        """Run the remaining steps of the current block, stopping when `target_steps` are complete."""
        block_stop = (self.completed_steps // self.steps_per_block + 1) * self.steps_per_block
        with runner.select_stream(), limit_threads(self._max_layer_elements):
            # The divergence check waits for the device, so the host samples the next block before it.
            self._load_current_block()
            self.check_divergence()
            for _ in range(min(target_steps, block_stop) - self.completed_steps):
                self.run_step(runner)

    def run_step(self, runner: StepRunner = _EAGER_RUNNER) -> None:
        """Update the networks once."""
        self._load_current_block()
        point_index = self._count_loss_points(self.completed_steps)
        records_losses = self._count_loss_points(self.completed_steps + 1) > point_index
        runner.run_step(self._update_networks, records_losses, *self._get_step_tensors())
        if records_losses:
            self._loss_history[point_index].copy_(self._latest_losses)
        self.completed_steps += 1

    def check_divergence(self) -> None:
        """Raise a `TrainingError` if a network has a huge or non-finite weight. Waits for the device."""
        for name, parameters in zip(self._network_names, self._get_networks().values(), strict=True):
            max_weight = parameters.buffer.abs().max().item()
            # The negated comparison is also true for NaN.
            if not max_weight < _DIVERGENCE_THRESHOLD:
                raise TrainingError(
                    f"The {name} diverged within {self.completed_steps} steps. "
                    f"Lower {self._describe_learning_rates()}."
                )

    def save_state(self) -> bytes:
        """Serialize all state that training modifies, in the safetensors format."""
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in self._get_state_tensors().items()}
        tensors["steps"] = torch.tensor([self.completed_steps, self.total_steps])
        return safetensors.torch.save(tensors)

    def load_state(self, state: bytes) -> None:
        """Restore the `state` that a trainer with the same table and hyperparameters saved."""
        try:
            saved_tensors = safetensors.torch.load(state)
        except safetensors.SafetensorError as error:
            raise TrainingError(f"The checkpoint is corrupt ({error}). Restart the training.") from None
        tensors = self._get_state_tensors()
        shapes_match = all(
            name in saved_tensors and saved_tensors[name].shape == tensor.shape
            for name, tensor in tensors.items()
        )
        if not shapes_match or saved_tensors["steps"][1] != self.total_steps:
            raise TrainingError(
                "The checkpoint was saved with different data or hyperparameters. Restart the training."
            )
        for name, tensor in tensors.items():
            tensor.copy_(saved_tensors[name])
        for parameters in self._get_networks().values():
            parameters.sync_operands()
        self.completed_steps = int(saved_tensors["steps"][0])

    def _get_state_tensors(self) -> dict[str, Tensor]:
        """Return the tensors that training modifies, by the keys under which checkpoints store them."""
        tensors = {"losses": self._loss_history}
        for prefix, parameters in self._get_networks().items():
            for name, tensor in parameters.get_state_tensors().items():
                tensors[f"{prefix}.{name}"] = tensor
        return tensors

    def _create_rng(self, *spawn_key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=spawn_key))

    def _count_loss_points(self, step_count: int) -> int:
        return step_count * len(self._loss_history) // self.total_steps

    def _load_current_block(self) -> None:
        block_index = self.completed_steps // self.steps_per_block
        if block_index != self._loaded_block_index:
            self._load_block(block_index, self._create_rng(_BLOCK_KEY, block_index))
            self._loaded_block_index = block_index


def train_concurrently(
    target_steps: Mapping[BaseTrainer, int], on_progress: ProgressCallback | None = None
) -> None:
    """Run each trainer until it has completed its `target_steps`, checking for divergence after each block.

    On a GPU the trainers run on separate streams, with the same results as in isolation. `on_progress`
    receives the step counts summed over all trainers.
    """
    trainers = list(target_steps)
    with ExitStack() as stack:
        runners = {
            trainer: stack.enter_context(open_step_runner(trainer.device, stream_index))
            for stream_index, trainer in enumerate(trainers)
        }
        while pending := [trainer for trainer in trainers if trainer.completed_steps < target_steps[trainer]]:
            for trainer in pending:
                trainer.run_block(target_steps[trainer], runners[trainer])
            if on_progress:
                completed_steps = sum(trainer.completed_steps for trainer in trainers)
                on_progress(completed_steps, sum(trainer.total_steps for trainer in trainers))
    for trainer in trainers:
        trainer.check_divergence()
