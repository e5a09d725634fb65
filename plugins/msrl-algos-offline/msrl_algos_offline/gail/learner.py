"""PPO on the reward of a discriminator, with an absorbing state against the bias of that reward.

A reward that is always positive pays for living long, and one that is always negative for ending soon, whatever the
expert did. So a termination leads to a state that lasts for ever and is rewarded like any other, by how much more often
the expert is in it than the policy: Kostrikov et al. 2019, arXiv:1809.02925.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_ac.on_policy.learners import PPOLearner
from msrl_algos_common.chunked import Chunked
from msrl_algos_common.experience import map_field
from msrl_algos_common.mixed import Mixed
from msrl_algos_common.model import Model
from msrl_algos_common.on_policy.estimates import chunk_rows
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.updates import Update
from msrl_algos_offline.estimation.fitting import Joined
from msrl_algos_offline.replay import LogReplay, to_choices
from msrl_core.arrays import Array, zeros
from msrl_core.engine import leaves
from msrl_core.seeding import derive_seed

MOST_LOGIT = 5.0
_BATCH, _DECAY = 256, 0.8
_KEPT, _RECALLED = 4096, 128
"""The size of a uniform sample of all the policy's past steps, and how many of them are in a batch."""


def absorbing_logit(expert_rate: float, policy_rate: float) -> float:
    """Return the best discriminator's logit for the absorbing state, from each side's terminations for each step."""
    if not (expert_rate and policy_rate):
        return MOST_LOGIT if expert_rate else -MOST_LOGIT
    return min(max(math.log(expert_rate / policy_rate), -MOST_LOGIT), MOST_LOGIT)


class Discriminator(nn.Cell):
    """Gives a logit `[B]` that is high for the expert's steps. It sees choices within their bounds."""

    def __init__(self, model: Model, hidden: tuple[int, ...]) -> None:
        super().__init__(auto_prefix=False)
        space, encoder = model.spaces.action, model.plain_encoder()
        self.prepare = model.prepare
        self.mixed = Mixed(space.categories, getattr(model.actions, "continuous", None)) if space.categories else None
        self.low, self.high = (Tensor(end.astype(np.float32)) for end in to_choices(space, np.stack(space.boundary)))
        self.network = Joined(encoder, model.layers.mlp(encoder.size + model.actions.size, hidden, 1, 0.01))

    def construct(self, observation: Any, choice: Tensor) -> Tensor:
        choice = ops.minimum(ops.maximum(choice.astype(self.low.dtype), self.low), self.high)
        features = choice if self.mixed is None else self.mixed.one_hot(choice)
        return self.network(self.prepare(observation), features).reshape(-1)


class DiscriminatorLoss(nn.Cell):
    """Returns the cross-entropy of telling the expert's steps from the policy's, and the share that it gets right."""

    def __init__(self, discriminator: Discriminator) -> None:
        super().__init__(auto_prefix=False)
        self.discriminator = discriminator

    def construct(self, shown: Any, shown_choice: Tensor, seen: Any, choice: Tensor) -> tuple[Tensor, Tensor]:
        margin = ops.concat((self.discriminator(shown, shown_choice), -self.discriminator(seen, choice)))
        return ops.softplus(-margin).mean(), (margin > 0).astype(margin.dtype).mean()


class GAILLearner(PPOLearner):
    """Before PPO learns from a rollout, trains the discriminator on it and replaces its rewards."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        data, seed = params["data"], derive_seed(params["seed"], "discriminator")
        self._expert = LogReplay(data, data.rows(), self.model, self.config, _BATCH, seed)
        self._discriminator = Discriminator(self.model, self.config.discriminator_hidden)
        self._discriminator_descent = self.make_descent(self._discriminator.network)
        self._generator, self._expert_rate = np.random.default_rng(seed), float(data.terminated.mean())
        self._ends = np.zeros(2)  # the policy's recent terminations, and its steps
        shown = self._expert.batch
        self._past = [zeros((_KEPT, *each.shape[1:]), each.dtype) for each in (*shown.observation, shown.choice)]
        self._rollouts = np.zeros((), np.int64)
        self._rewarder: Chunked | None = None
        self._metrics: dict[str, float] = {}

    def begin(self, rollout: Rollout) -> int:
        rewarder, size, slots = (
            self._rewarder or self._bind_discriminator(rollout),
            rollout.buffer.size(),
            rollout.slots,
        )
        self.publish_first_statistics(rollout)
        played = np.setdiff1d(np.arange(size), rollout.idle_slots())
        if len(played):
            self._train_discriminator([*slots.observation, slots.choice], played)
        reward, ended, gamma = slots.reward[:size], slots.terminated[:size], self.config.gamma
        rewarder.run(rewarder.stored, [reward], size)
        np.clip(reward, -MOST_LOGIT, MOST_LOGIT, out=reward)
        self._ends[...] = _DECAY * self._ends + (ended.sum(), size)
        self._metrics = {"imitation_reward": float(reward.mean())}
        self._metrics |= {f"discriminator_{name}": each.item() for name, each in self._outputs.items()}
        reward *= 1 - gamma  # so that values are about as large as a logit
        reward[ended] += gamma * absorbing_logit(self._expert_rate, self._ends[0] / self._ends[1])
        return super().begin(rollout)

    def finish(self, rollout: Rollout) -> None:
        super().finish(rollout)
        for log_std in self.model.actions.trainable_params():
            np.maximum(log_std.asnumpy(), self.config.least_log_std, out=log_std.asnumpy())

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._metrics

    def state_parts(self) -> Mapping[str, Any]:
        own: dict[str, Any] = {
            "weights": self._discriminator.network,
            "optimizer": self._discriminator_descent.state_parts(),
        }
        own |= {"expert": self._expert, "generator": self._generator, "ends": self._ends}
        own |= {"past": self._past, "rollouts": self._rollouts}
        return {**super().state_parts(), "discriminator": own}

    def _train_discriminator(self, steps: list[Array], played: Array) -> None:
        """It also sees past steps, or it would forget a mistake that the policy has left, and pay for it again."""
        self._rollouts += 1
        replaced = self._generator.permutation(_KEPT)[: -(-_KEPT // self._rollouts)]
        new = self._generator.choice(played, len(replaced))
        for kept, field in zip(self._past, steps, strict=True):
            kept[replaced] = field[new]
        for _ in range(self.config.discriminator_updates):
            recalled, recent = (
                self._generator.integers(_KEPT, size=_RECALLED),
                self._generator.choice(played, _BATCH - _RECALLED),
            )
            for into, kept, field in zip(self._drawn, self._past, steps, strict=True):
                into[:_RECALLED], into[_RECALLED:] = kept[recalled], field[recent]
            self._expert.sample()
            self._update_discriminator()

    def _bind_discriminator(self, rollout: Rollout) -> Chunked:
        steps, shown = (rollout.slots.observation, rollout.slots.choice), self._expert.batch
        drawn = [map_field(np.zeros_like, field) for field in (shown.observation, shown.choice)]
        self._drawn, rate = leaves(drawn), np.array(self.config.discriminator_rate, np.float32)
        update = Update(DiscriminatorLoss(self._discriminator), self._discriminator_descent)
        self._update_discriminator, outputs = self.engine.bind(update, rate, shown.observation, shown.choice, *drawn)
        self._outputs = dict(zip(("loss", "accuracy"), outputs, strict=True))
        self._rewarder = Chunked(self.engine, self._discriminator, chunk_rows(self.model, rollout), *steps)
        return self._rewarder
