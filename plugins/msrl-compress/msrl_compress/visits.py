"""The states that an agent visits, and how alike two agents act on them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.engine import Input, layout, leaves, regroup
from msrl_core.environment import BatchedEnvironment
from msrl_envs_common.packing import unpacked
from msrl_evaluation.agents import BoundAgent, View
from msrl_evaluation.evaluator import ENDLESS

COPIES = 16
"""How many copies of an environment to visit states in."""
_MOST_BYTES = 2**26
_CHUNK = 256


def visit(agent: BoundAgent, env: BatchedEnvironment, count: int, seed: int) -> View:
    """Return `count` states of deterministic play, or as many as fit in 64 MB, with their masks and memories.

    They are drawn from at least one whole episode of each copy, so that late states are there too.
    """
    view = agent.view_of(env)
    count = min(count, math.ceil(_MOST_BYTES / sum(leaf[0].nbytes for leaf in leaves(view))))
    kept, slots = agent.blank_view(count + 1), _reservoir_slots(count, env.number, seed)
    choose, pairs = agent.bind("action", view, into=env.action).run, list(zip(leaves(kept), leaves(view), strict=True))
    env.seed(seed)
    env.restart()
    seen, ended = 0, np.zeros(env.number, np.bool_)
    while seen < count or not (ended.all() or seen >= ENDLESS * env.number):
        rows = next(slots)
        for store, leaf in pairs:
            store[rows] = leaf
        choose()
        env.advance()
        seen, ended = seen + env.number, ended | env.result.done
        if view.memory is not None:
            view.memory[env.result.done] = 0
    return View(*regroup(layout(kept), [leaf[:count] for leaf in leaves(kept)]))


def _reservoir_slots(count: int, copies: int, seed: int) -> Iterator[Array]:
    """Yield for each step the row in which each copy's state is kept, by reservoir sampling. Row `count` is a bin."""
    generator, block = np.random.default_rng(seed), np.arange(_CHUNK * copies).reshape(_CHUNK, copies)
    for seen in itertools.count(0, block.size):
        numbers = seen + block
        yield from np.where(numbers < count, numbers, np.minimum(generator.integers(numbers + 1), count))


def random_states(agent: BoundAgent, count: int) -> View:
    """Return states drawn from the observation space, with every action legal and an empty memory."""
    view, generator = agent.blank_view(count), np.random.default_rng(0)
    for leaf, space in zip(view.observation, agent.spaces.observation.leaf_spaces, strict=True):
        leaf[...] = [space.sample(generator) for _ in range(count)]
    return view


def joined(batches: Sequence[Sequence[Input]]) -> tuple[Any, ...]:
    """Return the rows of several batches of inputs, such as views, as one batch."""
    columns = zip(*map(leaves, batches), strict=True)
    return regroup(layout(batches[0]), [np.concatenate(column) for column in columns])


def chunks(arrays: Sequence[Array], size: int = _CHUNK) -> Iterator[list[Array]]:
    """Yield the arrays' rows, `size` at a time."""
    for start in range(0, len(arrays[0]), size):
        yield [array[start : start + size] for array in arrays]


def answers(agent: BoundAgent, view: View) -> list[Array]:
    """Return what an export should: each leaf of the deterministic action, then any next memory."""
    observation: Any = agent.spaces.observation.assemble(iter(view.observation))
    results = agent.predict(observation, view.mask, view.memory, deterministic=True)
    action, *memory = results if agent.memory_size else (results,)
    parts = unpacked(agent.spaces.action).leaves(action)
    return [*(np.delete(part, agent.scripted, 1) if agent.scripted else part for part in parts), *memory]


def agreement(ours: Array, theirs: Array) -> float:
    """Return the share of discrete actions that are equal."""
    return float(np.mean(ours == theirs))
