"""UCT (Kocsis and Szepesvari, 2006) with a solver (Winands, Bjornsson and Saito, 2008).

The nodes are rows of one array, with the root first and the children of a node side by side. A return is the sum of
a player's rewards from the root on. `outcomes[node]` holds every player's return under best play, once it is known.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER
from msrl_core.kernels import below, kernel

NODE = np.dtype(
    [
        ("value", np.float64),  # For the mover: infinite until visited, then the mean return, then the exact one.
        ("inv_sqrt_visits", np.float64),  # 1 / sqrt(visits) while the value is a mean, otherwise 0.
        ("visits", np.int64),
        ("parent", np.int32),
        ("first", np.int32),  # The first child, or 0 before there are any.
        ("end", np.int32),
        ("action", np.int32),
        ("mover", np.int32),
        ("solved", np.bool_),
    ],
    align=True,
)
ROOT = 0
LONGEST_PLAYOUT = 10_000
NO_MOVE, CHANCE = -1, -2
"""What `simulate` returns if a game that is not over has no legal move, or if the same moves led elsewhere."""
FAULTS = {
    NO_MOVE: "The game is not over, but has no legal move. End it there, or allow a move that passes.",
    CHANCE: "The same moves led to different positions. Search only a game without chance, whose `load` restores its "
    "whole state.",
}


def specialized(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel compiled for the types of `arguments`, so that calls with such types skip Numba's dispatch."""
    return compiled.compile(tuple(map(numba.typeof, arguments)))


@kernel
def simulate(
    step: Any,
    arguments: tuple[Any, ...],
    estimate: Any,
    root: Array,
    root_player: int,
    nodes: Array,
    outcomes: Array,
    used: int,
    returns: Array,
    random: Array,
    exploration: float,
    max_utility: float,
    count: int,
) -> int:
    """Run up to `count` simulations, while the root is open and the tree has room. Return how many nodes are `used`.

    This runs compiled around a compiled `step`, and as it is written around one in Python. `estimate()`, unless it
    is None, adds to `returns` in place of a playout.
    """
    position, action, reward, mask = arguments[:4]
    for _ in range(count):
        if nodes[ROOT]["solved"] or used + len(mask) > len(nodes):
            break
        for i in range(len(root)):
            position[i] = root[i]
        returns.fill(0)
        node, player, played = ROOT, root_player, 0
        while player != GAME_OVER and played < LONGEST_PLAYOUT:
            if not played and nodes[node]["solved"]:
                break
            if not played and (node == ROOT or nodes[node]["visits"]):
                if not nodes[node]["first"]:
                    used = expand(nodes, node, used, player, mask)
                if nodes[node]["first"] == nodes[node]["end"]:
                    return NO_MOVE
                child = _select(nodes, node, exploration)
                action[0] = nodes[child]["action"]
                if node != ROOT and not (mask[action[0]] and nodes[child]["mover"] == player):
                    return CHANCE
                node = child
            elif estimate is not None:
                estimate()
                break
            else:
                action[0], played = _draw(mask, random), played + 1
                if action[0] < 0:
                    return NO_MOVE
            player = step(*arguments)
            for i in range(len(returns)):
                returns[i] += reward[i]
        ended = player == GAME_OVER and not played
        if ended and nodes[node]["visits"] and not nodes[node]["solved"]:
            return CHANCE
        back_up(nodes, outcomes, node, returns, ended, max_utility)
    return used


@kernel(forceinline=True)
def expand(nodes: Array, parent: int, used: int, player: int, mask: Array) -> int:
    """Give `parent` a child for each legal move of `player`, and return how many nodes are then `used`."""
    nodes[parent]["first"] = used
    for action in range(len(mask)):
        if mask[action]:
            child = nodes[used]
            child["value"], child["inv_sqrt_visits"], child["visits"], child["solved"] = math.inf, 0.0, 0, False
            child["parent"], child["first"], child["action"], child["mover"] = parent, 0, action, player
            used += 1
    nodes[parent]["end"] = used
    return used


@kernel(forceinline=True)
def _select(nodes: Array, parent: int, exploration: float) -> int:
    """Return the first child with the highest `mean + exploration * sqrt(ln(parent's visits) / visits)`."""
    node = nodes[parent]
    weight = exploration * math.sqrt(math.log(max(node["visits"], 1)))
    chosen, best = int(node["first"]), -math.inf
    for child in range(node["first"], node["end"]):
        score = nodes[child]["value"] + weight * nodes[child]["inv_sqrt_visits"]
        if score > best:
            chosen, best = child, score
    return chosen


@kernel(forceinline=True)
def _draw(mask: Array, random: Array) -> int:
    """Return a legal action at random, or -1 if there is none. Sums stand in for unpredictable branches."""
    legal = 0
    for action in range(len(mask)):
        legal += mask[action]
    rank, passed, chosen = below(random, 0, legal), 0, 0
    for action in range(len(mask)):
        passed += mask[action]
        chosen += passed <= rank
    return chosen if legal else -1


@kernel(forceinline=True)
def back_up(nodes: Array, outcomes: Array, leaf: int, returns: Array, ended: bool, max_utility: float) -> None:
    """Credit the path to `leaf` with `returns`, or with the leaf's outcome if it has one. Solve what that allows."""
    known, proven = nodes[leaf]["solved"], ended and not nodes[leaf]["solved"]
    result, index = outcomes[leaf] if known else returns, leaf
    while index >= ROOT:
        node = nodes[index]
        node["visits"] += 1
        if proven and index != leaf:
            best, all_solved = -1, True
            for child in range(node["first"], node["end"]):
                if not nodes[child]["solved"]:
                    all_solved = False
                elif best < 0 or nodes[child]["value"] > nodes[best]["value"]:
                    best = child
            proven = all_solved or nodes[best]["value"] >= max_utility
            if proven:
                result = outcomes[best]
        gain = result[node["mover"]]
        if proven:
            node["value"], node["inv_sqrt_visits"], node["solved"] = gain, 0.0, True
            for player in range(len(result)):
                outcomes[index, player] = result[player]
        elif not node["solved"]:
            share = 1 / node["visits"]
            node["value"] = gain if share == 1 else node["value"] + share * (gain - node["value"])
            node["inv_sqrt_visits"] = math.sqrt(share)
        index = node["parent"]
