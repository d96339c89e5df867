"""Gumbel noise, which turns an argmax over logits into a categorical sample."""

import numpy as np


def sample_gumbel(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Return a float32 array of `shape` from the standard Gumbel distribution."""
    # Two vectorized logarithms are faster than NumPy's exponential sampler. The offset prevents log(0).
    values = rng.random(shape, dtype=np.float32)
    values += np.float32(1e-20)
    for _ in range(2):
        np.negative(np.log(values, out=values), out=values)
    return values
