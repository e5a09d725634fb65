"""The trainer, which stays in compiled code for a whole iteration where the environment offers its step."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_tabular import kernels
from msrl_algos_tabular.roles import TableActor, TableLearner
from msrl_core import Linear, Schedule
from msrl_core.agent import COLLECT, Trainer
from msrl_core.environment import CompiledStep
from msrl_core.kernels import Call, bind

ITERATION_STEPS = 512


class TableTrainer(Trainer):
    """Learns after every step."""

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, progress = self.msrl, self.msrl.progress
        act, learn, actor = msrl.agent_act, msrl.agent_learn, msrl.actors
        progress.until, updates, total = min(progress.until, progress.steps + ITERATION_STEPS), progress.updates, 0.0
        if self._compiled:
            total = self._compiled.run()
        while progress.steps < progress.until:
            act(COLLECT)
            total += learn(actor)
        loss = total / max(progress.updates - updates, 1)
        return {"loss": loss, "epsilon": actor.epsilon.item(), "learning_rate": msrl.learner.rate.item()}

    @functools.cached_property
    def _compiled(self) -> "_CompiledIteration | None":
        """None too for a subclass of the actor or the learner, whose methods a kernel would pass by."""
        actor, learner = self.msrl.actors, self.msrl.learner
        if type(actor) is TableActor and type(learner) is TableLearner and (step := CompiledStep.of(actor.env)):
            return _CompiledIteration(self.msrl, step)
        return None


class _CompiledIteration:
    """Runs the kernels of the actor and the learner on their own arrays, so the results are the same to the bit."""

    def __init__(self, msrl: Any, step: CompiledStep) -> None:
        self._progress, self._actor = msrl.progress, msrl.actors
        actor, learner, config = msrl.actors, msrl.learner, msrl.policy_and_network.config
        self._counts = np.zeros(6, np.int64)
        self._rewards = np.zeros((ITERATION_STEPS, actor.env.number), np.float32)
        self._done = np.zeros(self._rewards.shape, np.bool_)
        self._iterate = bind(
            kernels.iterate, step, step.arguments,
            actor.now.arguments, _arguments(actor.explore), _arguments(actor.decode),
            actor.final.arguments, actor.next.arguments, _arguments(learner.bind(actor)),
            actor.epsilon, _line(config.epsilon), learner.rate, _line(config.learning_rate),
            self._counts, self._rewards, self._done,
        )  # fmt: skip

    def run(self) -> float:
        """Act and learn until the iteration ends, and return the sum of the losses."""
        progress, actor = self._progress, self._actor
        self._counts[:] = (
            progress.steps, progress.episodes, progress.until, progress.episodes_until or 0,
            progress.max_steps or 0, progress.max_episodes or 0,
        )  # fmt: skip
        rows, total = self._iterate()
        # The kernel stops at a bad reward or observation. These calls then raise the error for it.
        actor.monitor.count_steps(self._rewards[:rows], self._done[:rows])
        actor.final.run()
        actor.next.run()
        progress.updates += rows
        return total


def _arguments(call: Call) -> tuple[Any, ...]:
    assert isinstance(call, functools.partial)
    return call.args


def _line(schedule: Schedule) -> tuple[float, ...]:
    fields = (schedule.start, schedule.end, schedule.fraction) if isinstance(schedule, Linear) else (0, schedule, 0)
    return tuple(map(float, fields))
