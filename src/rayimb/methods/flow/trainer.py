"""The training of the flow: squared error for continuous columns, cross-entropy for categorical ones."""

import math

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.flow.encoding import FlowTable
from rayimb.methods.flow.generator import FlowGenerator
from rayimb.methods.flow.hyperparameters import FlowParams
from rayimb.methods.flow.network import ONE_HOT_SCALE, FlowNetwork, compute_path_variances, initialize_layers
from rayimb.methods.neural.flat_parameters import FlatParameters
from rayimb.methods.neural.trainer import INITIALIZATION_KEY, BaseTrainer

_ADAM_BETAS = (0.9, 0.98)
_WARMUP_STEPS = 30
_LR_DECAY_FRACTION = 2 / 3
# The fraction of the rows whose class is hidden, from which the unconditional prediction is learned.
_CONDITION_DROPOUT = 0.1
# Batches are balanced as far as this limit on the uses of one row allows. It prevents memorization.
_MAX_DRAWS_PER_ROW = 1200
_MAX_ERF = 0.9998


class FlowTrainer(BaseTrainer):
    """Trains a `FlowNetwork` on `table`, conditioned on the classes `y`."""

    steps_per_block = 16

    def __init__(
        self, table: FlowTable, y: np.ndarray, params: FlowParams, *, seed: int, device: torch.device
    ) -> None:
        super().__init__(params, len(y), ("generator",), seed=seed, device=device)
        self.params = params
        self._table = table
        self._max_layer_elements = params.batch_size * max(*params.generator_dim, table.layout.width)
        _, self._condition_by_row, class_counts = np.unique(y, return_inverse=True, return_counts=True)
        self._condition_count = len(class_counts)
        max_row_probability = _MAX_DRAWS_PER_ROW / (self.total_steps * params.batch_size)
        class_probabilities = _balance_classes(class_counts, max_row_probability)
        self._cumulative_probabilities = (class_probabilities / class_counts)[self._condition_by_row].cumsum()
        layers = initialize_layers(
            table.layout.width,
            self._condition_count,
            params.generator_dim,
            self._create_rng(INITIALIZATION_KEY),
        )
        self.parameters = FlatParameters(layers, device, torch.float32, _ADAM_BETAS)
        self.network = FlowNetwork(table.layout, self._condition_count, self.parameters.values)
        self._rank_bounds = torch.tensor(table.rank_bounds).to(device)
        self._one_hot_indices = torch.tensor(table.one_hot_indices).to(device)

    def export_generator(self) -> FlowGenerator:
        self.check_divergence()
        return FlowGenerator(
            self._table.layout,
            self._condition_count,
            [layer.cpu().numpy().copy() for layer in self.network.layers],
            self._table.quantiles,
            self.params.sampling_steps,
            self.params.guidance,
        )

    def _get_networks(self) -> dict[str, FlatParameters]:
        return {"generator": self.parameters}

    def _describe_learning_rates(self) -> str:
        return f"generator_lr ({self.params.generator_lr:g})"

    def _load_block(self, block_index: int, rng: np.random.Generator) -> None:
        layout = self._table.layout
        step_count, batch_size = self.steps_per_block, self.params.batch_size
        row_indices = np.searchsorted(
            self._cumulative_probabilities[:-1], rng.random((step_count, batch_size))
        )
        is_hidden = rng.random(row_indices.shape) < _CONDITION_DROPOUT
        condition_indices = np.where(is_hidden, self._condition_count, self._condition_by_row[row_indices])
        steps = block_index * step_count + np.arange(step_count)
        decay_factors = (1 - steps / self.total_steps) / _LR_DECAY_FRACTION
        lr_factors = np.minimum((steps + 1) / _WARMUP_STEPS, decay_factors).clip(0, 1)
        arrays = (
            np.stack([row_indices, condition_indices], axis=1),
            rng.random((step_count, 1 + layout.offset_count, batch_size), dtype=np.float32),
            rng.standard_normal((step_count, layout.width, batch_size), dtype=np.float32),
            (self.params.generator_lr * lr_factors).astype(np.float32),
        )
        self._block = [torch.from_numpy(array).to(self.device) for array in arrays]

    def _get_step_tensors(self) -> tuple[Tensor, ...]:
        return tuple(tensor[self.completed_steps % self.steps_per_block] for tensor in self._block)

    @torch.inference_mode()
    def _update_networks(self, records_losses: bool, *step_tensors: Tensor) -> None:
        indices, uniforms, noise, learning_rate = step_tensors
        offset_count = self.network.offset_count
        times = uniforms[:1]
        rows = self._encode_rows(indices[0], uniforms[1:])
        output = self.network.forward(noise.lerp(rows, times), times, indices[1:])
        # Scaling by the path's standard deviation gives the errors equal variance at all times.
        velocity_errors = output.velocities - (rows - noise)[:offset_count]
        velocity_errors *= compute_path_variances(times).sqrt()
        probabilities = self.network.segments.softmax_(output.logits)
        one_hots = rows[offset_count:] / ONE_HOT_SCALE
        if records_losses:
            loss = velocity_errors.square().sum() / 2 - (one_hots * probabilities.log()).sum()
            self._latest_losses[0].copy_(loss / self.params.batch_size)
        grad = torch.cat([velocity_errors, probabilities - one_hots]) / self.params.batch_size
        self.network.backward(output, grad, self.parameters.grads)
        self.parameters.apply_adam_update(learning_rate, self.params.generator_decay)

    def _encode_rows(self, row_indices: Tensor, fractions: Tensor) -> Tensor:
        """Return the rows, of shape (width, batch), at `fractions` of the rank interval of each value."""
        lower, upper = self._rank_bounds.index_select(0, row_indices).permute(1, 2, 0)
        rows = fractions.new_zeros(self._table.layout.width, len(row_indices))
        erfs = (2 * lower.lerp(upper, fractions) - 1).clamp(-_MAX_ERF, _MAX_ERF)
        rows[: len(fractions)] = math.sqrt(2) * erfs.erfinv()
        return rows.scatter_(0, self._one_hot_indices.index_select(0, row_indices).T.long(), ONE_HOT_SCALE)


def _balance_classes(class_counts: np.ndarray, max_row_probability: float) -> np.ndarray:
    """Return the most even class probabilities that give no row more than `max_row_probability`."""
    limits = class_counts * max(max_row_probability, 1 / class_counts.sum())
    levels = np.r_[0, np.sort(limits)]
    totals = np.minimum(limits, levels[:, None]).sum(axis=1)
    return np.minimum(limits, np.interp(1, totals, levels))
