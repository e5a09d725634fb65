"""The targets of a batch of episodes."""

from msrl_algos_common.values import normalized_reward
from msrl_core.arrays import Array
from msrl_core.kernels import helper, kernel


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
