"""Each case gives one seed's figures, the first of which has a target."""

import functools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import msrl_core
from benchmarks.offline.datasets import TASKS, dataset
from msrl_algos_offline import estimate_value
from msrl_core import Run
from msrl_data import record

Figures = dict[str, float]
_BUILDING = Path(__file__).parents[2] / "examples" / "building"
_RANKED = {"cartpole": (1, 2, 3, 4, 5, 6, 8, 20), "pendulum": (2, 4, 6, 7, 8, 10, 12, 20)}
"""The eight policies to rank, in twentieths of the teacher's training."""


def trained(path: Path, **config: Any) -> Run:
    """Return the run at `path`, training it first if there is none."""
    return Run(path) if path.exists() else msrl_core.train(config, out=path, progress=False)


def fine_tuning(algorithm: str, steps: int, seed: int, out: Path) -> Figures:
    """Fine-tune a clone of the building's rule. Every evaluation of a run plays the same weeks."""
    sys.path.insert(0, str(_BUILDING))
    if not (_BUILDING / "building.csv").exists():
        subprocess.run([sys.executable, "make_data.py"], cwd=_BUILDING, check=True)
    env, logs = "building:Building", out / "building.csv"
    if not logs.exists():
        record("building:rule", env, episodes=200, out=logs, progress=False)
    clone = trained(out / "building-clone", algorithm="bc", env=env, data=logs)
    path = out / f"building-{algorithm}-{seed}"
    run = trained(path, algorithm=algorithm, env=env, init_from=clone, steps=steps, seed=seed)
    scores = run.metrics["eval/mean_return"][:, 1]
    change = 100 * (scores[1:] - scores[0]) / abs(scores[0])
    return {"worst change in %": change.min(), "last change in %": change[-1]}


def ranking(name: str, seed: int, out: Path) -> Figures:
    """Rank eight of a teacher's checkpoints from its mixed data, against their returns in 100 episodes."""
    data, teacher = dataset(name, "mixed", out), Run(out / f"{name}-teacher")
    stages = [teacher.checkpoints.all("step")[stage - 1].path.name for stage in _RANKED[name]]
    estimates = [estimate_value(teacher, data, checkpoint=stage, seed=seed).value for stage in stages]
    played = [_played(teacher.path, stage) for stage in stages]
    error = np.abs(np.subtract(estimates, [each.returns(0.99).mean() for each in played])).mean()
    return {"Spearman": spearmanr(estimates, [each.returns().mean() for each in played])[0], "mean error": error}


@functools.cache
def _played(policy: Path | str, checkpoint: str = "best", env: str | None = None) -> Any:
    return record(policy, env, checkpoint=checkpoint, seed=1000, progress=False)


def gail(name: str, seed: int, out: Path) -> Figures:
    """Score the last policy, which no reward has helped to choose, from 0 for random play to 1 for the expert."""
    env = TASKS[name].env if name in TASKS else "Acrobot-v1"
    if name in TASKS:
        dataset(name, "expert", out)
    teacher, shown = trained(out / f"{name}-teacher", algorithm="ppo", env=env), out / f"{name}-ten"
    if not shown.exists():
        record(teacher, episodes=10, out=shown, progress=False)
    run = trained(out / f"{name}-gail-{seed}", algorithm="gail", env=env, data=shown, seed=seed, eval={"every": 0})
    played = _played(run.path, "last"), _played(teacher.path), _played("random", env=env)
    own, expert, random = (each.returns().mean() for each in played)
    return {"share of the expert": (own - random) / (expert - random), "return": own, "expert's return": expert}


CASES: dict[str, tuple[Callable[[int, Path], Figures], float]] = {
    "fine-tuning-ppo": (functools.partial(fine_tuning, "ppo", 200_000), -3.0),
    "fine-tuning-sac": (functools.partial(fine_tuning, "sac", 20_000), -3.0),
    **{f"ranking-{name}": (functools.partial(ranking, name), 0.8) for name in _RANKED},
    **{f"gail-{name}": (functools.partial(gail, name), 0.9) for name in ("cartpole", "pendulum", "acrobot")},
}
