"""What all twins share: pictures, their saved form, and small helpers for their dynamics."""

import math
import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import CompiledStep
from msrl_envs_classic.settings import TwinConfig
from msrl_envs_compiled import CompiledEnvironment


def clip(value: float, low: float, high: float) -> float:
    """Bound `value`; NaN stays NaN."""
    return low if value < low else high if value > high else value


def wrap(angle: float) -> float:
    """Return the same direction as an angle from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


class Twin(CompiledEnvironment):
    """Copies of a classic task.

    Attributes:
        physics: The one variable of each copy, in float64: those of Gymnasium's `state`, in that order.
    """

    Config: ClassVar[type[TwinConfig]] = TwinConfig
    trial_steps = 0  # the tests compare each twin with Gymnasium
    _size: ClassVar[int]
    _scene: ClassVar[str]
    """The function in `scenes` that draws it, which is imported only to render."""
    _fps: ClassVar[int]

    def __init__(self, params: Mapping[str, Any] | None = None, number: int = 1) -> None:
        self.variables = {"physics": (float, (self._size,))}
        super().__init__(params, number)
        self.physics, self._own_advance = self.states["physics"], self.advance

    def compiled_step(self) -> CompiledStep | None:
        """Return `advance` as a kernel, unless it has been replaced. On legal actions, no twin raises."""
        is_own = self.compiled and self.advance is self._own_advance
        return CompiledStep(self._kernel, tuple(self._batch), False) if is_own else None

    @property
    def config(self) -> Mapping[str, Any]:
        return {**super().config, "render_fps": self._fps}

    def set_attr(self, name: str, value: Any) -> None:
        if not hasattr(self.settings, name):
            raise InputError(
                f"The compiled {type(self).__name__} has no attribute {name!r}. For Gymnasium's own, write gym:ID."
            )
        super().set_attr(name, value)

    def render(self) -> Array:
        return self._draw(self.result.state[0])

    def render_final(self) -> Array:
        return self._draw(self.result.final_state[0])

    def _draw(self, state: Array) -> Array:
        return pkgutil.resolve_name(f"{__package__}.scenes:{self._scene}")(state, self.config)

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "variables": None, "physics": self.physics}
