"""Trains on a sparse reward, with and without demonstrations: `python -m benchmarks.data.demonstrations`."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import msrl_core
from msrl_core.arrays import Array
from msrl_data import record

DOOR, GOAL = np.array([0.5, 0.85]), np.array([0.9, 0.1])
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Rooms(gymnasium.Env[Array, Any]):
    """A point in the unit square must pass a door in the wall at x = 0.5. Only reaching the goal pays: 1."""

    def __init__(self, discrete: bool = False) -> None:
        self._discrete = discrete
        self.observation_space = gymnasium.spaces.Box(0, 1, (2,))
        self.action_space = gymnasium.spaces.Discrete(4) if discrete else gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._place, self._steps = self.np_random.uniform(0.05, 0.25, 2), 0
        return self._place.astype(np.float32), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        moved = np.clip(self._place + 0.1 * (MOVES[action] if self._discrete else action), 0, 1)
        if (moved[0] < DOOR[0]) != (self._place[0] < DOOR[0]) and moved[1] < DOOR[1] - 0.15:
            moved[0] = self._place[0]
        self._place, self._steps = moved, self._steps + 1
        arrived = bool(np.abs(moved - GOAL).max() < 0.15)
        return moved.astype(np.float32), float(arrived), arrived, self._steps == 50, {}


def steer(place: Array) -> Array:
    """Head through the door, and then for the goal."""
    target = GOAL if place[0] >= DOOR[0] else DOOR + np.array([0.1 if place[1] > 0.75 else -0.15, 0])
    return np.clip(10 * (target - place), -1, 1)


def press(place: Array) -> int:
    """Take the move that is nearest to `steer`'s."""
    return int((MOVES @ steer(place)).argmax())


def success(algorithm: str, seed: int, steps: int, demonstrations: int, out: Path) -> float:
    """Return the share of 20 episodes in which the last policy reaches the goal."""
    env = {"type": Rooms, "kwargs": {"discrete": algorithm == "dqn"}}
    settings = {"type": algorithm, "hidden": [64, 64], "batch_size": 128, "gamma": 0.95}
    settings |= {"layer_norm": True, "n_step": 3}  # the defaults with data, so that only the data differs
    config = {"algorithm": settings, "env": env, "steps": steps, "seed": seed, "eval": {"every": 0}}
    if demonstrations:
        rule = press if algorithm == "dqn" else steer
        config["data"] = {"path": record(rule, env, episodes=demonstrations, epsilon=0.2, seed=seed, progress=False)}
    run = msrl_core.train(config, out=out, progress=False)
    return msrl_core.evaluate(run, {"env.type": Rooms}, episodes=20, checkpoint="last").mean_return


def main() -> None:
    """Print a row for each algorithm."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", default=["dqn", "td3", "sac"])
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--steps", type=int, default=10_000)
    given = parser.parse_args()
    print("| Algorithm | Without data | With 10 episodes |\n|---|---|---|")
    for algorithm in given.algorithms:
        cells = []
        for demonstrations in (0, 10):
            with tempfile.TemporaryDirectory() as out:
                scores = [success(algorithm, s, given.steps, demonstrations, Path(out, str(s))) for s in given.seeds]
            cells.append(f"{statistics.median(scores):.2f} ({', '.join(f'{score:g}' for score in scores)})")
        print(f"| {algorithm} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
