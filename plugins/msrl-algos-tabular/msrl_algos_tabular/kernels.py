"""The compiled steps of tabular learning.

`columns[a]` lists the entries of a mask that must be true for action `a`. Without masks it has no entries.
"""

import math
from typing import Any

import numpy as np

from msrl_algos_common.values import add_reward, rewards_vary, value_offset
from msrl_core.arrays import Array
from msrl_core.config.schedule import interpolate
from msrl_core.kernels import below, helper, kernel, uniform

Arguments = tuple[Any, ...]
_interpolate = helper(interpolate)


@kernel(forceinline=True)
def index_states(states: Array, leaves: tuple[Array, ...], low: Array, size: Array, wanted: Array) -> bool:
    """Write the row of the table for each `wanted` observation. Return False if one lies outside its space."""
    for row in range(len(states)):
        if wanted[row]:
            number, feature = 0, 0
            for leaf in leaves:
                for i in range(leaf.shape[1]):
                    digit = leaf[row, i] - low[feature]
                    if not 0 <= digit < size[feature]:
                        return False
                    number, feature = number * size[feature] + digit, feature + 1
            states[row] = number
    return True


@helper
def _legal(mask: Array, columns: Array, action: int) -> bool:
    for feature in range(columns.shape[1]):  # noqa: SIM110 (a kernel cannot run a generator)
        if not mask[columns[action, feature]]:
            return False
    return True


@helper
def _greedy(values: Array, mask: Array, columns: Array) -> int:
    chosen, best = 0, -np.inf
    for action in range(len(values)):
        if values[action] > best and _legal(mask, columns, action):
            chosen, best = action, values[action]
    return chosen


@helper
def _epsilon_greedy(values: Array, mask: Array, columns: Array, epsilon: float, random: Array) -> int:
    """Draw evenly from the legal actions, or from the best of them, so that ties favour none."""
    floor = -np.inf if uniform(random, 0) < epsilon else values[_greedy(values, mask, columns)]
    chosen, candidates = 0, 0
    for action in range(len(values)):
        if values[action] >= floor and _legal(mask, columns, action):
            candidates += 1
            if below(random, 0, candidates) == 0:
                chosen = action
    return chosen


@kernel
def choose_best(choices: Array, table: Array, states: Array, masks: Array, columns: Array) -> None:
    """Write each row's best legal action; of equal ones, the first."""
    for row in range(len(states)):
        choices[row] = _greedy(table[states[row]], masks[row], columns)


@kernel(forceinline=True)
def explore(
    choices: Array,
    promised: Array,
    table: Array,
    states: Array,
    masks: Array,
    columns: Array,
    epsilon: Array,
    random: Array,
) -> None:
    """Write each row's epsilon-greedy action, or the one that an update has `promised`, if that is not -1."""
    for row in range(len(states)):
        choices[row], promised[row] = promised[row], -1
        if choices[row] < 0:
            choices[row] = _epsilon_greedy(table[states[row]], masks[row], columns, epsilon[0], random)


@kernel(forceinline=True)
def decode_actions(actions: Array, choices: Array, actions_of: Array) -> None:
    """Write the environment's action for each choice."""
    for row in range(len(choices)):
        for feature in range(actions.shape[1]):
            actions[row, feature] = actions_of[choices[row], feature]


@helper
def _follow_rewards(table: Array, offset: Array, totals: Array, reward: float, discount: float) -> None:
    """Move the offset. If the first two different rewards call for one, the table had only been climbing towards it."""
    varied = rewards_vary(totals)
    add_reward(totals, reward, discount)
    offset[0] = value_offset(totals)
    if offset[0] and not varied:
        table[:] = 0


@kernel(forceinline=True)
def update(
    table: Array,
    step: tuple[Array, ...],
    successors: tuple[Array, Array],
    masks: tuple[Array, Array],
    columns: Array,
    promised: Array,
    on_policy: bool,
    gamma: float,
    rate: Array,
    epsilon: Array,
    random: Array,
    offset: Array,
    totals: Array,
) -> float:
    """Move each copy's value towards its one-step target, and return the mean squared error.

    `successors` and `masks` each hold the live array, then the one for episodes that ended. Sarsa chooses its next
    action here, before the update, and promises it to the actor.
    """
    states, choices, reward, done, terminated, idle = step
    squares = 0.0
    for copy in range(len(states)):
        if idle[copy]:
            continue
        target = np.float64(reward[copy])
        if len(totals):
            discount = 0.0 if terminated[copy] else gamma
            _follow_rewards(table, offset, totals, target, discount)
            target -= (1 - discount) * offset[0]
        if not terminated[copy]:
            ended = np.int64(done[copy])
            values, mask = table[successors[ended][copy]], masks[ended][copy]
            if on_policy:
                action = _epsilon_greedy(values, mask, columns, epsilon[0], random)
                promised[copy] = -1 if ended else action
            else:
                action = _greedy(values, mask, columns)
            target += gamma * values[action]
        error = target - table[states[copy], choices[copy]]
        table[states[copy], choices[copy]] += rate[0] * error
        squares += error * error
    return squares / len(states)


@helper
def _follow(value: Array, line: Arguments, steps: int, episodes: int, max_steps: int, max_episodes: int) -> None:
    used = steps / max_steps if max_steps else episodes / max_episodes if max_episodes else 1.0
    value[0] = _interpolate(line[0], line[1], line[2], used)


@kernel
def iterate(
    step: Any,
    stepping: Arguments,
    numbering: Arguments,
    exploring: Arguments,
    actions_of: Arguments,
    numbering_final: Arguments,
    numbering_next: Arguments,
    updating: Arguments,
    epsilon: Array,
    epsilon_line: Arguments,
    rate: Array,
    rate_line: Arguments,
    counts: Array,
    rewards: Array,
    dones: Array,
) -> tuple[int, float]:
    """Act, `step` and learn, with a row of `rewards` and `dones` for each step. Return the rows and the total loss.

    A line is a schedule's start, end and fraction. A limit of 0 in `counts` is none. A bad reward or observation ends
    the loop before anything is learnt from it.
    """
    steps, episodes, until, episodes_until, max_steps, max_episodes = counts
    reward, done = updating[1][2:4]
    rows, total = 0, 0.0
    while steps < until and not 0 < episodes_until <= episodes and index_states(*numbering):
        _follow(epsilon, epsilon_line, steps, episodes, max_steps, max_episodes)
        explore(*exploring)
        decode_actions(*actions_of)
        step(*stepping)
        finite = True
        for copy in range(len(done)):
            rewards[rows, copy], dones[rows, copy] = reward[copy], done[copy]
            finite &= math.isfinite(reward[copy])
            episodes += done[copy]
        rows, steps = rows + 1, steps + len(done)
        if not (finite and index_states(*numbering_final) and index_states(*numbering_next)):
            break
        _follow(rate, rate_line, steps, episodes, max_steps, max_episodes)
        total += update(*updating)
    return rows, total
