"""The base of the `wrappers` in an environment's section."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msrl_core.arrays import Array
from msrl_core.environment.base import SPACE_ATTRIBUTES, Environment, Step

__all__ = ["has_attribute"]


def has_attribute(layer: Any, name: str) -> bool:
    """Return whether `layer` has the attribute itself, and not only through a forwarding `__getattr__`."""
    try:
        object.__getattribute__(layer, name)
    except AttributeError:
        return hasattr(type(layer), name)  # a property may have only a setter
    return True


class Wrapper(Environment):
    """The base class of wrappers of a single environment. Whatever is not overridden comes from `environment`.

    A subclass overrides `_reset`, `_step` or a space. One that keeps state of its own adds it to `state_parts`, and
    only one that sets `restorable` lets a resumed run go on in the middle of an episode.

    Args:
        env_creator: Builds the environment to wrap.
    """

    def __init__(self, env_creator: Callable[[], Environment]) -> None:
        self.environment = env_creator()
        self.restorable = self.restorable and self.environment.restorable
        for name in SPACE_ATTRIBUTES:
            if getattr(type(self), name, None) is getattr(Environment, name, None):
                setattr(self, name, getattr(self.environment, name))

    @property
    def config(self) -> Mapping[str, Any]:
        return self.environment.config

    def reset(self) -> Any:
        return self._reset()

    def step(self, action: Any) -> Step | Sequence[Any]:
        return self._step(action)

    def action_mask(self) -> Array:
        return self.environment.action_mask()

    def global_state(self) -> Array:
        return self.environment.global_state()

    def seed(self, seed: int) -> None:
        self.environment.seed(seed)

    def set_attr(self, name: str, value: Any) -> None:
        (super().set_attr if has_attribute(self, name) else self.environment.set_attr)(name, value)

    def render(self) -> Array:
        return self.environment.render()

    def faults(self) -> Iterable[str]:
        return self.environment.faults()

    def map_method(self, name: str, *columns: Sequence[Any]) -> list[Any] | None:
        return (super().map_method if hasattr(self, name) else self.environment.map_method)(name, *columns)

    def close(self) -> None:
        self.environment.close()

    def state_parts(self) -> Mapping[str, Any]:
        return {"environment": self.environment}

    def _reset(self) -> Any:
        return self.environment.reset()

    def _step(self, action: Any) -> Step | Sequence[Any]:
        return self.environment.step(action)
