"""Derives an independent seed for each part of a run from the run's seed."""

import zlib

import numpy as np

__all__ = ["GeneratorSeed", "derive_seed"]


class GeneratorSeed(int):
    """A seed only for an environment's generators. It is not passed to `reset`, which might rewind its data."""


def derive_seed(seed: int | None, purpose: str) -> int:
    """Derive a seed for `purpose`, independent of those for other purposes and for other values of `seed`.

    With `seed=None` it comes from the operating system.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))
    return int(sequence.generate_state(1)[0] >> 2)  # leaves room for per-copy offsets in 31 bits
