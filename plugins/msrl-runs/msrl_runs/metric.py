"""Refuses an `eval.metric` whose last value in an episode may not be what the user means.

A key of `info` is scored by its last value, which suits a running total. For a cost of each step that would rank
policies by their final step alone. Only the values tell the two apart, so a few random episodes are played first.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import closing

import numpy as np

from msrl_core import InputError
from msrl_core.environment import BatchedEnvironment
from msrl_core.progress import Progress
from msrl_evaluation.agents import View
from msrl_evaluation.monitor import Monitor, info_numbers, own_info_keys
from msrl_evaluation.rules import RandomAgent
from msrl_runs.config.environment import EnvironmentChoice
from msrl_runs.config.settings import RunSettings
from msrl_runs.environments import evaluation_environment

__all__ = ["check_metric"]

_EPISODES, _STEPS = 10, 2000
_ROUGHNESS = 0.5


def check_metric(choice: EnvironmentChoice, settings: RunSettings, declared: Collection[str]) -> None:
    """Raise an error if `eval.metric` is read as a last value, but does not behave like a running total.

    Args:
        settings: As `RunSettings.recording` returns them.
        declared: The keys that were listed in `log_info`, and so are meant as last values.
    """
    key, episodes = settings.eval.metric, min(settings.eval.episodes, _EPISODES)
    if key in declared or key not in settings.log_info:
        return
    with closing(evaluation_environment(choice, episodes)) as env:
        if key in (*own_info_keys(env), *env.config.get("computed", ())):
            return
        played = _random_episodes(env, key, episodes)
    if not is_running_total(played):
        raise InputError(
            f"eval.metric={key} is ambiguous, because info[{key!r}] rises and falls within an episode. To score its "
            f"sum over the episode, set eval.metric={key}_sum. To score its last value, add log_info=[{key}]."
        )


def is_running_total(episodes: Sequence[Sequence[float]]) -> bool:
    """Return whether these episodes' values build up from 0.

    A total may fall, as a bill does when power is sold. But then its steps are small beside the size that it reaches,
    and it does not come back to exactly 0.
    """
    series = [np.array([0, *values], float) for values in episodes]
    steps = [np.diff(values) for values in series]
    if all(step.min(initial=0) >= 0 or step.max(initial=0) <= 0 for step in steps):
        return True
    if any(step[values[1:] == 0].any() for values, step in zip(series, steps, strict=True)):
        return False
    return bool(sum(step @ step for step in steps) < _ROUGHNESS * sum(np.square(values).max() for values in series))


def _random_episodes(env: BatchedEnvironment, key: str, episodes: int) -> list[list[float]]:
    """Return each episode's values of `key`. A step without it counts as 0 if a later step has it."""
    view = View(env.observation_space.leaves(env.result.state), env.result.mask, None)
    choose, monitor = RandomAgent(env.spaces).bind("action", view, into=env.action).run, Monitor(env, Progress())
    ended: list[list[float]] = []
    running: list[list[float]] = [[] for _ in range(env.number)]
    gaps = [0] * env.number
    monitor.restart()
    for _ in range(_STEPS):
        choose()
        monitor.advance()
        for copy, done in enumerate(env.result.done):
            gaps[copy] += 1
            if math.isfinite(value := info_numbers(env.result.info[copy], [key]).get(key, math.nan)):
                running[copy] += [0.0] * (gaps[copy] > 1) + [value]
                gaps[copy] = 0
            if done:
                ended.append(running[copy])
                running[copy], gaps[copy] = [], 0
        if len(ended) >= episodes:
            break
    return ended + running
