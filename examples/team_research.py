"""Your own mixer and your own losses, on the built-in QMIX and MAPPO with GRU agents.

    python examples/team_research.py [key=value ...]

The classes are plain MindSpore. The engine compiles them like the built-in ones, and their extra Parameters are
trained and saved with the rest.
"""

import sys
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

import msrl_core
from msrl_algos_ac.on_policy.losses import PPOLoss
from msrl_algos_qmix.learner import MixedLoss


class AttentionMixer(nn.Cell):
    """A sum of the agents' values, weighted by the state."""

    def __init__(self, agents: int, state_size: int, width: int = 32) -> None:
        super().__init__()
        self.features = nn.SequentialCell([nn.Dense(state_size, width), nn.ReLU()])
        self.attention, self.bias = nn.Dense(width, agents), nn.Dense(width, 1)

    def construct(self, values: Tensor, state: Tensor) -> Tensor:
        features = self.features(state)
        weights = ops.softmax(self.attention(features)) * values.shape[1]
        return (weights * values).sum(1, keepdims=True) + self.bias(features)


class GaussianLoss(MixedLoss):
    """The negative log-likelihood of the target, with a learned standard deviation."""

    terms = ("loss", "deviation")

    def __init__(self, model: Any, config: Any) -> None:
        super().__init__(model, config)
        self.log_deviation = Parameter(Tensor(np.zeros(1, np.float32)))

    def objective(
        self, q_values: Tensor, chosen: Tensor, mixed: Tensor, state: Tensor, target: Tensor, share: Tensor
    ) -> tuple[Tensor, ...]:
        deviation = ops.exp(self.log_deviation)
        losses = 0.5 * ops.square((mixed - target) / deviation) + self.log_deviation
        return (losses.mean(1) * share).sum(), deviation.sum()


class PenalisedLoss(PPOLoss):
    """A KL penalty in place of clipping. Its weight is learned: it rises while the divergence is over `limit`."""

    terms = ("loss", "policy_loss", "value_loss", "entropy", "kl", "penalty")

    def __init__(self, model: Any, config: Any, limit: float = 0.01) -> None:
        super().__init__(model, config)
        self.limit, self.log_penalty = limit, Parameter(Tensor(np.zeros(1, np.float32)))

    def policy_loss(
        self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: Any
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        log_ratio, penalty = log_prob - old_log_prob, ops.stop_gradient(ops.exp(self.log_penalty))
        divergence = ops.exp(log_ratio) - 1 - log_ratio
        losses = penalty * divergence - ops.exp(log_ratio) * advantage
        tuning = self.log_penalty * ops.stop_gradient(self.limit - divergence)
        return losses + tuning, (divergence.mean(), penalty.sum())


QMIX = {
    "algorithm": {"type": "qmix", "mixer": {"type": AttentionMixer, "width": 16}, "loss": GaussianLoss},
    "env": "smac-sim:3m",
}
MAPPO = {
    "algorithm": {"type": "mappo", "memory": 32, "loss": {"type": PenalisedLoss, "limit": 0.02}},
    "env": "smac-sim:3m",
}

if __name__ == "__main__":
    for config, term in ((QMIX, "deviation"), (MAPPO, "penalty")):
        run = msrl_core.train(config, sys.argv[1:])
        print(f"Win rate {run.summary['best']['score']:.2f}, last {term} {run.metrics[term][-1, 1]:.3f}")
