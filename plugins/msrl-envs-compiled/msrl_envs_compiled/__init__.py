"""Compiles an environment that is written as plain Python functions for one copy."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports
from msrl_envs_compiled.declarations import CompiledConfig, Dynamics

if TYPE_CHECKING:
    from msrl_envs_compiled.environment import CompiledEnvironment

__all__ = ["CompiledConfig", "CompiledEnvironment", "Dynamics"]
__getattr__ = lazy_exports(__name__, CompiledEnvironment="environment")
