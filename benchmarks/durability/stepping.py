"""Times random steps of a batch, and prints the steps a second. It runs beside msrl or beside SB3 alone."""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

_SLICES = 10


class Heavy(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds about a millisecond of pure Python to each step."""

    def step(self, action: Any) -> Any:
        total = 0
        for i in range(40_000):
            total += i * i
        return super().step(action)


def make(task: str) -> gymnasium.Env[Any, Any]:
    """Return Gymnasium's CartPole, as it is or made `heavy`."""
    env = gymnasium.make("CartPole-v1")
    return Heavy(env) if task == "heavy" else env


def open_batch(library: str, task: str, copies: int, processes: int) -> Any:
    """Return something with `reset`, `step` and `close`. SB3 always has a process for each copy."""
    factory: Callable[[], Any] = functools.partial(make, task)
    if library == "sb3":
        from stable_baselines3.common.vec_env import SubprocVecEnv  # type: ignore[import-not-found]

        return SubprocVecEnv([factory] * copies)
    from msrl_core.environment.build import build_environment
    from msrl_envs_gym import GymEnvironment

    params = {"name": factory, "seed": 0}
    return build_environment({"type": GymEnvironment, "params": params, "number": copies, "num_parallel": processes})


def main(library: str, task: str, copies: int, processes: int, seconds: float) -> float:
    """Return the rate of the best of several slices of time."""
    batch, rates = open_batch(library, task, copies, processes), []
    actions = np.random.default_rng(0).integers(2, size=(1000, copies))
    try:
        batch.reset()
        for _ in range(_SLICES):
            began, steps = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < seconds / _SLICES:
                batch.step(actions[steps % len(actions)])
                steps += 1
            rates.append(steps * copies / elapsed)
    finally:
        batch.close()
    return max(rates)


if __name__ == "__main__":
    print(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5])))
