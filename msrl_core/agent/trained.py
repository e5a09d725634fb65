"""A trained agent as its users see it: raw observations in, the environment's actions out."""

from collections.abc import Mapping
from typing import Any

from msrl_core.arrays import Array
from msrl_core.environment import Spaces
from msrl_core.errors import InputError


class TrainedAgent:
    """A trained policy, as `load` returns it. Call `predict` to act. A subclass implements `answer`.

    Every method takes one observation or a batch of them, as the environment gives them. `mask` is needed if the
    agent was trained with masks, unless the observation holds it as `action_mask`.
    """

    spaces: Spaces
    memory_size = 0
    """The size of a recurrent agent's hidden state, which msrl calls its memory."""
    env_config: Mapping[str, Any] = {}
    """The `config` of the environment that it was trained on."""

    def policy(self) -> Any:
        """Return the deterministic policy as one Cell that shares the agent's weights, to export or compress.

        It takes the leaves of an observation, a mask and a memory, and returns
        `(action,)` or, with memory, `(action, memory)`.
        """
        raise InputError("This agent does not act with a neural network. Use a run of a neural algorithm.")

    def predict(self, observation: Any, mask: Any = None, memory: Any = None, *, deterministic: bool = True) -> Any:
        """Return the action to take. A recurrent agent returns `(action, memory)`: pass that memory with the next
        observation, and None at the start of an episode."""
        action, memory = self.answer("action" if deterministic else "sample", observation, mask, memory)
        action = self.spaces.action.unpack(action)
        return (action, memory) if self.memory_size else action

    def q_values(self, observation: Any, mask: Any = None, memory: Any = None) -> Array:
        """Return the expected return of each action."""
        return self.answer("q_values", observation, mask, memory)[0]

    def value(self, observation: Any, mask: Any = None, memory: Any = None) -> Array:
        """Return the state value: the expected return from this observation on."""
        return self.answer("value", observation, mask, memory)[0]

    def probabilities(self, observation: Any, mask: Any = None, memory: Any = None) -> Array:
        """Return the policy's probability of each discrete action, laid out like a mask."""
        return self.answer("probabilities", observation, mask, memory)[0]

    def answer(self, query: str, observation: Any, mask: Any, memory: Any) -> tuple[Array, Array | None]:
        """Return the result of `query` (action, sample, q_values, value or probabilities), and the next memory."""
        raise NotImplementedError
