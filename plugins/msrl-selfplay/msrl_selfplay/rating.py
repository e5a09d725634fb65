"""Evaluates an agent in a match: its score from each seat and, after self-play, its Elo rating."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from msrl_core.agent import Evaluation
from msrl_evaluation.agents import BoundAgent
from msrl_evaluation.evaluator import Evaluator, FrameCallback
from msrl_selfplay import elo
from msrl_selfplay.agents import opponent_label
from msrl_selfplay.match import MARGIN, SEAT, Match
from msrl_selfplay.opponents import Opponent
from msrl_selfplay.settings import RANDOM

_FIXED_GAMES = 256
"""The games in which two fixed opponents meet, whatever the seed and `eval.episodes` of a run are."""


class MatchEvaluator(Evaluator):
    """Adds `score` and `return_as_SEAT` to `info`. With the opponent `self`, also `score_vs_NAME` and `elo`."""

    def __init__(self, agent: BoundAgent, env: Match, seed: int, info_keys: Sequence[str] = ()) -> None:
        super().__init__(agent, env, seed, [*info_keys, SEAT, MARGIN])
        self._match, self._seated = env, dict[BoundAgent, Opponent]()

    def __call__(
        self,
        episodes: int,
        max_steps: int | None = None,
        watch: FrameCallback | None = None,
        summed: Sequence[str] = (),
    ) -> Evaluation:
        result = self.play(episodes, max_steps, watch, summed)
        if "elo" in self._match.config.get("computed", ()) and not watch:
            result.info.update(self._rate(result, episodes, max_steps))
        return result

    def play(
        self,
        episodes: int,
        max_steps: int | None = None,
        watch: FrameCallback | None = None,
        summed: Sequence[str] = (),
    ) -> Evaluation:
        """Play the opponent that is seated. A game that is cut counts as a draw."""
        result = super().__call__(episodes, max_steps, watch, summed)
        info, values, unknown = dict(result.info), dict(result.values), [np.nan] * len(result.returns)
        margins, seats = (np.array(values.pop(key, unknown)) for key in (MARGIN, SEAT))
        info = {key: value for key, value in info.items() if key not in (MARGIN, SEAT)}
        in_turn = np.arange(len(seats)) % self._match.config["players"]  # a game that was cut has not said its seat
        info["score"] = elo.score(np.nan_to_num(margins), np.where(np.isnan(seats), in_turn, seats))
        for seat, name in enumerate(self._match.config["seats"]):
            if (seats == seat).any():
                info[f"return_as_{opponent_label(str(name))}"] = float(np.mean(result.returns, where=seats == seat))
        return attrs.evolve(result, info=info, values=values)

    def score_against(self, agent: BoundAgent, episodes: int, max_steps: int | None) -> float:
        """Return the score against another opponent than the environment's own."""
        if agent not in self._seated:
            self._seated[agent] = self._match.seated(agent)
        self._match.face(self._seated[agent])
        try:
            return self.play(episodes, max_steps).info["score"]
        finally:
            self._match.face(None)

    @functools.cached_property
    def _fixed(self) -> dict[str, BoundAgent]:
        return {name: build() for name, build in self._match.rated_against.items()}

    def _rate(self, against_random: Evaluation, episodes: int, max_steps: int | None) -> dict[str, float]:
        ladder = self._match.ladder
        ladder.fixed = ladder.fixed or self._rate_fixed(max_steps)
        fixed = {
            f"score_vs_{name}": against_random.info["score"]
            if name == RANDOM
            else self.score_against(agent, episodes, max_steps)
            for name, agent in self._fixed.items()
        }
        results = [result for result in zip(ladder.fixed, fixed.values(), strict=True) if ladder.counts(result[0])]
        results += [(rating, self.score_against(agent, episodes, max_steps)) for rating, agent in ladder.earlier()]
        ratings, scores = zip(*results, strict=True)
        ladder.add(rating := elo.performance(ratings, scores, episodes))
        self.noise["elo"] = 2 * elo.standard_error(rating, ratings, episodes)
        return {**fixed, "elo": rating}

    def _rate_fixed(self, max_steps: int | None) -> list[float]:
        """The first has 0, and each other is rated by its games against those before it."""
        agents, ratings = list(self._fixed.values()), [0.0]
        for count, agent in enumerate(agents[1:], 1):
            evaluator = MatchEvaluator(agent, self._match, seed=0)
            scores = [evaluator.score_against(other, _FIXED_GAMES, max_steps) for other in agents[:count]]
            ratings.append(elo.performance(ratings, scores, _FIXED_GAMES))
        return ratings
