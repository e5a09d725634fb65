"""The models of several teams as one Cell."""

from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.model import Model
from msrl_core.environment import Spaces


class TeamsPolicy(nn.Cell):
    """Takes `[B, agents, ...]`. It gives the actions of the agents in `teams`, in order, and everyone's memory."""

    def __init__(self, teams: Sequence[tuple[Model, Sequence[int]]], spaces: Spaces) -> None:
        super().__init__(auto_prefix=False)
        self.teams = nn.CellList([_Team(*team) for team in teams], auto_prefix=False)
        played = [agent for _, agents in teams for agent in agents]
        self.agents, self.width = spaces.action.batch_shape[0], teams[0][0].memory_size
        self.action_order = _indices(np.argsort(played))
        # Among the new memories followed by the old ones.
        self.memory_order = _indices([played.index(a) if a in played else len(played) + a for a in range(self.agents)])

    def construct(self, observation: tuple[Tensor, ...], mask: Any, memory: Any) -> tuple[Tensor, ...]:
        memories = None if memory is None else memory.reshape(-1, self.agents, self.width)
        results = [team(observation, mask, memories) for team in self.teams]
        action = ops.gather(ops.concat([result[0] for result in results], 1), self.action_order, 1)
        if memory is None:
            return (action,)
        memories = ops.gather(ops.concat([result[1] for result in results] + [memories], 1), self.memory_order, 1)
        return action, memories.reshape(-1, self.agents * self.width)


class _Team(nn.Cell):
    """Shows each of its agents to the model as a row, in the spaces of `agent_spaces`."""

    def __init__(self, model: Model, agents: Sequence[int]) -> None:
        super().__init__(auto_prefix=False)
        self.policy, self.agents, self.size = model.trained_agent().policy(), _indices(agents), len(agents)
        self.places = _indices(np.arange(self.size))
        self.state_shape = model.spaces.observation.leaf_spaces[-1].shape if model.shows_state else None

    def construct(self, observation: tuple[Tensor, ...], mask: Any, memory: Any) -> tuple[Tensor, ...]:
        copies = observation[0].shape[0]
        seen = [self.rows(leaf) for leaf in observation] + [ops.tile(self.places, (copies,))]
        if self.state_shape is not None:  # only the critic reads the global state
            seen.append(ops.zeros((copies * self.size, *self.state_shape), ms.float32))
        results = self.policy(tuple(seen), self.rows(mask), self.rows(memory))
        return tuple([result.reshape((-1, self.size, *result.shape[1:])) for result in results])

    def rows(self, whole: Any) -> Any:
        return None if whole is None else ops.gather(whole, self.agents, 1).reshape((-1, *whole.shape[2:]))


def _indices(values: Any) -> Tensor:
    return Tensor(np.array(values, np.int32))
