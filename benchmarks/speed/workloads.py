"""The workloads, who competes on each, and how much work each asks for."""

import math
from pathlib import Path
from typing import Any

from msrl_core.api import Overrides
from msrl_runs.config.layers import read_layers

OURS = "ours"
CEILING = "ceiling"
GUESTS = {CEILING: "rejax", "maskable": "sb3", "rltools_openblas": "rltools"}
"""Contestants that run in a peer's virtual environment."""
_RLTOOLS = ("rltools", "rltools_openblas")
OPPONENTS: dict[str, tuple[str, ...]] = {
    "ppo": ("sb3", "sbx", "rejax", "tianshou"),
    "dqn": ("sb3", "sbx", "rejax", "tianshou", CEILING),
    "sac": ("sb3", "sbx", "rejax", "tianshou"),
    **dict.fromkeys(("tqc", "crossq"), ("sb3", "sbx")),
    "ppo-small": _RLTOOLS,
    "sac-small": _RLTOOLS,
    "ppo-gym": ("sb3",),
    "a2c": ("sb3",),
    "ddpg": ("sb3",),
    "td3": ("sb3",),
    "atari": ("sb3",),
    "inventory": ("maskable",),
    "inventory-compiled": (),
    "qr-dqn": ("sb3",),
    "c51": ("tianshou",),
    "pqn": ("rejax",),
    "pg": ("tianshou",),
    **dict.fromkeys(("ac", "q-learning", "sarsa", "ippo", "qmix", "vdn", "iql", "maddpg", "coma"), ()),
}
_FEWEST_ITERATIONS = 20


class Workload:
    """A config in benchmarks/workloads/, with `overrides` laid over it.

    Attributes:
        iteration: The steps from one round of updates to the next.
    """

    def __init__(self, name: str, overrides: Overrides = ()) -> None:
        self.name = name
        self.config: dict[str, Any] = read_layers(Path(__file__).parents[1] / "workloads" / f"{name}.toml", overrides)
        settings, env = self.config["algorithm"], self.config["env"]
        self._warm_up = settings.get("learning_starts", 0)
        if "rollout" in settings:
            self.iteration: int = settings["rollout"] * env["number"]
            updates = settings.get("epochs", 1) * math.ceil(self.iteration / settings.get("batch_size", self.iteration))
        elif "episodes_per_update" in settings:  # on a task that only its limit ends
            self.iteration, updates = settings["episodes_per_update"] * env["max_episode_steps"], 1
        else:
            self.iteration, updates = settings.get("train_every", env["number"]), settings.get("gradient_steps", 1)
        self.updates_per_step: float = updates / self.iteration

    def budget(self, steady_steps: float) -> int:
        """Return a run's total steps: the warm-up, then about `steady_steps` in whole iterations."""
        return self._warm_up + self.iteration * max(_FEWEST_ITERATIONS, round(steady_steps / self.iteration))
