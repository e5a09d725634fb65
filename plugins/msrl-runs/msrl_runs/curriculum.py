"""Changes attributes of the training environment as a run goes on."""

import copy
import numbers
from typing import Any

import attrs

from msrl_core import InputError
from msrl_core.state import Checkpoint
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_runs.config.curriculum import Ramp, values_at
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import Table
from msrl_runs.config.run import RunConfig
from msrl_runs.config.typed import is_unsaved, read_value, write_value

KEY = "env_attributes"
"""Where a checkpoint's manifest, and a callback's `params`, hold the values that have been set."""
STAGES = 200


class Curriculum(Callback):
    """Follows the schedules of `env.curriculum`, and gives the other callbacks `params.set_env_attr`.

    A schedule moves at fixed counts of steps or episodes, so where a run paused changes nothing.

    Args:
        start: The checkpoint that the run goes on from.
    """

    checkpointed = False  # The manifest has the values, since they are needed before the environment is built.

    def __init__(self, config: RunConfig, start: Checkpoint | None) -> None:
        settings, table = config.settings, config.env.curriculum if config.env and not config.algorithm.offline else {}
        self._table, self._in_steps = table, not settings.episodes
        self._budget = settings.steps or settings.episodes or 1
        self._period = max(self._budget // STAGES, 1)
        self._has_ramps = any(isinstance(value, Ramp) for value in table.values())
        self._scheduled = self._values_at(start.manifest["steps" if self._in_steps else "episodes"] if start else 0)
        self._restored: Table = read_value(start.manifest.get(KEY, {})) if start else {}
        self._values = self._scheduled | self._restored

    def environment(self, choice: EnvironmentChoice) -> EnvironmentChoice:
        """Return the choice whose very first episodes have the present values."""
        return attrs.evolve(choice, curriculum=dict(self._values))

    def begin(self, params: CallbackParam) -> None:
        self._env = params.trainer.msrl.collect_environment
        self._written = params[KEY] = {name: write_value(value) for name, value in self._values.items()}
        params.set_env_attr = self._set
        if self._has_ramps:
            (params.progress.pause_every if self._in_steps else params.progress.pause_every_episodes)(self._period)

    def iteration_begin(self, params: CallbackParam) -> None:
        self._restored = {}

    def iteration_end(self, params: CallbackParam) -> None:
        if self._values:
            values = self._values.items()
            params.record({f"curriculum/{name}": value for name, value in values if isinstance(value, numbers.Real)})
        if self._has_ramps:
            before = self._scheduled
            self._scheduled = self._values_at(params.total_steps if self._in_steps else params.progress.episodes)
            for name, value in self._scheduled.items():
                if isinstance(self._table[name], Ramp) and value != before[name]:
                    self._set(name, value)

    def _values_at(self, count: int) -> Table:
        return values_at(self._table, count // self._period * self._period / self._budget)

    def _set(self, name: str, value: Any) -> None:
        if name in self._restored:  # A callback's `begin` comes before its own state is restored.
            return
        if is_unsaved(written := write_value(value)):
            raise InputError(
                f"The attribute {name} cannot be set to {value!r:.80}, which a checkpoint could not hold. "
                "Give numbers, text, arrays, or lists and dicts of them."
            )
        self._env.set_attr(name, copy.deepcopy(value))
        self._values[name], self._written[name] = value, written
