"""Compiles plain Python `reset` and `step` functions into a vectorised environment."""

from typing import TYPE_CHECKING

from msrl_core import lazy_exports
from msrl_envs_compiled.declarations import CompiledConfig, Dynamics

if TYPE_CHECKING:
    from msrl_envs_compiled.environment import CompiledEnvironment

__all__ = ["CompiledConfig", "CompiledEnvironment", "Dynamics"]
__getattr__ = lazy_exports(__name__, CompiledEnvironment="environment")
