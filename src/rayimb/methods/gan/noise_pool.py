"""The noise for a block of training steps, sampled in advance."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rayimb.methods.gan.architectures import GanConfig
from rayimb.methods.neural.gumbel import sample_gumbel

type NoiseKind = Literal["latent", "uniform", "gumbel", "dropout"]

_WINDOW_START_COUNT = 1 << 16


def sample_latent(config: GanConfig, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return the generator's float32 input noise of `shape`: uniform with a class embedding, else normal."""
    if config.conditioning == "embedding":
        return rng.random(shape, dtype=np.float32)
    return rng.standard_normal(shape, dtype=np.float32)


class NoisePool:
    """Noise matrices whose rows are windows at random offsets into pools of random numbers.

    Copying a window is much cheaper than sampling its values, and the values for one table row still come
    from independent offsets. The pools are sampled on the host, so training uses the same noise on every
    device. They are stored in `dtype`, except that Gumbel noise is fp32.
    """

    def __init__(
        self, config: GanConfig, max_window_size: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._config = config
        self._pool_shape = (_WINDOW_START_COUNT + max_window_size,)
        pool_dtypes: dict[NoiseKind, torch.dtype] = {
            "latent": dtype,
            "uniform": dtype,
            "gumbel": torch.float32,
        }
        if config.dropout:
            pool_dtypes["dropout"] = dtype
        self._pools = {
            kind: torch.empty(self._pool_shape, device=device, dtype=pool_dtype)
            for kind, pool_dtype in pool_dtypes.items()
        }

    def refill_pools(self, rng: np.random.Generator) -> None:
        """Overwrite the pools in place with new samples."""
        uniform = rng.random(self._pool_shape, dtype=np.float32)
        samples: dict[NoiseKind, np.ndarray] = {
            "uniform": uniform,
            "latent": sample_latent(self._config, self._pool_shape, rng),
            "gumbel": sample_gumbel(self._pool_shape, rng),
        }
        if dropout := self._config.dropout:
            samples["dropout"] = (uniform >= dropout) / np.float32(1 - dropout)
        for kind, values in samples.items():
            pool = self._pools[kind]
            pool.copy_(torch.from_numpy(values).to(pool.device))

    @staticmethod
    def sample_window_starts(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Return random window offsets of `shape`."""
        return rng.integers(_WINDOW_START_COUNT, size=shape)

    def set_window_starts(self, window_starts: Tensor) -> None:
        """Make subsequent `take_noise` calls consume `window_starts`, of shape (windows,), in order."""
        self._window_starts = window_starts
        self._consumed_count = 0

    def take_noise(self, kind: NoiseKind, window_count: int, window_size: int) -> Tensor:
        """Return the next windows of the pool `kind`, of shape (window_count, window_size)."""
        window_starts = self._window_starts[self._consumed_count : self._consumed_count + window_count]
        self._consumed_count += window_count
        return self._pools[kind].unfold(0, window_size, 1).index_select(0, window_starts)
