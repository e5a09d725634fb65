"""The learners of the on-policy algorithms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from msrl_algos_ac.on_policy.losses import WEIGHTS, ActorCriticLoss, PPOLoss
from msrl_algos_common.experience import map_field
from msrl_algos_common.on_policy.learner import RolloutLearner
from msrl_algos_common.on_policy.rollout import Rollout
from msrl_algos_common.updates import Update, named_terms
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound, leaves
from msrl_evaluation.agents import padded_size


class PPOLearner(RolloutLearner):
    """Several passes over a rollout, in shuffled minibatches."""

    loss_type: type[ActorCriticLoss] = PPOLoss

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
            self._resize(size, min(padded_size(max(size, 64)), experience.buffer.capacity))
        if size < self._rows:  # a layer that takes statistics over the batch must see real observations only
            for leaf in leaves([self.fields["observation"], self.fields["next_observation"]]):
                leaf[size : self._rows] = leaf[np.arange(self._rows - size) % size]
        self._update()

    def _resize(self, size: int, rows: int) -> None:
        if rows not in self._updates:
            fields = {name: map_field(lambda array: array[:rows], field) for name, field in self.fields.items()} | {
                "share": zeros(rows)
            }
            inputs = self.rate, fields["observation"], *self.loss_inputs(fields)
            self._updates[rows] = fields["share"], self.engine.bind(Update(self.loss, self.descent), *inputs)
        share, (self._update, outputs) = self._updates[rows]
        share[:size], share[size:] = 1 / size, 0
        self._size, self._rows = size, rows
        self.logged = named_terms(self.loss, outputs)
