"""What all twins share: time limits, final states, resets, seeds, saving, and small helpers for their kernels."""

import math
import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numba
import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.environment import BatchedEnvironment, CompiledStep, read_settings
from msrl_core.kernels import bind, helper, streams, uniform
from msrl_envs_classic.settings import TwinConfig


class Batch(NamedTuple):
    """All that a kernel reads and writes. The arrays have a row for each copy."""

    physics: Array
    random: Array
    elapsed: Array
    action: Array
    state: Array
    final_state: Array
    reward: Array
    terminated: Array
    truncated: Array
    done: Array
    limit: int
    rules: Any


Fields = tuple[Any, ...]
"""A `Batch` as the plain tuple that a compiled step must take."""


# Inlined before typing, so the task's functions are never values at run time, which would defeat the disk cache.
@numba.njit(inline="always")
def play(fields: Fields, restart: bool, begin: Any, move: Any, observe: Any) -> None:
    """Step every copy, or with `restart` reset every copy.

    A task is three helpers on copy `i`: `begin(batch, i)` draws its first physics, `move(batch, i)` takes its
    action and returns `reward, terminated`, and `observe(physics, states, i)` writes its observation.
    """
    batch = Batch(*fields)
    for i in range(len(batch.elapsed)):
        terminated = truncated = False
        if not restart:
            reward, terminated = move(batch, i)
            batch.reward[i] = reward
            batch.elapsed[i] += 1
            truncated = batch.elapsed[i] >= batch.limit and not terminated
        done = terminated or truncated
        batch.terminated[i], batch.truncated[i], batch.done[i] = terminated, truncated, done
        if done:
            observe(batch.physics, batch.final_state, i)
        if done or restart:
            begin(batch, i)
            batch.elapsed[i] = 0
        observe(batch.physics, batch.state, i)


@helper
def between(random: Array, i: int, low: float, high: float) -> float:
    """Draw uniformly from copy `i`'s stream."""
    return low + (high - low) * uniform(random, i)


@helper
def clip(value: float, low: float, high: float) -> float:
    """Bound `value`; NaN stays NaN."""
    return low if value < low else high if value > high else value


@helper
def wrap(angle: float) -> float:
    """Return the same direction as an angle from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


@helper
def observe_physics(physics: Array, states: Array, i: int) -> None:
    """Observe a task that hides nothing."""
    for j in range(physics.shape[1]):
        states[i, j] = physics[i, j]


class Twin(BatchedEnvironment):
    """Copies of a classic task, stepped by one kernel.

    Attributes:
        physics: The true state of each copy, in float64: the variables of Gymnasium's `state`, in that order.
    """

    uses_global_random = False
    Config: ClassVar[type[TwinConfig]] = TwinConfig
    restorable = True
    episode_limit: int | None = None
    _variables: ClassVar[int]
    _kernel: ClassVar[Any]
    _scene: ClassVar[str]
    """The function in `scenes` that draws it, which is imported only to render."""
    _fps: ClassVar[int]

    def __init__(self, params: Mapping[str, Any] | None = None, number: int = 1) -> None:
        params = params or {}
        settings = read_settings(self.Config, params)
        self.episode_limit = settings.max_episode_steps or self.episode_limit
        rules = self._prepare(settings)
        super().__init__(number)
        self.physics = zeros((number, self._variables), np.float64)
        self._random = streams(params.get("seed"), number)
        self._elapsed = zeros(number, np.int64)
        results = {name: getattr(self.result, name) for name in Batch._fields if hasattr(self.result, name)}
        limit = self.episode_limit or np.iinfo(np.int64).max
        batch = Batch(self.physics, self._random, self._elapsed, self.action, limit=limit, rules=rules, **results)
        self._fields = tuple(batch)
        self.restart = bind(type(self)._kernel, self._fields, True)  # type: ignore[method-assign]
        self.advance = self._own_advance = bind(type(self)._kernel, self._fields, False)  # type: ignore[method-assign]

    def compiled_step(self) -> CompiledStep | None:
        """Return `advance` as a kernel, unless it has been replaced."""
        return CompiledStep(type(self)._kernel, self._fields, False) if self.advance is self._own_advance else None

    def _prepare(self, settings: Any) -> Any:
        """Set the spaces that depend on the settings, and return what the helpers find as `batch.rules`."""
        return None

    @property
    def config(self) -> Mapping[str, Any]:
        return {"episode_limit": self.episode_limit, "render_fps": self._fps}

    def seed(self, seed: int) -> None:
        self._random[:] = streams(seed, self.number)

    def render(self) -> Array:
        return self._draw(self.result.state[0])

    def render_final(self) -> Array:
        return self._draw(self.result.final_state[0])

    def _draw(self, state: Array) -> Array:
        return pkgutil.resolve_name(f"{__package__}.scenes:{self._scene}")(state, self.config)

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "physics": self.physics, "random": self._random, "elapsed": self._elapsed}
