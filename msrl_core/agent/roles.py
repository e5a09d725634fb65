"""Actor, Learner and Agent: plain classes that exchange NumPy arrays."""

from collections.abc import Mapping
from typing import Any

from msrl_core.arrays import is_cell
from msrl_core.state import Stateful, cell_parts

INIT = 1
"""The warm-up phase, which fills a buffer before learning starts."""
COLLECT = 2
"""The phase that collects experience for training, with exploration."""
EVAL = 3
"""The evaluation phase, which uses the evaluation environment."""


class _Role(Stateful):
    def state_parts(self) -> Mapping[str, Any]:
        """Name its Parameters, if a subclass is a Cell too. What a user's subclass does not name is found."""
        return cell_parts(self) if is_cell(self) else {}


class Actor(_Role):
    """Chooses actions and steps an environment."""

    def act(self, phase: int, params: Any) -> Any:
        """Choose an action with the policy of `phase`, step the environment, and return the transition."""
        raise NotImplementedError

    def get_action(self, phase: int, params: Any) -> Any:
        """Choose an action with the policy of `phase`, without taking it."""
        raise NotImplementedError

    def act_init(self, state: Any) -> Any:
        """Act in the phase `INIT`, and return the first three results: by convention `done, reward, state`."""
        return self.act(INIT, state)[:3]

    def evaluate(self, state: Any) -> Any:
        """As `act_init`, in the phase `EVAL`."""
        return self.act(EVAL, state)[:3]


class Learner(_Role):
    """Updates the weights of the networks from experience."""

    def learn(self, experience: Any) -> Any:
        """Update the weights from `experience`, and return a result for the trainer, usually the loss."""
        raise NotImplementedError


class Agent(_Role):
    """An actor with its own learner, for algorithms that train several side by side."""

    def __init__(self, actors: Actor, learner: Learner) -> None:
        self._actors = actors
        self._learner = learner

    def act(self, phase: int, params: Any) -> Any:
        """See `Actor.act`."""
        return self._actors.act(phase, params)

    def get_action(self, phase: int, params: Any) -> Any:
        """See `Actor.get_action`."""
        return self._actors.get_action(phase, params)

    def learn(self, experience: Any) -> Any:
        """See `Learner.learn`."""
        return self._learner.learn(experience)
