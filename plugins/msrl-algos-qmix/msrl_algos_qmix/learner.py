"""The loss, its targets and the learner of QMIX, VDN and independent Q-learning."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_common.distributions import best_value
from msrl_algos_common.memory.through_time import ThroughTime, Unroll
from msrl_algos_common.off_policy import ReplayLearner
from msrl_algos_common.updates import Follow, Loss, named_terms, own_parameters
from msrl_algos_common.values import normalized_reward
from msrl_algos_qmix.model import TeamQModel
from msrl_core import value_at
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import bind, helper, kernel
from msrl_core.schedules import Every

__all__ = ["MixedLoss"]


class MixedLoss(Loss):
    """The squared TD error of the team's mixed Q-value. Override `objective` and `terms` to replace it."""

    terms: tuple[str, ...] = ("loss", "q_value")

    def construct(self, memories: Tensor, choice: Tensor, state: Tensor, target: Tensor, share: Tensor) -> Any:
        q_values, rows = self.model.head(self.model.recall(memories)), target.shape[0]
        chosen = ops.gather_elements(q_values, 1, choice).reshape(rows, -1)
        q_values = q_values.reshape(rows, chosen.shape[1], -1)
        state = self.model.mixer_input(state)
        return self.objective(q_values, chosen, self.model.mixer(chosen, state), state, target, share)

    def objective(
        self, q_values: Tensor, chosen: Tensor, mixed: Tensor, state: Tensor, target: Tensor, share: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the scalars named in `terms`, the loss first.

        Args:
            q_values: `[B, agents, actions]`.
            chosen: `[B, agents]`: the values of the actions taken.
            mixed: The mixer's output for those, shaped like `target`.
            state: `[B, state_size]`.
            share: `[B]`: each row's part in a mean. It is 0 for rows that are only there to be bootstrapped from.
        """
        return (ops.square(mixed - target).mean(1) * share).sum(), (mixed.mean(1) * share).sum()


class _TargetValue(nn.Cell):
    """The target networks' mixed value of the legal actions that the trained network rates best."""

    def __init__(self, model: TeamQModel) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, memories: Tensor, target_memories: Tensor, mask: Tensor | None, state: Tensor) -> Tensor:
        model = self.model
        values = best_value(model.target_head(model.recall(target_memories)), model.head(model.recall(memories)), mask)
        state = self.model.mixer_input(state)
        return self.model.target_mixer(values.reshape(state.shape[0], -1), state)


class MixedLearner(ReplayLearner):
    """Unrolls the trained and target networks over a batch of episodes, then takes one gradient step."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.loss = self.make_loss(MixedLoss)
        self._descent = self.make_descent(self.loss)
        self._target_due = Every(self.config.target_every)

    def bind(self, batch: Any) -> None:
        def by_agent(steps: Array) -> Array:
            return steps.reshape(-1, *steps.shape[2:])

        model, engine, config, rows = self.model, self.engine, self.config, len(batch.last)
        self._last, self._wiped = batch.last[:, None], zeros((rows, model.agents), bool)
        runs = tuple(map(by_agent, batch.observation)), zeros((config.batch_size * model.agents, model.memory_size))
        online, frozen = (
            Unroll(engine, cell, *runs, self._wiped.reshape(-1)) for cell in (model.remember, model.target_remember)
        )
        mask, state = None if batch.mask is None else by_agent(batch.mask), batch.state.reshape(rows, -1)
        evaluate, (value,) = engine.bind(_TargetValue(model), online.memories, frozen.memories, mask, state)
        target, share = zeros(value.shape), zeros(rows)
        fill_targets = bind(
            lambda_targets, target, share, value, batch.reward, batch.terminated, batch.last, config.batch_size,
            model.value_units, config.gamma, config.td_lambda,
        )  # fmt: skip
        learn = ThroughTime(online, self.loss, self._descent, self.rate, (by_agent(batch.choice), state, target, share))
        self._calls = [online.run, frozen.run, evaluate, fill_targets, learn.run]
        targets = [model.target_remember, model.target_head, model.target_mixer]
        self._follow = engine.bind(Follow(targets, model.trained(), config.tau)).run
        self.logged = named_terms(self.loss, learn.outputs)

    def update(self) -> None:
        if self._target_due.due(self.progress.steps):
            self._follow()
        self._wiped[...] = self._last
        for call in self._calls:
            call()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"epsilon": value_at(self.config.epsilon, self.progress.done)}

    def state_parts(self) -> Mapping[str, Any]:
        own = {"optimizer": self._descent.state_parts(), "loss": own_parameters(self.loss, self.model)}
        return {**super().state_parts(), **own, "target": self._target_due}


@helper
def _mean(rewards: Array) -> float:
    total = 0.0  # float32 would round a small difference between large rewards
    for reward in rewards:
        total += reward
    return total / len(rewards)


@kernel
def lambda_targets(
    target: Array,
    share: Array,
    value: Array,
    reward: Array,
    terminated: Array,
    last: Array,
    lanes: int,
    units: Array,
    gamma: float,
    decay: float,
) -> None:
    """Write each row's TD(decay) target, and its share in the loss, which is 0 where it has no successor.

    Rows are `[steps, lanes]`, flattened. `value` and `target` have one column, for which the agents' rewards are
    averaged, or one for each agent.
    """
    columns, counted = target.shape[1], 0
    for row in range(len(last) - 1, -1, -1):
        counted += not last[row]
        for column in range(columns):
            if last[row]:
                target[row, column] = value[row, column]
                continue
            earned = reward[row, column] if columns > 1 else _mean(reward[row])
            future = (1 - decay) * value[row + lanes, column] + decay * target[row + lanes, column]
            discount = 0.0 if terminated[row] else gamma
            target[row, column] = normalized_reward(earned, discount, units) + discount * future
    for row in range(len(last)):
        share[row] = 0.0 if last[row] else 1 / counted
