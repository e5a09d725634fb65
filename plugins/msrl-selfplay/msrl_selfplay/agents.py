"""Finds the agent that an opponent's name stands for."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from msrl_core import InputError, Run
from msrl_core.arrays import Array
from msrl_core.engine import Bound
from msrl_core.environment import Spaces
from msrl_core.errors import suggest
from msrl_core.imports import import_name
from msrl_evaluation.agents import BoundAgent, View
from msrl_evaluation.rules import RandomAgent, RuleAgent
from msrl_runs.policies import find_policy, policy_name
from msrl_selfplay.settings import RANDOM, SEARCH, SELF

if TYPE_CHECKING:
    from msrl_selfplay.match import Match

Script = Callable[[Any, Any, np.random.Generator], Array]
"""Maps a batch of observations, their masks and a generator to actions."""
_SIMULATIONS = 1000


def find_opponent(given: Any, match: "Match") -> Callable[[], BoundAgent]:
    """Check an opponent's name, and return a call that builds its agent."""
    word, colon, count = given.lower().partition(":") if isinstance(given, str) else ("", "", "")
    if word == RANDOM and not colon:
        return functools.partial(RandomAgent, match.spaces)
    if word == SEARCH and not count.isidentifier():
        if colon and not (count.isdecimal() and 1 <= int(count[:12]) <= 10**9):
            raise InputError(
                f"{given!r:.80} is not a valid search. Give the number of simulations per move, as in search:1000."
            )
        if "game" not in match.config or match.config["hidden_information"]:
            raise InputError(
                "The search needs a game that it can copy, with no hidden information, as docs/games.md describes. "
                "Choose another opponent: random, a run, or module:function."
            )
        return functools.partial(SearchAgent, match, int(count or _SIMULATIONS))
    if word in match.scripts and not colon:
        return functools.partial(ScriptAgent, match, match.scripts[word], word)
    if isinstance(given, str | os.PathLike) and os.path.isdir(given):  # noqa: PTH112 (Path raises for a long name)
        from msrl_algos_mcts.trained import warn_of_other_game

        load = match.run_loader(Run(given))
        warn_of_other_game(Run(given), match.source.name)
        return load
    if not (callable(given) or colon):
        names = [SELF, RANDOM, SEARCH, *match.scripts]
        raise InputError(
            f"There is no opponent or run {given!r:.200}. {suggest(str(given), names)} "
            "An opponent may also be a run's folder, or module:function."
        )
    if _takes_a_batch(given):
        script = import_name(given) if isinstance(given, str) else given
        return functools.partial(ScriptAgent, match, script, policy_name(given))
    return functools.partial(ScriptAgent, match, _one_by_one(find_policy(given), match, policy_name(given)), "")


def opponent_label(given: Any) -> str:
    """Return a short name that can be part of a metric's."""
    name = Path(policy_name(given)).name
    return "".join(letter if letter.isalnum() else "_" for letter in name)


class SearchAgent(BoundAgent):
    """Plays by plain tree search."""

    searches = stochastic = True

    def __init__(self, match: "Match", simulations: int) -> None:
        super().__init__(match.spaces)
        self._game, self._simulations = match.new_game(), simulations
        self._generator = match.generator

    def moves(self, games: Sequence[Any]) -> Array:
        from msrl_algos_mcts import MCTS
        from msrl_algos_mcts.game import scalar

        search = MCTS(self._game, max_iteration=self._simulations, seed=int(self._generator.integers(2**63)))
        moves = np.zeros(len(games), np.int32)
        for index, game in enumerate(games):
            if not scalar(game.is_terminal()):
                self._game.load(copy.deepcopy(game.save()))
                moves[index] = search.mcts_search()[0].item()
        return moves


class ScriptAgent(BoundAgent):
    """Plays by a `Script`, or by one for each team, which is not shown the rows that have no choice."""

    def __init__(self, match: "Match", script: Script | Mapping[str, Script], name: str) -> None:
        super().__init__(match.spaces)
        self._script, self._name, self._generator, self._teams = script, name, match.generator, match.sides

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        actions = self.spaces.action.zeros(len(view.observation[0])) if into is None else into
        return Bound(functools.partial(self.choose, view, np.arange(len(actions)), actions), (actions,))

    def choose(self, view: View, rows: Array, actions: Array) -> None:
        """Write the actions of these rows. With teams they are whole games."""
        if self._teams:
            games = rows.reshape(-1, sum(map(len, self._teams.values())))
            for team, agents in self._teams.items():
                script = self._script[team] if isinstance(self._script, Mapping) else self._script
                self._call(script, view, games[:, agents], actions)
            return
        if view.mask is not None and not self.spaces.action.continuous:
            forced = view.mask[rows].sum(1) == len(self.spaces.action.sizes)
            actions[rows[forced]] = self.spaces.action.best(view.mask[rows[forced]])
            rows = rows[~forced]
        if len(rows):
            self._call(self._script, view, rows, actions)

    def _call(self, script: Any, view: View, rows: Array, actions: Array) -> None:
        space, mask = self.spaces.action, None if view.mask is None else view.mask[rows]
        given = script(self.spaces.observation.assemble(leaf[rows] for leaf in view.observation), mask, self._generator)
        chosen = space.pack(given)
        if not space.with_batch(rows.shape).contains(chosen):
            raise InputError(
                f"{self._name} returned {given!r:.200}. Return the shape {(*rows.shape, *space.shape)}, within {space}."
            )
        actions[rows] = chosen


def _one_by_one(rule: Any, match: "Match", name: str) -> Script:
    """Return a function of one raw observation as a script."""
    agent = RuleAgent(rule, match, name)
    view, spaces = agent.blank_view(1), match.spaces
    choose, (action,) = agent.bind("action", view)

    def script(observation: Any, mask: Array | None, generator: np.random.Generator) -> Any:
        leaves = spaces.observation.leaves(observation)
        batch = leaves[0].shape[: leaves[0].ndim - view.observation[0].ndim + 1]
        actions = spaces.action.zeros(*batch)
        for row in np.ndindex(batch):
            for one, rows in zip((*view.observation, view.mask), (*leaves, mask), strict=True):
                if one is not None and rows is not None:
                    one[0] = rows[row]
            choose()
            actions[row] = action[0]
        return spaces.action.unpack(actions)

    return script


def _takes_a_batch(given: Any) -> bool:
    """Return whether a function needs three arguments. One that cannot be imported is reported as a rule."""
    try:
        signature = inspect.signature(import_name(given) if isinstance(given, str) else given)
        signature.bind(None, None, None)
    except (ImportError, AttributeError, TypeError, ValueError):
        return False
    try:
        signature.bind(None)
    except TypeError:
        return True
    return False


class TeamRunAgent(BoundAgent):
    """Shows the rows of whole games to an agent that was trained on an axis of agents."""

    def __init__(self, agent: BoundAgent, spaces: Spaces) -> None:
        super().__init__(spaces)
        self._agent, (self._agents,) = agent, agent.spaces.action.batch_shape
        self.memory_size, self.stochastic = agent.memory_size // self._agents, agent.stochastic

    def bind(self, query: str, view: View, into: Array | None = None) -> Bound:
        actions = self.spaces.action.zeros(len(view.observation[0])) if into is None else into
        games = len(actions) // self._agents

        def by_game(rows: Any) -> Any:
            return None if rows is None else rows.reshape(games, self._agents, *rows.shape[1:])

        memory = None if view.memory is None else view.memory.reshape(games, -1)
        whole = View(tuple(map(by_game, view.observation)), by_game(view.mask), memory)
        return Bound(self._agent.bind(query, whole, by_game(actions)).run, (actions,))
