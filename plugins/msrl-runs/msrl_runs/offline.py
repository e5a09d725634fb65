"""What a run needs in order to learn from a data set."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError, Run
from msrl_core.arrays import Array
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_runs.config.layers import RECORDED, Table
from msrl_runs.config.run import RunConfig


class LoggedEnvironment(BatchedEnvironment):
    """Shows logged observations in their order, whatever the actions. Each copy begins at a random step.

    It stands in for the environment where only spaces and plausible observations are needed.
    """

    def __init__(self, data: Any, spaces: Spaces, config: Mapping[str, Any], number: int = 1) -> None:
        self.observation_space, self.action_space, self.mask_space = spaces.observation, spaces.action, spaces.mask
        super().__init__(number)
        self._data, self._config, self._rows = data, dict(config), np.zeros(number, np.int64)
        self.seed(0)
        self.restart()

    @property
    def config(self) -> Mapping[str, Any]:
        return self._config

    def seed(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def restart(self) -> None:
        self._show(self._generator.integers(len(self._data), size=self.number))

    def advance(self) -> None:
        data, result = self._data, self.result
        result.done[...] = result.truncated[...] = self._rows == data.last_rows[data.episode_of(self._rows)]
        firsts = data.starts[self._generator.integers(data.episodes, size=self.number)]
        self._show(np.where(result.done, firsts, self._rows + 1))

    def state_parts(self) -> Mapping[str, Any]:
        """Training never steps it."""
        return {}

    def _show(self, rows: Array) -> None:
        self._rows[...] = rows
        for leaf, logged in zip(self.observation_space.leaves(self.result.state), self._data.observations, strict=True):
            leaf[...] = logged[rows]
        if self.result.mask is not None:
            self.result.mask[...] = True if self._data.masks is None else self._data.masks[rows]


def with_data(config: RunConfig, env: BatchedEnvironment | None) -> tuple[RunConfig, BatchedEnvironment]:
    """Return the config with its `dataset` read, and the environment that training is to be built on."""
    if config.data:
        config = attrs.evolve(config, dataset=config.data.read(env.spaces if env else None))
        config.algorithm.check(env.spaces if env else config.dataset.spaces)
        config.algorithm.check_data(config.dataset)
    if env and not config.algorithm.offline:
        return config, env
    spaces, facts = (env.spaces, env.config) if env else (config.dataset.spaces, {})
    return config, LoggedEnvironment(config.dataset, spaces, facts)


def record_data(data: Any) -> Table:
    """Return what a run's config.json records of its data set, if it has one."""
    if data is None:
        return {}
    sizes = {"steps": len(data), "episodes": data.episodes}
    return {"data": {"fingerprint": data.fingerprint, **sizes, "columns": data.columns}}


def check_same_data(run: Run, data: Any) -> None:
    """Refuse to go on with `run` on other data than it was trained on."""
    was, now = run.config[RECORDED].get("data"), record_data(data).get("data")
    if (was and was["fingerprint"]) != (now and now["fingerprint"]):
        sizes = [
            f"{each['steps']:,} steps, fingerprint {each['fingerprint'][:12]}" if each else "none"
            for each in (was, now)
        ]
        raise InputError(
            f"{run.directory} was trained on other data ({sizes[0]}) than this ({sizes[1]}). Give the original as "
            f"data.path or, to continue with this data, start a new run with init_from={run.directory}."
        )
