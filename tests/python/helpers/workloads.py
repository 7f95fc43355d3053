"""A seed of every kind, and large arrays that take no memory."""

import numpy as np

# Generators advance, so each use makes its own.
SEEDS = {
    "int": lambda: 7,
    "large int": lambda: 7**40,
    "SeedSequence": lambda: np.random.SeedSequence(7),
    "BitGenerator": lambda: np.random.MT19937(7),
    "Generator": lambda: np.random.default_rng(7),
}


def repeated(value, *shape):
    """Many of a value, in no more memory than one."""
    return np.broadcast_to(value, shape + np.shape(value))
