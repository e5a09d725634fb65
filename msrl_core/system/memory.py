"""Refuses an allocation that cannot fit, before it is made."""

from msrl_core.discovery import find_backend
from msrl_core.errors import InputError

__all__ = ["require_memory"]


def require_memory(size: int, what: str, fix: str) -> None:
    """Raise `InputError` if `size` bytes are more than the machine, the container or `ulimit` allows."""
    import psutil  # which commands that build nothing are spared

    further = entry.load()() if (entry := find_backend("memory_limits")) else ()
    room, source = min([(psutil.virtual_memory().total, "this machine has"), *further])
    if size > room:
        raise InputError(f"{what} needs {size / 2**30:,.1f} GiB, but {source} {room / 2**30:,.1f} GiB. {fix}")


def resident_bytes() -> int:
    """Return the memory that this process occupies."""
    import psutil

    return psutil.Process().memory_info().rss
