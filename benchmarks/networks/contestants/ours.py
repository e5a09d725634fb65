"""The networks on an engine of msrl, updated by the Cells that its algorithms use. `MSRL_ENGINE` names the engine."""

import os
import types

import numpy as np
from mindspore import Tensor, nn, ops

from benchmarks.networks.cases import ACTIONS, RATE
from benchmarks.networks.cells import NETWORKS
from benchmarks.networks.contestants.protocol import Calls, serve
from msrl_algos_common.updates import Descent, Update
from msrl_core.arrays import Array
from msrl_core.core import build_engine
from msrl_core.discovery import installed_registry
from msrl_core.engine import aligned_copy, seed_weights


class Regression(nn.Cell):
    """A network with a linear head."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        network, features = NETWORKS[name]
        self.body, self.head = network(types.SimpleNamespace(shape=shape)), nn.Dense(features, ACTIONS)

    def construct(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.head(self.body(x))
        return ops.square(outputs - y).mean(), outputs

    def act(self, x: Tensor) -> Tensor:
        """Return the best action."""
        return ops.argmax(self.head(self.body(x)), 1)


def build(name: str, x: Array, y: Array) -> Calls:
    """Bind a network's update and its acting."""
    engine = build_engine(os.environ.get("MSRL_ENGINE", "cpu"), installed_registry())
    assert engine
    with engine.context():
        seed_weights(0)
        model, batch, one = Regression(name, x.shape[1:]), [aligned_copy(x), aligned_copy(y)], aligned_copy(x[:1])
        step = Update(model, Descent(model.trainable_params(), 0))
        learn, (loss, _) = engine.bind(step, np.array(RATE, np.float32), *batch)
        choose, (action,) = engine.bind(model.act, one)
    if engine.name.startswith("cpu+"):
        raise RuntimeError(f"{name} has left the tape.")

    def update() -> float:
        learn()
        return loss.item()

    def act() -> Array:
        one[...] = x[:1]
        choose()
        return action.copy()

    matrices = (weight for path, weight in model.parameters_and_names() if "positions" not in path)
    return Calls(update, act, sum(weight.size for weight in matrices if weight.ndim > 1))


if __name__ == "__main__":
    serve(build)
