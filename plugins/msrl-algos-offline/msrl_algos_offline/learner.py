"""The learner of an offline algorithm that has one loss."""

from collections.abc import Mapping
from typing import Any

from mindspore import nn

from msrl_algos_common.noise import Noise
from msrl_algos_common.off_policy import ReplayLearner
from msrl_algos_common.replay import Batch
from msrl_algos_common.updates import Loss, named_terms, own_parameters

__all__ = ["OfflineLearner"]


class OfflineLearner(ReplayLearner):
    """The base class of offline learners. It minimises `loss_type` over all weights, then updates target networks.

    The loss takes the observation and then what it `reads`: fields of a `Batch`, `mask`, `next_choice` with
    `next_known`, and `noise` or `next_noise` of the kind that the model's `choose` takes.
    """

    loss_type: type[Loss]

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params)
        self._loss = self.make_loss(self.loss_type)
        self._descent = self.make_descent(self.model, loss=self._loss)
        self._noise = Noise(self.model.noise, (2, self.config.batch_size, self.model.noise_size), params["seed"])

    def targets_and_sources(self) -> tuple[list[nn.Cell], list[nn.Cell]]:
        """Return the target networks, and those that they follow. By default the model names them, if it has any."""
        return self.model.targets_and_sources() if hasattr(self.model, "targets_and_sources") else ([], [])

    def bind(self, batch: Batch) -> None:
        noise = dict(zip(("noise", "next_noise"), self._noise.values, strict=True))
        logged = {name: getattr(self.experience, name) for name in ("mask", "next_choice", "next_known")}
        inputs = [(batch._asdict() | noise | logged)[name] for name in self._loss.reads]
        step, outputs = self.bind_update(self._loss, self._descent, batch.observation, *inputs)
        self.logged |= named_terms(self._loss, outputs)
        self._calls = [self._noise.draw, step] if noise.keys() & self._loss.reads else [step]
        targets, sources = self.targets_and_sources()
        if targets:
            self._calls.append(self.bind_targets(targets, sources))

    def update(self) -> None:
        for call in self._calls:
            call()

    def state_parts(self) -> Mapping[str, Any]:
        own = {"optimizer": self._descent.state_parts(), "loss": own_parameters(self._loss, self.model)}
        return {**super().state_parts(), **own, "noise": self._noise}
