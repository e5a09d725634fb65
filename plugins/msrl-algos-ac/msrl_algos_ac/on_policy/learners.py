"""The learners of the on-policy algorithms."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from msrl_algos_ac.fine_tuning.pacing import FIRST_SHARE, PacedDescent, is_warming_up, next_share
from msrl_algos_ac.metrics import action_bias, has_bounded_actions
from msrl_algos_ac.on_policy.losses import WEIGHTS, ActorCriticLoss, PPOLoss
from msrl_algos_common.components import chosen
from msrl_algos_common.experience import map_field
from msrl_algos_common.on_policy.learner import RolloutLearner
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.updates import named_terms
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound, leaves
from msrl_evaluation.agents import padded_size

__all__ = ["PPOLearner"]

KL_MARGIN = 1.5
"""How far a minibatch's `kl` may exceed `target_kl`, as in Stable-Baselines3."""


class PPOLearner(RolloutLearner):
    """PPO's learner, which runs several epochs over each rollout in shuffled minibatches."""

    loss_type: type[ActorCriticLoss] = PPOLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._target_kl: float | None = getattr(self.config, "target_kl", None)
        self._adaptive_kl: float | None = chosen(self.config, "adaptive_kl")
        if (self._target_kl or self._adaptive_kl) and "kl" not in self.loss.terms:
            name = "target_kl" if self._target_kl else "adaptive_kl"
            raise InputError(f"algorithm.{name} needs the term kl, which {type(self.loss).__name__} lacks. Add it.")
        self._paced: PacedDescent | None = None
        self._kls: list[float] = []
        if self._adaptive_kl or chosen(self.config, "critic_warm_up"):
            actor = self.make_descent(self.model.actor)
            others = [weight for weight in self.descent.weights if id(weight) not in set(map(id, actor.weights))]
            self.descent = self._paced = PacedDescent(actor, self.make_descent(*others))
        self._is_bounded, self._figures = has_bounded_actions(self.model.spaces), dict[str, float]()

    def begin(self, rollout: Rollout) -> int:
        updates, size = super().begin(rollout), rollout.buffer.size()
        self._figures = {"epochs": 0.0} if self._target_kl else {}
        if math.isfinite(rollout.explained_variance):
            self._figures["explained_variance"] = rollout.explained_variance
        if self._is_bounded:
            self._figures["action_bias"] = action_bias(rollout.slots.choice[:size].reshape(size, -1))
        if (paced := self._paced) is not None:
            first = FIRST_SHARE if self._adaptive_kl else 1.0
            paced.set_share(0.0 if is_warming_up(self.config, self.progress) else paced.share or first)
            self._figures["actor_learning_rate"] = paced.share * self.rate.item()
        return updates

    def learn(self, experience: Rollout) -> None:
        super().learn(experience)
        if self._target_kl:
            self._figures["epochs"] += experience.buffer.batch_size / experience.buffer.size()
            experience.is_stale = self.logged["kl"].item() > KL_MARGIN * self._target_kl
        if self._adaptive_kl:
            self._kls.append(self.logged["kl"].item())

    def finish(self, rollout: Rollout) -> None:
        super().finish(rollout)
        if self._adaptive_kl and (paced := self._paced) is not None and paced.share:
            paced.set_share(next_share(paced.share, fmean(self._kls[len(self._kls) // 2 :]), self._adaptive_kl))
        self._kls.clear()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self._figures

    def bind_step(self, loss: Any, descent: Any, *inputs: Any, into: Sequence[Array | None] = ()) -> Bound:
        """With several learners, advantages are standardised before the rows are shared out."""
        if not (self.peers and loss is self.loss and self.config.normalize_advantages is True):
            return super().bind_step(loss, descent, *inputs, into=into)
        position, loss.normalize = 1 + loss.reads.index("advantage"), False
        advantage, scaled = inputs[position], zeros(inputs[position].shape)
        run, outputs = super().bind_step(loss, descent, *inputs[:position], scaled, *inputs[position + 1 :], into=into)

        def standardise_and_run() -> None:
            centred = advantage - advantage.mean()
            scaled[...] = (
                centred / (math.sqrt(centred @ centred / len(centred)) + 1e-8) if len(centred) > 1 else advantage
            )
            run()

        return Bound(standardise_and_run, outputs)

    def constant(self, name: str) -> Array | None:
        return None if name in ("share", "clip") and not hasattr(self.config, name) else super().constant(name)

    def state_parts(self) -> Mapping[str, Any]:
        parts = super().state_parts()
        return {**parts, "loss": {name: part for name, part in parts["loss"].items() if name not in WEIGHTS}}


class WholeRolloutLearner(PPOLearner):
    """One update on all of a rollout, which is padded to one of a few lengths because each is compiled apart."""

    loss_type = ActorCriticLoss

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.needs_log_probs = False
        self._recurrent = bool(self.model.memory_size)
        self._updates: dict[int, tuple[Array, Bound]] = {}
        self._size = 0

    def count_updates(self, rollout: Rollout) -> int:
        return 1

    def learn(self, experience: Rollout) -> None:
        if self._recurrent:  # the rollout is always full, and is one minibatch
            super().learn(experience)
            return
        if (size := experience.buffer.size()) != self._size:
            self._resize(size, size if self.peers else min(padded_size(max(size, 64)), experience.buffer.capacity))
        if size < self._rows:  # a layer that takes statistics over the batch must see real observations only
            for leaf in leaves([self.fields["observation"], self.fields["next_observation"]]):
                leaf[size : self._rows] = leaf[np.arange(self._rows - size) % size]
        self._update()

    def _resize(self, size: int, rows: int) -> None:
        if rows not in self._updates:
            fields, share = {name: _first(field, rows) for name, field in self.fields.items()}, zeros(rows)
            fields["share"] = None if self.peers else share  # several learners need the plain mean, and have no padding
            step = self.bind_step(self.loss, self.descent, fields["observation"], *self.loss_inputs(fields))
            self._updates[rows] = share, step
        share, (self._update, outputs) = self._updates[rows]
        share[:size], share[size:] = 1 / size, 0
        self._size, self._rows = size, rows
        self.logged = named_terms(self.loss, outputs)


def _first(field: Any, rows: int) -> Any:
    return map_field(lambda array: array[:rows], field)
