"""Refuses an allocation that cannot fit, before it is made."""

from collections.abc import Iterator

from msrl_core.errors import InputError
from msrl_core.system.cgroups import memory_limits

__all__ = ["require_memory"]


def require_memory(size: int, what: str, fix: str) -> None:
    """Raise `InputError` if `size` bytes are more than the machine, the container or `ulimit` allows."""
    room, source = min(_limits())
    if size > room:
        raise InputError(f"{what} needs {size / 2**30:,.1f} GiB, but {source} {room / 2**30:,.1f} GiB. {fix}")


def resident_bytes() -> int:
    """Return the memory that this process occupies."""
    import psutil

    return psutil.Process().memory_info().rss


def _limits() -> Iterator[tuple[int, str]]:
    import psutil  # which commands that build nothing are spared

    yield min([psutil.virtual_memory().total, *memory_limits()]), "this machine has"
    if psutil.LINUX:
        process = psutil.Process()
        for resource, option, used in ((psutil.RLIMIT_AS, "-v", "vms"), (psutil.RLIMIT_DATA, "-d", "data")):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - getattr(process.memory_info(), used), 0), f"`ulimit {option}` leaves"
