"""A turn-based game as a task for one agent."""

import functools
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

import attrs
import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array
from msrl_core.environment import GAME_OVER, CompiledStep, Environment
from msrl_core.state import State
from msrl_selfplay.games import GameEnvironment, new_game
from msrl_selfplay.match import Match, read_match
from msrl_selfplay.opponents import random_actions
from msrl_selfplay.sources import Source
from msrl_selfplay.tables import CompiledTable, PythonTable, TurnTable

_OPENING = 2
_MOST_ANSWERS = 10_000
_STARTS_COMPARED = 8


class TurnMatch(Match):
    """A step is the agent's move and all that follow, up to its next turn. Its reward is what the agent gained in them.

    A game that ends before the agent's first turn still has one step, with a single legal action, to pay its reward.
    """

    restorable = True
    table: TurnTable

    def __init__(self, params: Mapping[str, Any], number: int = 1) -> None:
        self.source, settings, self._params = read_match(params)
        with ExitStack() as unless_built:
            self._open_table(self.source, number)
            unless_built.callback(self.table.close)
            spaces, players = self.table.spaces, self.table.players
            self.observation_space, self.action_space, self.mask_space = spaces.observation, spaces.action, spaces.mask
            self.reward_space = spaces.reward
            super().__init__(settings, params.get("seed"), number)
            unless_built.pop_all()
        seats = {"either": range(players), "agent": [0], "opponent": range(1, players) or [0]}[settings.first]
        self._seats, self._every, self._limit = np.array(seats), np.arange(number), self.facts.get("episode_limit")
        self._turns, self._steps, self._seat = np.zeros((3, number), np.int64)
        self._paid, self._restarts = np.zeros(number), np.zeros((), np.int64)
        self._last_frame: Array | None = None

    def restart(self) -> None:
        """Neighbouring copies get the same deal and opening, from different seats, which cancels much of the luck."""
        self._turns[:] = self._every + self._restarts * self.number
        self._restarts += 1
        self._begin(self._every, leaders=self._every - self._every % len(self._seats))
        self._report(self._every[:0], self._every[:0], self.table.totals[:0], [])
        self._publish()

    def advance(self) -> None:
        table, result = self.table, self.result
        table.action[:] = self.action
        if len(moving := np.flatnonzero(table.player != GAME_OVER)):
            table.play(moving)
        self._answer()
        total, over = table.totals[self._every, self._seat], table.player == GAME_OVER
        result.reward[:], self._paid[:] = total - self._paid, total
        self._steps += 1
        result.terminated[:], result.done[:] = over & ~table.truncated, over | (self._steps == self._limit)
        result.truncated[:] = result.done & ~result.terminated
        self._end(np.flatnonzero(result.done), over)
        self._publish()

    def new_game(self) -> Any:
        return new_game(self.source.game, self._params) if self.source.game else super().new_game()

    def games(self) -> list[Any]:
        """Return each copy's game, which the caller must leave as it is."""
        return self.table.games(self._every)

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self._restarts[...] = 0

    def set_attr(self, name: str, value: Any) -> None:
        self.table.set_attr(name, value)

    def render(self) -> Array:
        return self.table.render()

    def render_final(self) -> Array | None:
        return self._last_frame

    def close(self) -> None:
        self.table.close()

    def state_parts(self) -> Mapping[str, Any]:
        counts = {"turns": self._turns, "steps": self._steps, "seat": self._seat, "restarts": self._restarts}
        return {**super().state_parts(), **counts, "paid": self._paid, "table": self.table}

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        self.restorable = self.table.restored

    def _open_table(self, source: Source, number: int) -> None:
        if source.turns:
            table = self.table = PythonTable(source.turns, self._params, number)
            self.facts = table.config
            return
        params = {**self._params, "game": source.game}
        with closing(GameEnvironment(params)) as sample:
            spaces, self.facts, compiled = sample.spaces, sample.config, _runs_natively(sample)
        if (task := source.entry.load()) is not source.game:  # an environment with opponents of its own
            own: Environment = task({}, 1)
            spaces = attrs.evolve(spaces, observation=own.observation_space, reward=own.reward_space)
            self.facts = {**own.config, **self.facts}
        self.scripts = task.scripts() if hasattr(task, "scripts") else {}
        if compiled:
            self.table = CompiledTable(self.new_game, spaces, number, len(self.facts["seats"]))
            self.more_opponents = () if self.facts["hidden_information"] else ("search:200",)
        else:
            self.table = PythonTable(GameEnvironment, params, number)

    def _begin(self, copies: Array, leaders: Array | None = None) -> None:
        table, seeds = self.table, self.generator.integers(2**31, size=len(copies))
        self._seat[copies] = self._seats[self._turns[copies] % len(self._seats)]
        self._turns[copies] += 1
        self._steps[copies] = self._paid[copies] = 0
        table.deal(copies, seeds if leaders is None else seeds[leaders], reseed=leaders is not None)
        self.opponent.begin(copies)
        opening = _OPENING * self.opponent.predictable if self.settings.opening is None else self.settings.opening
        for _ in range(opening):
            self._move_at_random(copies, leaders)
        self._answer()
        if len(over := copies[table.player[copies] == GAME_OVER]):
            table.show_end(over, self._seat[over])

    def _move_at_random(self, copies: Array, leaders: Array | None) -> None:
        table, mask = self.table, self.table.view.mask
        table.action[copies] = random_actions(self.action_space, mask, copies, self.generator)
        if leaders is not None:
            alike = slice(None) if mask is None else (mask == mask[leaders]).all(1)
            table.action[alike] = table.action[leaders[alike]]
        if len(going := copies[table.player[copies] != GAME_OVER]):
            table.play(going)

    def _answer(self) -> None:
        """Let the opponents move until each game is over or waits for the agent."""
        table = self.table
        for _ in range(_MOST_ANSWERS):
            if not len(waiting := np.flatnonzero((table.player != self._seat) & (table.player != GAME_OVER))):
                return
            self.opponent.move(waiting)
            table.play(waiting)
        raise InputError(f"A game went on for {_MOST_ANSWERS:,} moves without a turn for one player. Let it end.")

    def _end(self, ended: Array, over: Array) -> None:
        table, result, finished = self.table, self.result, ended[over[ended]]
        infos = iter(table.show_end(finished, self._seat[finished]))
        self._report(
            ended, self._seat[ended], table.totals[ended], [next(infos) if each else {} for each in over[ended]]
        )
        if not len(ended):
            return
        for final, leaf in zip(self._final_leaves, table.view.observation, strict=True):
            final[ended] = leaf[ended]
        if table.view.mask is not None:
            result.final_mask[ended] = table.view.mask[ended] | over[ended, None]
        if self.settings.render and ended[0] == 0:
            self._last_frame = table.render()
        self._begin(ended)

    def _publish(self) -> None:
        for state, leaf in zip(self._leaves, self.table.view.observation, strict=True):
            state[...] = leaf
        if self.mask_space is not None:
            self.result.mask[...] = self.table.view.mask

    @functools.cached_property
    def _leaves(self) -> tuple[Array, ...]:
        return self.observation_space.leaves(self.result.state)

    @functools.cached_property
    def _final_leaves(self) -> tuple[Array, ...]:
        return self.observation_space.leaves(self.result.final_state)


def _runs_natively(sample: GameEnvironment) -> bool:
    """Return whether the game has a compiled step, and seems always to begin in the same position."""
    if (step := CompiledStep.of(sample.game)) is None:
        return False
    start = step.arguments[0].copy()
    for _ in range(_STARTS_COMPARED):
        sample.reset()
        if not np.array_equal(sample.game.compiled_step().arguments[0], start):
            return False
    return True
