"""Inserts into or samples from a replay buffer. A row is two observations, an action, a reward and a flag."""

# mypy: disable-error-code="import-not-found"

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.speed.contestants.protocol import Clock, Job, compete, time_calls
from benchmarks.speed.contestants.pytorch import set_up

_ALPHA, _BETA = 0.6, 0.4
_FILLING_ROWS = 256
_MOST_FILLING_CALLS = 2048
Call = Callable[[], Any]


def play(job: Job, clock: Clock) -> None:
    if job.threads:
        set_up(job.threads)
    time_calls(_LIBRARIES[job.config["contestant"]](job.config), [()], job.config["rows"], clock)


def _fields(task: dict[str, Any], rows: int) -> tuple[Any, ...]:
    observation, following = np.ones((2, rows, *task["shape"]), task["dtype"])
    return observation, following, np.ones(rows, np.int32), np.ones(rows, np.float32), np.zeros(rows, bool)


def _inserted(task: dict[str, Any]) -> tuple[Any, ...]:
    return _fields(task, task["rows"] if task["operation"] == "insert" else _FILLING_ROWS)


def _priorities(task: dict[str, Any]) -> Any:
    return np.random.default_rng(0).uniform(0.1, 1, task["rows"]).astype(np.float32)


def _after_filling(task: dict[str, Any], insert: Call, sample: Call | None = None) -> Call:
    """Return the call to time. Memory is slow the first time that it is written, so inserts wait for this too."""
    for _ in range(min(task["capacity"] // len(_inserted(task)[0]), _MOST_FILLING_CALLS)):
        insert()
    return sample if sample and task["operation"] == "sample" else insert


def _ours(task: dict[str, Any], checked: bool = False) -> Call:
    from msrl_core.discovery import installed_registry

    fields, priorities = _inserted(task), _priorities(task)
    layout = [field.shape[1:] for field in fields], [field.dtype for field in fields]
    cls = installed_registry().find("buffer", task["kind"]).load()
    buffer = cls.from_config(task["rows"], task["capacity"], *layout, seed=0)
    insert, draw, read = buffer.writer(fields), buffer.draw, buffer.reader(buffer.allocate(task["rows"]))
    prioritise = buffer.prioritiser(priorities) if task["kind"] == "priority" else None

    def sample() -> None:
        draw()
        read()
        if prioritise:
            prioritise()

    def sample_checked() -> None:
        batch = buffer.sample()
        if prioritise:
            buffer.update_priorities(batch[0], priorities)

    if checked and task["operation"] == "insert":
        insert = functools.partial(buffer.insert, [field[0] for field in fields])
    return _after_filling(task, insert, sample_checked if checked else sample)


def _sb3(task: dict[str, Any]) -> Call:
    from gymnasium import spaces
    from stable_baselines3.common.buffers import ReplayBuffer

    fields, space = _inserted(task), spaces.Box(0, 255, task["shape"], task["dtype"])
    buffer = ReplayBuffer(
        task["capacity"], space, spaces.Discrete(2), "cpu", len(fields[0]), handle_timeout_termination=False
    )
    return _after_filling(task, functools.partial(buffer.add, *fields, []), lambda: buffer.sample(task["rows"]))


def _tianshou(task: dict[str, Any]) -> Call:
    from tianshou import data

    def batch(rows: int) -> Any:
        fields = dict(zip(("obs", "obs_next", "act", "rew", "terminated"), _fields(task, rows), strict=True))
        return data.Batch(**fields, truncated=fields["terminated"], done=fields["terminated"])

    rows, capacity, priorities = task["rows"], task["capacity"], _priorities(task)
    options = {"alpha": _ALPHA, "beta": _BETA} if task["kind"] == "priority" else {}
    if task["operation"] == "insert" and rows > 1:
        cls = data.PrioritizedVectorReplayBuffer if options else data.VectorReplayBuffer
        return _after_filling(task, functools.partial(cls(capacity, rows, **options).add, batch(rows)))
    buffer = (data.PrioritizedReplayBuffer if options else data.ReplayBuffer)(capacity, **options)
    if task["operation"] == "insert":
        return _after_filling(task, functools.partial(buffer.add, batch(1)[0]))
    buffer.update(data.ReplayBuffer.from_data(**dict(batch(capacity).items())))

    def sample() -> None:
        _, indices = buffer.sample(rows)
        if options:
            buffer.update_weight(indices, priorities)

    return sample


def _copy(task: dict[str, Any]) -> Call:
    """Copy a call's bytes in one piece, to or from each part in turn of a block as large as the buffer."""
    piece = np.ones(sum(field.nbytes for field in _fields(task, task["rows"])), np.uint8).data
    parts = itertools.cycle([part.data for part in np.ones((task["capacity"] // task["rows"], len(piece)), np.uint8)])

    def insert() -> None:
        next(parts)[:] = piece

    def sample() -> None:
        piece[:] = next(parts)

    return insert if task["operation"] == "insert" else sample


_LIBRARIES: dict[str, Callable[[dict[str, Any]], Call]] = {
    "msrl": _ours,
    "msrl, checked": functools.partial(_ours, checked=True),
    "Stable-Baselines3": _sb3,
    "Tianshou": _tianshou,
    "Memory copy": _copy,
}

if __name__ == "__main__":
    compete(play, ["stable-baselines3", "tianshou", "numpy"], settling=1)
