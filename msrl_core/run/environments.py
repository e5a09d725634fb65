"""Opens the environments of a run."""

from msrl_core.config.run import EnvironmentChoice
from msrl_core.environment import BatchedEnvironment
from msrl_core.environment.build import batched, build_environment

_MOST_COPIES = 128


def open_environment(choice: EnvironmentChoice, seed: int, number: int) -> BatchedEnvironment:
    """Build `number` copies as a batch."""
    return batched(build_environment(choice.section(seed, number)))


def evaluation_environment(choice: EnvironmentChoice, episodes: int) -> BatchedEnvironment:
    """Build a copy for each episode where copies are cheap, and otherwise no more than training uses."""
    cheap = issubclass(choice.entry.load(), BatchedEnvironment)
    return open_environment(choice, 0, min(episodes, _MOST_COPIES if cheap else choice.number))
