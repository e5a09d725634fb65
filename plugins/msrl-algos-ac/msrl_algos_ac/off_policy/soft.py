"""Soft actor-critic."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, ops

from msrl_algos_ac.fine_tuning.adapter import add_adapter
from msrl_algos_ac.fine_tuning.pacing import Anchored, PacedDescent, is_warming_up
from msrl_algos_ac.off_policy.critics import ContinuousLearner, ContinuousModel
from msrl_algos_ac.sde.head import StateDependentHead
from msrl_algos_common.components import chosen
from msrl_algos_common.distributions import squashed_sample
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss

__all__ = ["SoftLearner", "SoftLoss", "SoftModel"]


DISCRETE_ENTROPY = 0.3
"""The default target for the entropy of discrete features, as a share of the most that their legal values allow."""
_ANCHORED_SHARE = 0.1
"""The actor's first share of the learning rate with an anchor. It grows as the anchor fades."""


class SoftModel(ContinuousModel):
    """SAC's networks. The actor outputs a tanh-squashed Gaussian, and logits for any discrete actions."""

    noise = "gaussian"

    def __init__(self, params: Mapping[str, Any], critics: int = 2) -> None:
        config = params["config"]
        sde = getattr(config, "sde", False)
        super().__init__(params, outputs_per_feature=1 if sde else 2, critics=critics)
        first = Tensor(np.array([math.log(config.temperature)], np.float32))
        self.log_temperature = Parameter(first, requires_grad=config.learn_temperature)
        self.means = self.actions.size - self.logits
        self.noise_size += 2 * self.logits  # the actor's loss samples the discrete features twice
        self.sde = sde
        add_adapter(self.actor.head, self.spaces.action, config, to_tanh=True)
        if sde:
            self.actor.head = head = StateDependentHead(self.actor.head, self.means, config.log_std, True)
            self.held_noise = head.held_noise, config.sde_every

    def sample(self, prepared: Any, noise: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return a choice for each row and its log-density `[B]`, for discrete features its expectation."""
        if self.sde and noise.shape[1] > self.noise_size:
            outputs, noise = self.actor.head.explore(self.actor.encoder(prepared), noise)
        else:
            outputs = self.actor(prepared)
        continuous, log_prob = self.sample_continuous(outputs, noise)
        if not self.logits:
            return continuous, log_prob
        categories = self.actions.choose_categories(outputs, mask, noise)
        entropy = self.actions.categorical.score(outputs[:, : self.logits], mask, categories)[1]
        return self.actions.join(categories, continuous), log_prob - entropy

    def sample_continuous(self, outputs: Tensor, noise: Tensor) -> tuple[Any, Any]:
        """Return a sample of the continuous features and its log-density `[B]`, or None and 0 if there are none."""
        if not self.means:
            return None, 0.0
        mean, log_std = outputs[:, self.logits : self.actions.size], outputs[:, self.actions.size :]
        return squashed_sample(mean, ops.clamp(log_std, -20.0, 2.0), noise[:, 4 * self.logits :])

    def choose(self, seen: Any, mask: Tensor | None, noise: Tensor | None, exploration: Tensor | None) -> Tensor:
        if noise is not None:
            return self.sample(self.prepare(seen), noise, mask)[0]
        features = self.actor.encoder(self.prepare(seen))
        outputs = self.actor.head.means(features) if self.sde else self.actor.head(features)
        mean = ops.tanh(outputs[:, self.logits : self.actions.size]) if self.means else None
        return self.actions.join(self.actions.choose_categories(outputs, mask, None), mean) if self.logits else mean

    def next_value(self, prepared: Any, noise: Tensor, mask: Tensor | None = None) -> Tensor:
        choice, log_prob = self.sample(prepared, noise, mask)
        return self.target_critics(prepared, choice) - ops.exp(self.log_temperature) * log_prob


class SoftLoss(Loss):
    """SAC's actor loss plus its temperature loss. The gradient of each reaches only its own weights."""

    terms = ("actor_loss", "entropy", "temperature")

    def __init__(self, model: SoftModel, config: Any) -> None:
        super().__init__(model, config)
        self.target_entropy = -float(model.means) if config.target_entropy is None else config.target_entropy
        self.follows_mask = config.target_entropy is None and model.logits > 0

    def construct(self, observation: Any, noise: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        model = self.model
        prepared, log_temperature = model.prepare(observation), model.log_temperature.sum()
        if model.logits:
            value, log_prob = self.value_with_categories(prepared, noise, mask)
        else:
            choice, log_prob = model.sample(prepared, noise)
            value = self.value(prepared, choice)
        entropy, temperature = -log_prob.mean(), ops.stop_gradient(ops.exp(log_temperature))
        actor_loss = -temperature * entropy - value.mean()
        excess = entropy - self.target_entropy
        if self.follows_mask:
            excess = excess - DISCRETE_ENTROPY * self.greatest_entropy(noise, mask)
        # This term is 0, so the loss logged is the actor's; its gradient is that of the temperature's loss.
        change = log_temperature - ops.stop_gradient(log_temperature)
        return actor_loss + change * ops.stop_gradient(excess), entropy, temperature

    def value(self, prepared: Any, choice: Tensor) -> Tensor:
        """Return what the actor raises, `[B]`."""
        return self.model.critics(prepared, choice)

    def value_with_categories(self, prepared: Any, noise: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the value of a sample and its log-density, each `[B]`, if the choices have discrete features.

        No gradient flows through a category. Theirs is REINFORCE's, from two samples, each the other's baseline,
        which is unbiased and costs the same however many combinations the features have.
        """
        model, actions = self.model, self.model.actions
        outputs = model.actor(prepared)
        continuous, log_density = model.sample_continuous(outputs, noise)
        first = actions.choose_categories(outputs, mask, noise)
        second = actions.choose_categories(outputs, mask, noise[:, 2 * model.logits :])
        log_prob, entropy = actions.categorical.score(outputs[:, : model.logits], mask, first)
        log_ratio = log_prob - actions.categorical.score(outputs[:, : model.logits], mask, second)[0]
        value = self.value(prepared, actions.join(first, continuous))
        gain = ops.stop_gradient(value - self.value(prepared, actions.join(second, continuous)))
        return value + 0.5 * gain * (log_ratio - ops.stop_gradient(log_ratio)), log_density - entropy

    def greatest_entropy(self, noise: Tensor, mask: Tensor | None) -> Tensor:
        """Return the mean entropy of discrete features that are uniform over their legal values."""
        categorical, flat = self.model.actions.categorical, ops.zeros_like(noise[:, : self.model.logits])
        return categorical.score(flat, mask, categorical.choose(flat, mask, None))[1].mean()


class SoftLearner(ContinuousLearner):
    """SAC's learner. It updates the critics, the actor and temperature, and then the target critics."""

    actor_loss_type = SoftLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params, params["policy_and_network"].log_temperature)
        self._anchored = Anchored(self._actor_loss) if chosen(self.config, "anchor") else None
        self._paced: Any = None
        if self._anchored is not None:
            self._actor_loss = self._anchored
        if self._anchored is not None or chosen(self.config, "critic_warm_up"):
            self._actor_descent = self._paced = PacedDescent(self._actor_descent, None)

    def bind(self, batch: Batch) -> None:
        super().bind(batch)
        if self._paced is not None:
            self.update_actor = functools.partial(self._update_actor_gently, self.update_actor)

    def _update_actor_gently(self, update_actor: Callable[[], None]) -> None:
        config, share = self.config, 1.0
        if is_warming_up(config, self.progress):
            return
        if self._anchored is not None:
            if not self._paced.share:
                self._anchored.set_anchor()
            left = 0.5 ** min(max(self.progress.steps - config.critic_warm_up, 0) / config.anchor_half_life, 60)
            self._anchored.weight.asnumpy()[...], share = config.anchor * left, min(_ANCHORED_SHARE / left, 1.0)
        self._paced.set_share(share)
        update_actor()
