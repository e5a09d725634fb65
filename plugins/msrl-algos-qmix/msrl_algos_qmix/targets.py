"""The targets of a batch of episodes."""

from msrl_algos_common.statistics import scaled_reward
from msrl_core.arrays import Array
from msrl_core.kernels import kernel


@kernel
def lambda_targets(
    target: Array,
    share: Array,
    value: Array,
    reward: Array,
    terminated: Array,
    last: Array,
    lanes: int,
    reward_scale: Array,
    gamma: float,
    decay: float,
) -> None:
    """Write each row's TD(decay) target, and its share in the loss, which is 0 where it has no successor.

    Rows are `[steps, lanes]`, flattened. `value` and `target` have one column, for which the agents' rewards are
    averaged, or one for each agent.
    """
    columns, agents, counted = target.shape[1], reward.shape[1], 0
    for row in range(len(last) - 1, -1, -1):
        counted += not last[row]
        for column in range(columns):
            if last[row]:
                target[row, column] = value[row, column]
                continue
            earned = reward[row, column] if columns > 1 else reward[row].sum() / agents
            future = (1 - decay) * value[row + lanes, column] + decay * target[row + lanes, column]
            target[row, column] = scaled_reward(earned, reward_scale[0]) + (0.0 if terminated[row] else gamma * future)
    for row in range(len(last)):
        share[row] = 0.0 if last[row] else 1 / counted
