"""V-trace, and the learner that minimises the actor-critic loss with its advantages and targets."""

import math
from typing import Any

import numpy as np

from msrl_algos_ac.on_policy.learners import WholeRolloutLearner
from msrl_algos_common.memory.through_time import Unroll
from msrl_algos_common.model import Model
from msrl_algos_common.on_policy.estimates import Estimates
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.values import normalized_reward
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call, bind, kernel

__all__ = ["IMPALALearner", "v_trace"]


class IMPALALearner(WholeRolloutLearner):
    """Makes one gradient update per rollout, which older weights may have collected."""

    def make_estimates(self, rollout: Rollout) -> Estimates:
        self._v_trace = VTrace(self.model, rollout, self.config)
        return self._v_trace

    def begin(self, rollout: Rollout) -> int:
        updates = super().begin(rollout)
        self._figures |= {"policy_lag": rollout.policy_lag, "mean_rho": self._v_trace.mean_rho.item()}
        return updates


class VTrace(Estimates):
    """Compares the present policy with the log-probabilities that the actor recorded.

    Attributes:
        mean_rho: The mean of the last rollout's clipped ratios.
    """

    def __init__(self, model: Model, rollout: Rollout, config: Any) -> None:
        self._slots = slots = rollout.slots
        self._clips, self.mean_rho = (config.rho_clip, config.trace_clip), np.zeros(1)
        super().__init__(model, rollout, config.gamma, config.gae_lambda, log_probs=True)
        self._unroll: Unroll | None = None
        if slots.memory is not None:
            first = slots.memory[: rollout.copies]
            self._unroll = Unroll(model.engine, model.remember, slots.observation, first, slots.done)

    def bind_advantages(self, *arguments: Any) -> Call:
        self.log_prob = zeros(self._slots.log_prob.shape)
        return bind(v_trace, *arguments, self.log_prob, self._slots.log_prob, *self._clips, self.mean_rho)

    def refresh(self) -> None:
        if self._unroll:  # the actor's memories come from its own weights
            self._unroll.run()
            self._slots.remembered[...] = self._unroll.memories
        super().refresh()


@kernel
def v_trace(
    advantage: Array,
    target: Array,
    reward: Array,
    value: Array,
    final_value: Array,
    done: Array,
    terminated: Array,
    cursor: Array,
    copies: int,
    units: Array,
    gamma: float,
    decay: float,
    log_prob: Array,
    acting_log_prob: Array,
    rho_clip: float,
    trace_clip: float,
    mean_rho: Array,
) -> None:
    """Write V-trace's targets and advantages: section 4 of Espeholt et al. 2018, arXiv:1802.01561.

    The arguments begin with those of `generalized_advantages`, which it equals where every ratio is 1.
    """
    size, total = cursor[1], 0.0
    for slot in range(size - 1, -1, -1):
        ratio = math.exp(min(log_prob[slot] - acting_log_prob[slot], 20.0))
        if terminated[slot]:
            future, correction = 0.0, 0.0
        elif done[slot] or slot + copies >= size:
            future, correction = final_value[slot], 0.0
        else:
            future, correction = value[slot + copies], decay * (target[slot + copies] - value[slot + copies])
        paid = normalized_reward(reward[slot], 0.0 if terminated[slot] else gamma, units)
        error, rho = paid + gamma * future - value[slot], min(ratio, rho_clip)
        target[slot] = value[slot] + rho * error + gamma * min(ratio, trace_clip) * correction
        advantage[slot] = rho * (error + gamma * correction)
        total += rho
    mean_rho[0] = total / size
