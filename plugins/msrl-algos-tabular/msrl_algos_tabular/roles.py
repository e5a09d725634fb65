"""The actor and the learner of tabular learning."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_common.schedules import Schedules
from msrl_algos_tabular import kernels
from msrl_algos_tabular.table import StateIndexer, Table
from msrl_core.agent import Actor, Learner
from msrl_core.arrays import Array
from msrl_core.environment import Step
from msrl_core.kernels import Call, bind, streams
from msrl_core.state import State
from msrl_evaluation.monitor import Monitor


class TableActor(Actor):
    """Acts epsilon-greedily. Its arrays describe the step just taken, and are what the learner learns from."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        table: Table = params["policy_and_network"]
        self.env, self._seed = params["collect_environment"], params["seed"]
        self.monitor = Monitor(self.env, params["progress"], params["log_info"])
        self._schedules = Schedules(params["progress"])
        result, space, copies = self.env.result, self.env.observation_space, self.env.number
        self.now = StateIndexer(space, space.leaves(result.state))
        self.next = StateIndexer(space, space.leaves(result.state))
        self.final = StateIndexer(space, space.leaves(result.final_state), result.truncated)
        self.masks = table.masks(result.mask, copies), table.masks(result.final_mask, copies)
        self.choices, self.promised = np.zeros(copies, np.int64), np.full(copies, -1)
        self.epsilon, self.random = self._schedules.add(params["config"].epsilon, np.zeros(1)), streams(self._seed)
        seen = table.values, self.now.states, self.masks[0], table.columns
        self.explore = bind(kernels.explore, self.choices, self.promised, *seen, self.epsilon, self.random)
        self.decode = table.action_decoder(self.choices, self.env.action)
        self.monitor.restart()

    def get_action(self, phase: int, params: Any = None) -> Array:
        """Choose an action for the state that each copy is in."""
        self._schedules.follow()
        self.now.run()
        self.explore()
        self.decode()
        return self.env.action

    def act(self, phase: int, params: Any = None) -> Step:
        """Choose and step."""
        self.get_action(phase)
        if self.monitor.advance():
            self.final.run()
        self.next.run()
        return self.env.result

    def state_parts(self) -> Mapping[str, Any]:
        return {"monitor": self.monitor, "promised": self.promised, "random": self.random}

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        if not self.env.restorable:
            self.monitor.abandon(self._seed)
            self.promised[...] = -1


class TableLearner(Learner):
    """One temporal-difference update for each copy's last step."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self._table, self._config, self._on_policy = params["policy_and_network"], params["config"], params["on_policy"]
        self._schedules = Schedules(params["progress"])
        self.rate = self._schedules.add(self._config.learning_rate, np.zeros(1))
        self._update: Call | None = None

    def learn(self, experience: TableActor) -> float:
        """Return the mean squared error."""
        self._update = self._update or self.bind(experience)
        self._schedules.follow()
        return self._update()

    def bind(self, actor: TableActor) -> Call:
        """Return the update on this actor's arrays."""
        result = actor.env.result
        idle = np.zeros_like(result.done) if result.idle is None else result.idle
        return bind(
            kernels.update, self._table.values,
            (actor.now.states, actor.choices, result.reward, result.done, result.terminated, idle),
            (actor.next.states, actor.final.states), actor.masks, self._table.columns, actor.promised,
            self._on_policy, self._config.gamma, self.rate, actor.epsilon, actor.random,
            self._table.offset, self._table.totals,
        )  # fmt: skip
