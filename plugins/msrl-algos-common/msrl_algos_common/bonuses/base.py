"""The base classes of intrinsic reward bonuses, for both on-policy and off-policy algorithms."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.components import as_table
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.updates import own_parameters
from msrl_core import Schedule, setting
from msrl_core.arrays import Array
from msrl_core.config.component import build_component
from msrl_core.config.structure import structure
from msrl_core.state import Stateful

__all__ = ["Bonus", "CountingBonus"]

Leaves = tuple[Tensor, ...]
_HORIZON, _FADING = 2048, 1e-3


class Bonus(nn.Cell):
    """The base class of intrinsic rewards, built as `cls(model, **settings)`.

    It receives observations that `model.prepare` has preprocessed.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()

    def construct(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        """Return the bonus `[B]` of each step, in any units. It is called any number of times for a step."""
        raise NotImplementedError

    def loss(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        """Return the scalar that its own Parameters are trained on. By default a bonus is a prediction's error."""
        return self.construct(observation, choice, next_observation).mean()


class CountingBonus(Bonus):
    """The base class of count-based bonuses, which are plain Python. Only on-policy algorithms support them."""

    def visit(self, observation: tuple[Array, ...], choice: Array, next_observation: tuple[Array, ...]) -> Any:
        """Return each step's bonus, given raw NumPy observations. It is called once per step, in time order."""
        raise NotImplementedError

    def construct(self, observation: Leaves, choice: Tensor, next_observation: Leaves) -> Tensor:
        return ops.zeros(choice.shape[0])


@attrs.frozen(kw_only=True)
class BonusSettings:
    """What the table of any bonus may hold, beside its class's own arguments."""

    scale: Schedule = setting(
        0.5, "The weight of the bonus relative to the task's reward, after both are normalised.", at_least=0
    )
    gamma: float = setting(
        0.99, "The discount factor for the bonus. Only on-policy algorithms use it.", at_least=0, below=1
    )
    episodic: bool = setting(
        False, "Whether the return of the bonus ends with the episode. Only on-policy algorithms use it."
    )


def one_each(bonuses: Any, steps: int) -> Any:
    """Return what a bonus gave for this many steps as `[steps]`."""
    if bonuses.shape not in ((steps,), (steps, 1)):
        raise ValueError(f"For {steps} steps, a bonus returned the shape {bonuses.shape}. Return one number for each.")
    return bonuses.reshape(steps)


class RecentMean(Stateful):
    """The mean of about the last `_HORIZON` numbers."""

    def __init__(self) -> None:
        self._sums = np.zeros(2)  # of the numbers, and of their weights

    def add(self, numbers: Array) -> float:
        """Take in these numbers, and return the mean."""
        self._sums *= math.exp(-len(numbers) / _HORIZON)
        self._sums += np.array([numbers.sum(dtype=np.float64), len(numbers)])
        return self._sums[0] / self._sums[1]

    def state_parts(self) -> Mapping[str, Any]:
        return {"sums": self._sums}


class ScaledBonus(Stateful):
    """A learner's bonus, with the statistics that standardise it.

    They are recent ones, because a prediction's error falls by orders of magnitude as it is trained.
    """

    def __init__(self, learner: NeuralLearner) -> None:
        table, self.learner = as_table(learner.config.bonus), learner
        common = {name: table.pop(name) for name in attrs.fields_dict(BonusSettings) if name in table}
        self.settings = structure(BonusSettings, common, "algorithm.bonus")
        self.bonus = build_component("bonus", table, Bonus, learner.model)
        self.trains = any(weight.requires_grad for weight in own_parameters(self.bonus, learner.model).values())
        self.scale = learner.schedules.add(self.settings.scale)
        self._mean, self._variance, self._greatest, self._latest = RecentMean(), RecentMean(), np.zeros(1), 0.0

    def centre(self, bonuses: Array) -> None:
        """Subtract the recent mean in place, so that a bonus pays neither for living long nor for ending soon."""
        self._latest = self._mean.add(bonuses)
        bonuses -= self._latest

    def deviation(self, centred: Array) -> float:
        """Return the recent deviation of such numbers. Far below its greatest, it is held up, so the bonus fades."""
        deviation = math.sqrt(self._variance.add(np.square(centred, dtype=np.float64)))
        self._greatest[...] = max(self._greatest[0], deviation)
        return max(deviation, _FADING * self._greatest[0]) or 1.0

    def metrics(self) -> dict[str, float]:
        """Return the recent mean of the bonus, in its own units."""
        return {"bonus": self._latest}

    def state_parts(self) -> Mapping[str, Any]:
        return {"cell": self.bonus, "mean": self._mean, "variance": self._variance, "greatest": self._greatest}
