"""The inputs that differ between training steps, sampled on the host for a block of steps at a time."""

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.condition_sampler import ConditionSampler
from rayimb.methods.gan.hyperparameters import GanParams
from rayimb.methods.gan.noise_pool import NoisePool

_BATCHES_PER_BLOCK = 64
# The EMA decay at step t is at most t / (t + _EMA_WARMUP_STEPS).
_EMA_WARMUP_STEPS = 9


class StepInputs:
    """The conditions, real rows, noise and learning rates of one block of steps, on the device.

    The inputs of a step are packed into two tensors, so that replaying a CUDA graph needs only two copies.

    Attributes
    ----------
    batches_per_step : int
        One batch for each critic update, and one for the generator unless it reuses the last of those.
    steps_per_block : int
    noise : NoisePool
    """

    def __init__(
        self,
        config: GanConfig,
        params: GanParams,
        condition_sampler: ConditionSampler,
        *,
        width: int,
        batch_size: int,
        total_steps: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self._config = config
        self._params = params
        self._condition_sampler = condition_sampler
        self._batch_size = batch_size
        self._total_steps = total_steps
        self._device = device
        self.batches_per_step = params.discriminator_steps + int(config.separate_generator_batch)
        self.steps_per_block = max(_BATCHES_PER_BLOCK // self.batches_per_step, 1)
        # Latent noise, Gumbel noise, dropout masks for two critic passes, and interpolation fractions.
        windows_per_batch = params.embedding_dim + width + 2 * sum(params.discriminator_dim) + 1
        self._rows_per_step = self.batches_per_step * batch_size
        self._windows_per_step = self.batches_per_step * windows_per_batch
        # The longest window is a dropout mask for the real, fake and interpolated rows.
        self.noise = NoisePool(config, 3 * batch_size, device, dtype)

    def load_block(self, block_index: int, rng: np.random.Generator) -> None:
        """Sample the inputs of block `block_index` from `rng` and copy them to the device."""
        condition_indices, row_indices = self._condition_sampler.sample_conditions(
            (self.steps_per_block, self._rows_per_step), self._params.log_frequency, rng
        )
        self.noise.refill_pools(rng)
        window_starts = self.noise.sample_window_starts((self.steps_per_block, self._windows_per_step), rng)
        packed_indices = np.hstack([condition_indices, row_indices, window_starts])
        rates = self._compute_rates(block_index * self.steps_per_block + np.arange(self.steps_per_block))
        self._packed_indices = torch.from_numpy(packed_indices).to(self._device).unbind()
        self._rates = torch.tensor(rates, dtype=torch.float32).to(self._device).unbind()

    def get_tensors(self, step_index: int) -> tuple[Tensor, Tensor]:
        """Return the packed indices and the rates of step `step_index`, whose block must be loaded.

        The rates are the critic's learning rate, the generator's learning rate and the EMA update weight.
        """
        index_in_block = step_index % self.steps_per_block
        return self._packed_indices[index_in_block], self._rates[index_in_block]

    def unpack_indices(self, packed_indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Split the `packed_indices` of one step.

        Returns
        -------
        condition_indices : Tensor of shape (batches_per_step, 1, batch)
        row_indices : Tensor of shape (batches_per_step, batch)
        window_starts : Tensor of shape (windows,)
        """
        sizes = [self._rows_per_step, self._rows_per_step, self._windows_per_step]
        condition_indices, row_indices, window_starts = packed_indices.split_with_sizes(sizes)
        batch_size = self._batch_size
        return condition_indices.view(-1, 1, batch_size), row_indices.view(-1, batch_size), window_starts

    def _compute_rates(self, step_indices: np.ndarray) -> np.ndarray:
        """Return the rates that `get_tensors` describes for `step_indices`: (steps,) -> (steps, 3)."""
        if decay_fraction := self._config.lr_decay_fraction:
            lr_factors = np.minimum((1 - step_indices / self._total_steps) / decay_fraction, 1)
        else:
            lr_factors = np.ones(len(step_indices))
        ema_decays = np.minimum(self._config.ema_decay, step_indices / (step_indices + _EMA_WARMUP_STEPS))
        critic_lrs = lr_factors * self._params.discriminator_lr
        generator_lrs = lr_factors * self._params.generator_lr
        return np.column_stack([critic_lrs, generator_lrs, 1 - ema_decays])
