"""The actor, learner and trainer of tabular learning."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_tabular import kernels
from msrl_algos_tabular.table import Table
from msrl_core.agent import COLLECT, Actor, Learner, Trainer
from msrl_core.arrays import Array
from msrl_core.environment import Step
from msrl_core.environment.monitor import Monitor
from msrl_core.kernels import Call, bind, streams
from msrl_core.schedules import Schedules
from msrl_core.state import State

ITERATION_STEPS = 512


class TableActor(Actor):
    """Acts epsilon-greedily. Its arrays describe the step just taken, and are what the learner learns from."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        table: Table = params["policy_and_network"]
        self.env, self._seed = params["collect_environment"], params["seed"]
        self._monitor, self._schedules = (
            Monitor(self.env, params["progress"], params["log_info"]),
            Schedules(params["progress"]),
        )
        result, leaves, copies = self.env.result, self.env.observation_space.leaves, self.env.number
        self._number, self.states = table.numberer(leaves(result.state))
        self._number_next, self.next_states = table.numberer(leaves(result.state))
        self._number_final, self.final_states = table.numberer(leaves(result.final_state), result.truncated)
        self.masks = table.masks(result.mask, copies), table.masks(result.final_mask, copies)
        self.choices, self.promised = np.zeros(copies, np.int64), np.full(copies, -1)
        self.epsilon, self.random = self._schedules.add(params["config"].epsilon, np.zeros(1)), streams(self._seed)
        seen = table.values, self.states, self.masks[0], table.columns
        self._explore = bind(kernels.explore, self.choices, self.promised, *seen, self.epsilon, self.random)
        self._spell = table.speller(self.choices, self.env.action)
        self._monitor.restart()

    def get_action(self, phase: int, params: Any = None) -> Array:
        """Choose an action for the state that each copy is in."""
        self._schedules.follow()
        self._number()
        self._explore()
        self._spell()
        return self.env.action

    def act(self, phase: int, params: Any = None) -> Step:
        """Choose and step."""
        self.get_action(phase)
        if self._monitor.advance():
            self._number_final()
        self._number_next()
        return self.env.result

    def state_parts(self) -> Mapping[str, Any]:
        return {"monitor": self._monitor, "promised": self.promised, "random": self.random}

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        if not self.env.restorable:
            self._monitor.abandon(self._seed)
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
        self._update = self._update or self._bind(experience)
        self._schedules.follow()
        return self._update()

    def _bind(self, actor: TableActor) -> Call:
        result = actor.env.result
        return bind(
            kernels.update, self._table.values,
            (actor.states, actor.choices, result.reward, result.done, result.terminated),
            (actor.next_states, actor.final_states), actor.masks, self._table.columns, actor.promised,
            self._on_policy, self._config.gamma, self.rate, actor.epsilon, actor.random,
        )  # fmt: skip


class TableTrainer(Trainer):
    """Learns after every step."""

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, progress = self.msrl, self.msrl.progress
        act, learn, actor = msrl.agent_act, msrl.agent_learn, msrl.actors
        progress.until, updates, total = min(progress.until, progress.steps + ITERATION_STEPS), progress.updates, 0.0
        while progress.steps < progress.until:
            act(COLLECT)
            total += learn(actor)
        loss = total / max(progress.updates - updates, 1)
        return {"loss": loss, "epsilon": actor.epsilon.item(), "learning_rate": msrl.learner.rate.item()}
