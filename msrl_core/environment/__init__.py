"""Environments and their spaces."""

from typing import TYPE_CHECKING

from msrl_core.environment.base import Environment, Spaces, Step, copy_seed, read_settings
from msrl_core.environment.batch import BatchedEnvironment
from msrl_core.environment.multi import MultiEnvironmentWrapper
from msrl_core.environment.space import BaseSpace, DictSpace, Space, TupleSpace, packed
from msrl_core.environment.wrapper import Wrapper
from msrl_core.imports import lazy_exports

if TYPE_CHECKING:
    from msrl_core.environment.compiled import GAME_OVER, CompiledStep
    from msrl_core.environment.queues import EnvironmentProcess

__all__ = [
    "GAME_OVER",
    "BaseSpace",
    "BatchedEnvironment",
    "CompiledStep",
    "DictSpace",
    "Environment",
    "EnvironmentProcess",
    "MultiEnvironmentWrapper",
    "Space",
    "Spaces",
    "Step",
    "TupleSpace",
    "Wrapper",
    "copy_seed",
    "packed",
    "read_settings",
]
__getattr__ = lazy_exports(__name__, GAME_OVER="compiled", CompiledStep="compiled", EnvironmentProcess="queues")
