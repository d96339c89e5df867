"""The training loop of all the GANs."""

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.gan.condition_sampler import ConditionSampler
from rayimb.methods.gan.critic import Critic
from rayimb.methods.gan.generator import Generator
from rayimb.methods.gan.hyperparameters import GanParams
from rayimb.methods.gan.imle_loss import MAX_IMLE_ROWS, compute_imle_gradient
from rayimb.methods.gan.inference_generator import InferenceGenerator
from rayimb.methods.gan.step_inputs import StepInputs
from rayimb.methods.neural.devices import select_matmul_dtype
from rayimb.methods.neural.flat_parameters import FlatParameters
from rayimb.methods.neural.row_encoder import EncodedTable
from rayimb.methods.neural.segment_softmax import Segments
from rayimb.methods.neural.trainer import EXPORT_KEY, INITIALIZATION_KEY, BaseTrainer

_BATCH_NORM_CALIBRATION_ROWS = 4096


class Trainer(BaseTrainer):
    """Trains a generator against a critic. `params.epochs` must be resolved."""

    def __init__(
        self,
        table: EncodedTable,
        condition_sampler: ConditionSampler,
        config: GanConfig,
        params: GanParams,
        *,
        seed: int,
        device: torch.device,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(params, table.row_count, ("generator", "discriminator"), seed=seed, device=device)
        self.config = config
        self.params = params
        self.condition_sampler = condition_sampler
        self._batch_size = max(params.batch_size // params.pac, 1) * params.pac
        self._max_layer_elements = self._batch_size * max(*params.generator_dim, table.layout.width)
        dtype = dtype or select_matmul_dtype(device, self._max_layer_elements)

        rng = self._create_rng(INITIALIZATION_KEY)
        self.generator = Generator(
            config,
            table.layout,
            latent_size=params.embedding_dim,
            condition_count=condition_sampler.condition_count,
            hidden_sizes=params.generator_dim,
            batch_size=self._batch_size,
            rng=rng,
            device=device,
            dtype=dtype,
        )
        self.critic = Critic(
            config,
            width=table.layout.width,
            condition_count=condition_sampler.condition_count,
            hidden_sizes=params.discriminator_dim,
            batch_size=self._batch_size,
            pac=params.pac,
            rng=rng,
            device=device,
            dtype=dtype,
        )
        self.step_inputs = StepInputs(
            config,
            params,
            condition_sampler,
            width=table.layout.width,
            batch_size=self._batch_size,
            total_steps=self.total_steps,
            device=device,
            dtype=dtype,
        )
        self.steps_per_block = self.step_inputs.steps_per_block

        generator_buffer = self.generator.parameters.buffer
        self._ema_buffer = generator_buffer.clone() if config.ema_decay else generator_buffer
        self._offsets = torch.tensor(table.offsets).to(device)
        self._one_hot_indices = torch.tensor(table.one_hot_indices).to(device)
        output_units = condition_sampler.output_units
        self._condition_units = torch.tensor(output_units).to(device) if len(output_units) else None
        self._condition_segments = Segments(condition_sampler.column_sizes, device)

    def export_generator(self) -> InferenceGenerator:
        """Return a CPU copy of the generator for sampling, with the moving average of its weights if any."""
        self.check_divergence()
        tensors = self.generator.parameters.split_buffer(self._ema_buffer.cpu())
        rng = self._create_rng(EXPORT_KEY)
        condition_indices, _ = self.condition_sampler.sample_conditions(
            (_BATCH_NORM_CALIBRATION_ROWS,), self.params.log_frequency, rng
        )
        return InferenceGenerator.from_parameters(
            self.config,
            self.params.embedding_dim,
            self.condition_sampler.condition_count,
            {name: tensor.numpy() for name, tensor in tensors.items()},
            condition_indices,
            rng,
        )

    @torch.inference_mode()
    def _update_networks(self, records_losses: bool, *step_tensors: Tensor) -> None:
        """Update the critic `discriminator_steps` times and the generator once."""
        packed_indices, rates = step_tensors
        params = self.params
        generator = self.generator
        critic = self.critic
        noise = self.step_inputs.noise
        condition_indices, row_indices, window_starts = self.step_inputs.unpack_indices(packed_indices)
        critic_lr, generator_lr, ema_update_weight = rates.unbind()
        noise.set_window_starts(window_starts)
        for batch_index in range(self.step_inputs.batches_per_step):
            conditions = critic.real_batch.new_zeros(self.condition_sampler.condition_count, self._batch_size)
            conditions.scatter_(0, condition_indices[batch_index], 1.0)
            fake = generator.forward(conditions, noise)
            if batch_index < params.discriminator_steps:
                batch_rows = row_indices[batch_index]
                critic.set_real_batch(
                    self._offsets.index_select(0, batch_rows).T,
                    self._one_hot_indices.index_select(0, batch_rows).T,
                )
                critic.compute_gradients(fake, conditions, noise)
                if records_losses:
                    self._latest_losses[1].copy_(critic.compute_critic_loss())
                critic.parameters.apply_adam_update(critic_lr, params.discriminator_decay)
        logit_grad = generator.compute_logit_gradient(
            critic.compute_generator_gradient(fake, conditions, noise)
        )
        self._add_auxiliary_gradients(logit_grad, conditions)
        generator.backward(logit_grad)
        generator.parameters.apply_adam_update(generator_lr, params.generator_decay)
        if self.config.ema_decay:
            self._ema_buffer.lerp_(generator.parameters.buffer, ema_update_weight)
        if records_losses:
            self._latest_losses[0].copy_(critic.compute_generator_loss())

    def _add_auxiliary_gradients(self, logit_grad: Tensor, conditions: Tensor) -> None:
        """Add the gradients of the generator's non-adversarial losses to `logit_grad`, (width, batch)."""
        if self._condition_units is not None:
            # Cross-entropy between the condition and its generated column (Xu et al. 2019, section 4.3).
            condition_logits = self.generator.logits.index_select(0, self._condition_units).float()
            probabilities = self._condition_segments.softmax_(condition_logits)
            conditions = conditions.float()
            residuals = probabilities.mul_(self._condition_segments.broadcast_sums(conditions)).sub_(
                conditions
            )
            logit_grad.index_add_(0, self._condition_units, residuals, alpha=1 / self._batch_size)
        if self.config.imle_weight:
            imle_grad = compute_imle_gradient(
                self.critic.real_batch.flatten(1)[:, :MAX_IMLE_ROWS],
                self.generator.compute_expected_outputs(MAX_IMLE_ROWS),
                conditions[:, :MAX_IMLE_ROWS],
                self._offsets.shape[1],
            )
            logit_grad[:, :MAX_IMLE_ROWS].add_(imle_grad, alpha=self.config.imle_weight)

    def _get_networks(self) -> dict[str, FlatParameters]:
        return {"generator": self.generator.parameters, "critic": self.critic.parameters}

    def _get_state_tensors(self) -> dict[str, Tensor]:
        return {"average": self._ema_buffer} | super()._get_state_tensors()

    def _describe_learning_rates(self) -> str:
        params = self.params
        return f"generator_lr ({params.generator_lr:g}) and discriminator_lr ({params.discriminator_lr:g})"

    def _load_block(self, block_index: int, rng: np.random.Generator) -> None:
        self.step_inputs.load_block(block_index, rng)

    def _get_step_tensors(self) -> tuple[Tensor, ...]:
        return self.step_inputs.get_tensors(self.completed_steps)
