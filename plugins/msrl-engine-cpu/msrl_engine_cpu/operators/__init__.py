"""How each MindSpore operator becomes steps. Importing the modules here fills `RULES`."""

from msrl_engine_cpu.operators import (
    arithmetic,
    convolution,
    layers,
    normalization,
    optimizers,
    pooling,
    selection,
    shapes,
)
from msrl_engine_cpu.operators.rules import RULES, Use

__all__ = [
    "RULES",
    "Use",
    "arithmetic",
    "convolution",
    "layers",
    "normalization",
    "optimizers",
    "pooling",
    "selection",
    "shapes",
]
