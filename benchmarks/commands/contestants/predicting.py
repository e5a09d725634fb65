"""Asks a PPO agent with two hidden layers of 64 for its greedy actions on CartPole's observations."""

# mypy: disable-error-code="import-not-found"

import functools
from typing import Any

import numpy as np

from benchmarks.speed.contestants.protocol import Clock, Job, compete, time_calls
from benchmarks.speed.contestants.pytorch import set_up


def play(job: Job, clock: Clock) -> None:
    rows = job.config["rows"]
    observations = np.random.default_rng(0).uniform(-0.1, 0.1, (16, rows, 4)).astype(np.float32)
    predict = _ours(job) if job.config["contestant"] == "msrl" else _sb3(job)
    time_calls(predict, list(zip(observations[:, 0] if rows == 1 else observations)), rows, clock)


def _ours(job: Job) -> Any:
    import msrl_core

    return msrl_core.load(job.config["run"]).predict


def _sb3(job: Job) -> Any:
    from stable_baselines3 import PPO

    set_up(job.threads)
    return functools.partial(PPO("MlpPolicy", "CartPole-v1", device="cpu").predict, deterministic=True)


if __name__ == "__main__":
    compete(play, ["stable-baselines3", "torch"])
