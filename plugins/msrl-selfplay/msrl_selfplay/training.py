"""Connects a run's policy to the matches that it trains and is rated in."""

from collections.abc import Callable, Mapping
from typing import Any

from msrl_core import InputError
from msrl_core.state import Stateful
from msrl_core.utils.callback import Callback, CallbackParam
from msrl_evaluation.agents import live_agent
from msrl_runs.loading import PolicyCopy
from msrl_selfplay.ladder import Ladder
from msrl_selfplay.match import Match
from msrl_selfplay.pool import Pool


class SelfPlay(Callback, Stateful):
    """Seats the pool in training, and keeps the ladder of evaluation. A run adds it if a match's `config` names it.

    Args:
        copy: Builds the run's networks once more.
    """

    def __init__(self, copy: Callable[[], PolicyCopy]) -> None:
        self._copy = copy
        self.pool: Pool | None = None
        self.ladder: Ladder | None = None

    def begin(self, params: CallbackParam) -> None:
        msrl, weights = params.trainer.msrl, params.trainer.policy_state
        training, scoring = msrl.collect_environment, msrl.eval_environment
        if "callback" in training.config:
            if not isinstance(training, Match):
                raise InputError(
                    "Self-play needs its games in the training process, and here workers step them. Leave `deploy` "
                    "out, or give env.opponent a fixed opponent."
                )
            self.pool = Pool(training, live_agent(msrl), weights, self._copy)
            training.face(self.pool)
            params.progress.pause_every(training.settings.pool_every)
        if isinstance(scoring, Match) and "callback" in scoring.config:
            self.ladder = scoring.ladder = Ladder(weights, self._copy())

    def iteration_end(self, params: CallbackParam) -> None:
        if self.pool:
            self.pool.follow(params.total_steps)

    def end(self, params: CallbackParam) -> None:
        """An evaluation that only a stop brings about must not change the ratings of a resumed run."""
        if self.ladder:
            self.ladder.is_open = False

    def state_parts(self) -> Mapping[str, Any]:
        return {"pool": self.pool, "ladder": self.ladder}
