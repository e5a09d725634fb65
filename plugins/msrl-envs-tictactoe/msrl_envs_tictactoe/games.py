"""The two-player games, with MindSpore RL's interface for tree search."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, as_array
from msrl_core.environment import GAME_OVER, CompiledStep, Environment, Space
from msrl_envs_tictactoe.pictures import draw, write
from msrl_envs_tictactoe.rules import TURN, Board, judge, move, view


class BoardGame(Environment):
    """The caller moves for both players. On a board, 1 is player 0, who starts, -1 is player 1 and 0 is empty."""

    uses_global_random = False
    board: ClassVar[Board]
    player_names = ("X", "O")
    reward_space = Space((2,), np.float32, -1, 1)
    done_space = Space((1,), np.bool_)
    restorable = True

    def __init__(self, params: Mapping[str, Any] | None = None, env_id: int = 0) -> None:
        actions = self.board.actions
        self.observation_space = Space(self.board.bits.shape, np.float32, -1, 1)
        self.action_space, self.mask_space = Space((1,), np.int32, 0, actions), Space((actions,), np.bool_)
        self._position, self._action = np.zeros(3, np.int64), np.zeros(1, np.int32)
        self._reward, self._mask = np.zeros(2, np.float32), np.ones(actions, np.bool_)

    def reset(self) -> Array:
        """Begin a new game and return its board."""
        return self._set_up(0, 0, last=1)[0]

    def step(self, action: Any) -> tuple[Array, Array, Array]:
        """Move for the current player. Return the board, each player's reward, and whether the game is over."""
        if self._position[TURN] == GAME_OVER:
            raise InputError("The game is over. Call `reset` or `load` before the next move.")
        given, legal = as_array(action), np.flatnonzero(self._mask).tolist()
        if given.size != 1 or given.dtype.kind not in "iuf" or given.item() not in legal:
            raise InputError(f"The action {action!r} is not legal here. Give one of {legal}.")
        self._action[0] = given.item()
        move(*self._arguments())
        return self._result()

    def compiled_step(self) -> CompiledStep:
        """Return `step` as a kernel."""
        return CompiledStep(move, *self._arguments())

    def observe(self) -> Array:
        """Return the int32 board as the player to move sees it: 1 for their own stones and -1 for the other's."""
        return (self.save() * (1 - 2 * self.current_player())).astype(np.int32)

    def compiled_observe(self) -> CompiledStep:
        """Return `observe` as a kernel."""
        return CompiledStep(view, self._position, np.zeros(self.board.bits.size, np.int32), self.board.bits.ravel())

    def symmetries(self, observation: Array, policy: Array) -> list[tuple[Array, Array]]:
        """Return the mirror image, and the rotations of a board on which stones do not fall."""
        if self.board.upright:
            return [(observation, policy), (observation[:, ::-1], policy[::-1])]
        both = np.stack([observation, policy.reshape(observation.shape)])
        images = [np.rot90(side, turns, (1, 2)) for side in (both, both[..., ::-1]) for turns in range(4)]
        return [(image[0], image[1].ravel()) for image in images if image.shape == both.shape]

    def save(self) -> Array:
        """Return the board, which is all that `load` needs."""
        return self.board.cells(self._position)

    def load(self, state: Any) -> tuple[Array, Array, Array]:
        """Go to a board that play can reach, and return what the move that led there returned."""
        cells, bits = as_array(state), self.board.bits
        if cells.shape != bits.shape or not np.isin(cells, (-1, 0, 1)).all():
            raise InputError(f"{cells.tolist()} is not a board. Give an array of shape {bits.shape} of 1, -1 and 0.")
        stones, last = [int(bits[cells == mark].sum()) for mark in (1, -1)], 1 - int(cells.sum())
        if last not in (0, 1) or not self.board.can_arise(stones[last], stones[1 - last]):
            raise InputError(
                f"No game leads to the board {cells.tolist()}. Give one on which 1 has started, the players have taken "
                "turns, and nobody has moved after a win."
            )
        return self._set_up(stones[0], stones[1], last)

    def calculate_rewards(self) -> Array:
        """Return each player's reward: 1 for the winner and -1 for the loser, otherwise 0."""
        return self._reward.copy()

    def legal_action(self) -> Array:
        """Return int32 `[actions]`, with `k` at index `k` if that move is legal and -1 if not."""
        return np.where(self._mask, np.arange(len(self._mask), dtype=np.int32), np.int32(-1))

    def action_mask(self) -> Array:
        return self._mask.copy()

    def current_player(self) -> np.int32:
        """Return whose turn it is, or would be if the game were not over."""
        first, second, _ = self._position.tolist()
        return np.int32(first.bit_count() - second.bit_count())

    def is_terminal(self) -> Array:
        """Return bool `[1]`: whether someone has won or the board is full."""
        return self._position[TURN:] == GAME_OVER

    def max_utility(self) -> float:
        """Return the most that a player can gain."""
        return 1.0

    def total_num_player(self) -> float:
        """Return the number of players."""
        return 2.0

    def as_text(self) -> str:
        """Return the board for a terminal, with the moves numbered from 1."""
        return write(self.save(), self.board.upright)

    def render(self) -> Array:
        return draw(self.save())

    def state_parts(self) -> Mapping[str, Any]:
        return {"position": self._position, "reward": self._reward, "mask": self._mask}

    def _set_up(self, first: int, second: int, last: int) -> tuple[Array, Array, Array]:
        self._position[:TURN] = first, second
        judge(self._position, last, self._reward, self._mask, self.board.rules)
        return self._result()

    def _arguments(self) -> tuple[Any, ...]:
        return self._position, self._action, self._reward, self._mask, self.board.rules

    def _result(self) -> tuple[Array, Array, Array]:
        return self.save(), self.calculate_rewards(), self.is_terminal()


class TicTacToeEnvironment(BoardGame):
    """Three in a row on a 3x3 board. An action is `3 * row + column`."""

    board = Board(3, 3, line=3, upright=False)


class ConnectFourEnvironment(BoardGame):
    """Four in a row on a board of 6 rows and 7 columns. An action is a column, and stones fall towards row 5."""

    board = Board(6, 7, line=4, upright=True)
