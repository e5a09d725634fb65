"""Compiled, batched twins of Gymnasium's classic tasks."""

import importlib
from typing import Any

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


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
