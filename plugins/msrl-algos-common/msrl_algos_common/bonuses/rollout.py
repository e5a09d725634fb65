"""A bonus for rollouts, with a value head of its own: section 2.3 of Burda et al. 2019, arXiv:1810.12894."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.bonuses.base import CountingBonus, ScaledBonus, one_each
from msrl_algos_common.chunked import Chunked
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.on_policy.estimates import chunk_rows
from msrl_algos_common.on_policy.rollout import Rollout, generalized_advantages
from msrl_algos_common.updates import Update
from msrl_core.arrays import Array, zeros
from msrl_core.engine import layout, leaves, regroup
from msrl_core.kernels import kernel
from msrl_core.kernels.rows import bind_gather

_PASSES, _BATCH = 4, 256


class RolloutBonus(ScaledBonus):
    """Adds the bonus's advantages to the task's, and then trains the bonus and its value head on the rollout."""

    def __init__(self, learner: NeuralLearner, seed: int) -> None:
        super().__init__(learner)
        model, encoder = learner.model, learner.model.plain_encoder()
        self._critic = nn.SequentialCell(encoder, model.layers.mlp(encoder.size, learner.config.hidden, 1, 0.01))
        # A graph that held a table of counts would be compiled again whenever a count changed.
        in_graph = None if isinstance(self.bonus, CountingBonus) and not self.trains else self.bonus
        self._loss = _BonusLoss(model.prepare, in_graph, self._critic, self.trains)
        self._descent = learner.make_descent(self._critic, loss=self.bonus)
        self._generator, self._returns = np.random.default_rng(seed), np.zeros(0)
        self._assess: Chunked | None = None

    def add_advantages(self, rollout: Rollout, successors: tuple[Array, ...]) -> None:
        """Add to the advantages of a rollout whose next observations are `successors`."""
        assess, slots, size = self._assess or self._bind(rollout, successors), rollout.slots, rollout.buffer.size()
        bonus, value, next_value, advantage, target = self._arrays
        assess.run(assess.stored, (bonus, value, next_value), size)
        if isinstance(self.bonus, CountingBonus):
            now, later = (tuple(leaf[:size].copy() for leaf in each) for each in (slots.observation, successors))
            bonus[:size] = one_each(np.asarray(self.bonus.visit(now, slots.choice[:size].copy(), later)), size)
        gamma, returns = self.settings.gamma, np.zeros(size)
        self.centre(bonus[:size])
        _discounted_sums(returns, self._returns, bonus, gamma)
        bonus /= self.deviation(returns)
        done, terminated = slots.done, slots.terminated
        if not self.settings.episodic:
            done = terminated = np.zeros_like(done)
        generalized_advantages(
            advantage, target, bonus, value, next_value, done, terminated, rollout.buffer.cursor, rollout.copies,
            np.zeros(3), gamma, getattr(self.learner.config, "gae_lambda", 1.0),
        )  # fmt: skip
        slots.advantage[:size] += self.scale * advantage[:size]
        for _ in range(-(-_PASSES * size // len(self._indices))):
            self._indices[...] = self._generator.integers(size, size=len(self._indices))
            self._gather()
            self._update()

    def attach(self, rollout: Rollout) -> None:
        """Make room for each copy's running sum of bonuses."""
        self._returns = np.zeros(rollout.copies)

    def state_parts(self) -> Mapping[str, Any]:
        own = {"critic": self._critic, "generator": self._generator, "returns": self._returns}
        return {**super().state_parts(), **own, "optimizer": self._descent.state_parts()}

    def _bind(self, rollout: Rollout, successors: tuple[Array, ...]) -> Chunked:
        learner, capacity = self.learner, rollout.buffer.capacity
        self._arrays, self._indices = zeros((5, capacity)), np.zeros(min(_BATCH, capacity), np.int64)
        steps = rollout.slots.observation, rollout.slots.choice, successors
        stored = leaves([*steps, self._arrays[-1]])
        rows = [zeros((len(self._indices), *array.shape[1:]), array.dtype) for array in stored]
        self._gather = bind_gather(rows, stored, self._indices)
        batch = *regroup(layout(steps), rows), rows[-1]
        self._update = learner.engine.bind(Update(self._loss, self._descent), learner.rate, *batch).run
        self._assess = Chunked(learner.engine, self._loss.assess, chunk_rows(learner.model, rollout), *steps)
        return self._assess


class _BonusLoss(nn.Cell):
    def __init__(self, prepare: nn.Cell, bonus: Any, critic: nn.Cell, trains: bool) -> None:
        super().__init__(auto_prefix=False)
        self.prepare, self.bonus, self.critic, self.trains = prepare, bonus, critic, trains

    def construct(self, observation: Any, choice: Tensor, next_observation: Any, target: Tensor) -> tuple[Tensor, ...]:
        now = self.prepare(observation)
        error = 0.5 * ops.square(self.critic(now).reshape(-1) - target).mean()
        return error + self.bonus.loss(now, choice, self.prepare(next_observation)) if self.trains else error, error

    def assess(self, observation: Any, choice: Tensor, next_observation: Any) -> tuple[Tensor, ...]:
        """Return each step's bonus, and the values before and after it."""
        now, later = self.prepare(observation), self.prepare(next_observation)
        steps = choice.shape[0]
        bonus = ops.zeros(steps) if self.bonus is None else one_each(self.bonus(now, choice, later), steps)
        return bonus, self.critic(now).reshape(-1), self.critic(later).reshape(-1)


@kernel
def _discounted_sums(sums: Array, running: Array, bonus: Array, gamma: float) -> None:
    for slot in range(len(sums)):
        copy = slot % len(running)
        sums[slot] = running[copy] = gamma * running[copy] + bonus[slot]
