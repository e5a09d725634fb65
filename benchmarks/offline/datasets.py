"""Trains a teacher on each task, and records data sets of three qualities from its checkpoints."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import msrl_core
from msrl_core import Run
from msrl_data import read_data, record, write_data

QUALITIES = ("poor", "mixed", "expert")
_CHECKPOINTS = 20


class Task(NamedTuple):
    """`poor` data comes from the first of the teacher's `stages`, `expert` from the last, and `mixed` from all alike.

    Attributes:
        stages: In twentieths of the teacher's training.
        steps: The size of each data set.
    """

    env: str
    teacher: dict[str, Any]
    stages: tuple[int, ...]
    steps: int
    algorithms: tuple[str, ...] = ("bc", "td3-bc", "implicit-q", "cql", "awac")


TASKS = {
    "cartpole": Task(
        "CartPole-v1", {"algorithm": "ppo", "steps": 40_000}, (1, 2, 3, 20), 50_000, ("bc", "implicit-q", "cql", "awac")
    ),
    "pendulum": Task("Pendulum-v1", {"algorithm": "sac", "steps": 6_000}, (2, 4, 6, 20), 50_000),
    "hopper": Task("Hopper-v5", {"algorithm": "ppo", "steps": 300_000}, (2, 4, 8, 20), 100_000),
}


def dataset(name: str, quality: str, folder: Path) -> Path:
    """Return the Minari data set of a task at one quality, recording it first if `folder` lacks it."""
    task, path = TASKS[name], folder / f"{name}-{quality}"
    if not path.exists():
        teacher = _teacher(task, folder / f"{name}-teacher")
        stages = [teacher.checkpoints.all("step")[stage - 1].path.name for stage in task.stages]
        stages = {"poor": stages[:1], "mixed": stages, "expert": stages[-1:]}[quality]
        parts = [_steps_of(teacher, stage, task.steps // len(stages), seed) for seed, stage in enumerate(stages)]
        write_data(read_data(parts), path)
    return path


def _teacher(task: Task, path: Path) -> Run:
    if path.exists():
        return Run(path)
    saving = {
        "checkpoint.every": task.teacher["steps"] // _CHECKPOINTS,
        "checkpoint.keep": _CHECKPOINTS,
        "eval.every": 0,
    }
    return msrl_core.train({"env": task.env, **task.teacher}, saving, out=path, progress=False)


def _steps_of(teacher: Run, checkpoint: str, steps: int, seed: int) -> Any:
    """Return whole episodes of sampled actions, about `steps` steps in all."""
    options: dict[str, Any] = {"checkpoint": checkpoint, "stochastic": True, "progress": False}
    length = record(teacher, episodes=8, seed=seed, **options).lengths.mean()
    data = record(teacher, episodes=math.ceil(1.15 * steps / length), seed=seed, **options)
    return data.select(np.flatnonzero(data.starts[:-1] < steps))
