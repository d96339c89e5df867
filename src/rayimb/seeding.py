"""Seeds derived from the run seed, so that execution order and resuming do not change results."""

import numpy as np


def derive_seed(seed: int, *spawn_key: int) -> int:
    """Return a 31-bit seed that depends only on `seed` and `spawn_key`."""
    return int(np.random.SeedSequence(seed, spawn_key=spawn_key).generate_state(1)[0] >> 1)
