"""Every classic twin against the vector environments of Gymnasium, EnvPool and PufferLib."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import peers, sprints
from benchmarks.speed.sprints import Sprinter
from msrl_core.discovery import installed_registry
from msrl_deploy_local.cgroups import usable_cpus

STEPPING = "benchmarks.environments.contestants.stepping"
_SECONDS = 0.15


def twins() -> list[str]:
    """Return the name of every twin."""
    return [entry.name for entry in installed_registry().entries("env") if entry.package == "msrl-envs-classic"]


def race(peers_dir: Path, repeats: int) -> Iterator[str]:
    """Yield the table, at 4 and at 1,024 copies."""
    here = Path(sys.executable)
    sprinters = [
        Sprinter("msrl", here, is_peer=False),
        Sprinter("msrl, checked", here, is_peer=False),
        Sprinter("Gymnasium", here),
        Sprinter("EnvPool", peers.interpreter("envpool", peers_dir), threads=sorted({1, usable_cpus()})),
        Sprinter("PufferLib", peers.interpreter("pufferlib", peers_dir)),
    ]
    tasks = {f"{name}, {copies:,} copies": {"env": name, "copies": copies} for name in twins() for copies in (4, 1024)}
    yield from sprints.hold("Steps a second", STEPPING, sprinters, tasks, repeats, _SECONDS)
