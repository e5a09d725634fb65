"""Measurements that need no peer."""

import time
from collections.abc import Iterator, Mapping
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks.speed import table
from msrl_envs_smac import AttackNearest, BattleSimulator, RandomLegal, standard_maps, win_rate
from msrl_envs_tag import Tag

_TAG_COPIES = 4096
_TAGS: dict[str, dict[str, Any]] = {
    "10 predators, 100 by 100": {},
    "3 predators, 10 by 10": {"predator_num": 3, "map_width": 10, "map_length": 10},
    "10 predators, partial view": {"partially_observation": True},
}


def tag(repeats: int) -> Iterator[str]:
    """A step of Tag on one thread, against copying the arrays that it writes."""
    yield table.header([f"Tag, {_TAG_COPIES:,} copies"], ["Step, µs", "Copy, µs", "Step / copy", "Steps/s"])
    for label, settings in _TAGS.items():
        step, copy = map(median, zip(*(_time_tag(settings) for _ in range(repeats)), strict=True))
        yield table.row(label, *map(table.figure, (step * 1e6, copy * 1e6, step / copy, _TAG_COPIES / step)))


def calibration(battles: int) -> Iterator[str]:
    """How often scripted play wins on each standard map."""
    yield table.header(["Map"], ["Random, %", "Attack-nearest, %"])
    for name in standard_maps():
        env = BattleSimulator({"name": name, "seed": 0}, battles)
        random, nearest = win_rate(env, RandomLegal(env)), win_rate(env, AttackNearest(env))
        yield table.row(f"`{name}`", f"{100 * random:.1f}", f"{100 * nearest:.1f}")


def _time_tag(settings: Mapping[str, Any]) -> tuple[float, float]:
    """Return the mean seconds of a step and of a copy. A whole time limit is played, so that restarts are included."""
    env = Tag(settings, _TAG_COPIES)
    moves = np.random.default_rng(0).integers(0, 5, (env.config["episode_limit"], *env.action.shape), np.int32)
    result = env.result
    pairs = [
        (array.copy(), array)
        for array in (result.state, result.reward, result.terminated, result.truncated, result.done)
    ]
    result.final_state.fill(0)  # Memory is slow the first time that it is written.
    steps, copies = [], []
    for actions in moves:
        env.action[...] = actions
        start = time.perf_counter()
        env.advance()
        steps.append(time.perf_counter() - start)
    for _ in moves:
        start = time.perf_counter()
        for target, source in pairs:
            np.copyto(target, source)
        copies.append(time.perf_counter() - start)
    return mean(steps), mean(copies)
