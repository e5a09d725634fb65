"""The rules that translate MindSpore's operators into tape steps. Importing the modules here fills `RULES`."""

from msrl_engine_cpu.operators import (
    activations,
    arithmetic,
    convolution,
    layers,
    normalization,
    optimizers,
    pooling,
    recurrent,
    selection,
    shapes,
    sorting,
)
from msrl_engine_cpu.operators.rules import RULES, Use

__all__ = [
    "RULES",
    "Use",
    "activations",
    "arithmetic",
    "convolution",
    "layers",
    "normalization",
    "optimizers",
    "pooling",
    "recurrent",
    "selection",
    "shapes",
    "sorting",
]
