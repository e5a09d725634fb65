"""The workloads, who competes on each, and how much work each asks for."""

import math
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

OURS = "ours"
CEILING = "ceiling"
GUESTS = {CEILING: "rejax", "maskable": "sb3"}
"""Contestants that run in a peer's virtual environment."""
OPPONENTS = {
    "ppo": ("sb3", "sbx", "rejax"),
    "dqn": ("sb3", "sbx", "rejax", CEILING),
    "sac": ("sb3", "sbx", "rejax"),
    "ppo-gym": ("sb3",),
    "a2c": ("sb3",),
    "ddpg": ("sb3",),
    "td3": ("sb3",),
    "atari": ("sb3",),
    "inventory": ("maskable",),
}
_FEWEST_ITERATIONS = 20


class Workload:
    """A config in benchmarks/workloads/."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.config: dict[str, Any] = tomllib.loads(
            (Path(__file__).parents[1] / "workloads" / f"{name}.toml").read_text(encoding="utf-8")
        )
        settings = self.config["algorithm"]
        self._warm_up = settings.get("learning_starts", 0)
        if "rollout" in settings:
            self._iteration = settings["rollout"] * self.config["env"]["number"]
            minibatches = math.ceil(self._iteration / settings.get("batch_size", self._iteration))
            self.updates_per_step = settings.get("epochs", 1) * minibatches / self._iteration
        else:
            self._iteration = settings["train_every"]
            self.updates_per_step = settings["gradient_steps"] / self._iteration

    def budget(self, steady_steps: float) -> int:
        """Return a run's total steps: the warm-up, then about `steady_steps` in whole iterations."""
        return self._warm_up + self._iteration * max(_FEWEST_ITERATIONS, round(steady_steps / self._iteration))
