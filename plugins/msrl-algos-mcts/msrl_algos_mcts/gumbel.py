"""The kernels of Gumbel search (Danihelka et al. 2022, "Policy improvement by planning with Gumbel"), on many trees.

Each tree is one of `tree.py`, with its nodes, its backup and its solver. A network's priors and values take the place
of UCT and playouts. The kernels know no game: they ask for moves, and read the results from the slots of `Positions`.
The root of tree `t` is in slot `t`.
"""

import math
from typing import NamedTuple

import numpy as np

from msrl_algos_mcts.tree import ROOT, back_up, expand
from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER
from msrl_core.kernels import helper, kernel

_VISIT_OFFSET = 50.0
"""The paper's `c_visit`."""
_LEAST_PRIOR = 1e-20


class Forest(NamedTuple):
    """All that the kernels read and write. T counts trees, N a tree's nodes, S slots, A actions and P players."""

    nodes: Array  # [T, N]
    outcomes: Array  # [T, N, P]
    priors: Array  # [T, N]: the network's probability of the move into a node
    slots: Array  # [T, N]: where the position of a visited node is
    used: Array  # [T]
    noise: Array  # [T, A]: added to the root's logits
    totals: Array  # [T, A, P]: the returns of the simulations that began with each move, summed
    schedule: Array  # from `halving_schedule`
    movers: Array  # [S], as in `Positions`
    masks: Array  # [S, A]
    rewards: Array  # [S, P]
    returns: Array  # [S, P]: the rewards from the root to here
    estimates: Array  # [S, P]: those, and what the network expects to follow
    moves: Array  # [T, 3]: for `Positions.step`
    leaves: Array  # [T, 2]: the tree and the node of each row of `moves`, and then of each row of the batch
    batch_slots: Array  # [T]
    batch_masks: Array  # [T, A]
    batch_priors: Array  # [T, A]
    batch_values: Array  # [T, P], from the player to move on
    scores: Array  # [A]: scratch space, for the children of one node
    max_utility: float
    value_scale: float  # the paper's `c_scale`


class Conclusions(NamedTuple):
    """What a search found in each tree. Returns are given for every player.

    Attributes:
        actions: The move to play, `[T]`.
        policies: The improved policy, `[T, A]`.
        values: The returns expected under it, `[T, P]`. They are exact where `solved`.
        action_values: The returns expected of the move to play, `[T, P]`.
        solved: Whether the position's value is proven, `[T]`.
    """

    actions: Array
    policies: Array
    values: Array
    action_values: Array
    solved: Array


def halving_schedule(considered: int, simulations: int) -> Array:
    """Return, for `m` moves at the root and each simulation, how many visits the move that it tries must have had.

    This is sequential halving. Each round visits the survivors equally often, and the better half of them go on.
    """
    schedule = np.zeros((considered + 1, simulations), np.int32)
    schedule[1] = np.arange(simulations)
    for moves in range(2, considered + 1):
        rounds, survivors, visits, filled = math.ceil(math.log2(moves)), moves, 0, 0
        while filled < simulations:
            each = max(1, simulations // (rounds * survivors))
            counts = np.repeat(np.arange(visits, visits + each), survivors)[: simulations - filled]
            schedule[moves, filled : filled + len(counts)] = counts
            survivors, visits, filled = max(2, survivors // 2), visits + each, filled + len(counts)
    return schedule


@kernel
def plant(forest: Forest, trees: int) -> None:
    """Begin the first `trees` trees anew, with their roots as the batch."""
    for t in range(trees):
        root = forest.nodes[t, ROOT]
        root["visits"], root["solved"], root["parent"], root["mover"] = 0, False, -1, forest.movers[t]
        forest.used[t], forest.slots[t, ROOT] = 1, t
        forest.returns[t].fill(0)
        forest.totals[t].fill(0)
        _enlist(forest, t, t, ROOT)


@kernel
def grow(forest: Forest, rows: int) -> None:
    """Expand the leaves of the batch with the network's priors, and back up its values."""
    players = forest.returns.shape[1]
    for row in range(rows):
        t, leaf, slot = forest.leaves[row, 0], forest.leaves[row, 1], forest.batch_slots[row]
        nodes, mover = forest.nodes[t], forest.movers[slot]
        forest.used[t] = expand(nodes, leaf, forest.used[t], mover, forest.batch_masks[row])
        for child in range(nodes[leaf]["first"], nodes[leaf]["end"]):
            forest.priors[t, child] = max(forest.batch_priors[row, nodes[child]["action"]], _LEAST_PRIOR)
        for i in range(players):
            player = mover + i - players * (mover + i >= players)
            forest.estimates[slot, player] = forest.returns[slot, player] + forest.batch_values[row, i]
        if leaf != ROOT:
            _credit(forest, t, leaf, forest.estimates[slot], False)


@kernel
def select(forest: Forest, trees: int) -> int:
    """Descend each unfinished tree to a new leaf, and return how many `moves` must be made to reach those.

    A simulation that meets a solved node needs no move, so the next one follows at once.
    """
    simulations, count = forest.schedule.shape[1], 0
    for t in range(trees):
        nodes = forest.nodes[t]
        while nodes[ROOT]["visits"] < simulations and not nodes[ROOT]["solved"]:
            node = _select_at_root(forest, t)
            while nodes[node]["visits"] and not nodes[node]["solved"]:
                node = _select_below(forest, t, node)
            if nodes[node]["solved"]:
                _credit(forest, t, node, forest.outcomes[t, node], False)
                continue
            forest.slots[t, node] = len(forest.nodes) + t * simulations + nodes[ROOT]["visits"]
            forest.moves[count, 0] = forest.slots[t, nodes[node]["parent"]]
            forest.moves[count, 1], forest.moves[count, 2] = nodes[node]["action"], forest.slots[t, node]
            forest.leaves[count, 0], forest.leaves[count, 1] = t, node
            count += 1
            break
    return count


@kernel
def gather(forest: Forest, moves: int) -> int:
    """Back up the moves that ended a game, make the others the batch, and return its number of rows."""
    rows = 0
    for move in range(moves):
        t, leaf = forest.leaves[move, 0], forest.leaves[move, 1]
        source, slot = forest.moves[move, 0], forest.moves[move, 2]
        for player in range(forest.returns.shape[1]):
            forest.returns[slot, player] = forest.returns[source, player] + forest.rewards[slot, player]
        if forest.movers[slot] == GAME_OVER:
            _credit(forest, t, leaf, forest.returns[slot], True)
        else:
            _enlist(forest, rows, t, leaf)
            rows += 1
    return rows


@kernel
def conclude(forest: Forest, found: Conclusions, trees: int) -> None:
    """Write each root's improved policy and value, and choose the best of its most visited moves."""
    for t in range(trees):
        nodes = forest.nodes[t]
        first, end = nodes[ROOT]["first"], nodes[ROOT]["end"]
        _score_children(forest, t, ROOT)
        chosen, best = first, (-1, -math.inf)
        for child in range(first, end):
            rank = nodes[child]["visits"], _root_score(forest, t, child)
            if rank[1] > -math.inf and rank > best:
                chosen, best = child, rank
        _improve_policy(forest, t, ROOT)
        found.actions[t], found.solved[t] = nodes[chosen]["action"], nodes[ROOT]["solved"]
        found.policies[t].fill(0)
        found.values[t].fill(0)
        for child in range(first, end):
            action, visits, share = nodes[child]["action"], nodes[child]["visits"], forest.scores[child - first]
            found.policies[t, action] = share
            for player in range(found.values.shape[1]):
                value = forest.totals[t, action, player] / visits if visits else forest.estimates[t, player]
                value = forest.outcomes[t, child, player] if nodes[child]["solved"] else value
                found.values[t, player] += share * value
                if child == chosen:
                    found.action_values[t, player] = value


@helper
def _enlist(forest: Forest, row: int, t: int, leaf: int) -> None:
    """Make a leaf a row of the batch."""
    slot = forest.slots[t, leaf]
    forest.leaves[row, 0], forest.leaves[row, 1], forest.batch_slots[row] = t, leaf, slot
    for action in range(forest.masks.shape[1]):
        forest.batch_masks[row, action] = forest.masks[slot, action]


@helper
def _credit(forest: Forest, t: int, leaf: int, returns: Array, ended: bool) -> None:
    """Back up `returns`, and add what reaches the root to the totals of the simulation's first move."""
    nodes, node = forest.nodes[t], leaf
    back_up(nodes, forest.outcomes[t], leaf, returns, ended, forest.max_utility)
    while True:
        if nodes[node]["solved"]:
            returns = forest.outcomes[t, node]
        if nodes[node]["parent"] == ROOT:
            break
        node = nodes[node]["parent"]
    for player in range(len(returns)):
        forest.totals[t, nodes[node]["action"], player] += returns[player]


@helper
def _score_children(forest: Forest, t: int, parent: int) -> int:
    """Write sigma of each child's completed Q-value to `scores`, less the greatest, and return the children's visits.

    An unvisited child has the paper's mixed value. A move that is proven to be no better than another
    seems gets minus infinity, as does any but the best in a solved position.
    """
    nodes, slot = forest.nodes[t], forest.slots[t, parent]
    first, end = nodes[parent]["first"], nodes[parent]["end"]
    visits, most, weighted, weights = 0, 0, 0.0, 0.0
    for child in range(first, end):
        if nodes[child]["visits"]:
            visits, most = visits + nodes[child]["visits"], max(most, nodes[child]["visits"])
            weighted += forest.priors[t, child] * nodes[child]["value"]
            weights += forest.priors[t, child]
    mixed = forest.estimates[slot, nodes[first]["mover"]]
    if visits:
        mixed = (mixed + visits * weighted / weights) / (1 + visits)
    low, best_open, best_proven = math.inf, -math.inf, -math.inf
    for child in range(first, end):
        value = forest.scores[child - first] = nodes[child]["value"] if nodes[child]["visits"] else mixed
        low = min(low, value)
        if nodes[child]["solved"]:
            best_proven = max(best_proven, value)
        elif not nodes[parent]["solved"]:
            best_open = max(best_open, value)
    high = max(best_open, best_proven)
    rounding = 1e-6 * max(abs(high), abs(low), 1e-30)  # of float32 values, which rescaling must not magnify
    scale = forest.value_scale * (_VISIT_OFFSET + most) / max(high - low, rounding)
    for child in range(first, end):
        value = forest.scores[child - first]
        useful = (value == high and value > best_open) if nodes[child]["solved"] else not nodes[parent]["solved"]
        forest.scores[child - first] = scale * (value - high) if useful else -math.inf
    return visits


@helper
def _improve_policy(forest: Forest, t: int, parent: int) -> None:
    """Turn `scores` into the improved policy, `softmax(logits + scores)`."""
    first, end = forest.nodes[t, parent]["first"], forest.nodes[t, parent]["end"]
    total, score, factor = 0.0, 0.0, 1.0
    for i in range(end - first):
        if forest.scores[i] != score:  # unvisited children share one
            score = forest.scores[i]
            factor = math.exp(score)
        forest.scores[i] = forest.priors[t, first + i] * factor
        total += forest.scores[i]
    for i in range(end - first):
        forest.scores[i] *= 1 / total


@helper
def _root_score(forest: Forest, t: int, child: int) -> float:
    nodes = forest.nodes[t]
    logit = math.log(forest.priors[t, child])
    return forest.noise[t, nodes[child]["action"]] + logit + forest.scores[child - nodes[ROOT]["first"]]


@helper
def _select_at_root(forest: Forest, t: int) -> int:
    """Return the best child among those with as many visits as sequential halving asks for."""
    nodes = forest.nodes[t]
    first, end = nodes[ROOT]["first"], nodes[ROOT]["end"]
    wanted = forest.schedule[min(end - first, len(forest.schedule) - 1), nodes[ROOT]["visits"]]
    _score_children(forest, t, ROOT)
    chosen, best = -1, -math.inf
    for child in range(first, end):
        if nodes[child]["visits"] == wanted:
            score = _root_score(forest, t, child)
            if chosen < 0 or score > best:
                chosen, best = child, score
    return chosen


@helper
def _select_below(forest: Forest, t: int, parent: int) -> int:
    """Return the child whose share of the visits lags furthest behind the improved policy."""
    nodes = forest.nodes[t]
    first, end = nodes[parent]["first"], nodes[parent]["end"]
    share = 1 / (1 + _score_children(forest, t, parent))
    _improve_policy(forest, t, parent)
    chosen, best = int(first), -math.inf
    for child in range(first, end):
        lag = forest.scores[child - first] - share * nodes[child]["visits"]
        if lag > best:
            chosen, best = child, lag
    return chosen
