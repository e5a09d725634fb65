"""Reads the memory and CPU limits of this process's control groups, which is how a container is limited on Linux."""

import os
from collections.abc import Iterator
from pathlib import Path

__all__ = ["memory_limits", "usable_cpus"]

_ROOT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limits() -> Iterator[int]:
    """Yield each limit that applies, in bytes."""
    for folder in _folders("memory"):
        yield from _numbers(folder / "memory.max", folder / "memory.limit_in_bytes")


def cpu_quotas() -> Iterator[float]:
    """Yield each quota that applies, in CPUs."""
    for folder in _folders("cpu"):
        match _numbers(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period]:
                yield quota / period


def _folders(controller: str) -> Iterator[Path]:
    """Yield the group's folder and its ancestors, under versions 1 and 2. A container may see only the top one."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, inner = _ROOT / controller if controllers else _ROOT, Path(group.lstrip("/"))
            yield from (top / each for each in (inner, *inner.parents))


def _numbers(*paths: Path) -> list[int]:
    """Without a limit, a file is absent or says `max` or -1."""
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError:
        return ""


def usable_cpus() -> int:
    """Return how many CPUs this process can keep busy: those it may run on, as far as its container's quota goes."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(int(min([allowed, *cpu_quotas()])), 1)
