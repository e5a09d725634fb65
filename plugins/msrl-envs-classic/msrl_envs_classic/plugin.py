"""Registers the twins with msrl."""

from msrl_core import Registry, hookimpl
from msrl_envs_classic.settings import CliffWalkingConfig, FrozenLakeConfig, TwinConfig

_TWINS = (
    ("Acrobot-v1", "Acrobot", TwinConfig, "Swing a two-link arm above a line."),
    ("CartPole-v0", "CartPoleV0", TwinConfig, "Balance a pole on a cart for 200 steps."),
    ("CartPole-v1", "CartPole", TwinConfig, "Balance a pole on a cart for 500 steps."),
    ("CliffWalking-v1", "CliffWalking", CliffWalkingConfig, "Walk a grid along a cliff."),
    ("FrozenLake-v1", "FrozenLake", FrozenLakeConfig, "Cross a slippery 4x4 grid, or your own."),
    ("FrozenLake8x8-v1", "FrozenLake8x8", FrozenLakeConfig, "Cross a slippery 8x8 grid."),
    ("MountainCar-v0", "MountainCar", TwinConfig, "Rock a weak car up a hill."),
    ("MountainCarContinuous-v0", "MountainCarContinuous", TwinConfig, "The same hill, with a continuous throttle."),
    ("Pendulum-v1", "Pendulum", TwinConfig, "Swing a pendulum up with a continuous torque."),
)


@hookimpl
def msrl_register(registry: Registry) -> None:
    for name, target, config, summary in _TWINS:
        registry.add("env", name, f"msrl_envs_classic:{target}", summary=summary, config=config)
