"""Builds the environment that a section of an `algorithm_config` describes."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from msrl_core.environment.base import BatchedEnvironment, Environment
from msrl_core.environment.multi import MultiEnvironmentWrapper


def build_environment(section: Mapping[str, Any]) -> Environment:
    """Return `number` copies of the class `type`. One copy of a single environment is returned as it is."""
    cls, number, params = section["type"], section.get("number", 1), section.get("params") or {}
    if isinstance(cls, type) and issubclass(cls, BatchedEnvironment):
        return cls(dict(params), number)  # type: ignore[call-arg, arg-type]
    with ExitStack() as unless_built:
        copies = []
        for index in range(number):
            copies.append(cls(dict(params), index))
            unless_built.callback(copies[-1].close)
        env = copies[0] if number == 1 else MultiEnvironmentWrapper(copies, section.get("num_parallel") or None)
        unless_built.pop_all()
    return env


def batched(env: Environment) -> BatchedEnvironment:
    """Return `env` as a batch, of one copy if it is single."""
    return env if isinstance(env, BatchedEnvironment) else MultiEnvironmentWrapper([env])
