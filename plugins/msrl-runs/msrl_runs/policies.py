"""Reads what commands take as a policy: a run, a function `module:name`, or `random`."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msrl_core import InputError, Run
from msrl_core.api import Overrides
from msrl_core.environment import BatchedEnvironment
from msrl_core.imports import import_name
from msrl_core.registry import import_path
from msrl_core.run import RunPath
from msrl_evaluation.agents import BoundAgent
from msrl_evaluation.rules import RandomAgent, RuleAgent
from msrl_runs.loading import load
from msrl_runs.offline import LoggedEnvironment
from msrl_runs.spaces import check_playable

__all__ = ["Policy", "PolicySource", "find_policy", "logs_agent", "policy_agent", "policy_name"]

RANDOM = "random"

PolicySource = RunPath | Callable[[Any], Any]
"""A run's directory, `random`, or a function from one raw observation to an action, or its path `module:name`."""
Policy = Run | Callable[[Any], Any] | None
"""A run or a folder of runs, a function, or None for random play."""


def find_policy(source: PolicySource) -> Policy:
    """Return the policy that `source` names. Write a folder named random as ./random."""
    if isinstance(source, str) and source.lower() == RANDOM:
        return None
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return Run(source)
    rule: Any = source
    if isinstance(source, str) and ":" in source[1:] and not Path(source).drive:
        try:
            rule = import_name(source)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import the policy {source!r}: {error}. Write it as module:function.") from error
    elif not callable(source):
        raise InputError(f"There is no folder {source!s:.200}. Give a run, a function as module:function, or {RANDOM}.")
    if not _takes_one_argument(rule):
        raise InputError(f"{policy_name(source)} is not a policy. Give a function from one observation to an action.")
    return rule


def policy_name(source: PolicySource) -> str:
    """Return a policy's name, as it was typed."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else import_path(source)


def policy_agent(
    policy: Policy, env: BatchedEnvironment, overrides: Overrides = (), checkpoint: str = "best", seed: int = 0
) -> BoundAgent:
    """Return an agent that plays `policy` in `env`. Only a run has `overrides` and a `checkpoint`."""
    if isinstance(policy, Run):
        check_playable(policy, env.spaces, by_key=True)
        return load(policy, overrides, checkpoint=checkpoint)
    return RandomAgent(env.spaces, seed) if policy is None else RuleAgent(policy, env, policy_name(policy))


def logs_agent(
    policy: Policy, data: Any, env_config: Mapping[str, Any], overrides: Overrides, checkpoint: str, seed: int
) -> BoundAgent:
    """As `policy_agent`, for the observations of a data set that was read in the policy's spaces."""
    if isinstance(policy, Run):
        return load(policy, overrides, checkpoint=checkpoint)
    return policy_agent(policy, LoggedEnvironment(data, data.spaces, env_config), seed=seed)


def _takes_one_argument(rule: Any) -> bool:
    try:
        inspect.signature(rule).bind(None)
    except TypeError:
        return False
    except ValueError:  # a compiled function has no signature
        pass
    return not isinstance(rule, type)
