"""The learners of the on-policy algorithms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_ac.on_policy.estimates import Estimates, RunningAdvantages
from msrl_algos_ac.on_policy.losses import WEIGHTS, ActorCriticLoss, PPOLoss
from msrl_algos_common.rollout import Rollout
from msrl_algos_common.schedules import Schedules
from msrl_algos_common.through_time import ThroughTime, Unroll
from msrl_algos_common.updates import Descent, Update, own_parameters
from msrl_core.agent import Learner
from msrl_core.arrays import Array, zeros
from msrl_core.config.component import build_component
from msrl_core.engine import Bound
from msrl_core.kernels.rows import bind_gather
from msrl_evaluation.agents import padded_size


class OnPolicyLearner(Learner):
    """For each rollout the trainer calls `begin`, then `learn` as often as that says, then `finish`."""

    loss_type = ActorCriticLoss
    optimizer = "adam"
    needs_log_probs = False

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.config, self.model, self.engine = params["config"], params["policy_and_network"], params["engine"]
        self.schedules = Schedules(params["progress"])
        self.rate = self.schedules.add(self.config.learning_rate)
        self.loss = build_component("loss", self.config.loss or self.loss_type, self.loss_type, self.model, self.config)
        self.descent = Descent(self.loss.trainable_params(), self.config.max_grad_norm, self.optimizer, epsilon=1e-5)
        self.outputs: tuple[Array, ...] = ()
        self._estimates: Estimates | None = None
        self._publish_units = self.model.units_publisher()
        self._advantages = RunningAdvantages() if self.config.normalize_advantages == "running" else None

    def begin(self, rollout: Rollout) -> int:
        """Work out the rollout's advantages, and return how many updates it is to have."""
        if self._estimates is None:
            decay = getattr(self.config, "gae_lambda", 1.0)
            self._estimates = Estimates(self.model, rollout, self.config.gamma, decay, self.needs_log_probs)
        self.schedules.follow()
        size = rollout.buffer.size()
        if any(moments.count[0] <= size for moments in self.model.prepare.moments.values()):
            self.model.publish()  # an untrained policy hardly depends on its input, and should not learn from raw units
        self._publish_units()
        self._estimates.refresh()
        if self._advantages:
            self._advantages.standardise(rollout.slots.advantage[:size])
        return 1

    def finish(self, rollout: Rollout) -> None:
        """Empty the rollout. The normaliser moves only now, so that acting and learning saw the same one."""
        rollout.buffer.reset()
        self.model.publish()

    def metrics(self) -> dict[str, float]:
        """Return the figures of the last update."""
        terms = {name: output.item() for name, output in zip(self.loss.terms, self.outputs, strict=True)}
        return terms | {"learning_rate": self.rate.item()}

    def state_parts(self) -> Mapping[str, Any]:
        own = {name: part for name, part in own_parameters(self.loss, self.model).items() if name not in WEIGHTS}
        return {"optimizer": self.descent.state_parts(), "loss": own, "advantages": self._advantages}


class WholeRolloutLearner(OnPolicyLearner):
    """One update on all of a rollout, which is padded to one of a few lengths because each is compiled apart."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._updates: dict[int, tuple[Array, Bound]] = {}

    def learn(self, experience: Rollout) -> None:
        size = experience.buffer.size()
        rows = min(padded_size(max(size, 64)), experience.buffer.capacity)
        if rows not in self._updates:
            share, steps = zeros(rows), experience.layout.named([field[:rows] for field in experience.buffer.storage])
            batch = steps.observation, *_loss_inputs(steps), share, None
            self._updates[rows] = share, self.engine.bind(Update(self.loss, self.descent), self.rate, *batch)
        share, (update, self.outputs) = self._updates[rows]
        share[:size], share[size:] = 1 / size, 0
        if size < rows:  # a layer that takes statistics over the batch must see real observations only
            for leaf in experience.slots.observation:
                leaf[size:rows] = leaf[np.arange(rows - size) % size]
        update()


class A2CLearner(WholeRolloutLearner):
    """A2C is usually run with RMSProp."""

    optimizer = "rmsprop"


class PPOLearner(OnPolicyLearner):
    """Several passes over a rollout, in shuffled minibatches."""

    loss_type = PPOLoss
    needs_log_probs = True

    def begin(self, rollout: Rollout) -> int:
        if not self.outputs:
            self._bind(rollout)
        super().begin(rollout)
        return -(-self.config.epochs * rollout.buffer.size() // rollout.buffer.batch_size)

    def learn(self, experience: Rollout) -> None:
        experience.buffer.draw()
        for call in self._calls:
            call()

    def _bind(self, rollout: Rollout) -> None:
        rows = rollout.layout.named(rollout.buffer.allocate(rollout.buffer.batch_size))
        unused = ("memory", "remembered", "reward", "terminated", "episode", "done" if rows.memory is None else "")
        read = rollout.buffer.reader(rollout.layout.ordered(**{**vars(rows), **dict.fromkeys(unused)}))
        batch = *_loss_inputs(rows), None, self.schedules.add(self.config.clip)
        if rows.memory is None:
            update = Update(self.loss, self.descent)
            run, self.outputs = self.engine.bind(update, self.rate, rows.observation, *batch)
            self._calls = [read, run]
        else:
            runs = len(rows.done) // self.config.sequence
            first = rows.memory[:runs]
            recall = bind_gather([first], [rollout.slots.memory], rollout.buffer.indices[:runs])
            unroll = Unroll(self.engine, self.model.remember, rows.observation, first, rows.done)
            learn = ThroughTime(unroll, self.loss, self.descent, self.rate, batch)
            self._calls, self.outputs = [read, recall, unroll.run, learn.run], learn.outputs


def _loss_inputs(steps: Any) -> tuple[Any, ...]:
    """Return the fields of a rollout that a loss takes after the observation."""
    return steps.mask, steps.choice, steps.log_prob, steps.advantage, steps.target
