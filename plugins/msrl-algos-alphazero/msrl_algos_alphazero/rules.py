"""Reads a game's symmetries, and checks by random play that the game is what self-play takes it to be."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from msrl_algos_mcts.game import copy_game, legal_mask, observe, scalar
from msrl_algos_mcts.positions import make_positions
from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import GAME_OVER
from msrl_core.notices import log

_TRIALS, _TRIAL_MOVES = 4, 60
_SURVEYED_MOVES = 1000


class Symmetries(NamedTuple):
    """Row `k` reorders an observation as `observation.ravel()[cells[k]]`, and a policy as `policy[actions[k]]`."""

    cells: Array
    actions: Array


def read_symmetries(game: Any) -> Symmetries:
    """Return what the game's `symmetries(observation, policy)` does to their entries. The identity is the first."""
    seen, actions = observe(game), np.arange(len(legal_mask(game)))
    cells = np.arange(seen.size).reshape(seen.shape)
    found = {(tuple(cells.flat), tuple(actions)): None}
    for pair in game.symmetries(cells.copy(), actions.copy()) if hasattr(game, "symmetries") else ():
        images = [as_array(part) for part in pair] if isinstance(pair, tuple | list) else []
        if len(images) != 2 or not (_reorders(images[0], cells) and _reorders(images[1], actions)):
            raise InputError(
                f"`symmetries` must return pairs (observation, policy), of the shapes {cells.shape} and {actions.shape}"
                ", which only move the entries that it is given. For example: [(observation[:, ::-1], policy[::-1])]."
            )
        found[tuple(images[0].flat), tuple(images[1].flat)] = None
    return Symmetries(*(np.array(rows, np.int32) for rows in zip(*found, strict=True)))


def check_rules(game: Any, symmetries: Symmetries) -> None:
    """Refuse a game with chance, or whose `load` or symmetries are wrong, if a few random games show that."""
    generator, start = np.random.default_rng(0), observe(game).flatten()
    for _ in range(_TRIALS):
        draws = generator.random((_TRIAL_MOVES, symmetries.actions.shape[1]))
        again = copy_game(game)
        again.reset()
        played = list(_play(game, draws))
        if not _same(played, _play(again, draws, detours=True)):
            raise InputError(
                "The same moves from `reset` led to different positions. alphazero needs a game without chance, whose "
                "`save` and `load` hold all that a move changes. For a game with chance, use ppo."
            )
        for cells, actions in list(zip(*symmetries, strict=True))[1:]:
            if np.array_equal(start[cells], start):  # otherwise no game is this one's image
                images = [(seen[cells], mask[actions], rewards) for seen, mask, rewards in played]
                if not _same(images, _play(game, draws[:, actions])):
                    raise InputError(
                        f"`symmetries` turns the policy into policy[{actions.tolist()}], but playing those moves does "
                        "not lead to the observation that it gives. Transform the observation and the policy in the "
                        "same way, and leave out any transformation that changes the rules."
                    )
    _survey(game, generator)


def _survey(game: Any, generator: np.random.Generator) -> None:
    """Refuse a `max_utility` that random play beats, and warn if an observation hides whose turn it is."""
    positions, seen = make_positions(game, 1), np.zeros((1, *observe(game).shape), np.float32)
    slot, most = np.zeros(1, np.int32), scalar(game.max_utility())
    effects: dict[tuple[int, int], tuple[int, int]] = {}
    gains, hides_turn = np.zeros(positions.rewards.shape[1]), False
    for _ in range(_SURVEYED_MOVES):
        if positions.movers[0] == GAME_OVER:
            positions.put(slot, game)
            positions.observe(slot, seen)
            gains[:] = 0
        mover, move = int(positions.movers[0]), int(generator.choice(np.flatnonzero(positions.masks[0])))
        cause = _digest(seen), move
        positions.step(np.array([(0, move, 0)], np.int32))
        gains = np.maximum(gains, 0) + positions.rewards[0]  # from whichever position so far makes them largest
        if positions.movers[0] != GAME_OVER:
            positions.observe(slot, seen)
            effect = _digest(seen)
        elif gains.max() > most and not np.isclose(gains.max(), most):
            raise InputError(
                f"`max_utility` gives {most:g}, but a player gained {gains.max():g} in a random game. The search "
                "would mistake a smaller win for the best one. Return the most that a player can gain, or math.inf."
            )
        else:
            effect = _digest(np.roll(positions.rewards[0], -mover))
        other, other_effect = effects.setdefault(cause, (mover, effect))
        hides_turn |= other != mover and other_effect != effect
    if hides_turn:
        log.warning(
            "`observe` gave one array for two positions with different players to move, where the same move had "
            "different effects. The network cannot tell them apart. Show the position from the side of the player to "
            "move, or add whose turn it is."
        )


def _digest(values: Array) -> int:
    return hash((values + 0.0).tobytes())  # the sum turns -0 into 0


def _play(game: Any, draws: Array, detours: bool = False) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the observation, the mask and the rewards of each move, where the legal move with the highest draw is made.

    With `detours`, another move is tried first, as a search would.
    """
    positions, seen = make_positions(game, 2), np.zeros((1, *observe(game).shape), np.float32)
    positions.put([0], game)
    for draw in draws:
        positions.observe(np.zeros(1, np.int32), seen)
        mask = positions.masks[0].copy()
        moves = [(0, (mask - draw).argmax(), 1)] * detours + [(0, (mask + draw).argmax(), 0)]
        positions.step(np.array(moves, np.int32))
        yield seen.flatten(), mask, positions.rewards[0].copy()
        if positions.movers[0] == GAME_OVER:
            return


def _same(first: list[tuple[Array, Array, Array]], second: Iterator[tuple[Array, Array, Array]]) -> bool:
    others = list(second)
    pairs = zip(first, others, strict=False)
    return len(first) == len(others) and all(all(map(_close, *pair)) for pair in pairs)


def _close(first: Array, second: Array) -> bool:
    return np.allclose(first, second, rtol=1e-5, atol=0, equal_nan=True)


def _reorders(image: Array, entries: Array) -> bool:
    return image.shape == entries.shape and np.array_equal(np.sort(image, None), entries.ravel())
