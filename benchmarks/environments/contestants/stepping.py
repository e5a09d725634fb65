"""Steps an msrl environment, or Gymnasium's vector CartPole, with random legal actions."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.speed.contestants.protocol import Clock, Job, compete

_CHUNK = 50


def play(job: Job, clock: Clock) -> None:
    name, copies = job.config["env"], job.config["copies"]
    stepper = _battles if name.startswith("smac-sim:") else _gymnasium if name.startswith("gym:") else _twin
    chunk = stepper(job)
    for done in itertools.count(1):
        chunk()
        if not clock.mark(done * _CHUNK * copies, done):
            break


def _battles(job: Job) -> Callable[[], None]:
    """Drawing the actions is timed too, as it is for SMAX."""
    from msrl_envs_smac import BattleSimulator, RandomLegal

    env = BattleSimulator({"name": job.config["env"], "seed": 0, "threads": job.threads or 1}, job.config["copies"])
    env.reset()
    policy = RandomLegal(env)

    def chunk() -> None:
        for _ in range(_CHUNK):
            env.action[...] = policy()
            env.advance()

    return chunk


def _twin(job: Job) -> Callable[[], None]:
    from msrl_envs_classic import CartPole

    env = CartPole({"seed": 0}, job.config["copies"])
    env.reset()

    def step(actions: Any) -> None:
        env.action[...] = actions
        env.advance()

    return _with_coin_flips(step, env.number)


def _gymnasium(job: Job) -> Callable[[], None]:
    import gymnasium

    env = gymnasium.make_vec(job.config["env"].removeprefix("gym:"), job.config["copies"], "vector_entry_point")
    env.reset(seed=0)
    return _with_coin_flips(env.step, env.num_envs)


def _with_coin_flips(step: Callable[[Any], Any], copies: int) -> Callable[[], None]:
    flips = list(np.random.default_rng(0).integers(0, 2, (_CHUNK, copies), np.int32))

    def chunk() -> None:
        for actions in flips:
            step(actions)

    return chunk


if __name__ == "__main__":
    compete(play, ["msrl-core", "numba", "gymnasium"], settling=1)
