"""The base of the learners of algorithms that learn from replay."""

from collections.abc import Mapping, Sequence
from typing import Any

from mindspore import Tensor, nn

from msrl_algos_common.bonuses.replay import ReplayBonus
from msrl_algos_common.components import chosen
from msrl_algos_common.learner import NeuralLearner
from msrl_algos_common.memory.replayed import ReplayedMemories
from msrl_algos_common.updates import Descent, Follow, Loss, named_terms
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Bound
from msrl_core.kernels import Call
from msrl_core.schedules import Every

__all__ = ["ReplayLearner", "weighted_mean"]

STEPS_BETWEEN_STATISTICS = 256


class ReplayLearner(NeuralLearner):
    """The base class of off-policy learners. A subclass implements `bind` and `update`.

    It samples each batch, and updates the schedules and the replay priorities.

    Attributes:
        errors: Where an update writes each row's absolute TD error, its new priority.
        experience: The source of its batches. It is set before `bind` is called.
        mask: The action mask at `batch.observation`, or None. It is set before `bind` is called.
    """

    mask: Array | None = None

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self.errors = zeros(self.config.batch_size)
        self._statistics, self._publish_units = Every(STEPS_BETWEEN_STATISTICS), self.model.units_publisher()
        self._bonus = ReplayBonus(self) if chosen(self.config, "bonus") else None
        self._memories: ReplayedMemories | None = None
        self._sampling: list[Call] = []
        self._prioritise: Call | None = None
        if hasattr(buffer := params["replay_buffer"], "beta"):
            self.schedules.add(self.config.priority_beta, into=buffer.beta)

    def bind(self, batch: Any) -> None:
        """Bind the updates to the arrays of `batch`. It is called once."""
        raise NotImplementedError

    def update(self) -> None:
        """Run the updates on the batch that was just sampled."""
        raise NotImplementedError

    def bind_update(self, loss: nn.Cell, descent: Descent, *inputs: Any, into: Sequence[Array | None] = ()) -> Bound:
        """Bind one step of `descent` on `loss(*inputs)`, where the first input is `batch.observation`.

        The loss returns a tuple: the loss, and then at least one more tensor. `into` names arrays for them.
        """
        if self._memories and (through_time := self._memories.bind_update(loss, descent, self.rate, inputs, into)):
            self._used.add("memory")
            return through_time
        return self.bind_step(loss, descent, *inputs, into=into)

    def bind_td_update(self, loss: Loss, descent: Descent, *inputs: Any) -> Call:
        """As `bind_update`, for a loss whose second result is each row's absolute TD error. The others are logged."""
        run, (value, _, *figures) = self.bind_update(loss, descent, *inputs, into=(None, self.errors))
        self.logged |= named_terms(loss, (value, *figures))
        return run

    def bind_targets(self, targets: Sequence[nn.Cell], sources: Sequence[nn.Cell]) -> Call:
        """Return a function that moves each target network, with its memory, the fraction `tau` towards its source."""
        self._used.add("targets")
        frozen = list(self.model.target_memories) if self._memories else []
        trained = [self.model.remember.part(memory.origins) for memory in frozen]
        return self.engine.bind(Follow([*targets, *frozen], [*sources, *trained], self.config.tau)).run

    def learn(self, experience: Any) -> None:
        """Update once, on a new batch from `experience`, a `BatchSource`."""
        if not self._sampling:
            self._attach(experience)
        if self._statistics.due(self.progress.steps):
            self.model.publish()
        self._publish_units()  # at once, or a first large reward would be learned from at the old scale
        self.schedules.follow()
        for call in self._sampling:
            call()
        self.update()
        if self._prioritise:
            self._prioritise()

    def metrics(self) -> dict[str, float]:
        return super().metrics() | (self._bonus.metrics() if self._bonus else {})

    def state_parts(self) -> Mapping[str, Any]:
        return {"statistics": self._statistics, "bonus": self._bonus}

    def _attach(self, experience: Any) -> None:
        self.experience = experience
        if experience.in_windows:
            self._memories = ReplayedMemories(self.model, experience, self.config.burn_in)
        self.mask, self._hooks = experience.mask, experience.hooks
        self.bind(self._memories.batch if self._memories else experience.batch)
        self._refuse_unused_settings()
        self._sampling = [experience.sample]
        if self._bonus:
            self._sampling.append(self._bonus.bind(experience.batch))
        if self._memories:
            self._memories.bind_the_rest()
            self._sampling.append(self._memories.run)
        if hasattr(experience.buffer, "prioritiser"):
            self._prioritise = experience.prioritiser(self.errors)

    def _refuse_unused_settings(self) -> None:
        if self._memories and len(self.model.target_memories) and "targets" not in self._used:
            self._used.discard("memory")
        unused = {
            "loss": (chosen(self.config, "loss"), "builds its loss with make_loss"),
            "optimizer": (chosen(self.config, "optimizer") not in (None, "adam"), "builds it with make_descent"),
            "memory": (self._memories, "uses make_descent, bind_update and bind_targets"),
        }
        for name, (is_set, remedy) in unused.items():
            if is_set and name not in self._used:
                raise InputError(
                    f"algorithm.{name} is set, but {type(self).__name__} would ignore it. Leave it out, or change "
                    f"the learner so that it {remedy}."
                )


def weighted_mean(losses: Tensor, weight: Tensor | None) -> Tensor:
    """Return the mean of `losses` `[B]`, each times its importance weight if there are any."""
    return (losses if weight is None else losses * weight).mean()
