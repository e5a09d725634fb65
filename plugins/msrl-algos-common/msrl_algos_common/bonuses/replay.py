"""A bonus for replay: it is computed afresh for each batch, and joins the reward."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor, nn

from msrl_algos_common.bonuses.base import Bonus, CountingBonus, ScaledBonus, one_each
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Update
from msrl_core import InputError
from msrl_core.kernels import Call


class ReplayBonus(ScaledBonus):
    """Each batch also trains the bonus."""

    def __init__(self, learner: NeuralLearner) -> None:
        super().__init__(learner)
        if isinstance(self.bonus, CountingBonus):
            raise InputError(
                f"{type(self.bonus).__name__} counts each step once, but replay computes a bonus afresh for each "
                "batch. Use an algorithm with rollouts, such as ppo."
            )
        self._loss = _BonusLoss(learner.model.prepare, self.bonus)
        self._descent = learner.make_descent(loss=self.bonus) if self.trains else None

    def bind(self, batch: Batch) -> Call:
        """Return the call that adds the bonus to the rewards of `batch`."""
        engine, steps = self.learner.engine, (batch.observation, batch.choice, batch.next_observation)
        if self._descent:
            run, (_, bonuses) = engine.bind(Update(self._loss, self._descent), self.learner.rate, *steps)
        else:
            run, (bonuses,) = engine.bind(self._loss.bonuses, *steps)

        def add_bonuses() -> None:
            run()
            self.centre(bonuses)
            batch.reward[...] += self.scale / self.deviation(bonuses) * bonuses

        return add_bonuses

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "optimizer": self._descent and self._descent.state_parts()}


class _BonusLoss(nn.Cell):
    def __init__(self, prepare: nn.Cell, bonus: Bonus) -> None:
        super().__init__(auto_prefix=False)
        self.prepare, self.bonus = prepare, bonus

    def construct(self, observation: Any, choice: Tensor, next_observation: Any) -> tuple[Tensor, Tensor]:
        loss = self.bonus.loss(self.prepare(observation), choice, self.prepare(next_observation))
        return loss, self.bonuses(observation, choice, next_observation)

    def bonuses(self, observation: Any, choice: Tensor, next_observation: Any) -> Tensor:
        return one_each(self.bonus(self.prepare(observation), choice, self.prepare(next_observation)), choice.shape[0])
