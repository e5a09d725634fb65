"""Lets an agent take the other seats of a table's games."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound
from msrl_core.state import Stateful
from msrl_evaluation.agents import BoundAgent, SeededCall
from msrl_selfplay.agents import ScriptAgent
from msrl_selfplay.tables import Table


class Opponent(Stateful):
    """Whatever chooses the moves of the other seats."""

    predictable = False
    """Whether it always answers the same moves in the same way."""

    def begin(self, games: Array) -> None:
        """These games have been dealt anew."""

    def move(self, games: Array) -> None:
        """Write the table's `action` for the player to move in each of these games."""
        raise NotImplementedError


class AgentOpponent(Opponent):
    """Chooses for all waiting games in one call of an agent. A recurrent one has a memory for each seat.

    Args:
        generator: The source of all its chance, which whoever owns it saves.
        samples: Whether it draws from its policy.
        epsilon: The chance of a random move.
    """

    def __init__(
        self, agent: BoundAgent, table: Table, generator: np.random.Generator, samples: bool, epsilon: float = 0.0
    ) -> None:
        self._agent, self._table, self._generator = agent, table, generator
        self._query, self._epsilon = "sample" if samples else "action", epsilon
        self._actions, self._view, self._memories = zeros(table.action.shape, table.action.dtype), table.view, None
        if agent.memory_size:
            self._view = table.view._replace(memory=zeros((len(table.action), agent.memory_size)))
            self._memories = zeros((len(table.action), table.players, agent.memory_size))

    def begin(self, games: Array) -> None:
        if self._memories is not None:
            self._memories[self._table.rows(games)] = 0

    def move(self, games: Array) -> None:
        agent, table, rows = self._agent, self._table, self._table.rows(games)
        if agent.searches:
            table.action[rows] = agent.moves(table.games(games))
        elif isinstance(agent, ScriptAgent):
            agent.choose(table.view, rows, table.action)
        else:
            self._choose(rows, table.player[games].repeat(table.agents))
        if self._epsilon and len(rows := rows[self._generator.random(len(rows)) < self._epsilon]):
            table.action[rows] = random_actions(agent.spaces.action, table.view.mask, rows, self._generator)

    def state_parts(self) -> Mapping[str, Any]:
        return {"memories": self._memories}

    @functools.cached_property
    def _bound(self) -> Bound:
        return self._agent.bind(self._query, self._view, self._actions)

    def _choose(self, rows: Array, seats: Array) -> None:
        choose, memory = self._bound.run, self._view.memory
        if isinstance(choose, SeededCall):
            choose.seed(int(self._generator.integers(2**63)))
        if memory is None or self._memories is None:
            choose()
        else:
            memory[rows] = self._memories[rows, seats]
            choose()
            self._memories[rows, seats] = memory[rows]
        self._table.action[rows] = self._actions[rows]


def random_actions(space: Any, mask: Array | None, rows: Array, generator: np.random.Generator) -> Array:
    """Draw a legal action for each of these rows."""
    return space.with_batch(len(rows)).sample(generator) if mask is None else space.sample(generator, mask[rows])
