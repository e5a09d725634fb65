"""One seed for a run, an independent one for each of its parts."""

import zlib

import numpy as np

__all__ = ["GeneratorSeed", "derive_seed"]


class GeneratorSeed(int):
    """A seed for a task's generators alone. Its `reset` must not be given it, since it might start its data over."""


def derive_seed(seed: int | None, purpose: str) -> int:
    """Return a seed for `purpose` that shares nothing with other purposes or with neighbouring seeds.

    With `seed=None` it comes from the operating system.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))
    return int(sequence.generate_state(1)[0] >> 2)  # leaves room for per-copy offsets in 31 bits
