"""What a run needs in order to learn from a data set."""

from collections.abc import Mapping
from typing import Any

import attrs

from msrl_core import InputError, Run
from msrl_core.environment import BatchedEnvironment, Spaces
from msrl_core.environment.base import SPACE_ATTRIBUTES
from msrl_runs.config.layers import RECORDED, Table
from msrl_runs.config.run import RunConfig


class LoggedEnvironment(BatchedEnvironment):
    """Stands in for the environment of an offline run: it has the spaces and the first logged observation."""

    def __init__(self, data: Any, spaces: Spaces, config: Mapping[str, Any]) -> None:
        for name, value in zip(SPACE_ATTRIBUTES, attrs.astuple(spaces, recurse=False), strict=False):
            setattr(self, name, value)
        self._config = dict(config)
        super().__init__(1)
        for leaf, logged in zip(spaces.observation.leaves(self.result.state), data.observations, strict=True):
            leaf[...] = logged[0]
        if self.result.mask is not None:
            self.result.mask[...] = True if data.masks is None else data.masks[0]

    @property
    def config(self) -> Mapping[str, Any]:
        return self._config

    def restart(self) -> None:
        raise InputError("An offline run has no environment to collect from. Learn from params['data'].")

    advance = restart

    def state_parts(self) -> Mapping[str, Any]:
        return {}


def with_data(config: RunConfig, env: BatchedEnvironment | None) -> tuple[RunConfig, BatchedEnvironment]:
    """Return the config with its `dataset` read, and the environment that training is to be built on."""
    if config.data:
        config = attrs.evolve(config, dataset=config.data.read(env and env.spaces))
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
    return {"data": {"fingerprint": data.fingerprint, "steps": len(data), "episodes": data.episodes}}


def check_same_data(run: Run, data: Any) -> None:
    """Refuse to go on with `run` on other data than it was trained on."""
    was, now = run.config[RECORDED].get("data"), record_data(data).get("data")
    if was != now:
        sizes = [
            f"{each['steps']:,} steps, fingerprint {each['fingerprint'][:12]}" if each else "none"
            for each in (was, now)
        ]
        raise InputError(
            f"{run.directory} was trained on other data ({sizes[0]}) than this ({sizes[1]}). Give the original as "
            f"data.path or, to train on with this, start a new run with init_from={run.directory}."
        )
