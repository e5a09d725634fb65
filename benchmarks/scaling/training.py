"""Training with default settings, on tasks that grow in one dimension."""

import functools
from collections.abc import Callable
from typing import Any

from benchmarks.scaling.case import Case, Meter, cpu_seconds

Config = dict[str, Any]
SECONDS = 1.0
"""How much CPU time the steady state lasts at least. It ends with an iteration in which the agent learned."""
_TASKS = "benchmarks.scaling.tasks:"


def train(config: Callable[[int], Config], size: int, meter: Meter) -> int:
    """Train, and return the steps of the steady state. It starts after the second iteration with updates."""
    import msrl_core
    from msrl_core.utils.callback import Callback, CallbackParam

    marks: list[tuple[int, int]] = []

    class Marks(Callback):
        checkpointed = False

        def iteration_end(self, params: CallbackParam) -> None:
            if params.updates > (marks[-1][1] if marks else 0):
                marks.append((params.total_steps, params.updates))
                if len(marks) == 2:
                    meter.start()
                elif meter.startup and cpu_seconds() > meter.startup + SECONDS:
                    meter.stop()
                    params.stop()

    settings = {"steps": 10_000_000, "seed": 0, "eval.every": 0} | config(size)
    msrl_core.train(settings, callbacks=[Marks()], progress=False)
    return marks[-1][0] - marks[1][0]


def train_for(steps: int, meter: Meter) -> int:
    """Train PPO from Python, with evaluation and all else that a run does by default. All of it counts as work."""
    import msrl_core

    msrl_core.train({"algorithm": "ppo", "env": _TASKS + "Noise", "steps": steps, "seed": 0})
    return 1


def train_by_command(steps: int, meter: Meter) -> int:
    """Do the same through the command."""
    meter.command(f"train ppo {_TASKS}Noise steps={steps} seed=0")
    return 1


def _case(size: int, dimension: str, config: Callable[[int], Config]) -> Case:
    return Case(size, dimension, "step", functools.partial(train, config))


def _noise(algorithm: str, settings: Config | None = None, **kwargs: Any) -> Config:
    return {"algorithm": {"type": algorithm, **(settings or {})}, "env": {"type": _TASKS + "Noise", "kwargs": kwargs}}


def _team(algorithm: str, agents: int) -> Config:
    env = {"type": f"pettingzoo:{_TASKS}crowd_parallel", "kwargs": {"agents": agents}, "shared_reward": True}
    return {"algorithm": algorithm, "env": env}


def _limits(count: int) -> Config:
    return _noise("ppo", {"constraints": {f"cost{i}": 40 for i in range(count)}}, costs=count)


def _replay(capacity: int) -> Config:
    full = {"buffer_size": capacity, "learning_starts": capacity, "prioritized": True}
    return _noise("dqn", full, width=100) | {"env.number": 64}


def _own_network(blocks: int) -> Config:
    return _noise("ppo", {"network": {"type": "benchmarks.scaling.network:Residual", "blocks": blocks}})


def _hindsight(length: int) -> Config:
    env = {"type": _TASKS + "Reach", "kwargs": {"length": length}, "max_episode_steps": length}
    return {"algorithm": {"type": "sac", "hindsight": True, "hidden": [64, 64]}, "env": env}


def _plain_ppo(name: str, size: int, dimension: str) -> dict[str, Case]:
    return {name: _case(size, dimension, lambda n: _noise("ppo", **SB3_TASKS[name](n)))}


SB3_TASKS: dict[str, Callable[[int], Config]] = {
    "masked-actions": lambda n: {"size": n, "masked": True},
    "multi-discrete": lambda n: {"actions": "multi-discrete", "size": n},
    "dict-observations": lambda n: {"keys": n, "width": 4},
}
"""The arguments of `Noise` in the cases that SB3 can run too."""

CASES = {
    "mappo": _case(5, "agents", lambda n: _team("mappo", n)),
    "qmix": _case(2, "agents", lambda n: _team("qmix", n)),
    "maddpg": _case(2, "agents", lambda n: _team("maddpg", n)),
    **_plain_ppo("masked-actions", 200, "actions"),
    **_plain_ppo("multi-discrete", 5, "dimensions"),
    "dict-actions": _case(3, "parts", lambda n: _noise("ppo", actions="dict", size=n)),
    **_plain_ppo("dict-observations", 5, "keys"),
    "copies": _case(32, "copies", lambda n: _noise("ppo") | {"env.number": n}),
    "attention": _case(10, "entities", lambda n: _noise("ppo", {"network": "entity-attention"}, entities=n)),
    "memory": _case(8, "steps of burn-in", lambda n: _noise("dqn", {"memory": 64, "burn_in": n})),
    "hindsight": _case(50, "steps in an episode", _hindsight),
    "limits": _case(2, "limits", _limits),
    "sde": _case(5, "action dimensions", lambda n: _noise("ppo", {"sde": True}, actions="box", size=n)),
    "rnd": _case(12, "features", lambda n: _noise("ppo", {"bonus": "rnd"}, width=n)),
    "replay": _case(100_000, "steps stored", _replay),
    "own-network": _case(2, "blocks", _own_network),
    "train-call": Case(30_000, "steps", "run", train_for),
    "train-command": Case(30_000, "steps", "run", train_by_command),
}
