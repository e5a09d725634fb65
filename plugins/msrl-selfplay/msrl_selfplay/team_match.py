"""A task of opposed teams, who move at once, as a task for one agent."""

import functools
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from msrl_core import InputError, Run
from msrl_core.arrays import Array
from msrl_core.environment import Spaces, packed
from msrl_core.environment.build import batched, build_environment
from msrl_evaluation.agents import BoundAgent, View
from msrl_runs.config.layers import RECORDED
from msrl_runs.policies import policy_agent
from msrl_runs.spaces import check_playable
from msrl_selfplay.agents import TeamRunAgent
from msrl_selfplay.match import Match, read_match
from msrl_selfplay.tables import Table


class TeamMatch(Match):
    """A copy is one agent of the task, and one policy plays them all. `number` is rounded up to whole sets of agents.

    A set has a game for each team, in which that team's agents are copies and the opponent plays the others.
    """

    def __init__(self, params: Mapping[str, Any], number: int = 1) -> None:
        source, settings, own = read_match(params)
        self.source = source
        if settings.first != "either" or settings.opening:
            raise InputError(
                "env.first and env.opening are for turn-based games, and here all move at once. Omit them."
            )
        cls = source.entry.load()
        with ExitStack() as stack:
            stack.callback((sample := build_environment({"type": cls, "params": own})).close)
            self.sides = _sides(sample, source.name)
        agents, teams = sample.reward_space.shape[0], len(self.sides)
        sets = math.ceil(number / agents)
        with ExitStack() as unless_built:
            task = self._task = batched(build_environment({"type": cls, "params": own, "number": sets * teams}))
            unless_built.callback(task.close)
            self.observation_space = task.observation_space.with_batch(())
            self.action_space = task.action_space.with_batch(())
            self.mask_space = task.mask_space and task.mask_space.with_batch(())
            self.restorable, self.scripts = task.restorable, cls.scripts() if hasattr(cls, "scripts") else {}
            self.facts = {**task.config, "seats": list(self.sides), "hidden_information": True}
            view = View(
                tuple(map(_rows, task.observation_space.leaves(task.result.state))), _rows(task.result.mask), None
            )
            self.table = Table(view, _rows(task.action), sets * teams, players=1)
            super().__init__(settings, params.get("seed"), sets * agents)
            unless_built.pop_all()
        self._shares = np.zeros((agents, teams))  # takes the mean of each team's rewards
        for team, members in enumerate(self.sides.values()):
            self._shares[members, team] = 1 / len(members)
        self._seat = np.tile(self._shares.argmax(1), sets)
        self._game = np.arange(sets).repeat(agents) * teams + self._seat
        self._row = self._game * agents + np.tile(np.arange(agents), sets)
        self._every, self._totals = np.arange(sets * teams), np.zeros((sets * teams, teams))

    def restart(self) -> None:
        self._task.restart()
        self._totals[:] = 0
        self.opponent.begin(self._every)
        self._report(self._every[:0], self._every[:0], self._totals[:0], [])
        self._publish("state", "mask")

    def advance(self) -> None:
        step, result = self._task.result, self.result
        self.opponent.move(self._every)
        self.table.action[self._row] = self.action
        self._task.advance()
        self._totals += step.reward @ self._shares
        self._publish("state", "mask", "reward")
        for flags, given in ((result.done, step.done), (result.terminated, step.terminated)):
            flags[:] = given[self._game]
        result.truncated[:] = step.truncated[self._game]
        ended = np.flatnonzero(result.done)
        games = self._game[ended]
        self._report(ended, self._seat[ended], self._totals[games], [step.info[game] or {} for game in games.tolist()])
        if len(ended):
            self._publish("final_state", "final_mask")
            self._totals[games] = 0
            self.opponent.begin(np.flatnonzero(step.done))

    def run_loader(self, run: Run) -> Callable[[], BoundAgent]:
        """A run of an algorithm for teams may be the opponent too."""
        if not Spaces.from_json(run.config[RECORDED]["spaces"]).action.batch_shape:
            return super().run_loader(run)
        check_playable(run, self._task.spaces)
        return lambda: TeamRunAgent(policy_agent(run, self._task), self.spaces)

    def seed(self, seed: int) -> None:
        super().seed(seed)
        self._task.seed(seed)

    def set_attr(self, name: str, value: Any) -> None:
        self._task.set_attr(name, value)

    def render(self) -> Array:
        return self._task.render()

    def render_final(self) -> Array | None:
        return self._task.render_final() if self._task.result.done[0] else None

    def close(self) -> None:
        self._task.close()

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "task": self._task, "totals": self._totals}

    def _publish(self, *fields: str) -> None:
        for field in fields:
            for own, whole in self._pairs[field]:
                np.take(whole, self._row, 0, own, "clip")

    @functools.cached_property
    def _pairs(self) -> dict[str, list[tuple[Array, Array]]]:
        """For each field of a step, its arrays here, each with the task's as rows."""
        pairs, leaves = {}, self.observation_space.leaves
        for field in ("state", "final_state", "mask", "final_mask", "reward"):
            own, whole = getattr(self.result, field), getattr(self._task.result, field)
            both = zip(leaves(own), leaves(whole), strict=True) if field.endswith("state") else [(own, whole)]
            pairs[field] = [(mine, _rows(theirs)) for mine, theirs in both if mine is not None]
        return pairs


def _rows(array: Any) -> Any:
    return None if array is None else array.reshape(-1, *array.shape[2:])


def _sides(task: Any, name: Any) -> Mapping[str, tuple[int, ...]]:
    """Return the teams. If the task names none, agents with rewards of their own each play for themselves."""
    agents = task.reward_space.shape
    if len(agents) != 1 or agents[0] < 2 or packed(task.action_space).batch_shape != agents:
        raise InputError(
            "Self-play, or any env.opponent, needs a turn-based game, or agents with rewards of their own. "
            f"{name} is neither. For an argument of a Gymnasium environment's constructor, write env.kwargs.opponent."
        )
    names = task.config.get("agents") or [f"agent_{index}" for index in range(agents[0])]
    return task.teams if len(task.teams) > 1 else {str(name): (index,) for index, name in enumerate(names)}
