"""The parameters of a network in one flat buffer, so that an Adam update is a single fused call."""

import math

import numpy as np
import torch
from torch import Tensor

ADAM_BETAS = (0.5, 0.9)

# CUDA's fused Adam assigns 65,536 elements to one thread block. Passing many small chunks uses more blocks.
_CUDA_CHUNK_COUNT = 32
_CUDA_CHUNK_ALIGNMENT = 512


class FlatParameters:
    """The fp32 parameters of a network, their gradients and Adam's moments.

    Attributes
    ----------
    dtype : torch.dtype
        The precision in which the network computes.
    buffer : Tensor of shape (parameter_count,)
        All parameters, in fp32.
    values : dict of str to Tensor
        A view of `buffer` for each name and shape in `initial_values`.
    operands : dict of str to Tensor
        The same in `dtype`, which the network reads.
    grads : dict of str to Tensor
        The gradients in `dtype`, which the network writes.
    """

    def __init__(
        self,
        initial_values: dict[str, np.ndarray],
        device: torch.device,
        dtype: torch.dtype,
        betas: tuple[float, float] = ADAM_BETAS,
    ) -> None:
        self._betas = betas
        self.dtype = dtype
        self._shapes = {name: array.shape for name, array in initial_values.items()}
        flat_values = np.concatenate([array.ravel() for array in initial_values.values()])
        self.buffer = torch.tensor(flat_values, dtype=torch.float32).to(device)
        self._fp32_grad_buffer = torch.zeros_like(self.buffer)
        self._first_moment = torch.zeros_like(self.buffer)
        self._second_moment = torch.zeros_like(self.buffer)
        self._step_count = self.buffer.new_zeros(())
        # If `dtype` is fp32, these two are aliases of their sources, and copying to them is a no-op.
        self._operand_buffer = self.buffer.to(dtype)
        self._grad_buffer = self._fp32_grad_buffer.to(dtype)
        self.values = self.split_buffer(self.buffer)
        self.operands = self.split_buffer(self._operand_buffer)
        self.grads = self.split_buffer(self._grad_buffer)
        chunk_size = _compute_chunk_size(len(flat_values), device)
        adam_buffers = (self.buffer, self._fp32_grad_buffer, self._first_moment, self._second_moment)
        self._adam_chunks = [buffer.split(chunk_size) for buffer in adam_buffers]

    def split_buffer(self, buffer: Tensor) -> dict[str, Tensor]:
        """Return a view of `buffer`, of shape (parameter_count,), for each parameter name."""
        flat_views = buffer.split([math.prod(shape) for shape in self._shapes.values()])
        return {
            name: flat_view.view(shape)
            for (name, shape), flat_view in zip(self._shapes.items(), flat_views, strict=True)
        }

    def apply_adam_update(self, learning_rate: Tensor, weight_decay: float) -> None:
        """Update the parameters from `grads`. `learning_rate` is a scalar tensor on their device."""
        self._step_count += 1
        self._fp32_grad_buffer.copy_(self._grad_buffer)
        parameters, grads, first_moments, second_moments = self._adam_chunks
        # The kernel behind torch.optim.Adam(fused=True), whose Python wrapper costs more than a small update.
        torch._fused_adam_(
            parameters,
            grads,
            first_moments,
            second_moments,
            [],
            [self._step_count] * len(parameters),
            lr=learning_rate,
            beta1=self._betas[0],
            beta2=self._betas[1],
            weight_decay=weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        self.sync_operands()

    def sync_operands(self) -> None:
        """Copy `buffer` to `operands`."""
        self._operand_buffer.copy_(self.buffer)

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return the tensors that an update modifies, by the keys under which checkpoints store them."""
        return {
            "weights": self.buffer,
            "mean": self._first_moment,
            "square": self._second_moment,
            "updates": self._step_count,
        }


def _compute_chunk_size(parameter_count: int, device: torch.device) -> int:
    if device.type == "cpu":
        return parameter_count
    return _CUDA_CHUNK_ALIGNMENT * math.ceil(parameter_count / _CUDA_CHUNK_ALIGNMENT / _CUDA_CHUNK_COUNT)


def initialize_weights(shape: tuple[int, ...], fan_in: int, rng: np.random.Generator) -> np.ndarray:
    """Sample an array of `shape` as `torch.nn.Linear` initializes a layer with `fan_in` inputs."""
    return (2 * rng.random(shape, dtype=np.float32) - 1) / np.float32(np.sqrt(fan_in))
