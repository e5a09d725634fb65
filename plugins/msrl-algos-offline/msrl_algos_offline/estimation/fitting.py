"""Trains a small network on the rows of a data set."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor, nn, ops

from msrl_algos_common.chunked import Chunked
from msrl_algos_common.config import StoredConfig
from msrl_algos_common.model import Model
from msrl_algos_common.updates import Descent, Update
from msrl_core.arrays import Array, zeros
from msrl_core.engine import Engine, layout, leaves, regroup
from msrl_core.kernels.rows import bind_gather
from msrl_data import Dataset

_BATCH, _RATE = 256, 2e-3


class Regressor(Model):
    """Gives `outputs` numbers from a raw observation and `extra` more inputs, through `network`."""

    def __init__(self, data: Dataset, extra: int, outputs: int, width: int, engine: Engine, seed: int) -> None:
        config = StoredConfig(layer_norm=True, normalize_rewards=False)
        super().__init__({"config": config, "spaces": data.spaces, "engine": engine, "seed": seed})
        encoder = self.encoder()
        self.network = Joined(encoder, self.layers.mlp(encoder.size + extra, (width, width), outputs))
        self._generator = np.random.default_rng(seed)
        for observe in self.prepare.observers(data.observations):
            observe()
        self.publish()

    def construct(self, observation: Any, extra: Tensor | None) -> Tensor:
        return self.network(self.prepare(observation), extra)

    def fit(
        self, loss: nn.Cell, now: Any, then: Any, rows: Array, updates: int, after: Callable[[], Any] = lambda: None
    ) -> None:
        """Descend `loss` on batches of `rows`, at a rate that falls to 0, and call `after` each time.

        The loss takes the arrays `now` at those rows, and then the arrays `then` at the rows that follow them.
        """
        stored = leaves(now), leaves(then)
        first, second = ([zeros((_BATCH, *each.shape[1:]), each.dtype) for each in arrays] for arrays in stored)
        drawn, rate = np.zeros((2, _BATCH), np.int64), zeros(())
        calls = [bind_gather(*each) for each in zip((first, second), stored, drawn, strict=True) if each[0]]
        batch = *regroup(layout(now), first), *regroup(layout(then), second)
        calls.append(self.engine.bind(Update(loss, Descent(self.network.trainable_params(), 0.0)), rate, *batch).run)
        for update in range(updates):
            drawn[0] = rows[self._generator.integers(len(rows), size=_BATCH)]
            np.minimum(drawn[0] + 1, len(stored[0][-1]) - 1, out=drawn[1])
            rate[...] = _RATE * (1 - update / updates)
            for call in calls:
                call()
            after()

    def at(self, rows: Array, observations: Sequence[Array], extra: Array | None, outputs: int) -> Array:
        """Return its outputs for these rows."""
        given = tuple(leaf[rows] for leaf in observations), None if extra is None else extra[rows]
        chunked, results = Chunked(self.engine, self, _BATCH, *given), zeros((len(rows), outputs))
        chunked.run(chunked.stored, [results], len(rows))
        return results


class Joined(nn.Cell):
    """Hidden layers over an encoder's features and any more inputs."""

    def __init__(self, encoder: nn.Cell, head: nn.Cell) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def construct(self, prepared: Any, extra: Tensor | None) -> Tensor:
        features = self.encoder(prepared)
        return self.head(features if extra is None else ops.concat((features, extra), 1))
