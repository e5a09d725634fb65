"""The rules of Tag, for Numba to compile for any device. The prey is the last agent."""

from collections.abc import Callable, Sized
from typing import Any, NamedTuple

from numpy import float32, int32, uint64

from msrl_core.arrays import Array

STAY, RIGHT, LEFT, UP, DOWN = ACTIONS = range(5)
PARTIAL_FEATURES = 6
SMALL_TEAM = 6
"""Up to this many agents, `roster` is a tuple. Its length is then part of its type, so loops over agents unroll."""


class Rules(NamedTuple):
    """The settings that the rules read. Only the length of `roster` matters: it is the count of agents."""

    width: int
    length: int
    limit: int
    wall_hit_penalty: float
    catch_reward: float
    caught_penalty: float
    step_cost: float
    partial: bool
    roster: Sized


class Games(NamedTuple):
    """The games' arrays. The first six are flat, with a slot for each agent of each game, so that walking vectorises.

    `across` and `along` are `x` and `y` as the agents see them, from 0 to 1. `ending` is where game 0 last ended: x and
    y for each agent, then the clock.
    """

    x: Array
    y: Array
    across: Array
    along: Array
    action: Array
    reward: Array
    clock: Array
    terminated: Array
    truncated: Array
    done: Array
    state: Array
    final_state: Array
    ending: Array


def compile_step(device_function: Callable[[Any], Any]) -> Any:
    """Return a step of the games from `first` up to `stop`, for the device whose decorator is `device_function`."""
    parts = (_walk, _score, _begin, _note_ending, _observe_all, _observe_nearest)
    walk, score, begin, note_ending, observe_all, observe_nearest = map(device_function, parts)

    @device_function
    def observe(games: Games, rules: Rules, game: int, state: Array) -> None:
        if rules.partial:
            observe_nearest(games, rules, game, state)
        else:
            observe_all(games, rules, game, state)

    @device_function
    def step(games: Games, rules: Rules, first: int, stop: int, restart: bool) -> None:
        # Indices are unsigned where it matters: wrapping negative ones round would keep the loops from vectorising.
        if not restart:
            for slot in range(uint64(first * len(rules.roster)), uint64(stop * len(rules.roster))):
                walk(games, rules, slot)
        for game in range(uint64(first), uint64(stop)):
            caught = late = False
            if not restart:
                caught = score(games, rules, game)
                late = games.clock[game] >= rules.limit and not caught
            games.terminated[game], games.truncated[game], games.done[game] = caught, late, caught or late
            if caught or late or restart:
                if not restart:
                    observe(games, rules, game, games.final_state[game])
                    if game == 0:
                        note_ending(games, rules)
                begin(games, rules, game)
            observe(games, rules, game, games.state[game])

    return step


def _walk(games: Games, rules: Rules, slot: int) -> None:
    action = games.action[slot]
    wanted_x = int32(games.x[slot] + int32(action == RIGHT) - int32(action == LEFT))
    wanted_y = int32(games.y[slot] + int32(action == UP) - int32(action == DOWN))
    x, y = min(max(wanted_x, int32(0)), int32(rules.width)), min(max(wanted_y, int32(0)), int32(rules.length))
    games.x[slot], games.y[slot] = x, y
    games.across[slot], games.along[slot] = float32(x) / float32(rules.width), float32(y) / float32(rules.length)
    games.reward[slot] = float32(-rules.wall_hit_penalty) if (x != wanted_x) | (y != wanted_y) else float32(0)


def _score(games: Games, rules: Rules, game: int) -> bool:
    """Once everyone has walked: add the rewards, move the clock on, and return whether the prey is caught."""
    predators = len(rules.roster) - 1
    first = game * len(rules.roster)
    prey = uint64(first + predators)
    caught = False
    for predator in range(predators):
        slot = uint64(first + predator)
        caught |= (games.x[slot] == games.x[prey]) & (games.y[slot] == games.y[prey])
    for predator in range(predators):
        games.reward[uint64(first + predator)] += float32(rules.catch_reward if caught else -rules.step_cost)
    games.reward[prey] += float32(-rules.caught_penalty if caught else rules.step_cost)
    games.clock[game] += 1
    return caught


def _begin(games: Games, rules: Rules, game: int) -> None:
    agents = len(rules.roster)
    for agent in range(agents):
        slot = game * agents + agent
        x, y = (0, 0) if agent == agents - 1 else (rules.width // 2, rules.length // 2)
        games.x[slot], games.y[slot] = x, y
        games.across[slot], games.along[slot] = float32(x) / float32(rules.width), float32(y) / float32(rules.length)
    games.clock[game] = 0


def _note_ending(games: Games, rules: Rules) -> None:
    for agent in range(len(rules.roster)):
        games.ending[2 * agent], games.ending[2 * agent + 1] = games.x[agent], games.y[agent]
    games.ending[2 * len(rules.roster)] = games.clock[0]


def _observe_all(games: Games, rules: Rules, game: int, state: Array) -> None:
    agents = len(rules.roster)
    time = float32(games.clock[game]) / float32(rules.limit)
    # The rows differ only in the mark of whose they are. Long ones are quicker to copy from the first than to fill.
    filled = agents if agents <= SMALL_TEAM else 1
    for agent in range(agents):
        slot = uint64(game * agents + agent)
        across, along = games.across[slot], games.along[slot]
        for viewer in range(filled):
            row = state[viewer]
            row[4 * agent], row[4 * agent + 1] = across, along
            row[4 * agent + 2], row[4 * agent + 3] = agent == agents - 1, agent == viewer
    for viewer in range(filled):
        state[viewer][4 * agents] = time
    for viewer in range(filled, agents):
        first, row = state[0], state[viewer]
        for feature in range(4 * agents + 1):
            row[feature] = first[feature]
        row[3], row[4 * viewer + 3] = 0, 1


def _observe_nearest(games: Games, rules: Rules, game: int, state: Array) -> None:
    agents = len(rules.roster)
    first = game * agents
    prey = uint64(first + agents - 1)
    nearest, least = prey, rules.width + rules.length + 1
    for predator in range(agents - 1):
        slot = uint64(first + predator)
        distance = abs(games.x[slot] - games.x[prey]) + abs(games.y[slot] - games.y[prey])
        nearest, least = slot if distance < least else nearest, min(distance, least)
    time = float32(games.clock[game]) / float32(rules.limit)
    for agent in range(agents):
        row, slot = state[agent], uint64(first + agent)
        opponent = nearest if slot == prey else prey
        row[0], row[1] = games.across[slot], games.along[slot]
        row[2], row[3] = games.across[opponent], games.along[opponent]
        row[4], row[5] = slot == prey, time
