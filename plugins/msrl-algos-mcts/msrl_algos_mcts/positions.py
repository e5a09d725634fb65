"""Many positions of one game, in numbered slots, which are stepped and observed in batches."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msrl_algos_mcts import tree
from msrl_algos_mcts.game import Game, check_not_over, copy_game, legal_mask, observe, play_move, player_to_move, scalar
from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER, CompiledStep
from msrl_core.kernels import kernel

__all__ = ["Positions", "make_positions"]


class Positions:
    """Stores positions of a game in numbered slots, and steps them in Python on a copy of the game.

    Attributes:
        movers: For each slot, the player to move, or `GAME_OVER`.
        masks: The legal moves there.
        rewards: What the move that led there gave each player.
    """

    def __init__(self, game: Game, slots: int) -> None:
        self._game = copy_game(game)
        self.movers = np.full(slots, GAME_OVER, np.int32)
        self.masks = np.zeros((slots, len(legal_mask(game))), np.bool_)
        self.rewards = np.zeros((slots, int(scalar(game.total_num_player()))))
        self._states: Any = np.empty(slots, object)

    def put(self, slots: Sequence[int] | Array, game: Game) -> None:
        """Fill these slots with the position of `game`, which is left as it is."""
        check_not_over(game)
        if not (legal := legal_mask(game)).any():
            raise InputError(tree.FAULTS[tree.NO_MOVE])
        self.movers[slots], self.masks[slots] = player_to_move(game, self.rewards.shape[1]), legal
        self._states[slots] = self._state_of(game)

    def step(self, moves: Array, decisive: float = math.inf) -> None:
        """For each int32 row `(source, action, target)`, make that legal move from one slot into the other.

        If the next player can then end the game with a reward of at least `decisive`, that move is made too, and
        `rewards` has the sum of both.
        """
        if not self._step(moves, decisive):
            raise InputError(tree.FAULTS[tree.NO_MOVE])

    def observe(self, slots: Array, into: Array) -> None:
        """Write the observations of these int32 slots to the first rows of `into`."""
        for row, slot in enumerate(slots.tolist()):
            self._load(slot)
            if (seen := observe(self._game)).shape != into.shape[1:]:
                raise InputError(
                    f"A position was observed with the shape {seen.shape}, but the network takes {into.shape[1:]}. "
                    "Give the game a method `observe` that returns one shape for all positions."
                )
            into[row] = seen

    def _state_of(self, game: Game) -> Any:
        held = np.empty(1, object)  # so that NumPy does not spread a list over the slots
        held[0] = copy.deepcopy(game.save())
        return held

    def _load(self, slot: int) -> None:
        self._game.load(copy.deepcopy(self._states[slot]))

    def _step(self, moves: Array, decisive: float) -> bool:
        """Return whether every game that goes on has a legal move."""
        for row, (source, _, target) in enumerate(moves.tolist()):
            self._load(source)
            self.movers[target] = play_move(self._game, moves[row, 1:2], self.rewards[target], self.masks[target])
            if self.movers[target] != GAME_OVER:
                self._states[target] = copy.deepcopy(self._game.save())
                if decisive < math.inf:
                    self._finish(target, decisive)
        targets = moves[:, 2]
        return bool((self.masks[targets].any(1) | (self.movers[targets] == GAME_OVER)).all())

    def _finish(self, slot: int, decisive: float) -> None:
        reward, mask = np.zeros_like(self.rewards[slot]), self.masks[slot].copy()
        for action in np.argwhere(mask).astype(np.int32):
            self._load(slot)
            if play_move(self._game, action, reward, mask) == GAME_OVER and reward[self.movers[slot]] >= decisive:
                self.movers[slot] = GAME_OVER
                self.rewards[slot] += reward
                return


class _CompiledPositions(Positions):
    """Keeps the flat `position` of a compiled step for each slot. With `compiled_observe`, nothing runs in Python."""

    def __init__(self, game: Game, slots: int) -> None:
        super().__init__(game, slots)
        step = self._game.compiled_step()
        self._position, _, reward, _ = step.arguments[:4]
        if len(reward) != self.rewards.shape[1]:
            raise InputError(
                f"The compiled step has {len(reward)} rewards, but `total_num_player` gives {self.rewards.shape[1]}. "
                "Give each player a reward."
            )
        self._states = np.zeros((slots, len(self._position)), self._position.dtype)
        fixed = step, step.arguments, self._states, self.movers, self.masks, self.rewards
        stepping = tree.specialized(_step_each, *fixed, np.zeros((1, 3), np.int32), 0.0)
        self._stepping = functools.partial(stepping, *fixed)
        self._observer = CompiledStep.of(self._game, "compiled_observe", ("observe",))
        self._observing: dict[Any, Any] = {}

    def observe(self, slots: Array, into: Array) -> None:
        if not self._observer:
            return super().observe(slots, into)
        arguments = self._observer, self._observer.arguments, self._states, slots, into.reshape(len(into), -1)
        if into.dtype not in self._observing:
            if (size := len(self._observer.arguments[1])) != into[0].size:
                raise InputError(f"`compiled_observe` writes {size} numbers, but the network takes {into[0].size}.")
            self._observing[into.dtype] = tree.specialized(_observe_each, *arguments)
        return self._observing[into.dtype](*arguments)

    def _state_of(self, game: Any) -> Array:
        return game.compiled_step().arguments[0]

    def _load(self, slot: int) -> None:
        self._position[:] = self._states[slot]

    def _step(self, moves: Array, decisive: float) -> bool:
        return self._stepping(moves, decisive)


def make_positions(game: Game, slots: int) -> Positions:
    """Return empty slots for positions of `game`, which are stepped natively if it has a compiled step."""
    return (_CompiledPositions if CompiledStep.of(game) else Positions)(game, slots)


@kernel
def _step_each(
    step: Any,
    arguments: tuple[Any, ...],
    states: Array,
    movers: Array,
    masks: Array,
    rewards: Array,
    moves: Array,
    decisive: float,
) -> bool:
    position, action, reward, mask = arguments[:4]
    stuck = False
    for row in range(len(moves)):
        source, action[0], target = moves[row, 0], moves[row, 1], moves[row, 2]
        for i in range(len(position)):
            position[i] = states[source, i]
        movers[target] = step(*arguments)
        for i in range(len(position)):
            states[target, i] = position[i]
        for i in range(len(reward)):
            rewards[target, i] = reward[i]
        can_move = movers[target] == GAME_OVER
        for i in range(len(mask)):
            masks[target, i] = mask[i]
            can_move |= masks[target, i]
        stuck |= not can_move
        for reply in range(len(mask) if decisive < math.inf else 0):
            if movers[target] != GAME_OVER and masks[target, reply]:
                for i in range(len(position)):
                    position[i] = states[target, i]
                action[0] = reply
                if step(*arguments) == GAME_OVER and reward[movers[target]] >= decisive:
                    movers[target] = GAME_OVER
                    for i in range(len(reward)):
                        rewards[target, i] += reward[i]
    return not stuck


@kernel
def _observe_each(observer: Any, arguments: tuple[Any, ...], states: Array, slots: Array, into: Array) -> None:
    position, seen = arguments[:2]
    for row in range(len(slots)):
        for i in range(len(position)):
            position[i] = states[slots[row], i]
        observer(*arguments)
        for i in range(len(seen)):
            into[row, i] = seen[i]
