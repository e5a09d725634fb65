# mypy: ignore-errors
"""Plays Connect Four by Gumbel search with an untrained network, with pgx and mctx. Each move is one compiled call."""

import itertools
import math

import jax
import jax.numpy as jnp
import mctx
import pgx
from pgx.experimental import auto_reset

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_ACTIONS, _PLAYERS = 7, 2


def make_weights(config, key):
    """Return the convolution's kernel and bias, or None, and those of the dense layers."""

    def layer(index, *shape):
        values = jax.random.uniform(jax.random.fold_in(key, index), shape, minval=-1)
        return values / math.sqrt(math.prod(shape[:-1])), jnp.zeros(shape[-1])

    sizes, convolution = [6 * 7 * 3], None
    if network := config["network"]:
        (filters,), side = network["filters"], network["kernel"]
        sizes, convolution = [(7 - side) * (8 - side) * filters, network["width"]], layer(99, side, side, 3, filters)
    sizes += [*config["hidden"], _ACTIONS + _PLAYERS]
    return convolution, [layer(index, *pair) for index, pair in enumerate(itertools.pairwise(sizes))]


def judge(weights, state):
    """Return the masked logits and the mover's value. As in msrl, a cell is one of three categories."""
    convolution, (*hidden, last) = weights
    x = jnp.concatenate([state.observation, ~state.observation.any(-1, keepdims=True)], -1).astype(jnp.float32)
    if convolution:
        x = jax.lax.conv_general_dilated(x, convolution[0], (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = jax.nn.relu(x + convolution[1])
    x = x.reshape(len(x), -1)
    for weight, bias in hidden:
        x = jax.nn.relu(x @ weight + bias)
    x = x @ last[0] + last[1]
    return jnp.where(state.legal_action_mask, x[:, :_ACTIONS], jnp.finfo(x.dtype).min), jnp.tanh(x[:, _ACTIONS])


def play(job: Job, clock: Clock) -> None:
    env, games = pgx.make("connect_four"), job.config["games"]

    def expand(weights, _, action, state):
        mover, state = state.current_player, jax.vmap(env.step)(state, action)
        logits, value = judge(weights, state)
        going = 1.0 - state.terminated
        reward = state.rewards[jnp.arange(games), mover]
        return mctx.RecurrentFnOutput(reward=reward, discount=-going, prior_logits=logits, value=going * value), state

    @jax.jit
    def move(weights, state, key):
        key, for_search, for_resets = jax.random.split(key, 3)
        logits, value = judge(weights, state)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
        found = mctx.gumbel_muzero_policy(
            weights, for_search, root, expand, job.config["simulations"], ~state.legal_action_mask
        )
        state = jax.vmap(auto_reset(env.step, env.init))(state, found.action, jax.random.split(for_resets, games))
        return state, key, found.action_weights

    key = jax.random.key(0)
    weights, state = make_weights(job.config, key), jax.jit(jax.vmap(env.init))(jax.random.split(key, games))
    for moves in itertools.count(1):
        state, key, _ = jax.block_until_ready(move(weights, state, key))
        if not clock.mark(moves * games, 1):
            break


if __name__ == "__main__":
    compete(play, ["pgx", "mctx", "jax"])
