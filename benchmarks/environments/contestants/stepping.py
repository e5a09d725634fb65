"""Steps copies of a classic task with random actions, which are drawn beforehand."""

# mypy: disable-error-code="import-not-found"

import functools
import gc
from typing import Any

import gymnasium
import numpy as np

from benchmarks.speed.contestants.protocol import Clock, Job, compete, time_calls

_DRAWS = 251


def play(job: Job, clock: Clock) -> None:
    name, copies = job.config["env"], job.config["copies"]
    step, space = _open(job.config["contestant"], name, copies, job.threads)
    random, shape = np.random.default_rng(0), (_DRAWS, copies, *space.shape)
    if isinstance(space, gymnasium.spaces.Discrete):
        actions: Any = random.integers(0, space.n, shape, np.int32)
    else:
        actions = random.uniform(space.low, space.high, shape).astype(np.float32)
    gc.freeze()  # so that the collector does not walk the other tasks' copies
    time_calls(step, list(zip(actions)), copies, clock)


@functools.cache  # for the repeats: a thousand copies of Taxi take seconds to build
def _open(contestant: str, name: str, copies: int, threads: int | None) -> tuple[Any, Any]:
    return _LIBRARIES[contestant](name, copies, threads)


def _twin(name: str, copies: int, threads: int | None, checked: bool = False) -> tuple[Any, Any]:
    from msrl_core.discovery import installed_registry
    from msrl_runs.config.environment import EnvironmentChoice
    from msrl_runs.environments import open_environment

    env = open_environment(EnvironmentChoice.resolve({"type": name}, installed_registry()), 0, copies)
    env.reset()

    def step(actions: Any) -> None:
        env.action[...] = actions
        env.advance()

    return env.step if checked else step, gymnasium.make(name).action_space


def _gymnasium(name: str, copies: int, threads: int | None) -> tuple[Any, Any]:
    if gymnasium.spec(name).vector_entry_point:
        env = gymnasium.make_vec(name, copies, "vector_entry_point")
    else:
        env = gymnasium.make_vec(name, copies, "sync", {"copy": False}, disable_env_checker=True)
    env.reset(seed=0)
    return env.step, env.single_action_space


def _envpool(name: str, copies: int, threads: int | None) -> tuple[Any, Any]:
    import envpool

    env = envpool.make_gymnasium(name, num_envs=copies, num_threads=threads)
    env.reset()
    return env.step, env.action_space


def _pufferlib(name: str, copies: int, threads: int | None) -> tuple[Any, Any]:
    from pufferlib import emulation, vector

    name = name.replace("CliffWalking-v1", "CliffWalking-v0")  # its name in the Gymnasium that PufferLib requires
    one = functools.partial(gymnasium.make, name, disable_env_checker=True)
    emulated = functools.partial(emulation.GymnasiumPufferEnv, env_creator=one)
    env = vector.make(emulated, backend=vector.Serial, num_envs=copies)
    env.reset()
    return env.step, env.single_action_space


_LIBRARIES: dict[str, Any] = {
    "msrl": _twin,
    "msrl, checked": functools.partial(_twin, checked=True),
    "Gymnasium": _gymnasium,
    "EnvPool": _envpool,
    "PufferLib": _pufferlib,
}

if __name__ == "__main__":
    compete(play, ["gymnasium", "envpool", "pufferlib"], settling=1)
