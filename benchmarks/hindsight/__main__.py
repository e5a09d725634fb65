"""Times DQN on 20-bit flipping and SAC on FetchReach, both with hindsight, beside Stable-Baselines3."""

import argparse
import sys
from pathlib import Path

from benchmarks.speed import contest, peers, processes, table
from benchmarks.speed.workloads import OURS, Workload

ROBOTICS = ("gymnasium-robotics==1.4.*", "mujoco==3.3.*")  # its Fetch tasks fail to build with MuJoCo 4
_TASKS = "benchmarks.hindsight.tasks:"
_SHARED = {"algorithm.hindsight": True, "algorithm.normalize_observations": True, "algorithm.normalize_rewards": True}
RACES = {
    "bits": ("dqn", {"env.type": _TASKS + "BitFlipping", "env.max_episode_steps": 20}),
    "reach": (
        "sac-small",
        {
            "env.type": _TASKS + "fetch_reach",
            "env.max_episode_steps": 50,
            "algorithm": {"batch_size": 256, "max_grad_norm": 0},
        },
    ),
}
"""The standard workload that each changes, and how."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hindsight", description=__doc__)
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each contestant (default: 3)")
    parser.add_argument("--seconds", type=float, default=3, help="how long a run's steady state lasts (default: 3)")
    peers.add_folder_option(parser)
    options = parser.parse_args()
    peer = peers.interpreter("sb3-robotics", options.peers_dir, (*peers.REQUIREMENTS["sb3"][:3], *ROBOTICS))
    entries = []
    for name in options.races:
        workload = Workload(RACES[name][0], _SHARED | RACES[name][1])
        workload.name = name
        entries += contest.hold(
            workload, {OURS: Path(sys.executable), "sb3": peer}, options.repeats, options.seconds, False
        )
    print(table.markdown(entries, [processes.import_seconds() for _ in range(options.repeats)]))
    return int(any(entry.error for entry in entries))


if __name__ == "__main__":
    sys.exit(main())
