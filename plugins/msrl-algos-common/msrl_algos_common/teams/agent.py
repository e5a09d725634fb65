"""The trained agent that plays every team, and its policies as one Cell."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.model import Model
from msrl_algos_common.teams.roles import Scripted
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound
from msrl_core.environment import Spaces
from msrl_core.kernels import Call
from msrl_core.seeding import derive_seed
from msrl_evaluation.agents import BoundAgent, SeededCall, View, reseed

if TYPE_CHECKING:
    from msrl_algos_common.teams.models import TeamModels


class TeamsAgent(BoundAgent):
    """Its memory is that of each agent in order. Acting needs no global state."""

    def __init__(self, teams: "TeamModels") -> None:
        super().__init__(teams.spaces)
        self._teams, self.scored = teams, teams.scored
        self.ranked = list(teams.roles.values()).count("learn") == 1 or not self.spaces.reward.shape
        self.memory_size = self.spaces.action.batch_shape[0] * next(iter(teams.models.values())).memory_size
        self.scripted = tuple(sorted(agent for team in teams.scripts for agent in teams.agents[team]))

    def policy(self) -> nn.Cell:
        teams = self._teams
        return TeamsPolicy([(teams.models[name], teams.groups[name].agents) for name in teams.played], self.spaces)

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        if query not in ("action", "sample"):
            return super().bind(query, view, into)
        teams, action = self._teams, self.spaces.action.zeros(len(view.observation[0])) if into is None else into
        models = [
            self._bind_model(query, teams.models[name], list(teams.groups[name].agents), view, action)
            for name in teams.played
        ]
        scripts = {
            team: Scripted(script, teams.agents[team], self.spaces, view[:2], action, derive_seed(teams.seed, team))
            for team, script in teams.scripts.items()
        }

        def seed(seed: int) -> None:
            for name, model in zip(teams.played, models, strict=True):
                model.seed(derive_seed(seed, name))
            for team, script in scripts.items():
                script.generator = np.random.default_rng(derive_seed(seed, team))

        return Bound(SeededCall([*models, *scripts.values()], seed), (action,))

    def _bind_model(self, query: str, model: Model, agents: list[int], view: View, action: Array) -> SeededCall:
        copies, spaces = len(action), model.spaces
        rows = copies * len(agents)
        seen = spaces.observation.zeros(rows)
        seen["agent"][...] = np.tile(np.arange(len(agents)), copies)
        memory = None if view.memory is None else view.memory.reshape(copies, -1, model.memory_size)
        own_mask = None if spaces.mask is None else spaces.mask.zeros(rows)
        own_memory = None if memory is None else zeros((rows, model.memory_size))
        own = View(spaces.observation.leaves(seen), own_mask, own_memory)
        choose, (chosen, *_) = model.trained_agent().bind(query, own)
        inputs = zip(
            (*own.observation[: len(view.observation)], *own[1:]), (*view.observation, view.mask, memory), strict=True
        )
        pairs = [(mine, whole) for mine, whole in inputs if whole is not None]
        results = [(chosen, action), *([] if memory is None else pairs[-1:])]
        play = functools.partial(_play, agents, pairs, choose, results)
        return SeededCall([play], functools.partial(reseed, choose))


def _play(agents: list[int], inputs: list[Any], choose: Call, results: list[Any]) -> None:
    for rows, whole in inputs:
        rows[...] = whole[:, agents].reshape(rows.shape)
    choose()
    for rows, whole in results:
        whole[:, agents] = rows.reshape(len(whole), len(agents), *whole.shape[2:])


class TeamsPolicy(nn.Cell):
    """The models of several policies as one Cell.

    It takes `[B, agents, ...]`, and gives the actions of the agents in `teams`, in order, and everyone's memory.
    """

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
