"""Refuses an allocation that cannot fit, before it is made."""

import contextlib
from pathlib import Path

import psutil

from msrl_core.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(size: int, what: str, fix: str) -> None:
    """Raise `InputError` if `size` bytes are more than the memory of this machine, or of this container."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # without a limit, the file is absent or says "max"
        total = min(total, int(_CONTAINER_LIMIT.read_bytes()))
    if size > total:
        raise InputError(f"{what} needs {size / 2**30:,.1f} GiB, but this machine has {total / 2**30:,.1f} GiB. {fix}")
