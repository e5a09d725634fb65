"""The base of reward bonuses, and what rollouts and replay both do with one."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from mindspore import Tensor, nn

from msrl_algos_common.components import as_table
from msrl_algos_common.learner import NeuralLearner
from msrl_core import setting
from msrl_core.arrays import Array
from msrl_core.config.component import build_component
from msrl_core.config.structure import structure
from msrl_core.state import Stateful

__all__ = ["Bonus"]

Leaves = tuple[Tensor, ...]


class Bonus(nn.Cell):
    """A reward for exploring, built as `cls(model, **settings)`. Observations reach it through `model.prepare`."""

    def __init__(self, model: Any) -> None:
        super().__init__()

    def construct(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        """Return the bonus `[B]` of each step, in any units."""
        raise NotImplementedError

    def loss(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        """Return the scalar that its own Parameters are trained on. By default a bonus is a prediction's error."""
        return self.construct(observation, choice, next_observation).mean()


@attrs.frozen(kw_only=True)
class BonusSettings:
    """What the table of any bonus may hold, beside its class's own arguments."""

    scale: float = setting(0.5, "Its weight beside the task's reward, when both are normalised.", at_least=0)
    gamma: float = setting(0.99, "Its own discount, for rollouts.", at_least=0, below=1)
    episodic: bool = setting(False, "Whether its value ends with an episode, for rollouts.")


class ScaledBonus(Stateful):
    """A learner's bonus, with the running deviation that it is divided by."""

    def __init__(self, learner: NeuralLearner) -> None:
        table, self.learner = as_table(learner.config.bonus), learner
        common = {name: table.pop(name) for name in attrs.fields_dict(BonusSettings) if name in table}
        self.settings = structure(BonusSettings, common, "algorithm.bonus")
        self.bonus = build_component("bonus", table, Bonus, learner.model)
        self._moments, self._latest = np.zeros(3), 0.0  # the count, the sum and the sum of squares

    def deviation(self, bonuses: Array, samples: Array) -> float:
        """Note these bonuses, and return the deviation of `samples` and of all earlier ones."""
        self._latest, samples = float(bonuses.mean()), samples.astype(np.float64).ravel()
        self._moments += np.array([len(samples), samples.sum(), samples @ samples])
        count, total, squares = self._moments
        return math.sqrt(max(squares / count - (total / count) ** 2, 1e-6 * squares / count)) or 1.0

    def metrics(self) -> dict[str, float]:
        """Return the mean of the latest bonuses, in their own units."""
        return {"bonus": self._latest}

    def state_parts(self) -> Mapping[str, Any]:
        return {"cell": self.bonus, "moments": self._moments}
