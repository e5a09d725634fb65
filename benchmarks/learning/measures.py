"""Ways to score a finished run. Each plays other episodes than those that chose the best checkpoint."""

import json
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import msrl_core
from benchmarks.learning.tasks import Throttle
from msrl_core import Run
from msrl_core.agent import Evaluation
from msrl_core.arrays import Array
from msrl_core.discovery import installed_registry
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.environments import open_environment


class Measure(NamedTuple):
    """A figure's name in the table, and how to take it."""

    label: str
    take: Callable[[Run], float]


def _play(run: Run, episodes: int, checkpoint: str = "best") -> Evaluation:
    return msrl_core.evaluate(run, episodes=episodes, checkpoint=checkpoint, seed=run.config["seed"])


def _catch_speed(run: Run) -> float:
    """The mean length of a game with random predators, over that with trained ones. The time limit caps both."""
    env = open_environment(EnvironmentChoice.resolve(run.config["env"], installed_registry()), 0, 1000)
    generator, playing, steps = np.random.default_rng(0), np.ones(env.number, bool), 0
    env.reset()
    while playing.any():
        steps += int(playing.sum())
        playing &= ~env.step(generator.integers(env.action_space.num_values, size=env.action.shape)).done
    return steps / env.number / statistics.fmean(_play(run, 1000).lengths)


def _share_of_optimum(run: Run) -> float:
    played, limit = _play(run, 1), run.config["algorithm"]["constraints"]["cost"]
    return played.mean_return / Throttle.best_return(limit) if played.sums["cost"][0] <= limit else 0.0


def _against(opponent: str, key: str, games: int) -> Callable[[Run], float]:
    """Half of the games are played from each seat."""
    return lambda run: msrl_core.evaluate(run, [f"env.opponent={opponent}"], episodes=games, seed=1).info[key]


def _exploitability(run: Run, greedy: bool = False) -> float:
    from benchmarks.learning import leduc  # it needs OpenSpiel

    agent = msrl_core.load(run)

    def probabilities(observations: Array, masks: Array) -> Array:
        chances = agent.probabilities({"observation": observations}, masks)
        return np.eye(chances.shape[1])[chances.argmax(1)] if greedy else chances

    return leduc.exploitability_of(probabilities)


def _gain_on_random_play(run: Run) -> float:
    """The rating's first opponent is random play, at 0."""
    return msrl_core.evaluate(run, episodes=256, seed=1).info["elo"]


RETURN = Measure("return, 100 episodes", lambda run: _play(run, 100).mean_return)
RETURN_OF_20 = Measure("return, 20 episodes", lambda run: _play(run, 20).mean_return)
SUCCESS = Measure("success, 2,000 episodes", lambda run: _play(run, 2000).mean_return)
WIN_RATE = Measure("win rate, 500 episodes", lambda run: _play(run, 500).info["win_rate"])
LOSSES_TO_MINIMAX = Measure(
    "share of 2,000 games lost to minimax", _against("benchmarks.learning.minimax:minimax", "loss_rate", 2000)
)
EXPLOITABILITY = Measure("exploitability", _exploitability)
GREEDY_EXPLOITABILITY = Measure("exploitability if greedy", lambda run: _exploitability(run, greedy=True))
ELO = Measure("Elo above random play", _gain_on_random_play)
CATCH_SPEED = Measure("catch speed relative to random play", _catch_speed)
SHARE_OF_OPTIMUM = Measure("fraction of the optimal return, or 0 if over the limit", _share_of_optimum)
GOALS_REACHED = Measure("success, 200 episodes", lambda run: _play(run, 200).info["is_success"])
PATH_LENGTH = Measure("steps of the final greedy path", lambda run: _play(run, 1, "last").lengths[0])
TRAINING_RETURN = Measure("mean return while training", lambda run: float(run.episodes["return"].mean()))
BEST_OF_EXAMPLE = Measure(
    "best of its evaluations, 20 episodes each",
    lambda run: max(json.loads((run.directory / "scores.json").read_bytes())),
)
