"""What the learners of all neural algorithms share."""

from collections.abc import Mapping, Sequence
from typing import Any

from mindspore import Parameter, nn

from msrl_algos_common.components import chosen
from msrl_algos_common.data_parallel import Peers, SplitUpdate
from msrl_algos_common.schedules import Schedules
from msrl_algos_common.updates import Descent, Update, own_parameters
from msrl_algos_common.values import denormalized
from msrl_core.agent import Learner
from msrl_core.arrays import Array
from msrl_core.config.component import build_component
from msrl_core.engine import Bound

__all__ = ["NeuralLearner"]


class NeuralLearner(Learner):
    """The base class of neural learners. It builds the losses and optimisers that the settings specify.

    Attributes:
        config, model, engine, progress: The settings, the `Model`, what runs Cells, and the run's counters.
        rate: The learning rate, as an input for updates.
        logged: The outputs of updates that `metrics` reports, by name.
        epsilon: The default `eps` of its optimisers.
        peers: The run's learners, if it has several.
    """

    epsilon = 1e-8
    peers: Peers | None = None

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.config, self.model, self.engine = params["config"], params["policy_and_network"], params["engine"]
        self.progress, self.schedules = params["progress"], Schedules(params["progress"])
        self.rate = self.schedules.add(self.config.learning_rate)
        self.logged: dict[str, Array] = {}
        self._hooks: Mapping[str, Any] = {}
        self._used: set[str] = set()

    def make_loss(self, base: type, setting: str = "loss") -> Any:
        """Return `base(model, config)`, or the user's subclass of it that `setting` names."""
        self._used.add(setting)
        return build_component("loss", chosen(self.config, setting) or base, base, self.model, self.config)

    def make_descent(self, *trained: nn.Cell | Parameter, loss: nn.Cell | None = None) -> Descent:
        """Return an optimiser (a `Descent`) for these networks or Parameters, and for any that `loss` adds.

        It also trains the recurrent layers that the networks read.
        """
        self._used.add("optimizer")
        weights = [
            w for each in trained for w in (self.model.weights_of(each) if isinstance(each, nn.Cell) else [each])
        ]
        weights += own_parameters(loss, self.model).values() if loss else []
        unique = {id(weight): weight for weight in weights if weight.requires_grad}
        optimizer = chosen(self.config, "optimizer") or "adam"
        return Descent(list(unique.values()), self.config.max_grad_norm, optimizer, self.epsilon)

    def share_updates(self, peers: Peers) -> None:
        """Split the updates among several learners. A deployment calls this before any is bound."""
        self.peers = peers

    def bind_step(self, loss: nn.Cell, descent: Descent, *inputs: Any, into: Sequence[Array | None] = ()) -> Bound:
        """Bind one gradient step of `descent` on `loss(*inputs)`. With several learners, it is data-parallel."""
        if self.peers is None:
            return self.engine.bind(Update(loss, descent), self.rate, *inputs, into=into)
        update = SplitUpdate(self.engine, self.peers, loss, descent, self.rate, inputs, into, self.model.state_slices)
        return Bound(update.run, update.outputs)

    def metrics(self) -> dict[str, float]:
        """Return the metrics of the last update, with `q_value` in the environment's units."""
        figures = {name: array.item() for name, array in self.logged.items()}
        if "q_value" in figures:
            figures["q_value"] = float(denormalized(figures["q_value"], self.model.value_units))
        figures["learning_rate"] = self.rate.item()
        for hook in self._hooks.values():
            figures |= hook.metrics()
        return figures
