"""The limits on this process's memory, beside the machine's own."""

from collections.abc import Iterator

import psutil

from msrl_deploy_local.cgroups import memory_limits


def process_limits() -> Iterator[tuple[int, str]]:
    """Yield the bytes that a container or `ulimit` allows, each with the words that name its source."""
    yield from ((limit, "this machine has") for limit in memory_limits())
    if psutil.LINUX:
        process = psutil.Process()
        for resource, option, used in ((psutil.RLIMIT_AS, "-v", "vms"), (psutil.RLIMIT_DATA, "-d", "data")):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield max(limit - getattr(process.memory_info(), used), 0), f"`ulimit {option}` leaves"
