"""The most that JAX could do on the DQN workload: act and update in one loop, with no environment and no buffer."""

# mypy: disable-error-code="import-not-found"

from itertools import pairwise
from typing import Any

from benchmarks.speed.contestants.protocol import Clock, Job, compete, run_in_chunks

_OBSERVATION, _ACTIONS = 4, 2  # CartPole's
_BATCHES = 256


def train(job: Job, clock: Clock) -> None:
    import jax
    import numpy as np
    import optax

    settings, random = job.config["algorithm"], np.random.default_rng(job.config["seed"])
    activation, optimiser = getattr(jax.nn, settings["activation"]), optax.adam(settings["learning_rate"])
    target = [
        (random.standard_normal((inputs, outputs), np.float32) / inputs**0.5, np.zeros(outputs, np.float32))
        for inputs, outputs in pairwise([_OBSERVATION, *settings["hidden"], _ACTIONS])
    ]
    batches = random.standard_normal((_BATCHES, 2, settings["batch_size"], _OBSERVATION), np.float32)

    def q_values(layers: Any, x: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = activation(x @ weight + bias)
        return x @ layers[-1][0] + layers[-1][1]

    def step(_: int, carry: Any) -> Any:
        done, online, moments = carry
        states, next_states = jax.numpy.asarray(batches)[done % _BATCHES]
        action = q_values(online, states[:1]).argmax()
        wanted = 1 + settings["gamma"] * q_values(target, next_states).max(axis=1)
        gradient = jax.grad(lambda layers: optax.l2_loss(q_values(layers, states)[:, action], wanted).mean())(online)
        change, moments = optimiser.update(gradient, moments)
        return done + 1, optax.apply_updates(online, change), moments

    loop = jax.jit(lambda carry, count: jax.lax.fori_loop(0, count, step, carry))
    carry = np.int32(0), target, optimiser.init(target)

    def advance(count: int) -> tuple[int, int]:
        nonlocal carry
        carry = jax.block_until_ready(loop(carry, count))
        return int(carry[0]), int(carry[0])

    run_in_chunks(advance, 1, job.steps, clock)


if __name__ == "__main__":
    compete(train, ["jax", "optax"])
