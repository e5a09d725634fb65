"""`estimate_value`: reads the logs and the policy, and reports the estimate."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import attrs
import numpy as np

from msrl_algos_offline.estimation.returns import Returns
from msrl_core import InputError, Run, setting
from msrl_core.api import Overrides
from msrl_core.config.structure import structure
from msrl_core.core import build_engine
from msrl_core.discovery import installed_registry
from msrl_core.environment import Space, Spaces, TupleSpace
from msrl_core.errors import explain_failures
from msrl_core.imports import mindspore_lock
from msrl_data import Dataset
from msrl_deploy_local.signals import on_interrupt
from msrl_envs_common.packing import unpacked
from msrl_runs.config.data import DataChoice
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.layers import RECORDED, Table, read_layers
from msrl_runs.environments import evaluation_environment
from msrl_runs.policies import Policy, PolicySource, find_policy, logs_agent, policy_name

MOST_STEPS = 500_000
"""Of a larger data set, random episodes with about this many steps are used."""
MOST_UNCOVERED = 0.05
_COLUMNS = (
    "observation",
    "action",
    "reward",
    "episode",
    "terminated",
    "truncated",
    "step",
    "mask",
    "next_observation",
    "time_format",
)


@attrs.frozen(kw_only=True)
class ValueEstimate:
    """The result of off-policy evaluation. Printing it gives the report of `msrl eval --data`.

    Attributes:
        value: The policy's estimated mean discounted return, from the states where the logged episodes begin.
        logged_value: The mean discounted return that the logged episodes earned, from the same states.
        fit_error: The error of the same method in estimating `logged_value`. Ignore smaller differences than this.
        uncovered: The fraction of logged steps at which the policy takes an action that the logs rarely take there.
        horizon: The steps after which returns end, or None if the logs show no time limit.
        episodes, steps: How much of the data was used.
    """

    value: float
    logged_value: float
    fit_error: float
    uncovered: float
    gamma: float
    horizon: int | None
    episodes: int
    steps: int

    @property
    def is_covered(self) -> bool:
        """Whether the logs cover the policy's actions well enough for `value` to be reliable."""
        return self.uncovered <= MOST_UNCOVERED

    def to_json(self) -> dict[str, Any]:
        """Return it as plain data."""
        return attrs.asdict(self) | {"is_covered": self.is_covered}

    def __str__(self) -> str:
        within = f" and at most {self.horizon:,} steps" if self.horizon else ""
        share = (
            f"at {self.uncovered:.1%} of the logged steps it takes an action that the logs hardly ever take in "
            "such a state"
        )
        return (
            f"Estimated value {self.value:.5g}, against {self.logged_value:.5g} for the logs "
            f"(mean return with gamma {self.gamma:g}{within}, from {self.episodes:,} episodes)\n"
            f"The same fit misses the logs' own value by {self.fit_error:+.2g}.\n"
        ) + (
            f"The data covers the policy: {share}."
            if self.is_covered
            else f"The policy leaves what the data covers: {share}. Do not rely on the estimate."
        )


@attrs.frozen(kw_only=True)
class _Settings:
    gamma: float = setting(0.99, "", at_least=0, at_most=1)
    updates: int = setting(20_000, "", at_least=1)
    seed: int = setting(0, "", at_least=0)


@explain_failures()
@on_interrupt()
def estimate_value(
    policy: PolicySource, data: Any, overrides: Overrides = (), *, checkpoint: str = "best", seed: int = 0
) -> ValueEstimate:
    """Estimate a deterministic policy's value from logs, by fitted Q evaluation. No environment is played.

    Args:
        policy: A run, `random`, or a function from one raw observation to an action, or its path `module:name`.
        data: What a config takes as `data.path`. A table that has the columns of a run's own data is read by them.
        overrides: `gamma`, by default 0.99; `updates`, by default 20,000; `data.*`; `engine`; for a run those of
            `load`, and for a function an `env` whose spaces the data is to be read in.
        checkpoint: A run's `best`, `last`, or the name of a folder under checkpoints/.
        seed: The random seed of the fit's initial weights and batches.
    """
    found, changes = find_policy(policy), read_layers(read_layers({"data": data}), overrides)
    own = {key: changes.pop(key) for key in ("gamma", "updates") if key in changes}
    settings = structure(_Settings, own | {"seed": seed})
    if unused := changes.keys() - {"data", "engine", "algorithm" if isinstance(found, Run) else "env"}:
        raise InputError(f"{min(unused)} has no effect on this estimate. Override data.*, gamma or updates.")
    if isinstance(found, Run):
        found.checkpoints.find(checkpoint)
    elif checkpoint != "best":
        raise InputError(
            f"Only a run has checkpoints, and {policy_name(policy)} is not a run. Leave the checkpoint out."
        )
    logs, facts = _read(found, changes.pop("data"), changes.pop("env", None), seed)
    returns = Returns(logs, settings.gamma)

    with mindspore_lock:
        from msrl_algos_offline.estimation.coverage import uncovered_share
        from msrl_algos_offline.estimation.fitted_q import fitted_values
        from msrl_algos_offline.held_out import LogPlayer

        engine: Any = build_engine(changes.get("engine", "auto"), installed_registry())
    agent = logs_agent(found, logs, facts, changes, checkpoint, seed)
    actions = LogPlayer(agent, logs, np.arange(logs.episodes))()
    with engine.context():
        value, fitted = fitted_values(logs, returns, actions, settings.updates, engine, seed)
        uncovered = uncovered_share(logs, actions, engine, seed)
    logged = returns.logged(fitted)
    return ValueEstimate(
        value=returns.mean_at_starts(value),
        logged_value=logged,
        fit_error=returns.mean_at_starts(fitted) - logged,
        uncovered=uncovered,
        gamma=settings.gamma,
        horizon=returns.limit,
        episodes=logs.episodes,
        steps=len(logs),
    )


def _read(policy: Policy, table: Table, env: Table | None, seed: int) -> tuple[Dataset, Mapping[str, Any]]:
    """Return the logs in the policy's spaces, and the `config` of any environment."""
    registry, spaces, tables = installed_registry(), None, [table]
    facts: Mapping[str, Any] = {}
    if isinstance(policy, Run):
        spaces, trained_on = Spaces.from_json(policy.config[RECORDED]["spaces"]), policy.config.get("data") or {}
        if columns := {key: trained_on[key] for key in _COLUMNS if trained_on.get(key) is not None}:
            tables.insert(0, columns | table)
        if policy.config["env"]["type"] is None:
            spaces = attrs.evolve(spaces, action=_unbounded(unpacked(spaces.action)))
    elif env:
        with closing(evaluation_environment(EnvironmentChoice.resolve(env, registry), 1)) as batch:
            spaces, facts = batch.spaces, batch.config
    logs = _read_first(tables, spaces)
    logs.require_rewards()
    if len(logs) > MOST_STEPS:
        order = np.random.default_rng(seed).permutation(logs.episodes)
        logs = logs.select(np.sort(order[logs.lengths[order].cumsum() - logs.lengths[order] < MOST_STEPS]))
    return logs, facts


def _read_first(tables: list[Table], spaces: Spaces | None) -> Dataset:
    """Return the data as the first of these settings that fit it read it, or raise the error of the first."""
    errors = []
    for table in tables:
        try:
            return DataChoice.resolve(table, installed_registry()).read(spaces)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _unbounded(space: Any) -> Any:
    """Bounds that came from one data set do not hold for another."""
    if isinstance(space, Space):
        return space if space.is_discrete else Space(space.feature_shape, space.np_dtype)
    parts = {key: _unbounded(part) for key, part in space.parts.items()}
    return type(space)(parts.values() if isinstance(space, TupleSpace) else parts)
