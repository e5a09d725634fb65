"""The trainer, and the base of the learners, of algorithms that learn from replay."""

from collections.abc import Mapping
from typing import Any

from mindspore import Tensor

from msrl_algos_common.config import OffPolicyConfig
from msrl_algos_common.schedules import Schedules
from msrl_algos_common.values import denormalized
from msrl_core.agent import COLLECT, INIT, Learner, Trainer
from msrl_core.arrays import Array, zeros
from msrl_core.core import MSRL
from msrl_core.kernels import Call
from msrl_core.schedules import Every

__all__ = ["ReplayLearner", "weighted_mean"]

ITERATION_STEPS = 1024
STEPS_BETWEEN_STATISTICS = 256


class ReplayTrainer(Trainer):
    """Acts, and after every `train_every` steps takes `gradient_steps` updates."""

    def __init__(self, msrl: MSRL, params: Mapping[str, Any]) -> None:
        super().__init__(msrl)
        self._config: OffPolicyConfig = params["config"]

    def train_one_iteration(self) -> Mapping[str, float]:
        msrl, progress, config = self.msrl, self.msrl.progress, self._config
        act, learn, replays = msrl.agent_act, msrl.agent_learn, msrl.actors.experiences
        starts, every, updates = config.learning_starts, config.train_every, progress.updates
        warm_up = INIT if config.warm_up == "random" else COLLECT
        progress.until = min(progress.until, progress.steps + ITERATION_STEPS)
        while (before := progress.steps) < progress.until:
            act(warm_up if before < starts else COLLECT)
            if progress.steps >= starts:
                for _ in range((progress.steps // every - before // every) * config.gradient_steps):
                    for replay in replays:
                        if replay.buffer.size():  # one that holds whole episodes may still be empty
                            learn(replay)
        return msrl.learner.metrics() if progress.updates > updates else {}


class ReplayLearner(Learner):
    """Draws a batch and follows schedules and priorities. A subclass binds and runs its updates.

    Attributes:
        rate: The learning rate, as an input for updates.
        errors: Where an update writes each row's absolute TD error, its new priority.
        logged: The outputs of updates that `metrics` reports, by name.
    """

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.config, self.model, self.engine = params["config"], params["policy_and_network"], params["engine"]
        self.progress, self.schedules = params["progress"], Schedules(params["progress"])
        self.rate, self.errors = self.schedules.add(self.config.learning_rate), zeros(self.config.batch_size)
        self.logged: dict[str, Array] = {}
        self._statistics, self._publish_units = Every(STEPS_BETWEEN_STATISTICS), self.model.units_publisher()
        self._bound = False
        self._prioritise: Call | None = None
        if (buffer := params["replay_buffer"]).weights is not None:
            self.schedules.add(self.config.priority_beta, into=buffer.beta)
            self._prioritise = buffer.prioritiser(self.errors)

    def bind(self, batch: Any) -> None:
        """Attach the updates to the arrays of `batch`."""
        raise NotImplementedError

    def update(self) -> None:
        """Learn from the batch just drawn."""
        raise NotImplementedError

    def learn(self, experience: Any) -> None:
        """Update once, on a new `batch` from `experience.sample()`."""
        if not self._bound:
            self.bind(experience.batch)
            self._bound = True
        if self._statistics.due(self.progress.steps):
            self.model.publish()
        self._publish_units()  # at once, or a first large reward would be learned from at the old scale
        self.schedules.follow()
        experience.sample()
        self.update()
        if self._prioritise:
            self._prioritise()

    def metrics(self) -> dict[str, float]:
        """Return the figures of the last update, with `q_value` in the environment's units."""
        figures = {name: array.item() for name, array in self.logged.items()}
        if "q_value" in figures:
            figures["q_value"] = float(denormalized(figures["q_value"], self.model.value_units))
        return figures | {"learning_rate": self.rate.item()}

    def state_parts(self) -> Mapping[str, Any]:
        return {"statistics": self._statistics}


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """Return the mean of `losses` `[B]`, each times its importance weight if there are any."""
    return (losses if weight is None else losses * weight).mean()
