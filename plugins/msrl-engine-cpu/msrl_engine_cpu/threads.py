"""The worker threads that tapes share. They start when the first such tape is bound."""

import atexit
import functools
import os
import statistics
import threading
import time

import numpy as np

from msrl_core import InputError
from msrl_core.arrays import Array, zeros
from msrl_core.kernels import Call, bind
from msrl_deploy_local.cgroups import usable_cpus
from msrl_engine_cpu.faults import FAULT
from msrl_engine_cpu.kernels import control
from msrl_engine_cpu.kernels.linking import compiled

_TRIAL, _PERIOD = 16, 2048  # runs


def thread_count() -> int:
    """Return how many threads a tape may use: `MSRL_THREADS`, or the number of CPUs that the process may run on."""
    given = os.environ.get("MSRL_THREADS")
    if not given:
        return usable_cpus()
    if not given.isdecimal() or int(given) < 1:
        raise InputError(f"MSRL_THREADS is {given!r}. Set it to a whole number from 1, or unset it to use every CPU.")
    return int(given)


def pool() -> Array | None:
    """Return the words that the workers watch, or None if the caller works alone."""
    workers = min(thread_count() - 1, 8 * control.POOL_WORDS)  # a byte of the pool is written to wake each
    return _start(workers) if workers and os.name == "posix" else None


def fastest_of(*calls: Call) -> Call:
    """Return a call that makes whichever of some equivalent calls was fastest in the latest trial.

    That cannot be known beforehand. The other core may be busy, or far away: a host can move a virtual machine's cores
    to different chips at any time.
    """
    best, count, seconds = calls[0], 0, [[0.0] * _TRIAL for _ in calls]
    trials = len(calls) * _TRIAL

    def run() -> None:
        nonlocal best, count
        count = (count + 1) % _PERIOD
        if count >= trials:
            best()
            return
        start = time.perf_counter()
        calls[count // _TRIAL]()
        seconds[count // _TRIAL][count % _TRIAL] = time.perf_counter() - start
        if count == trials - 1:
            best = calls[int(np.argmin([*map(statistics.median, seconds)]))]

    return run


@functools.cache
def _start(workers: int) -> Array:
    words = zeros(control.POOL_WORDS, np.int64)
    words[control.READ_END], words[control.WRITE_END] = os.pipe()
    words[control.FAULT_AT] = FAULT.ctypes.data
    work = bind(compiled(control.work), words.ctypes.data)
    threads = [threading.Thread(target=work, name="msrl-worker", daemon=True) for _ in range(workers)]
    for thread in threads:
        thread.start()

    @atexit.register
    def stop() -> None:  # before the interpreter frees the code and the memory that they use
        words[control.STOP] = 1
        os.write(words[control.WRITE_END], bytes(workers))
        for thread in threads:
            thread.join()

    return words
