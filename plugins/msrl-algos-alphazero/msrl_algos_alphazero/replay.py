"""The positions of self-play, with their targets."""

import math
from typing import NamedTuple

import numpy as np

from msrl_algos_alphazero.rules import Symmetries
from msrl_algos_mcts.guided import Conclusions
from msrl_core.arrays import Array, zeros
from msrl_core.environment import Space
from msrl_core.kernels import below, bind, kernel, streams
from msrl_core.state import State, Stateful, restore
from msrl_core.system.memory import require_memory

__all__ = ["Batch"]


class Batch(NamedTuple):
    """A minibatch of self-play positions. `values` are in the game's units, and begin with the player to move."""

    observations: Array
    masks: Array
    policies: Array
    values: Array


class _Ring(NamedTuple):
    """Each field has a row for each round of moves, and a column for each game. Returns are by player number."""

    observations: Array
    masks: Array
    policies: Array
    movers: Array
    values: Array  # the targets
    rewards: Array  # of the move played
    action_values: Array  # what the search expected of that move
    traces: Array  # how much of the difference to what then happened goes into the target


class Replay(Stateful):
    """Keeps the newest positions, and draws batches of them under random symmetries.

    A position's value target is at first its search's value. When its game ends, that becomes the return of Tree
    Backup (Precup et al. 2000): what followed counts by `td_lambda` times the improved policy's probability of the move
    played. So a position is not blamed for a move that only explored.

    Attributes:
        return_range: The least and the greatest return from any position to the end of its game.
    """

    def __init__(
        self, space: Space, symmetries: Symmetries, players: int, games: int, size: int, batch_size: int, seed: int
    ) -> None:
        rounds, cells, actions = -(-size // games), math.prod(space.shape), symmetries.actions.shape[1]
        small = space.is_discrete and space.low.min() >= -128 and space.high.max() <= 128
        layout: list[tuple[tuple[int, ...], type | np.dtype]] = [  # type: ignore[type-arg]
            ((cells,), np.int8 if small else space.np_dtype), ((actions,), np.bool_), ((actions,), np.float32),
            ((), np.int32), *[((players,), np.float32)] * 3, ((), np.float32),
        ]  # fmt: skip
        each = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout)
        what, fix = f"Keeping {size:,} positions", "Lower algorithm.buffer_size or algorithm.batch_size."
        require_memory((rounds * games + 4 * batch_size) * each, what, fix)
        self._ring = _Ring(*(np.zeros((rounds, games, *shape), dtype) for shape, dtype in layout))
        self._rounds, self._random = np.zeros(1, np.int64), streams(seed)
        self.return_range = np.array([np.inf, -np.inf])
        self.batch = Batch(
            space.zeros(batch_size), ~zeros((batch_size, actions), np.bool_), zeros((batch_size, actions)),
            zeros((batch_size, players)),
        )  # fmt: skip
        flat = self.batch._replace(observations=self.batch.observations.reshape(batch_size, cells))
        self.sample = bind(_sample, self._ring, self._rounds, symmetries, self._random, flat)

    def add(self, observations: Array, masks: Array, movers: Array, found: Conclusions, td_lambda: float) -> None:
        """Store a searched position of each game. `reward` completes it."""
        ring, row = self._ring, self._rounds[0] % len(self._ring.movers)
        ring.observations[row], ring.masks[row] = observations.reshape(len(movers), -1), masks
        ring.policies[row], ring.movers[row] = found.policies, movers
        ring.values[row], ring.action_values[row] = found.values, found.action_values
        ring.traces[row] = td_lambda * found.policies[np.arange(len(movers)), found.actions] * ~found.solved
        self._rounds += 1

    def reward(self, rewards: Array) -> None:
        """Note what the moves from the newest positions gave."""
        self._ring.rewards[(self._rounds[0] - 1) % len(self._ring.movers)] = rewards

    def finish(self, games: Array, lengths: Array, cut: Array) -> None:
        """Give the last `lengths` positions of these games their final targets. A game that was `cut` has not ended."""
        _finish(self._ring, self._rounds[0], games, lengths, cut, self.return_range)

    def save_state(self) -> State:
        filled = {name: field[: self._rounds[0]] for name, field in self._ring._asdict().items()}
        return filled | {"rounds": self._rounds, "random": self._random, "range": self.return_range.view(np.int64)}

    def restore_state(self, state: State) -> None:
        self._rounds[:] = state["rounds"]
        restore(self.save_state(), state)


@kernel
def _finish(ring: _Ring, rounds: int, games: Array, lengths: Array, cut: Array, extremes: Array) -> None:
    for i in range(len(games)):
        game = games[i]
        for player in range(ring.values.shape[2]):
            target = earned = 0.0
            for age in range(min(lengths[i], len(ring.values))):
                row = (rounds - 1 - age) % len(ring.values)
                reward = ring.rewards[row, game, player]
                if age or not cut[i]:
                    surprise = reward + target - ring.action_values[row, game, player]
                    ring.values[row, game, player] += ring.traces[row, game] * surprise
                target, earned = ring.values[row, game, player], earned + reward
                extremes[0], extremes[1] = min(extremes[0], earned), max(extremes[1], earned)


@kernel
def _sample(ring: _Ring, rounds: Array, symmetries: Symmetries, random: Array, batch: Batch) -> None:
    capacity, games, players = ring.values.shape
    window = min((rounds[0] + 1) // 2, capacity)
    for i in range(len(batch.values)):
        row, game = (rounds[0] - 1 - below(random, 0, window)) % capacity, below(random, 0, games)
        image = below(random, 0, len(symmetries.cells))
        for cell in range(symmetries.cells.shape[1]):
            batch.observations[i, cell] = ring.observations[row, game, symmetries.cells[image, cell]]
        for action in range(symmetries.actions.shape[1]):
            batch.masks[i, action] = ring.masks[row, game, symmetries.actions[image, action]]
            batch.policies[i, action] = ring.policies[row, game, symmetries.actions[image, action]]
        for turn in range(players):
            batch.values[i, turn] = ring.values[row, game, (ring.movers[row, game] + turn) % players]
