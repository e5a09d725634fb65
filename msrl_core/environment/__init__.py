"""Environments and their spaces."""

from msrl_core.environment.base import BatchedEnvironment, Environment, Spaces, Step
from msrl_core.environment.multi import MultiEnvironmentWrapper
from msrl_core.environment.params import copy_seed, read_settings
from msrl_core.environment.space import BaseSpace, DictSpace, Space, TupleSpace

__all__ = [
    "BaseSpace",
    "BatchedEnvironment",
    "DictSpace",
    "Environment",
    "MultiEnvironmentWrapper",
    "Space",
    "Spaces",
    "Step",
    "TupleSpace",
    "copy_seed",
    "read_settings",
]
