"""The table of Q-values, and the trained agent that reads it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msrl_algos_common.joint import JointActions
from msrl_algos_common.values import TOTALS
from msrl_algos_tabular import kernels
from msrl_algos_tabular.algorithms import table_shape
from msrl_core import TrainingError, value_at
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.environment import BaseSpace
from msrl_core.kernels import Call, bind, streams
from msrl_evaluation.agents import BoundAgent, View


class StateIndexer:
    """Writes into `states` the table's row for each of `observation`, or for those `wanted`."""

    def __init__(self, space: BaseSpace, observation: Sequence[Array], wanted: Array | None = None) -> None:
        self._space, self.states = space, np.zeros(len(observation[0]), np.int64)
        low = np.concatenate([leaf.low.reshape(-1) for leaf in space.leaf_spaces])
        size = np.concatenate([leaf.sizes for leaf in space.leaf_spaces])
        leaves = tuple(leaf.reshape(len(self.states), -1) for leaf in observation)
        self.arguments = self.states, leaves, low, size, self.states == 0 if wanted is None else wanted
        self._index = bind(kernels.index_states, *self.arguments)

    def run(self) -> None:
        """Number the observations as they are now."""
        if not self._index():
            raise TrainingError(f"The environment gave an observation outside {self._space}. Widen it.")


class Table:
    """`values[state, action]`, with both numbered from 0, their last feature changing fastest.

    Attributes:
        offset: What is added to every entry to give a Q-value, so that untried actions follow rewards far from zero.
        totals: The statistics of rewards that set it. With an `initial_value` there are none, and it stays 0.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.spaces, self.config = params["spaces"], params["config"]
        self.values = np.full(table_shape(self.spaces), self.config.initial_value or 0.0)
        self.offset, self.totals = np.zeros(1), np.zeros(TOTALS if self.config.initial_value is None else 0)
        joint = JointActions(self.spaces.action)
        self._actions_of = joint.actions.reshape(joint.count, -1)
        self.columns = joint.columns if self.spaces.mask else np.zeros((joint.count, 0), np.int64)

    def masks(self, mask: Array | None, rows: int) -> Array:
        """Return `mask`, or one without entries."""
        return np.zeros((rows, 0), np.bool_) if mask is None else mask

    def action_decoder(self, choices: Array, actions: Array) -> Call:
        """Return a call that writes the environment's `actions` for `choices`."""
        return bind(kernels.decode_actions, actions.reshape(len(choices), -1), choices, self._actions_of)

    def trained_agent(self) -> BoundAgent:
        """Return an agent that reads this very table."""
        return _TableAgent(self)

    def state_parts(self) -> Mapping[str, Any]:
        """Name the values, and their offset if they have one."""
        return {"values": self.values} | ({"offset": self.offset, "totals": self.totals} if len(self.totals) else {})


class _TableAgent(BoundAgent):
    def __init__(self, table: Table) -> None:
        super().__init__(table.spaces)
        self._table = table

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        table = self._table
        indexer = StateIndexer(table.spaces.observation, view.observation)
        number, states = indexer.run, indexer.states
        choices = np.zeros_like(states)
        seen = table.values, states, table.masks(view.mask, len(states)), table.columns
        if query == "sample":
            epsilon = np.array([value_at(table.config.epsilon, 1)])
            choose = bind(kernels.explore, choices, choices - 1, *seen, epsilon, streams(None))
        else:
            choose = bind(kernels.choose_best, choices, *seen)
        if query in ("action", "sample"):
            answer = self.spaces.action.zeros(len(states)) if into is None else into
            finish = table.action_decoder(choices, answer)
        elif query in ("q_values", "value"):
            rows = (states,) if query == "q_values" else (states, choices)
            answer = table.values[rows]

            def finish() -> None:
                answer[...] = table.values[rows] + table.offset[0]
        else:
            return super().bind(query, view, into)
        return Bound(lambda: (number(), choose(), finish()), (answer,))
