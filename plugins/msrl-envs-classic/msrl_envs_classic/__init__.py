"""Compiled, vectorised equivalents of Gymnasium's classic control and toy text environments."""

from msrl_core import lazy_exports

_MODULES = {
    "Acrobot": "acrobot",
    "CartPole": "cartpole",
    "CartPoleV0": "cartpole",
    "CliffWalking": "grid",
    "FrozenLake": "grid",
    "FrozenLake8x8": "grid",
    "MountainCar": "mountain_car",
    "MountainCarContinuous": "mountain_car",
    "Pendulum": "pendulum",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, **_MODULES)
