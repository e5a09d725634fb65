"""The games as tasks for one agent: batches in which a scripted opponent answers each move."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from msrl_core.arrays import Array, zeros
from msrl_core.environment import GAME_OVER, BatchedEnvironment, Space, read_settings
from msrl_core.kernels import bind, helper, kernel, streams, uniform
from msrl_core.registry import import_path
from msrl_envs_tictactoe.games import BoardGame, ConnectFourEnvironment, TicTacToeEnvironment
from msrl_envs_tictactoe.pictures import draw
from msrl_envs_tictactoe.rules import TURN, Board, Rules, completes_line, judge, landing, place
from msrl_envs_tictactoe.settings import MatchConfig

_AGENT, _OPPONENT = 0, 1
_CHANCE_TO_OPEN = {"agent": 1.0, "either": 0.5, "opponent": 0.0}


class _Batch(NamedTuple):
    """All that the kernel reads and writes. Whoever opens, the agent's stones come first in a position."""

    positions: Array
    random: Array
    action: Array
    state: Array
    final_state: Array
    mask: Array
    final_mask: Array
    reward: Array
    terminated: Array
    done: Array
    scores: Array
    bits: Array
    rules: Rules
    careful: bool
    chance_to_open: float


class Match(BatchedEnvironment):
    """A step is the agent's move and the answer to it. The agent's stones are 1 and the opponent's -1.

    The reward is 1 for a win and -1 for a loss. A move that the mask forbids loses.

    Attributes:
        Game: The two-player game, which `msrl play` and self-play take.
    """

    uses_global_random = False
    Config = MatchConfig
    Game: ClassVar[type[BoardGame]]
    restorable = True

    def __init__(self, params: Mapping[str, Any] | None = None, number: int = 1) -> None:
        params, board = params or {}, self.Game.board
        settings = read_settings(MatchConfig, params)
        self.observation_space = Space(board.bits.shape, np.int32, -1, 2)
        self.action_space, self.mask_space = Space((), np.int32, 0, board.actions), Space((board.actions,), np.bool_)
        self.reward_space = Space((), np.float32, -1, 1)
        super().__init__(number)
        self._positions, self._random = zeros((number, 3), np.int64), streams(params.get("seed"), number)
        result = self.result
        batch = _Batch(
            self._positions, self._random, self.action,
            result.state.reshape(number, -1), result.final_state.reshape(number, -1), result.mask, result.final_mask,
            result.reward, result.terminated, result.done, np.zeros(2, np.float32),
            board.bits.ravel(), board.rules, settings.opponent == "careful", _CHANCE_TO_OPEN[settings.first],
        )  # fmt: skip
        self._restart, self._advance = bind(_play, batch, True), bind(_play, batch, False)
        self._ended: list[int] = []

    @property
    def config(self) -> Mapping[str, Any]:
        limit = (self.Game.board.bits.size + 1) // 2
        game = {"game": import_path(self.Game), "players": 2}
        return {"episode_limit": limit, "log_info": ["win_rate"], "render_fps": 2, **game}

    @classmethod
    def scripts(cls) -> dict[str, Any]:
        """Return the scripted opponents, by name, for matches that are played outside this class's kernel."""
        return {"careful": functools.partial(_careful, cls.Game.board)}

    def new_game(self) -> BoardGame:
        """Return a two-player game at its start."""
        return self.Game()

    def games(self) -> list[BoardGame]:
        """Return a two-player game for each copy, in that copy's position."""
        games = [self.new_game() for _ in range(self.number)]
        for game, board in zip(games, self.result.state, strict=True):
            game.load(-board if board.sum() else board)  # 1 is the agent here, and there the player who opened
        return games

    def restart(self) -> None:
        self._restart()

    def advance(self) -> None:
        """A game that has just ended says in `win_rate` whether the agent won."""
        result = self.result
        for copy in self._ended:
            result.info[copy] = {}
        self._ended = np.flatnonzero(result.done).tolist() if self._advance() else []
        for copy in self._ended:
            result.info[copy] = {"win_rate": float(result.reward[copy] > 0)}

    def seed(self, seed: int) -> None:
        self._random[:] = streams(seed, self.number)

    def render(self) -> Array:
        return draw(self.result.state[0])

    def render_final(self) -> Array:
        return draw(self.result.final_state[0])

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "positions": self._positions, "random": self._random}


class TicTacToe(Match):
    """Tic-tac-toe against a scripted opponent, as the single-agent environment `tictactoe`."""

    Game = TicTacToeEnvironment


class ConnectFour(Match):
    """Connect Four against a scripted opponent, as the single-agent environment `connect-four`."""

    Game = ConnectFourEnvironment


def _careful(board: Board, observation: Array, mask: Array, generator: np.random.Generator) -> Array:
    """Return the careful opponent's move on each board, on which its own stones are 1."""
    positions = np.stack([((observation == mark) * board.bits).sum((1, 2)) for mark in (-1, 1)], 1)
    moves = np.zeros(len(mask), np.int32)
    _careful_moves(moves, positions, board.rules, generator.integers(2**64, size=len(mask), dtype=np.uint64))
    return moves


@kernel
def _careful_moves(moves: Array, positions: Array, rules: Rules, random: Array) -> None:
    for i in range(len(moves)):
        moves[i] = _choose(positions[i], rules, True, random, i)


@helper
def _answer(batch: _Batch, i: int) -> None:
    """Make the opponent's move."""
    chosen = _choose(batch.positions[i], batch.rules, batch.careful, batch.random, i)
    place(batch.positions[i], chosen, batch.scores, batch.mask[i], batch.rules)


@helper
def _choose(position: Array, rules: Rules, careful: bool, random: Array, stream: int) -> int:
    """Return the opponent's move: one drawn evenly from those that are most urgent."""
    slots, height, line = rules
    chosen, most = 0, 0.0
    for action in range(len(slots)):
        bit = landing(position, slots[action])
        if bit:
            urgency = uniform(random, stream)
            if careful:
                urgency += 2 * completes_line(position[_OPPONENT] | bit, height, line)
                urgency += completes_line(position[_AGENT] | bit, height, line)
            if urgency > most:
                chosen, most = action, urgency
    return chosen


@helper
def _observe(position: Array, bits: Array, cells: Array) -> None:
    for cell in range(len(bits)):
        cells[cell] = np.sign(position[_AGENT] & bits[cell]) - np.sign(position[_OPPONENT] & bits[cell])


@kernel
def _play(batch: _Batch, restart: bool) -> int:
    """Step every copy, or with `restart` reset every copy. Return how many games ended."""
    ended = 0
    for i in range(len(batch.positions)):
        position, mask, done = batch.positions[i], batch.mask[i], False
        if not restart:
            if not mask[batch.action[i]]:
                batch.scores[_AGENT], position[TURN] = -1, GAME_OVER
            elif place(position, batch.action[i], batch.scores, mask, batch.rules) != GAME_OVER:
                _answer(batch, i)
            batch.reward[i], done = batch.scores[_AGENT], position[TURN] == GAME_OVER
        batch.terminated[i] = batch.done[i] = done
        if done:
            ended += 1
            _observe(position, batch.bits, batch.final_state[i])
            batch.final_mask[i].fill(True)  # A target takes its maximum over it, so it must not be empty.
        if done or restart:
            position[_AGENT] = position[_OPPONENT] = 0
            last = _OPPONENT if uniform(batch.random, i) < batch.chance_to_open else _AGENT
            if judge(position, last, batch.scores, mask, batch.rules) == _OPPONENT:
                _answer(batch, i)
        _observe(position, batch.bits, batch.state[i])
    return ended
