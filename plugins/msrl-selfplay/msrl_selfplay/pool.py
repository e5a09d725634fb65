"""The opponent of self-play: the present policy, and earlier ones."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msrl_core.arrays import Array
from msrl_core.state import State
from msrl_evaluation.agents import BoundAgent
from msrl_runs.loading import PolicyCopy
from msrl_selfplay.match import Match
from msrl_selfplay.opponents import AgentOpponent, Opponent
from msrl_selfplay.weights import detached, flatten, unflatten

EPSILON = 0.1
"""How often a policy that cannot sample, such as DQN's, moves at random. Otherwise self-play would see few games."""
_PRESENT = 2
"""The index of the present policy among the players. Two copies, for earlier policies, come before it."""


class Pool(Opponent):
    """Gives each game one opponent from its start to its end: the present policy, or a member drawn evenly.

    Only two members are loaded at a time, so a move costs at most three batched calls however large the pool is. New
    games get one of them. When the last game against the other has ended, that is replaced and they swap roles.

    Args:
        present: Acts with the weights that are being trained.
        weights: Returns those weights.
    """

    def __init__(
        self, match: Match, present: BoundAgent, weights: Callable[[], State], copy: Callable[[], PolicyCopy]
    ) -> None:
        self._settings, self._generator, self._weights = match.settings, match.generator, weights
        self._copies = [copy(), copy()]
        self._players = [
            AgentOpponent(agent, match.table, match.generator, agent.stochastic, 0 if agent.stochastic else EPSILON)
            for agent in (*(each.agent for each in self._copies), present)
        ]
        self._playing = np.full(len(match.table.player), _PRESENT)
        self._period, self._added_at, self._open, self._dealt = (np.array(count) for count in (0, 0, 0, 0))
        self._period[...], self._dealt[...] = match.settings.pool_every, len(self._playing)
        self.members = [detached(weights())]
        self._loaded: list[State] = []
        self.is_used = np.array(False)

    def follow(self, steps: int) -> None:
        """Add the present policy if that is due. A full pool drops every other member, so it spans the whole run."""
        if self.is_used and steps // self._period > self._added_at // self._period:
            self.members.append(detached(self._weights()))
            self._added_at[...] = steps
            if len(self.members) > self._settings.pool_size:
                self.members = self.members[::2]
                self._period *= 2

    def begin(self, games: Array) -> None:
        self._playing[games] = _PRESENT
        if self._dealt >= len(self._playing) and not (self._playing == 1 - self._open).any():
            self._replace(1 - int(self._open))
        earlier = games[self._generator.random(len(games)) < self._settings.pool_share]
        self._playing[earlier] = self._open
        self._dealt += len(earlier)
        for player in self._players:
            player.begin(games)

    def move(self, games: Array) -> None:
        self.is_used[...], playing = True, self._playing[games]
        for index, player in enumerate(self._players):
            if len(own := games[playing == index]):
                player.move(own)

    def state_parts(self) -> Mapping[str, Any]:
        counts = {"period": self._period, "added_at": self._added_at, "open": self._open, "dealt": self._dealt}
        return {**counts, "is_used": self.is_used, "playing": self._playing, "players": self._players}

    def save_state(self) -> State:
        return super().save_state() | flatten("members", self.members) | flatten("loaded", self._loaded)

    def restore_state(self, state: State) -> None:
        super().restore_state(state)
        self.members, self._loaded = unflatten("members", state), unflatten("loaded", state)
        for copy, weights in zip(self._copies, self._loaded, strict=False):
            copy.load(weights)

    def _replace(self, index: int) -> None:
        member = self.members[self._generator.integers(len(self.members))]
        self._loaded = self._loaded or [member, member]
        self._loaded[index], self._open[...], self._dealt[...] = member, index, 0
        self._copies[index].load(member)
