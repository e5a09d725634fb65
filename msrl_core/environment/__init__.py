"""Environments and their spaces."""

from msrl_core.environment.base import BatchedEnvironment, Environment, Spaces, Step
from msrl_core.environment.space import BaseSpace, DictSpace, Space, TupleSpace

__all__ = [
    "BaseSpace",
    "BatchedEnvironment",
    "DictSpace",
    "Environment",
    "Space",
    "Spaces",
    "Step",
    "TupleSpace",
]
