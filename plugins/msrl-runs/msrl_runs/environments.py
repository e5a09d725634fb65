"""Opens the environments of a run."""

import copy

import attrs

from msrl_core import InputError
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.build import batched, build_environment
from msrl_core.notices import log
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.run import RunConfig

__all__ = ["evaluation_environment"]

_MOST_COPIES = 128


def open_environment(choice: EnvironmentChoice, seed: int, number: int) -> BatchedEnvironment:
    """Build `number` copies as a batch."""
    return batched(build_environment(choice.section(seed, number)))


def evaluation_environment(choice: EnvironmentChoice, episodes: int, seed: int = 0) -> BatchedEnvironment:
    """Build a copy for each episode where copies are cheap, and otherwise no more than training uses."""
    cheap = issubclass(choice.entry.load(), BatchedEnvironment)
    return open_environment(choice, seed, min(episodes, _MOST_COPIES if cheap else choice.number))


def delegate_normalization(config: RunConfig, env: BatchedEnvironment) -> RunConfig | None:
    """Return the config in which the agent normalises what `env` does, or None if it normalises nothing.

    An environment that keeps running statistics lists `observations` or `rewards` under `normalizes` in its `config`,
    and gives the raw values if built with `normalize_in_agent`. Only the agent's statistics reach its users.
    """
    if not (normalized := env.config.get("normalizes")):
        return None
    algorithm = copy.copy(config.algorithm)
    for what in normalized:
        if hasattr(algorithm.config, f"normalize_{what}"):
            algorithm.config = attrs.evolve(algorithm.config, **{f"normalize_{what}": True})
        elif algorithm.neural:
            raise InputError(
                f"The environment normalises {what} by statistics that evaluation and the saved agent would lack, "
                f"and {config.algorithm_name} has no setting normalize_{what} to take that over. "
                "Remove the wrapper, or use one with fixed statistics."
            )
    log.info("The agent takes over normalising %s from the environment.", " and ".join(normalized))
    assert config.env is not None
    choice = attrs.evolve(config.env, settings=config.env.settings | {"normalize_in_agent": True})
    return attrs.evolve(config, algorithm=algorithm, env=choice)
