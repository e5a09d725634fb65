"""Calls a goal environment's `compute_reward` and `compute_terminated`, and keeps the `info` that they read."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import Environment
from msrl_core.kernels import kernel
from msrl_core.state import Stateful

_LARGEST_KEPT = 256  # numbers under one key of `info`; more would be a picture


class GoalFunction:
    """A method of `(achieved_goal, desired_goal, info)`, wherever the environment runs.

    Gymnasium-Robotics has methods that take batches, methods that fail on them, and methods that return one wrong
    number for them. So a method is given whole batches only if the first gave the same results as its rows.
    """

    def __init__(self, env: Environment, name: str) -> None:
        self._env, self._name = env, name
        self.exists = env.map_method(name, (), (), ()) is not None
        self._takes_batches: bool | None = None

    def __call__(self, achieved: Array, desired: Array, infos: Array) -> Array:
        """Return the result for each row."""
        if self._takes_batches is None and len(infos) > 1:
            expected = self.by_row(achieved, desired, infos)
            try:
                self._takes_batches = np.allclose(self._at_once(achieved, desired, infos), expected, 1e-4, 1e-6)
            except Exception:
                self._takes_batches = False
        return (self._at_once if self._takes_batches else self.by_row)(achieved, desired, infos)

    def by_row(self, achieved: Array, desired: Array, infos: Any) -> Array:
        """As calling it, but with one call of the method for each row."""
        try:
            results = self._env.map_method(self._name, list(achieved), list(desired), infos)
        except Exception as error:
            raise InputError(
                f"The environment's {self._name}(achieved_goal, desired_goal, info) failed: {error!r:.300}. If it "
                "reads numbers from `info`, give them at every step and set algorithm.hindsight.keep_info=true."
            ) from error
        try:
            return np.array(results, np.float64).reshape(len(infos))
        except (TypeError, ValueError):
            raise InputError(f"The environment's {self._name} gave {results!r:.80}. Return one number.") from None

    def _at_once(self, achieved: Array, desired: Array, infos: Array) -> Array:
        results: Any = self._env.map_method(self._name, [achieved], [desired], [infos])
        return np.asarray(results[0], np.float64).reshape(len(infos))


class RewardGain(Stateful):
    """The factor by which a wrapper scales the rewards of `compute_reward`.

    Attributes:
        value: The slope of the line through all pairs of the two rewards. It is 1 unless they lie on a line.
    """

    def __init__(self) -> None:
        self.value, self._moments = np.ones(1), np.zeros(6)

    def add(self, computed: Array, given: Array, idle: Array | None) -> None:
        """Take in a step of each copy that was not `idle`."""
        _fit_line(self.value, self._moments, *((computed, given) if idle is None else (computed[~idle], given[~idle])))

    def state_parts(self) -> Mapping[str, Any]:
        return {"value": self.value, "moments": self._moments}


class KeptInfo:
    """The numbers in the `info` of each stored step. It keeps none until `keep` is called.

    Attributes:
        columns: For each key, an array with a row for each slot. A step that lacked the key has zeros.
    """

    def __init__(self, allocate: Callable[[tuple[int, ...], Any], Array], most_read: int) -> None:
        self._allocate, self._empty = allocate, np.array([{}] * most_read)
        self.columns: dict[str, Array] = {}

    def keep(self, example: Mapping[str, Any]) -> None:
        """From now on, keep the keys that hold numbers in `example`."""
        for key, value in example.items():
            if isinstance(key, str) and isinstance(value, int | float | np.generic | np.ndarray):
                array = np.asarray(value)
                if array.dtype.kind in "biuf" and array.size <= _LARGEST_KEPT:
                    self.columns[key] = self._allocate(array.shape, bool if array.dtype == bool else np.float64)

    def write(self, first: int, infos: Sequence[Mapping[str, Any]]) -> None:
        """Store these in the slots from `first` on."""
        for key, column in self.columns.items():
            for slot, info in enumerate(infos, first):
                column[slot] = np.nan_to_num((info or {}).get(key, 0))

    def read(self, slots: Array) -> Array:
        """Return an array with a dict for each slot."""
        if not self.columns:
            return self._empty[: len(slots)]
        rows = zip(*(column[slots] for column in self.columns.values()), strict=True)
        return np.array([dict(zip(self.columns, row, strict=True)) for row in rows])


@kernel
def _fit_line(slope: Array, moments: Array, xs: Array, ys: Array) -> None:
    """`moments` has the count, the two means, and the summed products xx, xy and yy of the deviations from them."""
    for i in range(len(xs)):
        moments[0] += 1
        x, y = xs[i] - moments[1], ys[i] - moments[2]
        moments[1] += x / moments[0]
        moments[2] += y / moments[0]
        moments[3] += x * (xs[i] - moments[1])
        moments[4] += x * (ys[i] - moments[2])
        moments[5] += y * (ys[i] - moments[2])
    on_a_line = moments[4] > 0 and moments[4] ** 2 > 0.999 * moments[3] * moments[5]
    slope[0] = moments[4] / moments[3] if on_a_line else 1.0
