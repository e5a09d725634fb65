"""Any Gymnasium environment in msrl."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from msrl_envs_gym.environment import GymEnvironment

__all__ = ["GymEnvironment"]


def __getattr__(name: str) -> Any:
    if name != "GymEnvironment":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from msrl_envs_gym.environment import GymEnvironment

    return GymEnvironment
