"""The base of the environments in which one agent faces opponents."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from msrl_core import InputError, Run
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_core.environment import BatchedEnvironment, read_settings
from msrl_evaluation.agents import BoundAgent
from msrl_evaluation.rules import RandomAgent
from msrl_runs.policies import policy_agent
from msrl_runs.spaces import check_playable
from msrl_selfplay.agents import ScriptAgent, SearchAgent, find_opponent, opponent_label
from msrl_selfplay.ladder import Ladder
from msrl_selfplay.opponents import AgentOpponent, Opponent
from msrl_selfplay.settings import RANDOM, SELF, MatchSettings, with_match_settings
from msrl_selfplay.sources import Source, find_source
from msrl_selfplay.tables import Table

SEAT, MARGIN = "match_seat", "match_margin"
"""Keys of a last step's `info`: the agent's seat, and by how much its return beat the mean of the other seats'."""
RESULTS = ("win_rate", "draw_rate", "loss_rate")


def read_match(params: Mapping[str, Any]) -> tuple[Source, Any, dict[str, Any]]:
    """Return the game that `params` name, all their settings, and the `params` that the game itself is built from."""
    source = find_source(params["name"], {"opponent": SELF, "render": False} | dict(params), installed_registry())
    assert source
    settings = read_settings(with_match_settings(source.config), params)
    own = attrs.fields_dict(source.config) if source.config else {}
    given = {key: getattr(settings, key) for key in own} | {"name": params["name"], "seed": params.get("seed")}
    return source, settings, given


class Match(BatchedEnvironment):
    """A subclass sets the attributes below and its spaces, and then calls this constructor.

    Until a run's `SelfPlay` callback seats the pool, the opponent `self` plays at random.

    Attributes:
        facts: What `config` is to say of the game, with `seats` and `hidden_information`.
        scripts: The game's scripted opponents, by name.
        sides: The agents of each team, if all move at once.
        generator: The source of all chance in the match.
        ladder: The ratings that the agent is measured against.
    """

    uses_global_random = False  # the games that it steps have their own
    render_settings: ClassVar = {"render": True}
    source: Source
    table: Table
    facts: Mapping[str, Any]
    scripts: Mapping[str, Any] = {}
    sides: Mapping[str, tuple[int, ...]] = {}
    more_opponents: tuple[str, ...] = ()
    """Fixed opponents that it is rated against by default, after `random` and the scripts."""

    def __init__(self, settings: MatchSettings, seed: int | None, number: int) -> None:
        super().__init__(number)
        self.settings, self.generator, self.ladder = settings, np.random.default_rng(seed), Ladder()
        self._ended: list[int] = []
        names = settings.rated_against or (RANDOM, *self.scripts, *self.more_opponents)
        if SELF in names or settings.rated_against == ():
            raise InputError("env.rated_against takes one or more fixed opponents, and so not self. Name others.")
        self.rated_against = {opponent_label(name): find_opponent(name, self) for name in names}
        if len(self.rated_against) < len(names):
            raise InputError(f"env.rated_against is {list(names)}, of which two end in the same name. Rename one.")
        agent = find_opponent(RANDOM if settings.opponent == SELF else settings.opponent, self)()
        self.opponent = self._own = self.seated(agent)

    @functools.cached_property
    def config(self) -> Mapping[str, Any]:
        settings, facts = self.settings, self.facts
        samples = facts["hidden_information"] if settings.sample_actions is None else settings.sample_actions
        config = {**facts, "players": len(facts["seats"]), "sample_actions": samples, "log_info": list(RESULTS)}
        config["evaluator"] = "msrl_selfplay.rating:MatchEvaluator"
        if settings.opponent == SELF and len(facts["seats"]) > 1:
            config |= {"callback": "msrl_selfplay.training:SelfPlay", "computed": ["elo"]}
        return config

    def seated(self, agent: BoundAgent) -> Opponent:
        """Return `agent` as an opponent, which plays as it would be evaluated."""
        opponent = AgentOpponent(agent, self.table, self.generator, agent.samples_in(self.config))
        trained = not isinstance(agent, ScriptAgent | SearchAgent | RandomAgent)
        opponent.predictable = trained and not self.config["sample_actions"]
        return opponent

    def face(self, opponent: Opponent | None) -> None:
        """Give the other seats to `opponent`, or back to the one that `env.opponent` names."""
        self.opponent = opponent or self._own

    def run_loader(self, run: Run) -> Callable[[], BoundAgent]:
        """Refuse a run that cannot play here, and return a call that loads its best policy."""
        check_playable(run, self.spaces)
        return functools.partial(policy_agent, run, self)

    def new_game(self) -> Any:
        """Return a game at its start, to search."""
        raise InputError("This environment cannot be searched. Use a game with the methods that docs/games.md lists.")

    def seed(self, seed: int) -> None:
        self.generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def state_parts(self) -> Mapping[str, Any]:
        return {**super().state_parts(), "generator": self.generator, "opponent": self._own}

    def _report(self, copies: Array, seats: Array, totals: Array, infos: list[Mapping[str, Any]]) -> None:
        """Fill `info` for these copies, whose games have ended with each seat's `totals`, and empty the others'."""
        info = self.result.info
        for copy in self._ended:
            info[copy] = {}
        self._ended = copies.tolist()
        for copy, seat, others, given in zip(self._ended, seats.tolist(), totals.tolist(), infos, strict=True):
            own = others.pop(seat)
            best, margin = max(others, default=0.0), own - sum(others) / (len(others) or 1)
            results = dict(zip(RESULTS, (float(own > best), float(own == best), float(own < best)), strict=True))
            info[copy] = {**given, **results, SEAT: seat, MARGIN: margin}
