"""Chooses among the best trials by training them again, and then scores the winner on fresh seeds.

The highest score of a search belongs to a lucky seed as often as to good settings. The final is sequential halving
(Karnin, Koren and Somekh 2013): in each round the seeds double, and the worse half of the finalists leaves.
"""

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from optuna.trial import FrozenTrial

from msrl_core import MsrlError
from msrl_core.notices import log
from msrl_deploy_local.pool import Pool
from msrl_runs.display import progress_display
from msrl_tune.plan import Plan
from msrl_tune.study import Study
from msrl_tune.trial import Scores, run_trial

SeedScores = dict[int, float | None]
"""A config's score with each seed, or None where the run failed."""

_GIVEN = "the given config"


class FinalResult(NamedTuple):
    """The winner, and the scores with fresh seeds of its config and of the one that was given.

    `over_limits` and `given_over_limits` are the fresh seeds with which no policy kept the limits.
    """

    winner: FrozenTrial
    scores: SeedScores
    given_scores: SeedScores
    over_limits: list[int]
    given_over_limits: list[int]


def rounds(finalists: int) -> Iterator[tuple[int, int]]:
    """Yield for each round how many finalists are left, and how many seeds each has had by its end."""
    seeds = 2
    while finalists > 1:
        yield finalists, seeds
        finalists, seeds = -(-finalists // 2), 2 * seeds


def run_final(plan: Plan, study: Study, pool: Pool, progress: bool) -> FinalResult:
    """Train the finalists and the fresh seeds, but no run whose score the study already holds."""
    finalists = {f"trial {trial.number}": trial for trial in study.ranking()[: plan.finalists]}
    configs = {name: plan.config(trial.params) for name, trial in finalists.items()} | {_GIVEN: plan.base}
    schedule, names, done = [*rounds(len(finalists))], [*finalists], dict[tuple[str, int], float | None]()
    total = 2 * len(plan.fresh_seeds) + sum(left * max(seeds // 2, 2) for left, seeds in schedule)

    def status() -> tuple[float, str]:
        return len(done) / total, f"{len(done)} of {total} runs"

    def job(name: str, seed: int) -> Callable[[], Scores]:
        return functools.partial(run_trial, plan.portable(configs[name]), [seed], plan.settings.evaluations)

    def score(names: Sequence[str], seeds: Sequence[int]) -> dict[str, SeedScores]:
        runs = [(name, seed) for name in names for seed in seeds if (name, seed) not in done]
        done.update({run: kept for run in runs if (kept := study.recall(*run)) is not None})
        for run, outcome in pool.run([(run, job(*run)) for run in runs if run not in done], display.update):
            if isinstance(outcome, MsrlError):
                log.warning("A run of %s, with seed %d, failed: %s", *run, str(outcome).partition("\n")[0])
                done[run] = None
            else:
                study.keep(*run, outcome)
                done[run] = outcome.score
        return {name: {seed: done[name, seed] for seed in seeds} for name in names}

    def merit(name: str, scores: SeedScores) -> tuple[bool, float, float]:
        """Settings that fail with some seeds lose to all that do not, and next those that break the limits."""
        excess = sum(study.recall_excess(name, seed) for seed in scores)
        mean = statistics.fmean(-math.inf if score is None else plan.sign * score for score in scores.values())
        return math.isfinite(mean), -excess, mean

    if progress:
        first = f"Training the best {len(names)} trials again, then scoring the winner" if schedule else None
        log.info("%s on fresh seeds.", first or f"Scoring {names[0]}")
    with progress_display(status, progress) as display:
        for left, seeds in schedule:
            scores = score(names[:left], plan.final_seeds(seeds))
            means = {name: merit(name, each) for name, each in scores.items()}
            names = sorted(means, key=means.__getitem__, reverse=True)  # stable: the earlier order breaks ties
        fresh = score([names[0], _GIVEN], plan.fresh_seeds)
    over = ([seed for seed in plan.fresh_seeds if study.recall_excess(name, seed)] for name in (names[0], _GIVEN))
    return FinalResult(finalists[names[0]], fresh[names[0]], fresh[_GIVEN], *over)
