"""Many turn-based games as arrays, of which any subset can be dealt or moved in."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from msrl_algos_mcts.positions import make_positions
from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.environment import GAME_OVER, Spaces
from msrl_core.environment.build import build_environment
from msrl_core.environment.rows import conform
from msrl_core.notices import log
from msrl_core.state import State, Stateful, pack, save, unpack
from msrl_evaluation.agents import View
from msrl_selfplay.games import render

_MOVES_A_SEED = 128
"""A Python game is seeded anew after about this many moves. Seeding is slow, and a resume replays all since."""


class Table(Stateful):
    """What opponents see of a batch of games, and where they put their moves.

    Attributes:
        view: A row for each agent that acts at once, game by game.
        action: Their actions.
        player: For each game, the seat that is to move, or `GAME_OVER`. If all move at once it is 0.
        agents: The rows of one game.
    """

    def __init__(self, view: View, action: Array, games: int, players: int) -> None:
        self.view, self.action, self.players, self.agents = view, action, players, len(action) // games
        self.player = np.zeros(games, np.int64)

    def rows(self, games: Array) -> Array:
        """Return the rows of these games."""
        return games if self.agents == 1 else (games[:, None] * self.agents + np.arange(self.agents)).ravel()

    def games(self, games: Sequence[int] | Array) -> list[Any]:
        """Return an object for each of these games, which the caller must leave as it is."""
        raise NotImplementedError


class TurnTable(Table):
    """A row shows what the player to move sees. Once a game is over, only its first action is legal.

    A checkpoint holds the moves that led to each position, so a game needs no way to save itself.

    Attributes:
        totals: Each player's return so far.
        truncated: Whether a limit ended the game.
        restored: Whether replaying the moves of a checkpoint led to the positions that it was saved in.
    """

    def __init__(self, spaces: Spaces, number: int, players: int) -> None:
        mask = None if spaces.mask is None else ~spaces.mask.zeros(number)
        view = View(spaces.observation.leaves(spaces.observation.zeros(number)), mask, None)
        super().__init__(view, spaces.action.zeros(number), number, players)
        self.spaces, self.restored = spaces, True
        self.totals, self.truncated = np.zeros((number, players)), zeros(number, np.bool_)
        self.player[:] = GAME_OVER
        if mask is not None:
            self._no_choice = np.isin(np.arange(mask.shape[1]), spaces.action.starts)

    def deal(self, games: Array, seeds: Array, reseed: bool) -> None:
        """Begin these games anew. Unless `reseed` is set, one may go on with its random numbers instead of a seed."""
        self.totals[games], self.truncated[games] = 0, False
        self._deal(games, seeds, reseed)

    def play(self, games: Array) -> None:
        """Make the move that `action` holds in each of these games."""
        if (mask := self.view.mask) is not None:
            space = self.spaces.action
            chosen = (self.action[games] - space.low).reshape(len(games), -1)[:, : len(space.sizes)]
            if not (legal := mask[games[:, None], chosen.astype(int) + space.starts]).all():
                game = games[legal.all(1).argmin()]
                raise InputError(
                    f"Player {self.player[game]} cannot take the action {self.action[game]} now. "
                    f"Its mask is {mask[game].astype(int)}."
                )
        self._play(games)
        if mask is not None:
            mask[games[self.player[games] == GAME_OVER]] = self._no_choice

    def show_end(self, games: Array, seats: Array) -> list[Mapping[str, Any]]:
        """Put into the rows of these finished games what the given seats see, and return their `info`."""
        return [{}] * len(games)

    def render(self) -> Array:
        """Return a picture of game 0."""
        return render(self.games([0])[0])

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of every game."""
        raise InputError(f"A game with a compiled step has no attribute to set, such as {name!r}.")

    def close(self) -> None:
        """Release whatever the games hold."""

    def state_parts(self) -> Mapping[str, Any]:
        return {"view": self.view, "player": self.player, "totals": self.totals, "truncated": self.truncated}

    def _deal(self, games: Array, seeds: Array, reseed: bool) -> None:
        raise NotImplementedError

    def _play(self, games: Array) -> None:
        raise NotImplementedError


class PythonTable(TurnTable):
    """Steps a `TurnEnvironment` for each game."""

    def __init__(self, cls: Any, params: Mapping[str, Any], number: int) -> None:
        with ExitStack() as self._open:
            self._envs: list[Any] = []
            for _ in range(number):
                self._envs.append(build_environment({"type": cls, "params": params}))
                self._open.callback(self._envs[-1].close)
            self.config: Mapping[str, Any] = self._envs[0].config
            super().__init__(self._envs[0].spaces, number, len(self.config["seats"]))
            self._open = self._open.pop_all()
        self._seeds, self._moves = np.zeros(number, np.int64), [list[Any]() for _ in range(number)]
        self._shapes = [leaf.shape for leaf in self.spaces.observation.leaf_spaces]

    def games(self, games: Sequence[int] | Array) -> list[Any]:
        return [self._envs[game].game for game in games]

    def show_end(self, games: Array, seats: Array) -> list[Mapping[str, Any]]:
        views = [self._envs[game].final_view(seat) for game, seat in zip(games.tolist(), seats.tolist(), strict=True)]
        for game, (observation, _) in zip(games, views, strict=True):
            self._write(game, observation)
        return [info for _, info in views]

    def render(self) -> Array:
        return self._envs[0].render()

    def set_attr(self, name: str, value: Any) -> None:
        for env in self._envs:
            env.set_attr(name, value)

    def close(self) -> None:
        self._open.close()

    def save_state(self) -> State:
        return super().save_state() | {"seeds": self._seeds, "moves": pack(self._moves)}

    def restore_state(self, state: State) -> None:
        """A game that keeps something from before it was seeded, or draws unseeded numbers, may not come back."""
        for game, (seed, moves) in enumerate(zip(state["seeds"], unpack(state["moves"]), strict=True)):
            index = np.array([game])
            for count, move in enumerate(moves):
                if move is None:
                    self._moves[game].clear()
                    self.deal(index, seed[None], reseed=not count)
                elif self.player[game] != GAME_OVER:
                    self.action[game] = move
                    try:
                        self.play(index)
                    except InputError:
                        self.player[game] = GAME_OVER
            self._moves[game] = moves
        going = state["player"] != GAME_OVER
        now = save(self.state_parts())
        self.restored = np.array_equal(self.player, state["player"]) and all(
            np.array_equal(now[name][going], state[name][going]) for name in now
        )
        if not self.restored:
            log.info(
                "Replaying the games under way led to other positions. For a run to resume exactly, a game must keep "
                "its generator from one `reset` to the next, and replace it only when it is given a seed."
            )
        super().restore_state(state)

    def _deal(self, games: Array, seeds: Array, reseed: bool) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            env, moves = self._envs[game], self._moves[game]
            if reseed or len(moves) >= _MOVES_A_SEED:
                env.seed(seed)
                moves.clear()
                self._seeds[game] = seed
            self._show(game, env.reset())
            moves.append(None)

    def _play(self, games: Array) -> None:
        space, rewards = self.spaces.action, []
        for game, move in zip(games.tolist(), self.action[games].tolist(), strict=True):
            step = self._envs[game].step(move if type(move) is int else space.unpack(self.action[game].copy()))
            self._moves[game].append(move)
            rewards.append(list(step.reward))
            if step.done:
                self.player[game], self.truncated[game] = GAME_OVER, step.truncated
            else:
                self._show(game, step.state)
        self.totals[games] += rewards

    def _show(self, game: int, observation: Any) -> None:
        env = self._envs[game]
        self._write(game, observation)
        self.player[game] = env.current_player()
        if self.view.mask is not None:
            self.view.mask[game] = env.action_mask()

    def _write(self, game: int, observation: Any) -> None:
        for rows, leaf, shape in zip(
            self.view.observation, self.spaces.observation.leaves(observation), self._shapes, strict=True
        ):
            rows[game] = leaf if leaf.shape == shape else conform(leaf, shape, "observation")


class CompiledTable(TurnTable):
    """Steps all games in one native call. They all begin in one position.

    Args:
        new_game: Returns a game at its start.
    """

    def __init__(self, new_game: Any, spaces: Spaces, number: int, players: int) -> None:
        super().__init__(spaces, number, players)
        self._new_game, self._positions = new_game, make_positions(start := new_game(), number + 1)
        self._positions.put([number], start)
        self._slots, self._seen = np.full(number, number, np.int32), self.view.observation[0].copy()
        self._moves, self._counts = np.zeros((number, 16), np.int32), np.zeros(number, np.int64)
        self._objects: dict[int, Any] = {}
        self._shown = np.zeros(number, np.int64)  # the moves that each object has had, or -1 if it has an old game

    def games(self, games: Sequence[int] | Array) -> list[Any]:
        for game in games:
            if game not in self._objects:
                self._objects[game] = self._new_game()
            elif self._shown[game] < 0:
                self._objects[game].reset()
            for move in self._moves[game, max(self._shown[game], 0) : self._counts[game]]:
                self._objects[game].step(np.array([move]))
            self._shown[game] = self._counts[game]
        return [self._objects[game] for game in games]

    def save_state(self) -> State:
        return super().save_state() | {"moves": self._moves, "counts": self._counts}

    def restore_state(self, state: State) -> None:
        every = np.arange(len(self.player))
        self.deal(every, every, reseed=True)
        for count in range(state["counts"].max()):
            self.action[:] = state["moves"][:, count]
            self.play(every[state["counts"] > count])
        self._moves = state["moves"].copy()
        super().restore_state(state)

    def _deal(self, games: Array, seeds: Array, reseed: bool) -> None:
        self._slots[games], self._counts[games], self._shown[games] = len(self.player), 0, -1
        self._show(games)

    def _play(self, games: Array) -> None:
        moves, counts = np.empty((len(games), 3), np.int32), self._counts[games]
        moves[:, 0], moves[:, 1], moves[:, 2] = self._slots[games], self.action[games], games
        self._positions.step(moves)
        if counts.max() == self._moves.shape[1]:
            self._moves = np.concatenate([self._moves, np.zeros_like(self._moves)], 1)
        self._moves[games, counts], self._counts[games], self._slots[games] = moves[:, 1], counts + 1, games
        self.totals[games] += self._positions.rewards[games]
        self._show(games)

    def _show(self, games: Array) -> None:
        assert self.view.mask is not None
        slots = self._slots[games]
        self.player[games] = movers = self._positions.movers[slots]
        games, slots = games[movers != GAME_OVER], slots[movers != GAME_OVER]
        self._positions.observe(slots, self._seen)
        self.view.observation[0][games], self.view.mask[games] = self._seen[: len(games)], self._positions.masks[slots]
