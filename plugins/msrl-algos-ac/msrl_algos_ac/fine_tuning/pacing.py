"""Holds an actor back while its critic is new: first it waits, and then it takes small steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from msrl_algos_common.components import chosen
from msrl_algos_common.updates import Descent, Loss, frozen_copy
from msrl_core.progress import Progress

_LONGEST_WARM_UP = 0.2
FIRST_SHARE, _LEAST_SHARE = 1e-3, 1e-5
_SLOWER, _FASTER = 0.5, 1.2


def is_warming_up(config: Any, progress: Progress) -> bool:
    """Return whether only the critic is to learn now."""
    return progress.steps <= (chosen(config, "critic_warm_up") or 0) and progress.done <= _LONGEST_WARM_UP


def _scalar(name: str) -> Parameter:
    return Parameter(Tensor(np.zeros(1, np.float32)), name, requires_grad=False)


class PacedDescent(nn.Cell):
    """A `Descent` for the actor, at `share` times the learning rate, and one for any other weights at the full rate."""

    def __init__(self, actor: Descent, others: Descent | None) -> None:
        super().__init__(auto_prefix=False)
        self.actor, self.others, self.count = actor, others, len(actor.weights)
        self.factor = _scalar("actor_share")

    @property
    def share(self) -> float:
        """The actor's share of the learning rate. It is 0 until it is set."""
        return self.factor.asnumpy().item()

    def set_share(self, share: float) -> None:
        """Set it for the steps to come."""
        self.factor.asnumpy()[...] = share

    @property
    def weights(self) -> Sequence[Parameter]:
        """The Parameters that it trains, in the order of their gradients."""
        return ParameterTuple([*self.actor.weights, *(() if self.others is None else self.others.weights)])

    def construct(self, rate: Tensor, gradients: tuple[Tensor, ...]) -> Tensor:
        self.actor(rate * self.factor.sum(), gradients[: self.count])
        if self.others is not None:
            self.others(rate, gradients[self.count :])
        return rate

    def state_parts(self) -> Mapping[str, Any]:
        """Name the optimisers' own Parameters, and the share."""
        others = None if self.others is None else self.others.state_parts()
        return {"actor": self.actor.state_parts(), "others": others, "share": self.factor}


def next_share(share: float, kl: float, wanted: float) -> float:
    """Return the share of the learning rate that should move the policy by `wanted`, if `share` moved it by `kl`."""
    change = min(max(math.sqrt(wanted / max(kl, 1e-12)), _SLOWER), _FASTER)  # the divergence goes with the step squared
    return min(max(share * change, _LEAST_SHARE), 1.0)


class Anchored(Loss):
    """Adds to SAC's actor loss `weight` times the policy's distance from the one that the run began with.

    That is the squared distance of the continuous actions, plus the divergence of the discrete ones.
    """

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss.model, None)
        self.loss, self.terms = loss, (*loss.terms, "anchor_distance")
        self.first, self.weight = frozen_copy(loss.model.actor), _scalar("anchor_weight")

    def set_anchor(self) -> None:
        """Take the actor as it is now for the first one."""
        for kept, live in zip(self.first.get_parameters(), self.model.actor.get_parameters(), strict=True):
            kept.asnumpy()[...] = live.asnumpy()

    def construct(self, observation: Any, noise: Tensor, mask: Tensor | None = None) -> tuple[Tensor, ...]:
        results = self.loss(observation, noise) if mask is None else self.loss(observation, noise, mask)
        model, prepared = self.model, self.model.prepare(observation)
        now, first, distance = model.actor(prepared), ops.stop_gradient(self.first(prepared)), 0.0
        if model.means:
            start, stop = model.logits, model.actions.size
            distance = ops.square(ops.tanh(now[:, start:stop]) - ops.tanh(first[:, start:stop])).sum(1).mean()
        if model.logits:
            chances, before = model.actions.probabilities(now, mask), model.actions.probabilities(first, mask)
            distance = distance + (before * (ops.log(before + 1e-12) - ops.log(chances + 1e-12))).sum(1).mean()
        return (results[0] + self.weight.sum() * distance,) + results[1:] + (distance,)  # noqa: RUF005
