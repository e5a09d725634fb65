"""Returns and advantages over a rollout."""

from msrl_algos_common.values import normalized_reward
from msrl_core.arrays import Array
from msrl_core.kernels import kernel

__all__ = ["generalized_advantages"]


@kernel
def generalized_advantages(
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
) -> None:
    """Write GAE(gamma, decay) and its value target: eq. 16 of Schulman et al. 2016, arXiv:1506.02438.

    Arrays are `[steps * copies]`, of which `cursor[1]` are in use. `final_value` is the value of the state after a
    step, read only where the rollout ends or an episode was truncated. The sum stops at every episode's end.
    """
    size = cursor[1]
    for slot in range(size - 1, -1, -1):
        if terminated[slot]:
            future = 0.0
        elif done[slot] or slot + copies >= size:
            future = final_value[slot]
        else:
            future = value[slot + copies] + decay * advantage[slot + copies]
        target[slot] = normalized_reward(reward[slot], 0.0 if terminated[slot] else gamma, units) + gamma * future
        advantage[slot] = target[slot] - value[slot]
