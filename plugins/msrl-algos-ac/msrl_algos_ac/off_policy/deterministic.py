"""DDPG and TD3. DDPG is TD3 with one critic, no delay and no smoothing of the target."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn, ops

from msrl_algos_ac.off_policy.critics import ContinuousLearner, ContinuousModel
from msrl_algos_common.updates import Loss

__all__ = ["DeterministicLoss", "DeterministicModel"]


class DeterministicModel(ContinuousModel):
    """The networks of DDPG and TD3: critics, and a deterministic actor that explores with additive noise."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        config = params["config"]
        twin = hasattr(config, "target_noise")
        super().__init__(params, outputs_per_feature=1, critics=2 if twin else 1)
        self.target_actor = self.target_of(self.actor)
        self.noise, self.exploration = config.noise, config.noise_scale
        self.smoothing: float = config.target_noise if twin else 0.0
        self.smoothing_clip: float = config.target_noise_clip if twin else 0.0

    def targets_and_sources(self) -> tuple[list[nn.Cell], list[nn.Cell]]:
        return [self.target_actor, self.target_critics], [self.actor, self.critics]

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        choice = ops.tanh(self.actor(self.prepare(seen)))
        return choice if noise is None else ops.clamp(choice + exploration * noise, -1.0, 1.0)

    def next_value(self, prepared: Any, noise: Tensor) -> Tensor:
        return self.target_critics(prepared, self.target_choice(prepared, noise))

    def target_choice(self, prepared: Any, noise: Tensor) -> Tensor:
        """Return the target actor's choice, smoothed with `noise`."""
        choice = ops.tanh(self.target_actor(prepared))
        if self.smoothing:
            clipped_noise = ops.clamp(self.smoothing * noise, -self.smoothing_clip, self.smoothing_clip)
            choice = ops.clamp(choice + clipped_noise, -1.0, 1.0)
        return choice


class DeterministicLoss(Loss):
    """The actor loss of DDPG and TD3: minus the first critic's Q-value of the actor's actions.

    It also returns `saturation`, the mean magnitude of those actions, which is 1 at the bounds.
    """

    terms = ("actor_loss", "saturation")

    def construct(self, observation: Any, noise: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        choice = model.choose(observation, None, None, None)
        return -model.critics.each[0](model.prepare(observation), choice).mean(), ops.abs(choice).mean()


class DeterministicLearner(ContinuousLearner):
    """Both the actor and the critics have targets."""

    actor_loss_type = DeterministicLoss
