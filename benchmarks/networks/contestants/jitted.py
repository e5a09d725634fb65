"""The networks in JAX, with Flax and Optax. An update is one jitted call that reuses its state's memory."""

# mypy: disable-error-code="import-not-found"

import functools
from typing import Any

import jax
import numpy as np
import optax
from flax import linen as nn
from flax.traverse_util import flatten_dict

from benchmarks.networks import cases
from benchmarks.networks.cases import EMBEDDING, WIDTH
from benchmarks.networks.contestants.protocol import Calls, serve


def _batch_norm(x: Any, training: bool) -> Any:
    for _ in range(2):
        x = nn.relu(nn.BatchNorm(not training)(nn.Dense(WIDTH)(x)))
    return x


def _dropout(x: Any, training: bool) -> Any:
    for _ in range(2):
        x = nn.Dropout(cases.DROPOUT, deterministic=not training)(nn.relu(nn.Dense(WIDTH)(x)))
    return x


def _residual(x: Any, _: bool) -> Any:
    x = nn.Dense(WIDTH)(x)
    for _block in range(cases.BLOCKS):
        x += nn.Dense(WIDTH)(nn.relu(nn.Dense(WIDTH)(nn.LayerNorm()(x))))
    return nn.LayerNorm()(x)


def _impala(x: Any, _: bool) -> Any:
    x = x.transpose(0, 2, 3, 1)
    for channels in cases.CHANNELS:
        x = nn.max_pool(nn.Conv(channels, (3, 3))(x), (3, 3), (2, 2), "SAME")
        for _block in range(2):
            x += nn.Conv(channels, (3, 3))(nn.relu(nn.Conv(channels, (3, 3))(nn.relu(x))))
    return nn.relu(nn.Dense(WIDTH)(nn.relu(x).reshape(len(x), -1)))


def _lstm(x: Any, _: bool) -> Any:
    return nn.RNN(nn.OptimizedLSTMCell(cases.MEMORY))(x)[:, -1]


def _transformer(x: Any, _: bool) -> Any:
    x = nn.Dense(EMBEDDING)(x) + nn.Embed(x.shape[1], EMBEDDING)(np.arange(x.shape[1]))
    for _layer in range(cases.LAYERS):
        x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(cases.HEADS)(x))
        x = nn.LayerNorm()(x + nn.Dense(EMBEDDING)(nn.relu(nn.Dense(cases.EXPANSION * EMBEDDING)(x))))
    return x.mean(1)


_NETWORKS = {
    "batch-norm": _batch_norm,
    "dropout": _dropout,
    "residual": _residual,
    "impala": _impala,
    "lstm": _lstm,
    "transformer": _transformer,
}


class _Regression(nn.Module):
    case: str

    @nn.compact
    def __call__(self, x: Any, training: bool) -> Any:
        return nn.Dense(cases.ACTIONS)(_NETWORKS[self.case](x, training))


def build(name: str, x: Any, y: Any) -> Calls:
    """Make a network and its optimiser."""
    model, optimizer, batch = _Regression(name), optax.adam(cases.RATE), jax.device_put((x, y))
    statistics = jax.jit(model.init, static_argnums=2)(jax.random.key(0), x[:1], False)
    weights = statistics.pop("params")
    count = sum(weight.size for path, weight in flatten_dict(weights).items() if path[-1] == "kernel")
    state = weights, statistics, optimizer.init(weights), jax.random.key(1)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Any, x: Any, y: Any) -> Any:
        weights, statistics, moments, key = state
        key, noise = jax.random.split(key)

        def loss(weights: Any) -> Any:
            variables = {"params": weights, **statistics}
            outputs, moved = model.apply(variables, x, True, rngs={"dropout": noise}, mutable=list(statistics))
            return ((outputs - y) ** 2).mean(), moved

        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(weights)
        changes, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(weights, changes), statistics, moments, key), value

    @jax.jit
    def choose(weights: Any, statistics: Any, x: Any) -> Any:
        return model.apply({"params": weights, **statistics}, x, False).argmax(1)

    def update() -> float:
        nonlocal state
        state, loss = step(state, *batch)
        return float(loss)

    return Calls(update, lambda: np.asarray(choose(*state[:2], x[:1])), count)


if __name__ == "__main__":
    serve(build)
